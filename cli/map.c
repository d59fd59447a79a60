/* ashlar map: a map and reduce job of shell commands. The machinery is in map/. */
#include "cli/command.h"
#include "cli/map/job.h"
#include "cli/map/record.h"
#include "cli/place.h"
#include "cli/stop.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/units.h"

#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_ATTEMPTS "3"
#define DEFAULT_SORT_MEMORY "128M"
#define DEFAULT_LOCALITY_WAIT "3s"
#define LEAST_SORT_MEMORY MIB
#define MOST_SORT_MEMORY (2 * GIB)
#define MAX_ATTEMPTS 100
#define MAX_JOBS 1024

typedef struct {
    char **inputs;
    char *output;
    char *mapper;
    char *combiner;
    char *reducer;
    char *reducers;
    char *engine;
    char *jobs;
    char *attempts;
    char *sort_memory;
    char *locality_wait;
    gboolean whole_files;
} Arguments;

typedef struct {
    Arguments given;
    Job__Spec spec;
    unsigned jobs;
    unsigned attempts;
    uint64_t locality_wait_ms;
    bool is_local;
} Request;

static void request_clear(Request *request)
{
    Arguments *given = &request->given;
    char *texts[] = {given->output,      given->mapper,       given->combiner, given->reducer,
                     given->reducers,    given->engine,       given->jobs,     given->attempts,
                     given->sort_memory, given->locality_wait};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_free(texts[i]);
    }
    g_strfreev(given->inputs);
    g_free(request->spec.groups);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

#define TEXT_OPTION(name, variable, help, value)                                                   \
    {name, 0, 0, G_OPTION_ARG_FILENAME, variable, help, value}

static void parse(Invocation *call, Arguments *given)
{
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"input", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given->inputs,
         "A file or folder to read; may be repeated", "PATH"},
        TEXT_OPTION("output", &given->output, "The folder to make", "DIR"),
        TEXT_OPTION("mapper", &given->mapper, "Gets the input's lines", "CMD"),
        TEXT_OPTION("combiner", &given->combiner, "Gets one mapper's lines, sorted", "CMD"),
        TEXT_OPTION("reducer", &given->reducer, "Gets all the lines of some keys, sorted", "CMD"),
        TEXT_OPTION("reducers", &given->reducers, "Reduce tasks (default: 1 with a reducer)", "N"),
        {"whole-files", 0, 0, G_OPTION_ARG_NONE, &given->whole_files,
         "Give each file to a mapper of its own", NULL},
        TEXT_OPTION("engine", &given->engine,
                    "local (default), dask://HOST:PORT or ray://HOST:PORT", "ENGINE"),
        TEXT_OPTION("jobs", &given->jobs, "Tasks at once on the local engine (default: cores)",
                    "N"),
        TEXT_OPTION("attempts", &given->attempts,
                    "Tries of each task (default: " DEFAULT_ATTEMPTS ")", "N"),
        TEXT_OPTION("sort-memory", &given->sort_memory,
                    "For each task's sorting (default: " DEFAULT_SORT_MEMORY ")", "SIZE"),
        TEXT_OPTION("locality-wait", &given->locality_wait,
                    "How long an idle worker leaves a task to busy ones that hold its data "
                    "(default: " DEFAULT_LOCALITY_WAIT ")",
                    "TIME"),
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
}

/* An empty command is most likely an unset variable, and would silently drop every line. */
static char *text_of(const char *option, char *text, bool required)
{
    if (text != NULL ? text[0] == '\0' : required) {
        program_usage_error("%s is %s", option, text != NULL ? "empty" : "missing");
    }
    return text ?: "";
}

static void check_commands(const Arguments *given, Job__Spec *spec)
{
    text_of("--input", given->inputs != NULL ? given->inputs[0] : NULL, true);
    text_of("--output", given->output, true);
    spec->mapper = text_of("--mapper", given->mapper, true);
    spec->combiner = text_of("--combiner", given->combiner, false);
    spec->reducer = text_of("--reducer", given->reducer, false);
    spec->reducers = given->reducer != NULL;
    if (given->reducers != NULL) {
        spec->reducers =
            command_number("--reducers", given->reducers, spec->reducers, RECORD_MAX_PARTITIONS);
    }
    if (given->combiner != NULL && spec->reducers == 0) {
        program_usage_error("--combiner needs --reducer");
    }
}

static void check_resources(const Arguments *given, Request *request)
{
    uint64_t *memory = &request->spec.sort_memory_bytes;

    if (!units_parse_size(given->sort_memory ?: DEFAULT_SORT_MEMORY, memory) ||
        *memory < LEAST_SORT_MEMORY || *memory > MOST_SORT_MEMORY) {
        program_usage_error("--sort-memory takes a size from 1M to 2G, not \"%s\"",
                            given->sort_memory);
    }
    if (!units_parse_duration(given->locality_wait ?: DEFAULT_LOCALITY_WAIT,
                              &request->locality_wait_ms)) {
        program_usage_error("--locality-wait takes a time such as 3s, not \"%s\"",
                            given->locality_wait);
    }
    request->attempts =
        command_number("--attempts", given->attempts ?: DEFAULT_ATTEMPTS, 1, MAX_ATTEMPTS);
    request->jobs =
        given->jobs ? command_number("--jobs", given->jobs, 1, MAX_JOBS) : g_get_num_processors();
    request->is_local = given->engine == NULL || g_str_equal(given->engine, "local");
    if (!request->is_local &&
        !g_regex_match_simple("^(dask|ray)://[^/ ]+:[0-9]+$", given->engine, G_REGEX_RAW, 0)) {
        program_usage_error("--engine takes local, dask://HOST:PORT or ray://HOST:PORT, not \"%s\"",
                            given->engine);
    }
}

static int make_plan(const Request *request, Place *place, Plan *plan, GError **error)
{
    bool whole_files = request->given.whole_files;
    int result = 0;

    for (char **input = request->given.inputs; *input != NULL && result == 0; input++) {
        result = place_splits(place, *input, whole_files, plan_add, plan, error);
    }
    enum grouping grouping = request->spec.reducers > 0 ? GROUP_BY_BLOCK : GROUP_IN_ORDER;
    plan_group(plan, whole_files ? GROUP_NOTHING : grouping, ashlar_block_size(place->fs));
    return result;
}

static int run_job(Request *request, Place *place, const Plan *plan, Output *output,
                   uint64_t start_ms)
{
    g_autoptr(GError) error = NULL;
    Engine *engine = request->is_local
                         ? engine_new_local(place->fs, request->jobs)
                         : engine_new_python(request->given.engine, place->config->dir,
                                             request->locality_wait_ms, &error);
    if (engine == NULL) {
        g_assert(error != NULL);
        return program_fail("%s", error->message);
    }
    g_autoptr(Job) job = job_new(place->fs, &request->spec, plan, engine, request->attempts);

    if (job_run(job, &error) < 0 || stage_publish(output, &request->spec, &error) < 0) {
        program_fail("%s", error->message);
        job_print_last_words(job);
        return EXIT_FAILURE;
    }
    job_print_summary(job, output->path, clock_now_ms() - start_ms);
    return EXIT_SUCCESS;
}

static int run(Request *request, const char *config_option)
{
    uint64_t start_ms = clock_now_ms();
    Job__Spec *spec = &request->spec;
    g_autoptr(GError) error = NULL;
    g_autoptr(Place) place = place_open(request->given.inputs[0], config_option, &error);
    g_autoptr(Plan) plan = plan_new();
    g_autofree char *name = place_name(request->given.output);

    if (place == NULL || make_plan(request, place, plan, &error) < 0) {
        return program_fail("%s", error->message);
    }
    Output output = {.fs = place->fs, .path = request->given.output, .name = name};
    const AshlarCaller *user = place_user();

    spec->cluster_id = place->config->settings.cluster_id;
    spec->uid = user->uid;
    spec->gid = user->gid;
    spec->groups = g_memdup2(user->groups, user->group_count * sizeof *user->groups);
    spec->n_groups = user->group_count;
    spec->umask_bits = user->umask;

    stop_catch_signals();
    int status = place_make_parent(place, output.path, &output.parent, &error) < 0 ||
                         stage_create(&output, spec, &error) < 0
                     ? program_fail("%s", error->message)
                     : run_job(request, place, plan, &output, start_ms);
    g_clear_error(&error);
    if (stage_remove(&output, &error) < 0) {
        program_fail("%s", error->message);
    }
    return status;
}

int command_map(Invocation *call)
{
    g_auto(Request) request = {.spec = JOB__SPEC__INIT};

    parse(call, &request.given);
    check_commands(&request.given, &request.spec);
    check_resources(&request.given, &request);
    request.spec.version = JOB_VERSION;

    int status = run(&request, call->config);
    if (status != EXIT_SUCCESS) {
        stop_pass_signal_on();
    }
    return status;
}
