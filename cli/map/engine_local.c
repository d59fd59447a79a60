#include "cli/map/engine.h"

#include <errno.h>

#define COLLECT_US (50 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    Engine engine;
    Ashlar *fs;
    GThreadPool *threads;
    GAsyncQueue *finished;
} Local;

static void run(void *item, void *data)
{
    Ticket *ticket = item;
    Local *local = data;

    ticket->outcome = task_run(local->fs, &ticket->task, &ticket->done_bytes);
    g_async_queue_push(local->finished, ticket);
}

static int submit(Engine *engine, Ticket *ticket, GError **error)
{
    Local *local = (Local *)engine;

    if (!g_thread_pool_push(local->threads, ticket, error)) {
        return -EAGAIN;
    }
    /* A job that is going to fail should do so before it has tried everything else. */
    if (ticket->failures > 0) {
        g_thread_pool_move_to_front(local->threads, ticket);
    }
    return 0;
}

static int collect(Engine *engine, Ticket **ticket, GError **error G_GNUC_UNUSED)
{
    *ticket = g_async_queue_timeout_pop(((Local *)engine)->finished, COLLECT_US);
    return 0;
}

static void local_free(Engine *engine)
{
    Local *local = (Local *)engine;

    g_thread_pool_free(local->threads, TRUE, TRUE);
    g_async_queue_unref(local->finished);
    g_free(local);
}

Engine *engine_new_local(Ashlar *fs, unsigned threads)
{
    Local *local = g_new(Local, 1);

    *local = (Local){{submit, collect, local_free}, fs, NULL, g_async_queue_new()};
    local->threads = g_thread_pool_new(run, local, (int)threads, FALSE, NULL);
    return &local->engine;
}
