#include "fuse-client/recalls.h"

#include "common/clock.h"
#include "fuse-client/handle.h"
#include "fuse-client/kernel.h"

#define NAMES_WAIT_MS 10
/* So that one locked directory or file does not hold up the others. */
#define THREADS_PER_POOL 8

typedef struct {
    uint64_t dir;
    char *name;
} Name;

/* The names of one recall, shared by the answering thread and the one that works on them. */
typedef struct {
    GArray *names;
    bool done;
    bool overdue;
} NameJob;

/* An inode that the kernel did not know, and might have been learning from an older reply. */
typedef struct {
    uint64_t ino;
    uint64_t due_ms;
} Repeat;

struct Recalls {
    const Mount *mount;
    GThread *answerer;
    GThreadPool *name_pool;
    GThreadPool *page_pool;
    GQueue repeats; /* The answerer's own, oldest first. */

    GMutex lock;
    GCond changed;
    GQueue waiting;
    bool stopping;
};

/* ---- Pages */

static void forget_pages(void *item, void *data)
{
    g_autofree uint64_t *ino = item;
    const Mount *mount = data;

    handle_table_unqueue_drop(mount->handles, *ino);
    kernel_forget_pages(mount->kernel, *ino, 0, 0);
}

void recalls_drop_pages(Recalls *recalls, uint64_t ino)
{
    if (handle_table_queue_drop(recalls->mount->handles, ino)) {
        g_thread_pool_push(recalls->page_pool, g_memdup2(&ino, sizeof ino), NULL);
    }
}

/* ---- Names */

static void name_clear(void *name)
{
    g_free(((Name *)name)->name);
}

static void name_job_clear(void *job)
{
    g_array_unref(((NameJob *)job)->names);
}

static void forget_names(void *item, void *data)
{
    NameJob *job = item;
    Recalls *recalls = data;
    const Mount *mount = recalls->mount;

    for (unsigned i = 0; i < job->names->len; i++) {
        const Name *name = &g_array_index(job->names, Name, i);

        kernel_forget_name(mount->kernel, name->dir, name->name);
    }
    g_mutex_lock(&recalls->lock);
    job->done = true;
    if (job->overdue) {
        window_end_overdue(mount->window, clock_now_ms());
    }
    g_mutex_unlock(&recalls->lock);
    g_cond_signal(&recalls->changed);
    g_atomic_rc_box_release_full(job, name_job_clear);
}

static void run_name_job(Recalls *recalls, NameJob *job, uint64_t recalled_ms)
{
    /* Behind jobs that have found no thread, there is no hope of being done in time. */
    bool hopeless = g_thread_pool_unprocessed(recalls->name_pool) > 0;
    uint64_t deadline_ms = clock_deadline(hopeless ? 0 : NAMES_WAIT_MS);

    g_thread_pool_push(recalls->name_pool, g_atomic_rc_box_acquire(job), NULL);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recalls->lock);
    while (!job->done && clock_cond_wait(&recalls->changed, &recalls->lock, deadline_ms)) {
    }
    if (!job->done) {
        job->overdue = true;
        window_begin_overdue(recalls->mount->window, recalled_ms);
    }
}

static void recall_names(Recalls *recalls, const AshlarRecall *recall, uint64_t now_ms)
{
    Window *window = recalls->mount->window;
    NameJob *job = g_atomic_rc_box_new0(NameJob);

    job->names = g_array_new(false, false, sizeof(Name));
    g_array_set_clear_func(job->names, name_clear);
    for (size_t i = 0; i < recall->name_count; i++) {
        const AshlarRecalledName *name = &recall->names[i];

        /* The kernel is never told that a name does not exist. */
        if (name->old_ino != 0) {
            window_note(window, WINDOW_NAME_RECALLED, window_name_key(name->dir, name->name),
                        now_ms);
            window_note(window, WINDOW_INODE_MOVED, name->old_ino, now_ms);
            g_array_append_vals(job->names, &(Name){name->dir, g_strdup(name->name)}, 1);
        }
    }
    if (job->names->len > 0) {
        run_name_job(recalls, job, now_ms);
    }
    g_atomic_rc_box_release_full(job, name_job_clear);
}

/* ---- Answering */

static void recall_inode(Recalls *recalls, uint64_t ino, uint64_t now_ms)
{
    const Mount *mount = recalls->mount;

    window_note(mount->window, WINDOW_INODE_RECALLED, ino, now_ms);
    if (kernel_forget_attributes(mount->kernel, ino)) {
        recalls_drop_pages(recalls, ino);
    } else {
        /* Halfway, so that opens are still taking care when this is done. */
        Repeat repeat = {ino, now_ms + WINDOW_SETTLE_MS / 2};
        g_queue_push_tail(&recalls->repeats, g_memdup2(&repeat, sizeof repeat));
    }
}

static void answer(Recalls *recalls, AshlarRecall *recall)
{
    uint64_t now_ms = clock_now_ms();

    for (size_t i = 0; i < recall->inode_count; i++) {
        recall_inode(recalls, recall->inodes[i], now_ms);
    }
    recall_names(recalls, recall, now_ms);
    ashlar_recall_done(recall);
}

/* Returns when the next is due. */
static uint64_t run_repeats(Recalls *recalls)
{
    const Repeat *next = NULL;

    while ((next = g_queue_peek_head(&recalls->repeats)) && next->due_ms <= clock_now_ms()) {
        kernel_forget_attributes(recalls->mount->kernel, next->ino);
        g_free(g_queue_pop_head(&recalls->repeats));
    }
    return next != NULL ? next->due_ms : DEADLINE_NEVER;
}

static void *run_answerer(void *data)
{
    Recalls *recalls = data;

    for (bool stopping = false; !stopping;) {
        uint64_t due_ms = run_repeats(recalls);

        g_mutex_lock(&recalls->lock);
        if (recalls->waiting.length == 0 && !recalls->stopping) {
            clock_cond_wait(&recalls->changed, &recalls->lock, due_ms);
        }
        AshlarRecall *recall = g_queue_pop_head(&recalls->waiting);
        stopping = recalls->stopping;
        g_mutex_unlock(&recalls->lock);
        if (recall != NULL) {
            answer(recalls, recall);
        }
    }
    return NULL;
}

void recalls_add(void *data, AshlarRecall *recall)
{
    Recalls *recalls = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recalls->lock);

    g_queue_push_tail(&recalls->waiting, recall);
    g_cond_signal(&recalls->changed);
}

Recalls *recalls_new(const Mount *mount)
{
    Recalls *recalls = g_new0(Recalls, 1);

    recalls->mount = mount;
    g_mutex_init(&recalls->lock);
    g_cond_init(&recalls->changed);
    recalls->name_pool = g_thread_pool_new(forget_names, recalls, THREADS_PER_POOL, true, NULL);
    recalls->page_pool =
        g_thread_pool_new(forget_pages, (void *)mount, THREADS_PER_POOL, true, NULL);
    recalls->answerer = g_thread_new("ashlar-recall", run_answerer, recalls);
    return recalls;
}

void recalls_free(Recalls *recalls)
{
    g_mutex_lock(&recalls->lock);
    recalls->stopping = true;
    g_cond_signal(&recalls->changed);
    g_mutex_unlock(&recalls->lock);
    g_thread_join(recalls->answerer);

    g_thread_pool_free(recalls->name_pool, false, true);
    g_thread_pool_free(recalls->page_pool, false, true);
    g_queue_clear_full(&recalls->repeats, g_free);
    g_cond_clear(&recalls->changed);
    g_mutex_clear(&recalls->lock);
    g_free(recalls);
}
