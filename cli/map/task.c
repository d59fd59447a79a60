#include "cli/map/task.h"

#include "cli/map/feed.h"
#include "cli/map/filter.h"
#include "cli/map/shuffle.h"
#include "cli/map/sorter.h"

#include <inttypes.h>

typedef struct {
    Stage stage;
    const Job__Task *task;
    _Atomic uint64_t *done_bytes;
    char **environment;
    Remarks *remarks;
    Sorter *to_combine;
} Work;

typedef int (*Supplier)(Work *work, Sink sink, GError **error);

G_GNUC_PRINTF(3, 4)
static void export(char ***environment, const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    *environment = g_environ_setenv(*environment, name, value, TRUE);
}

/* Hadoop Streaming's names. A task of several files names none, rather than a wrong one. */
static char **make_environment(const Job__Task *task)
{
    char **names = g_get_environ();

    export(&names, "mapreduce_task_partition", "%u", task->number);
    export(&names, "mapreduce_task_ismap", "%s", task->reduces ? "false" : "true");
    export(&names, "mapreduce_job_maps", "%u", task->spec->maps);
    export(&names, "mapreduce_job_reduces", "%u", task->spec->reducers);
    if (task->n_splits == 1) {
        export(&names, "mapreduce_map_input_file", "%s", task->splits[0]->path);
        export(&names, "mapreduce_map_input_start", "%" PRIu64, task->splits[0]->offset);
        export(&names, "mapreduce_map_input_length", "%" PRIu64, task->splits[0]->length);
    }
    return names;
}

static int supply_splits(Work *work, Sink sink, GError **error)
{
    return feed_task(&work->stage, work->task, sink, work->done_bytes, error);
}

static int supply_mapped(Work *work, Sink sink, GError **error)
{
    return record_write_lines(sorter_drain, work->to_combine, sink, error);
}

static int supply_partition(Work *work, Sink sink, GError **error)
{
    return shuffle_read(&work->stage, work->task->number, sink, error);
}

static int run_command(Work *work, const char *role, const char *command, Supplier supply,
                       Sink output, GError **error)
{
    const FilterOptions options = {role, command, work->environment, output, work->remarks};
    g_autoptr(Filter) filter = filter_start(&options, error);

    if (filter == NULL) {
        return -(*error)->code;
    }
    int result = supply(work, filter_input(filter), error);
    return result < 0 ? result : filter_finish(filter, error);
}

static int run_mapper(Work *work, Sink output, GError **error)
{
    return run_command(work, "the mapper", work->task->spec->mapper, supply_splits, output, error);
}

/* The combiner's output is sorted anew, so it may print any keys in any order. */
static int map_and_sort(Work *work, Sink file, GError **error)
{
    const Job__Spec *spec = work->task->spec;
    bool combines = spec->combiner[0] != '\0';
    size_t memory_bytes = spec->sort_memory_bytes / (combines ? 2 : 1);
    size_t line_bytes = spec->sort_memory_bytes / TASK_LINES_IN_MEMORY;
    g_autoptr(Sorter) sorter = sorter_new(memory_bytes, line_bytes, spec->reducers);
    g_autoptr(Sorter) to_combine = combines ? sorter_new(memory_bytes, line_bytes, 1) : NULL;

    int result = run_mapper(work, sorter_input(to_combine ?: sorter), error);
    if (result == 0 && combines) {
        work->to_combine = to_combine;
        result = run_command(work, "the combiner", spec->combiner, supply_mapped,
                             sorter_input(sorter), error);
    }
    return result ?: shuffle_write(sorter_drain, sorter, spec->reducers, file, error);
}

static int produce(Work *work, Sink file, GError **error)
{
    const Job__Spec *spec = work->task->spec;

    if (!work->task->reduces) {
        return spec->reducers > 0 ? map_and_sort(work, file, error) : run_mapper(work, file, error);
    }
    return spec->reducer[0] != '\0'
               ? run_command(work, "the reducer", spec->reducer, supply_partition, file, error)
               : supply_partition(work, file, error);
}

static Job__Outcome *copy_outcome(const Job__Outcome *outcome)
{
    g_autofree char *text = task_encode(&outcome->base);

    return task_decode(&job__outcome__descriptor, text);
}

Job__Outcome *task_run(Ashlar *fs, const Job__Task *task, _Atomic uint64_t *done_bytes)
{
    g_auto(GStrv) environment = make_environment(task);
    g_autoptr(Remarks) remarks = remarks_new();
    g_autoptr(GError) error = NULL;
    Work work = {stage_enter(fs, task->spec), task, done_bytes, environment, remarks, NULL};
    g_autoptr(Draft) draft = draft_new(&work.stage, &error);
    Job__Outcome outcome = JOB__OUTCOME__INIT;

    if (draft == NULL || produce(&work, draft_input(draft), &error) < 0 ||
        draft_keep(draft, task, &error) < 0) {
        outcome.failure = error->message;
    }
    remarks_describe(remarks, &outcome);
    return copy_outcome(&outcome);
}

Job__Outcome *task_outcome_of_failure(const char *failure)
{
    Job__Outcome outcome = JOB__OUTCOME__INIT;

    outcome.failure = (char *)failure;
    return copy_outcome(&outcome);
}

void task_outcome_free(Job__Outcome *outcome)
{
    job__outcome__free_unpacked(outcome, NULL);
}

char *task_encode(const ProtobufCMessage *message)
{
    g_autofree uint8_t *packed = g_malloc(protobuf_c_message_get_packed_size(message) + 1);

    return g_base64_encode(packed, protobuf_c_message_pack(message, packed));
}

void *task_decode(const ProtobufCMessageDescriptor *descriptor, const char *text)
{
    size_t size;
    g_autofree uint8_t *packed = g_base64_decode(text, &size);

    return protobuf_c_message_unpack(descriptor, NULL, size, packed);
}
