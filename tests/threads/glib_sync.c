/* glib_sync.c - tells ThreadSanitizer of the ordering that GLib gives.
 *
 * GLib builds its locks on futexes and atomics, inside a library that is not instrumented, so the
 * sanitizer would take every use of them for a race. With --with-sanitizer=thread the linker sends
 * the project's calls here, one for each WRAP line. */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

/* For GLib's own bookkeeping, which it allocates on one thread and frees on another. */
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#define UNWATCHED(call)                                                                            \
    do {                                                                                           \
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);                                             \
        call;                                                                                      \
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);                                               \
    } while (0)

/* ---- Locks. */

WRAP(g_mutex_lock);
void __wrap_g_mutex_lock(GMutex *mutex)
{
    __tsan_mutex_pre_lock(mutex, 0);
    __real_g_mutex_lock(mutex);
    __tsan_mutex_post_lock(mutex, 0, 0);
}

WRAP(g_mutex_unlock);
void __wrap_g_mutex_unlock(GMutex *mutex)
{
    __tsan_mutex_pre_unlock(mutex, 0);
    __real_g_mutex_unlock(mutex);
    __tsan_mutex_post_unlock(mutex, 0);
}

WRAP(g_mutex_clear);
void __wrap_g_mutex_clear(GMutex *mutex)
{
    __tsan_mutex_destroy(mutex, 0);
    __real_g_mutex_clear(mutex);
}

static void note_unlocked(GMutex *mutex)
{
    __tsan_mutex_pre_unlock(mutex, 0);
    __tsan_mutex_post_unlock(mutex, 0);
}

static void note_locked(GMutex *mutex)
{
    __tsan_mutex_pre_lock(mutex, 0);
    __tsan_mutex_post_lock(mutex, 0, 0);
}

/* Reads the variable, as GLib does, so that using one that has been freed is noticed. */
static void note_use(const GCond *cond)
{
    (void)*(const volatile gpointer *)&cond->p;
}

WRAP(g_cond_wait);
void __wrap_g_cond_wait(GCond *cond, GMutex *mutex)
{
    note_unlocked(mutex);
    __real_g_cond_wait(cond, mutex);
    note_locked(mutex);
}

WRAP(g_cond_wait_until);
gboolean __wrap_g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    note_unlocked(mutex);
    gboolean signalled = __real_g_cond_wait_until(cond, mutex, end_time);
    note_locked(mutex);
    return signalled;
}

WRAP(g_cond_signal);
void __wrap_g_cond_signal(GCond *cond)
{
    note_use(cond);
    __real_g_cond_signal(cond);
}

WRAP(g_cond_broadcast);
void __wrap_g_cond_broadcast(GCond *cond)
{
    note_use(cond);
    __real_g_cond_broadcast(cond);
}

/* ---- Threads, queues and pools. */

WRAP(g_thread_new);
GThread *__wrap_g_thread_new(const gchar *name, GThreadFunc func, gpointer data)
{
    GThread *thread;

    UNWATCHED(thread = __real_g_thread_new(name, func, data));
    return thread;
}

WRAP(g_thread_try_new);
GThread *__wrap_g_thread_try_new(const gchar *name, GThreadFunc func, gpointer data, GError **error)
{
    GThread *thread;

    UNWATCHED(thread = __real_g_thread_try_new(name, func, data, error));
    return thread;
}

WRAP(g_async_queue_push);
void __wrap_g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    __tsan_release(data);
    UNWATCHED(__real_g_async_queue_push(queue, data));
}

WRAP(g_async_queue_timeout_pop);
gpointer __wrap_g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    gpointer data = __real_g_async_queue_timeout_pop(queue, timeout);

    if (data) {
        __tsan_acquire(data);
    }
    return data;
}

typedef struct {
    GFunc func;
    gpointer user_data;
} Worker;

static void run_task(gpointer task, gpointer data)
{
    Worker *worker = data;

    __tsan_acquire(task);
    worker->func(task, worker->user_data);
    __tsan_release(worker);
}

WRAP(g_thread_pool_new);
GThreadPool *__wrap_g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads,
                                      gboolean exclusive, GError **error)
{
    Worker *worker = g_memdup2(&(Worker){func, user_data}, sizeof *worker);
    GThreadPool *pool;

    UNWATCHED(pool = __real_g_thread_pool_new(run_task, worker, max_threads, exclusive, error));
    return pool;
}

WRAP(g_thread_pool_push);
gboolean __wrap_g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
    gboolean pushed;

    __tsan_release(data);
    UNWATCHED(pushed = __real_g_thread_pool_push(pool, data, error));
    return pushed;
}

WRAP(g_thread_pool_free);
void __wrap_g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait)
{
    Worker *worker;

    UNWATCHED(worker = pool->user_data; __real_g_thread_pool_free(pool, immediate, wait));
    if (wait) {
        __tsan_acquire(worker);
        g_free(worker);
    }
}

/* ---- Things that happen once: the first call, and the release of the last reference. */

typedef struct {
    GOnce *once;
    GThreadFunc func;
    gpointer arg;
} FirstCall;

static gpointer make_first_call(gpointer data)
{
    const FirstCall *call = data;
    gpointer result = call->func(call->arg);

    __tsan_release((void *)&call->once->status); /* g_once() loads this atomically. */
    return result;
}

WRAP(g_once_impl);
gpointer __wrap_g_once_impl(GOnce *once, GThreadFunc func, gpointer arg)
{
    gpointer result = __real_g_once_impl(once, make_first_call, &(FirstCall){once, func, arg});

    __tsan_acquire((void *)&once->status);
    return result;
}

static _Thread_local GDestroyNotify clear_box;

static void clear_last(gpointer box)
{
    __tsan_acquire(box);
    if (clear_box) {
        clear_box(box);
    }
}

WRAP(g_atomic_rc_box_release_full);
void __wrap_g_atomic_rc_box_release_full(gpointer box, GDestroyNotify clear)
{
    clear_box = clear;
    __tsan_release(box);
    __real_g_atomic_rc_box_release_full(box, clear_last);
}

WRAP(g_atomic_rc_box_release);
void __wrap_g_atomic_rc_box_release(gpointer box)
{
    __wrap_g_atomic_rc_box_release_full(box, NULL);
}

/* The first GError allocates a lock inside GLib, and publishes it where the sanitizer cannot see.
 */
__attribute__((constructor)) static void make_first_error(void)
{
    g_error_free(g_error_new_literal(G_FILE_ERROR, 0, ""));
}
