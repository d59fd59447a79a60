#include "datanode/history.h"

#include "common/error.h"
#include "datanode/record.h"

#define RECORD_NAME "position"

enum {
    EPOCH,
    TERM,
    INDEX,
};

typedef struct {
    GMutex lock;
    uint64_t values[RECORD_VALUES];
} Saved;

struct History {
    Store *store;
    Saved saved[STORE_MAX_FOLDERS];

    GMutex lock; /* Taken after a folder's. */
    Ash__Position seen;
};

static void advance(Ash__Position *seen, uint32_t epoch, uint64_t term, uint64_t index)
{
    if (term > seen->term || (term == seen->term && index > seen->index)) {
        seen->epoch = epoch;
        seen->term = term;
        seen->index = index;
    }
}

History *history_load(Store *store, GError **error)
{
    History *history = g_new0(History, 1);

    history->store = store;
    ash__position__init(&history->seen);
    g_mutex_init(&history->lock);
    for (size_t i = 0; i < STORE_MAX_FOLDERS; i++) {
        g_mutex_init(&history->saved[i].lock);
    }
    for (size_t i = 0; i < store_folder_count(store); i++) {
        const DataDir *dir = store_folder_dir(store, i);
        uint64_t *values = history->saved[i].values;
        int status = dir ? record_load(dir->fd, RECORD_NAME, values) : 0;

        if (status < 0) {
            error_set(error, -status, "cannot read %s/" RECORD_NAME ": %s", dir->path,
                      status == -EPROTONOSUPPORT ? "a newer Ashlar wrote it" : g_strerror(-status));
            history_free(history);
            return NULL;
        }
        advance(&history->seen, values[EPOCH], values[TERM], values[INDEX]);
    }
    return history;
}

void history_free(History *history)
{
    for (size_t i = 0; i < STORE_MAX_FOLDERS; i++) {
        g_mutex_clear(&history->saved[i].lock);
    }
    g_mutex_clear(&history->lock);
    g_free(history);
}

Ash__Position history_seen(History *history)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&history->lock);

    return history->seen;
}

bool history_accept(History *history, const Ash__Position *position)
{
    g_mutex_lock(&history->lock);
    uint64_t term = history->seen.term;
    advance(&history->seen, position->epoch, position->term, position->index);
    g_mutex_unlock(&history->lock);

    for (size_t i = 0; position->term > term && i < store_folder_count(history->store); i++) {
        history_save(history, i);
    }
    return position->term >= term;
}

void history_save(History *history, size_t folder)
{
    Saved *saved = &history->saved[folder];
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&saved->lock);
    const DataDir *dir = store_folder_dir(history->store, folder);
    Ash__Position seen = history_seen(history);
    uint64_t values[] = {[EPOCH] = seen.epoch, [TERM] = seen.term, [INDEX] = seen.index};

    if (!dir || memcmp(values, saved->values, sizeof values) == 0) {
        return;
    }
    int status = record_save(dir->fd, RECORD_NAME, values);
    if (status == 0) {
        memcpy(saved->values, values, sizeof values);
    }
    store_folder_check(history->store, folder, status);
}
