/* stage.h - the hidden folder, beside the output, in which a job's files are made:
 *
 *     .ashlar-map-UUID/draft-UUID        what one attempt at a task is writing
 *                      map-00000         a map task's sorted lines (shuffle.h)
 *                      parts/part-00000  the output
 *
 * A draft takes its task's name only when it is durable, and never replaces a file. So however
 * often an engine runs a task, the first to finish wins and its file never changes. The job ends by
 * renaming parts/ to the output, which thus appears whole or not at all.
 *
 * Threading: any thread may use a Stage; a Draft belongs to one. Everything blocks. */
#pragma once

#include "cli/map/job.pb-c.h"
#include "cli/map/sink.h"
#include "client/ashlar.h"

typedef struct {
    Ashlar *fs;
    const Job__Spec *spec;
    AshlarCaller caller;
} Stage;

/* Acts as the user who started the job. The spec must outlive it. */
Stage stage_enter(Ashlar *fs, const Job__Spec *spec);

/* False once the job has ended, for better or worse. */
bool stage_exists(const Stage *stage);

/* The caller frees it. */
char *stage_task_file(const Job__Spec *spec, bool reduces, uint32_t number);

/* ---- For the job */

typedef struct {
    Ashlar *fs;
    const char *path; /* For messages. */
    uint64_t parent;
    const char *name;
    char *stage_name;
} Output;

/* Refuses an output that exists. Fills in the spec's folders and user. */
int stage_create(Output *output, Job__Spec *spec, GError **error);

int stage_publish(const Output *output, const Job__Spec *spec, GError **error);

/* Removes whatever is left, also while tasks are still adding to it. */
int stage_remove(Output *output, GError **error);

/* ---- For a task */

typedef struct Draft Draft;

Draft *draft_new(const Stage *stage, GError **error);

/* Removes the draft, unless it was kept. */
void draft_free(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)

Sink draft_input(Draft *draft);

/* Makes it the task's file, unless an earlier attempt has made that. */
int draft_keep(Draft *draft, const Job__Task *task, GError **error);
