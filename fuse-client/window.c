#include "fuse-client/window.h"

#include <glib.h>
#include <stdatomic.h>

#define SLOT_BITS 15
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A second try can wait for a directory's lock as long as any request can last. One that ends in
 * an error leaves its excuse behind, to be swept up after this time. */
#define EXCUSE_MS (2 * 60 * 1000)
#define SWEEP_MS 1000

struct Window {
    _Atomic uint64_t times_ms[WINDOW_EVENTS][1 << SLOT_BITS]; /* 0: never. */

    GMutex lock;
    unsigned overdue;
    uint64_t opened_ms;
    uint64_t closes_ms;
    GHashTable *excused; /* Thread id to the time at which the excuse ends. */
    uint64_t swept_ms;
};

Window *window_new(void)
{
    Window *window = g_new0(Window, 1);

    g_mutex_init(&window->lock);
    window->excused = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return window;
}

void window_free(Window *window)
{
    g_hash_table_unref(window->excused);
    g_mutex_clear(&window->lock);
    g_free(window);
}

uint64_t window_name_key(uint64_t dir, const char *name)
{
    return dir * GOLDEN_RATIO + g_str_hash(name);
}

static _Atomic uint64_t *slot(Window *window, enum window_event event, uint64_t key)
{
    return &window->times_ms[event][key * GOLDEN_RATIO >> (64 - SLOT_BITS)];
}

void window_note(Window *window, enum window_event event, uint64_t key, uint64_t now_ms)
{
    _Atomic uint64_t *time_ms = slot(window, event, key);
    uint64_t known_ms = *time_ms;

    while (known_ms < now_ms && !atomic_compare_exchange_weak(time_ms, &known_ms, now_ms)) {
    }
}

bool window_since(Window *window, enum window_event event, uint64_t key, uint64_t since_ms)
{
    return *slot(window, event, key) >= MAX(since_ms, 1);
}

bool window_lately(Window *window, enum window_event event, uint64_t key, uint64_t now_ms)
{
    return window_since(window, event, key, now_ms - MIN(now_ms, WINDOW_SETTLE_MS));
}

static bool is_open(const Window *window, uint64_t now_ms)
{
    return window->overdue > 0 || now_ms < window->closes_ms;
}

void window_begin_overdue(Window *window, uint64_t recalled_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&window->lock);

    if (!is_open(window, recalled_ms)) {
        window->opened_ms = recalled_ms;
    }
    window->overdue++;
}

void window_end_overdue(Window *window, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&window->lock);

    g_assert(window->overdue > 0);
    window->overdue--;
    /* A walk that has just passed the name has yet to send its request. */
    window->closes_ms = now_ms + WINDOW_SETTLE_MS;
}

bool window_is_open(Window *window, uint64_t now_ms, uint64_t *since_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&window->lock);

    if (since_ms != NULL) {
        *since_ms = window->opened_ms;
    }
    return is_open(window, now_ms);
}

static gboolean has_ended(void *thread G_GNUC_UNUSED, void *ends_ms, void *now_ms)
{
    return *(uint64_t *)ends_ms <= *(uint64_t *)now_ms;
}

void window_excuse(Window *window, pid_t thread, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&window->lock);
    uint64_t ends_ms = now_ms + EXCUSE_MS;

    if (now_ms >= window->swept_ms + SWEEP_MS) {
        g_hash_table_foreach_remove(window->excused, has_ended, &now_ms);
        window->swept_ms = now_ms;
    }
    g_hash_table_insert(window->excused, GINT_TO_POINTER(thread),
                        g_memdup2(&ends_ms, sizeof ends_ms));
}

bool window_is_excused(Window *window, pid_t thread, bool last, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&window->lock);
    const uint64_t *ends_ms = g_hash_table_lookup(window->excused, GINT_TO_POINTER(thread));
    bool excused = ends_ms != NULL && now_ms < *ends_ms;

    if (ends_ms != NULL && last) {
        g_hash_table_remove(window->excused, GINT_TO_POINTER(thread));
    }
    /* Threads outside this process's pid namespace are all 0, and cannot be told apart. */
    return excused || thread == 0;
}
