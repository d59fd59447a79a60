/* job.h - runs a job's map tasks and then its reduce tasks, retries those that fail, and keeps the
 * user informed on standard error. Main thread only. */
#pragma once

#include "cli/map/engine.h"
#include "cli/map/plan.h"

typedef struct Job Job;

/* Takes the engine. The spec and the plan must outlive the job. */
Job *job_new(Ashlar *fs, Job__Spec *spec, const Plan *plan, Engine *engine, unsigned attempts);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Frees the engine whatever the result, so that no task of this process is still running. */
int job_run(Job *job, GError **error);

/* What the task that made the job fail wrote to standard error. */
void job_print_last_words(const Job *job);

void job_print_summary(const Job *job, const char *output, uint64_t elapsed_ms);
