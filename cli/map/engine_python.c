/* Talks to python/ashlar/engine.py in lines of words:
 *
 *     to it     ID FAILURES TASK HOSTS
 *     from it   ID done OUTCOME
 *               ID lost TEXT      the task could not be run, or its end is not known */
#include "cli/command.h"
#include "cli/map/engine.h"
#include "cli/map/filter.h"
#include "common/error.h"

#include <inttypes.h>

#define MAX_LINE_BYTES (1 << 20)

/* -P keeps a folder named ashlar in the working directory from standing in for the package. */
#define LAUNCHER "exec \"${ASHLAR_PYTHON:-python3}\" -P -m ashlar.engine"

typedef struct {
    Engine engine;
    Filter *filter;
    Remarks *remarks;
    GString *received;
    GPtrArray *tickets; /* By ID; NULL once returned. */
    GQueue finished;
} Python;

static int take_answer(Python *python, const char *line, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint64 id;

    if (g_strv_length(words) < 3 ||
        !g_ascii_string_to_unsigned(words[0], 10, 0, G_MAXUINT, &id, NULL) ||
        id >= python->tickets->len || python->tickets->pdata[id] == NULL) {
        return error_set(error, EPROTO, "the engine's Python printed \"%.100s\"", line);
    }
    Ticket *ticket = g_steal_pointer(&python->tickets->pdata[id]);

    if (g_str_equal(words[1], "done")) {
        ticket->outcome = task_decode(&job__outcome__descriptor, words[2]);
    }
    ticket->outcome = ticket->outcome ?: task_outcome_of_failure(words[2]);
    g_queue_push_tail(&python->finished, ticket);
    return 0;
}

static int take_output(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    Python *python = data;
    GString *received = g_string_append_len(python->received, (const char *)bytes, size);
    int result = 0;

    for (char *end; result == 0 && (end = strchr(received->str, '\n')) != NULL;) {
        *end = '\0';
        result = take_answer(python, received->str, error);
        g_string_erase(received, 0, end + 1 - received->str);
    }
    return result ?: received->len > MAX_LINE_BYTES ? take_answer(python, "", error) : 0;
}

/* Once the program has gone, what it said last is the reason. */
static int explain(Python *python, int result, GError **error)
{
    Job__Outcome last = JOB__OUTCOME__INIT;

    if (result == SINK_CLOSED) {
        result = filter_finish(python->filter, error) ?: -ECHILD;
    }
    if (result != -ECHILD) {
        return result;
    }
    remarks_describe(python->remarks, &last);
    g_clear_error(error);
    error_set(error, ECHILD, "the engine has stopped: %s", g_strchomp(last.said));
    if (strstr(last.said, "No module named") != NULL || strstr(last.said, "not found") != NULL) {
        g_prefix_error(error, "install Ashlar's Python package and the engine with pip, or set "
                              "ASHLAR_PYTHON to a Python that has them; ");
    }
    return result;
}

static int submit(Engine *engine, Ticket *ticket, GError **error)
{
    Python *python = (Python *)engine;
    g_autofree char *task = task_encode(&ticket->task.base);
    g_autofree char *line = g_strdup_printf("%u %u %s %s\n", python->tickets->len, ticket->failures,
                                            task, ticket->hosts);

    g_ptr_array_add(python->tickets, ticket);
    return explain(python, sink_write(filter_input(python->filter), line, strlen(line), error),
                   error);
}

static int collect(Engine *engine, Ticket **ticket, GError **error)
{
    Python *python = (Python *)engine;
    int result = g_queue_is_empty(&python->finished) ? filter_poll(python->filter, error) : 0;

    *ticket = result == 0 ? g_queue_pop_head(&python->finished) : NULL;
    return explain(python, result, error);
}

/* After a stop this kills the program, and the engine drops the tasks of a client that is gone. */
static void python_free(Engine *engine)
{
    Python *python = (Python *)engine;

    if (python->filter != NULL) {
        filter_finish(python->filter, NULL);
        filter_free(python->filter);
    }
    remarks_free(python->remarks);
    g_string_free(python->received, TRUE);
    g_ptr_array_unref(python->tickets);
    g_queue_clear(&python->finished);
    g_free(python);
}

Engine *engine_new_python(const char *url, const char *config_dir, uint64_t locality_wait_ms,
                          GError **error)
{
    g_autofree char *program = program_find_sibling("ashlar", error);
    if (program == NULL) {
        return NULL;
    }
    g_autofree char *url_word = g_shell_quote(url);
    g_autofree char *program_word = g_shell_quote(program);
    g_autofree char *config_word = g_shell_quote(config_dir);
    g_autofree char *command = g_strdup_printf(LAUNCHER " %s %s %s %" PRIu64, url_word,
                                               program_word, config_word, locality_wait_ms);
    g_auto(GStrv) environment = g_get_environ();
    Python *python = g_new(Python, 1);

    *python = (Python){.engine = {submit, collect, python_free},
                       .remarks = remarks_new(),
                       .received = g_string_new(NULL),
                       .tickets = g_ptr_array_new()};
    const FilterOptions options = {"the engine's Python", command, environment,
                                   (Sink){take_output, python}, python->remarks};
    python->filter = filter_start(&options, error);
    if (python->filter == NULL) {
        python_free(&python->engine);
        return NULL;
    }
    return &python->engine;
}
