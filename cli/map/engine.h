/* engine.h - something that runs tasks. It knows nothing of phases or retries. Main thread only. */
#pragma once

#include "cli/map/task.h"

typedef struct {
    Job__Task task;
    const char *hosts; /* Where it had best run, joined by commas. */
    uint64_t bytes;
    unsigned failures;

    /* The engine sets these. */
    _Atomic uint64_t done_bytes;
    Job__Outcome *outcome;
} Ticket;

typedef struct Engine Engine;

struct Engine {
    /* The ticket is the engine's until it is returned, or the engine is freed. */
    int (*submit)(Engine *engine, Ticket *ticket, GError **error);

    /* Waits a moment for a ticket with its outcome, or sets NULL. An error ends the job. */
    int (*collect)(Engine *engine, Ticket **ticket, GError **error);

    /* If tasks are unfinished, request a stop first. */
    void (*free)(Engine *engine);
};

/* Threads of this process. They share its connection, which counts what they read. */
Engine *engine_new_local(Ashlar *fs, unsigned threads);

/* Dask or Ray, through the Python package. */
Engine *engine_new_python(const char *url, const char *config_dir, uint64_t locality_wait_ms,
                          GError **error);
