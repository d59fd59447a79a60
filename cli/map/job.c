#include "cli/map/job.h"

#include "cli/command.h"
#include "cli/map/remarks.h"
#include "cli/progress.h"
#include "cli/stop.h"
#include "common/error.h"
#include "common/log.h"

#include <inttypes.h>
#include <stdio.h>

/* Of retries, and of what successful tasks wrote to standard error. */
#define MAX_NOTICES 5

struct Job {
    Ashlar *fs;
    Job__Spec *spec;
    const Plan *plan;
    Engine *engine;
    unsigned attempts;

    Ticket *tickets; /* The map tasks', then the reduce tasks'. */
    const Ticket *fatal;
    Remarks *counters;
    unsigned retries;
    unsigned talkers;
    AshlarTraffic input;
};

Job *job_new(Ashlar *fs, Job__Spec *spec, const Plan *plan, Engine *engine, unsigned attempts)
{
    Job *job = g_new(Job, 1);

    spec->maps = plan->tasks->len;
    *job = (Job){fs, spec, plan, engine, attempts, .counters = remarks_new()};
    job->tickets = g_new0(Ticket, spec->maps + spec->reducers + 1);
    for (uint32_t i = 0; i < spec->maps + spec->reducers; i++) {
        Ticket *ticket = &job->tickets[i];

        job__task__init(&ticket->task);
        ticket->task.spec = spec;
        ticket->task.reduces = i >= spec->maps;
        ticket->task.number = i < spec->maps ? i : i - spec->maps;
        ticket->hosts = "";
        if (i < spec->maps) {
            const PlannedTask *planned = &g_array_index(plan->tasks, PlannedTask, i);

            ticket->task.splits = planned->splits;
            ticket->task.n_splits = planned->split_count;
            ticket->hosts = planned->hosts;
            ticket->bytes = planned->bytes;
        }
    }
    return job;
}

void job_free(Job *job)
{
    for (uint32_t i = 0; i < job->spec->maps + job->spec->reducers; i++) {
        g_clear_pointer(&job->tickets[i].outcome, task_outcome_free);
    }
    remarks_free(job->counters);
    g_free(job->tickets);
    g_free(job);
}

static char *name_task(const Job__Task *task)
{
    if (task->reduces) {
        return g_strdup_printf("reduce task %u", task->number);
    }
    size_t others = task->n_splits - 1;
    g_autofree char *more = g_strdup_printf(" and %zu more file%s", others, command_plural(others));

    return g_strdup_printf("map task %u (%s at offset %" PRIu64 "%s)", task->number,
                           task->splits[0]->path, task->splits[0]->offset, others > 0 ? more : "");
}

static void print_said(const Job__Outcome *outcome)
{
    g_auto(GStrv) lines = g_strsplit(outcome->said, "\n", -1);

    for (char **line = lines; line[0] != NULL && line[1] != NULL; line++) {
        g_autofree char *escaped = log_escape(g_strdelimit(*line, "\t", ' '));

        fprintf(stderr, "    %s\n", escaped);
    }
}

static void accept_success(Job *job, Ticket *ticket)
{
    const Job__Outcome *outcome = ticket->outcome;

    ticket->done_bytes = ticket->bytes;
    if (!ticket->task.reduces) {
        job->input.local_bytes += outcome->local_bytes;
        job->input.remote_bytes += outcome->remote_bytes;
    }
    for (size_t i = 0; i < outcome->n_counters; i++) {
        remarks_count(job->counters, outcome->counters[i]->name, outcome->counters[i]->value);
    }
    /* A pipeline exits with 0 even if its first command is missing, so this must not be hidden. */
    if (outcome->said[0] != '\0' && job->talkers++ < MAX_NOTICES) {
        g_autofree char *name = name_task(&ticket->task);

        progress_say("%s said:", name);
        print_said(outcome);
    }
    g_clear_pointer(&ticket->outcome, task_outcome_free);
}

static int retry(Job *job, Ticket *ticket, GError **error)
{
    g_autofree char *name = name_task(&ticket->task);

    if (++ticket->failures == job->attempts) {
        job->fatal = ticket;
        return error_set(error, ECHILD, "%s failed after %u attempt%s: %s", name, job->attempts,
                         command_plural(job->attempts), ticket->outcome->failure);
    }
    if (job->retries++ < MAX_NOTICES) {
        progress_say("retrying %s: %s", name, ticket->outcome->failure);
    }
    g_clear_pointer(&ticket->outcome, task_outcome_free);
    ticket->done_bytes = 0;
    return job->engine->submit(job->engine, ticket, error);
}

static void show_progress(const Job *job, const Ticket *tickets, uint32_t finished, uint32_t count)
{
    uint64_t done_bytes = 0;

    if (!progress_is_due()) {
        return;
    }
    if (tickets->task.reduces) {
        progress_show(finished, count, "reduce: %u of %u tasks", finished, count);
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        done_bytes += tickets[i].done_bytes;
    }
    g_autofree char *size = g_format_size_full(done_bytes, G_FORMAT_SIZE_IEC_UNITS);
    progress_show(done_bytes, job->plan->bytes, "map: %u of %u tasks, %s", finished, count, size);
}

static int run_phase(Job *job, Ticket *tickets, uint32_t count, GError **error)
{
    int result = 0;

    for (uint32_t i = 0; i < count && result == 0; i++) {
        result = job->engine->submit(job->engine, &tickets[i], error);
    }
    for (uint32_t finished = 0; finished < count && result == 0;) {
        Ticket *ticket = NULL;

        show_progress(job, tickets, finished, count);
        result = job->engine->collect(job->engine, &ticket, error) ?: stop_check(error);
        if (result < 0 || ticket == NULL) {
            continue;
        }
        if (ticket->outcome->failure[0] != '\0') {
            result = retry(job, ticket, error);
        } else {
            accept_success(job, ticket);
            finished++;
        }
    }
    progress_clear();
    return result;
}

int job_run(Job *job, GError **error)
{
    int result = run_phase(job, job->tickets, job->spec->maps, error);
    AshlarTraffic own = ashlar_traffic(job->fs);

    job->input.local_bytes += own.local_bytes;
    job->input.remote_bytes += own.remote_bytes;
    result = result ?: run_phase(job, job->tickets + job->spec->maps, job->spec->reducers, error);
    if (result < 0) {
        stop_request();
    }
    job->engine->free(job->engine);
    return result;
}

void job_print_last_words(const Job *job)
{
    if (job->fatal != NULL) {
        print_said(job->fatal->outcome);
    }
}

void job_print_summary(const Job *job, const char *output, uint64_t elapsed_ms)
{
    const Job__Spec *spec = job->spec;
    uint64_t read_bytes = job->input.local_bytes + job->input.remote_bytes;
    g_autofree char *size = g_format_size_full(job->plan->bytes, G_FORMAT_SIZE_IEC_UNITS);
    Job__Outcome sums = JOB__OUTCOME__INIT;

    if (job->talkers > MAX_NOTICES) {
        progress_say("%u more task%s wrote to standard error", job->talkers - MAX_NOTICES,
                     command_plural(job->talkers - MAX_NOTICES));
    }
    remarks_describe(job->counters, &sums);
    for (size_t i = 0; i < sums.n_counters; i++) {
        progress_say("counter %s = %" PRId64, sums.counters[i]->name, sums.counters[i]->value);
    }
    progress_say(
        "wrote %s in %.1f s: %" PRIu64 " file%s, %s, %d%% read locally; %u map task%s, "
        "%u reduce task%s, %u retried",
        output, (double)elapsed_ms / 1000, job->plan->files, command_plural(job->plan->files), size,
        read_bytes > 0 ? (int)(100 * job->input.local_bytes / read_bytes) : 100, spec->maps,
        command_plural(spec->maps), spec->reducers, command_plural(spec->reducers), job->retries);
}
