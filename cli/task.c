/* ashlar task: what an engine runs on a worker. It reads one task of a map job from standard input
 * and prints the outcome; a task that fails is an outcome too. */
#include "cli/map/task.h"
#include "cli/command.h"
#include "cli/place.h"
#include "cli/stop.h"
#include "common/error.h"

#include <stdio.h>
#include <stdlib.h>

#define WATCH_US (250 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    Stage stage;
    GAsyncQueue *ended;
} Watch;

/* Engines cannot all stop a running task, but the job's folder goes when the job does. */
static void *watch_job(void *data)
{
    Watch *watch = data;

    while (g_async_queue_timeout_pop(watch->ended, WATCH_US) == NULL) {
        if (!stage_exists(&watch->stage)) {
            stop_request();
        }
    }
    return NULL;
}

static Job__Outcome *run_watched(Ashlar *fs, const Job__Task *task)
{
    g_autoptr(GAsyncQueue) ended = g_async_queue_new();
    Watch watch = {stage_enter(fs, task->spec), ended};
    GThread *watcher = g_thread_new("ashlar-watch", watch_job, &watch);
    _Atomic uint64_t done_bytes = 0;
    Job__Outcome *outcome = task_run(fs, task, &done_bytes);
    AshlarTraffic traffic = ashlar_traffic(fs);

    outcome->local_bytes = traffic.local_bytes;
    outcome->remote_bytes = traffic.remote_bytes;
    g_async_queue_push(ended, &watch);
    g_thread_join(watcher);
    return outcome;
}

static int run(const Job__Task *task, const char *config_option)
{
    g_autoptr(GError) error = NULL;

    if (task == NULL || task->spec == NULL) {
        return program_fail("standard input is not a task; this command is for engines");
    }
    if (task->spec->version != JOB_VERSION) {
        return program_fail("the job has version %u and this program %d; install the same Ashlar "
                            "on every host",
                            task->spec->version, JOB_VERSION);
    }
    g_autoptr(Place) place = place_open(":/", config_option, &error);
    if (place == NULL) {
        return program_fail("%s", error->message);
    }
    /* There, the job's inode numbers would be other people's files. */
    if (!g_str_equal(place->config->settings.cluster_id, task->spec->cluster_id)) {
        return program_fail("%s belongs to another cluster than the job; set ASHLAR_CONFIG for the "
                            "engine's workers",
                            place->config->dir);
    }
    stop_catch_signals();
    g_autoptr(Job__Outcome) outcome = run_watched(place->fs, task);
    g_autofree char *text = task_encode(&outcome->base);
    puts(text);
    return EXIT_SUCCESS;
}

int command_task(Invocation *call)
{
    const GOptionEntry options[] = {COMMAND_CONFIG_OPTION(call), G_OPTION_ENTRY_NULL};
    g_autofree char *line = NULL;
    size_t capacity = 0;

    command_parse(call, options);
    Job__Task *task =
        getline(&line, &capacity, stdin) > 0 ? task_decode(&job__task__descriptor, line) : NULL;
    int status = run(task, call->config);

    job__task__free_unpacked(task, NULL);
    return status;
}
