#include "datanode/tasks.h"

#include "common/log.h"
#include "datanode/copy.h"
#include "datanode/verify.h"

#include <errno.h>

/* The NameNode throttles copies; these only bound what one that misbehaves can cost. */
#define COPY_THREADS 4
#define COPY_MAX_WAITING 1024
#define VERIFY_THREADS 2
#define VERIFY_MAX_WAITING 65536

typedef struct {
    Ash__Copy *copy;
    Draft *draft;
} CopyTask;

typedef struct {
    uint64_t block_id;
    bool asked;
} VerifyTask;

struct Tasks {
    const Parts *parts;
    GThreadPool *copiers;
    GThreadPool *verifiers;

    GMutex lock;
    GHashTable *unstarted; /* Block id to its VerifyTask. */
};

static void run_copy(void *item, void *data)
{
    g_autofree CopyTask *task = item;
    const Tasks *tasks = data;
    g_autoptr(GError) error = NULL;
    int status = copy_run(tasks->parts, task->copy, task->draft, &error);

    /* The claim goes first, so that the NameNode's next try is not taken for a repeat. */
    draft_free(task->draft);
    if (status < 0) {
        log_event(status == -ECANCELED ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                  "cannot copy block " BLOCK_ID_FORMAT ": %s", task->copy->block, error->message);
        news_copy_failed(store_news(tasks->parts->store), task->copy->block, -status);
    }
    ash__copy__free_unpacked(task->copy, NULL);
}

static void run_verify(void *item, void *data)
{
    g_autofree VerifyTask *task = item;
    Tasks *tasks = data;

    g_mutex_lock(&tasks->lock);
    g_hash_table_remove(tasks->unstarted, &task->block_id);
    g_mutex_unlock(&tasks->lock);
    if (!parts_stopping(tasks->parts, 0)) {
        verify_replica(tasks->parts->store, task->block_id, task->asked);
    }
}

Tasks *tasks_new(const Parts *parts)
{
    Tasks *tasks = g_new0(Tasks, 1);

    tasks->parts = parts;
    g_mutex_init(&tasks->lock);
    tasks->unstarted = g_hash_table_new(g_int64_hash, g_int64_equal);
    tasks->copiers = g_thread_pool_new(run_copy, tasks, COPY_THREADS, TRUE, NULL);
    tasks->verifiers = g_thread_pool_new(run_verify, tasks, VERIFY_THREADS, TRUE, NULL);
    return tasks;
}

void tasks_free(Tasks *tasks)
{
    g_thread_pool_free(tasks->copiers, FALSE, TRUE);
    g_thread_pool_free(tasks->verifiers, FALSE, TRUE);
    g_hash_table_unref(tasks->unstarted);
    g_mutex_clear(&tasks->lock);
    g_free(tasks);
}

static void queue_copy(Tasks *tasks, const Ash__Copy *copy)
{
    if (g_thread_pool_unprocessed(tasks->copiers) >= COPY_MAX_WAITING) {
        news_copy_failed(store_news(tasks->parts->store), copy->block, EBUSY);
        return;
    }
    Draft *draft = draft_claim_copy(tasks->parts->store, copy->block);
    if (!draft) {
        return; /* The result of the one under way answers both. */
    }
    g_autoptr(GBytes) packed = frame_pack(&copy->base);
    CopyTask *task = g_new(CopyTask, 1);

    task->copy = ash__copy__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
    task->draft = draft;
    g_thread_pool_push(tasks->copiers, task, NULL);
}

static void queue_verify(Tasks *tasks, uint64_t block_id, bool asked)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tasks->lock);
    VerifyTask *task = g_hash_table_lookup(tasks->unstarted, &block_id);

    if (task) {
        task->asked |= asked;
    } else if (g_hash_table_size(tasks->unstarted) < VERIFY_MAX_WAITING) {
        task = g_new(VerifyTask, 1);
        *task = (VerifyTask){block_id, asked};
        g_hash_table_insert(tasks->unstarted, &task->block_id, task);
        g_thread_pool_push(tasks->verifiers, task, NULL);
    }
}

void tasks_obey(Tasks *tasks, const Ash__Commands *commands)
{
    for (size_t i = 0; i < commands->n_remove; i++) {
        store_remove(tasks->parts->store, commands->remove[i]);
    }
    for (size_t i = 0; i < commands->n_copies; i++) {
        queue_copy(tasks, commands->copies[i]);
    }
    for (size_t i = 0; i < commands->n_verify; i++) {
        queue_verify(tasks, commands->verify[i], true);
    }
}

void tasks_suspect(Tasks *tasks, uint64_t block_id)
{
    queue_verify(tasks, block_id, false);
}
