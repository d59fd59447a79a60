#include "client/io/janitor.h"

#include <glib.h>
#include <stdbool.h>

enum order {
    ORDER_WAKE = 1,
    ORDER_STOP,
};

struct Janitor {
    JanitorChore chore;
    void *data;
    GAsyncQueue *orders;
    GThread *thread;
};

static void *janitor_run(void *data)
{
    Janitor *janitor = data;
    bool stop = false;

    while (!stop) {
        stop = GPOINTER_TO_INT(g_async_queue_timeout_pop(janitor->orders, G_USEC_PER_SEC)) ==
               ORDER_STOP;
        janitor->chore(janitor->data);
    }
    return NULL;
}

Janitor *janitor_new(const char *name, JanitorChore chore, void *data)
{
    Janitor *janitor = g_new(Janitor, 1);

    *janitor = (Janitor){.chore = chore, .data = data, .orders = g_async_queue_new()};
    janitor->thread = g_thread_new(name, janitor_run, janitor);
    return janitor;
}

void janitor_free(Janitor *janitor)
{
    g_async_queue_push(janitor->orders, GINT_TO_POINTER(ORDER_STOP));
    g_thread_join(janitor->thread);
    g_async_queue_unref(janitor->orders);
    g_free(janitor);
}

void janitor_wake(Janitor *janitor)
{
    if (g_async_queue_length(janitor->orders) <= 0) {
        g_async_queue_push(janitor->orders, GINT_TO_POINTER(ORDER_WAKE));
    }
}
