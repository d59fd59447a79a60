/* storage.c - opening the log and the store together, and when to checkpoint. */
#include "namenode/storage.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LOG_NAME "log"
#define STORE_NAME "store"
#define FETCHED_NAME "store.new"

/* A checkpoint stalls the loop for as long as its pages take to write, and a restart replays what
 * followed the last one. These keep both short. */
#define CHECKPOINT_ROWS 8192
#define CHECKPOINT_AFTER_MS 2000

#define RESERVE_BYTES (8 * MIB)

/* A checkpoint needs room for both versions of each page, so those of a full disk are small. */
#define CRAMPED_CHECKPOINT_ROWS 128

/* The reserve makes it rare, but a checkpoint that finds the disk full costs a replay and the
 * leadership. So the next one waits until this much has been freed, or for this long, since a
 * lifted quota frees nothing visible. */
#define FULL_DISK_FREED_BYTES MIB
#define FULL_DISK_PAUSE_MS 60000

int storage_format(const char *path, const DataDirOwner *owner, GError **error)
{
    g_autofree char *store_path = g_build_filename(path, STORE_NAME, NULL);
    g_autofree char *log_path = g_build_filename(path, LOG_NAME, NULL);
    int status = datadir_format(path, owner, error);

    if (status == 0) {
        status = store_format(store_path, error);
    }
    if (status == 0 && !consensus_format(log_path, error)) {
        status = -EIO;
    }
    return status;
}

/* Returns the store's position, through `position`. */
static int open_state(Storage *storage, GBytes **position, GError **error)
{
    storage->state = state_open(storage->store_path, error);
    if (!storage->state) {
        return -EIO;
    }
    *position = store_position(state_store(storage->state));
    storage->checkpoint_index = *position ? consensus_position_index(*position) : 0;
    storage->checkpoint_due_ms = DEADLINE_NEVER;
    return 0;
}

static int open_parts(Storage *storage, GError **error)
{
    g_autoptr(GBytes) position = NULL;
    struct consensus_options options = storage->options;
    int status = open_state(storage, &position, error);

    if (status < 0) {
        return status;
    }
    options.position = position;
    storage->consensus = consensus_open(storage->log_path, &options, clock_now_ms(), error);
    return storage->consensus ? 0 : -EIO;
}

static void close_parts(Storage *storage)
{
    g_clear_pointer(&storage->consensus, consensus_free);
    g_clear_pointer(&storage->state, state_close);
}

static void remove_fetched(const Storage *storage)
{
    unlinkat(storage->dir->fd, FETCHED_NAME, 0);
    unlinkat(storage->dir->fd, FETCHED_NAME "-lock", 0);
}

Storage *storage_open(const DataDir *dir, const struct consensus_options *options, GError **error)
{
    Storage *storage = g_new(Storage, 1);
    *storage = (Storage){
        .dir = dir,
        .log_path = g_build_filename(dir->path, LOG_NAME, NULL),
        .store_path = g_build_filename(dir->path, STORE_NAME, NULL),
        .fetched_path = g_build_filename(dir->path, FETCHED_NAME, NULL),
        .options = *options,
    };
    if (open_parts(storage, error) < 0) {
        storage_close(storage);
        return NULL;
    }
    remove_fetched(storage);
    return storage;
}

void storage_close(Storage *storage)
{
    close_parts(storage);
    g_free(storage->log_path);
    g_free(storage->store_path);
    g_free(storage->fetched_path);
    g_free(storage);
}

static bool has_changed(const Storage *storage)
{
    return consensus_applied_index(storage->consensus) != storage->checkpoint_index;
}

void storage_keep_reserve(Storage *storage)
{
    uint64_t room_bytes = store_reserve(state_store(storage->state), RESERVE_BYTES);

    storage->cramped = room_bytes != UINT64_MAX;
    storage->room = room_bytes >= RESERVE_BYTES       ? ROOM_AMPLE
                    : room_bytes >= RESERVE_BYTES / 2 ? ROOM_LOW
                                                      : ROOM_NONE;
    if (storage->cramped) {
        consensus_spare_disk(storage->consensus);
    }
}

bool storage_checkpoint_is_due(Storage *storage, uint64_t now_ms)
{
    if (!has_changed(storage)) {
        return false;
    }
    storage->checkpoint_due_ms = MIN(storage->checkpoint_due_ms, now_ms + CHECKPOINT_AFTER_MS);
    return now_ms >= storage->checkpoint_due_ms ||
           store_dirty_rows(state_store(storage->state)) >=
               (storage->cramped ? CRAMPED_CHECKPOINT_ROWS : CHECKPOINT_ROWS);
}

static uint64_t free_bytes(const Storage *storage)
{
    struct statvfs disk;

    return fstatvfs(storage->dir->fd, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

static bool is_still_full(const Storage *storage, uint64_t now_ms)
{
    return now_ms < storage->full_until_ms &&
           free_bytes(storage) < storage->full_free_bytes + FULL_DISK_FREED_BYTES;
}

void storage_checkpoint(Storage *storage, uint64_t now_ms)
{
    if (!has_changed(storage) || is_still_full(storage, now_ms)) {
        return;
    }
    g_autoptr(GBytes) position = consensus_position(storage->consensus);
    if (store_checkpoint(state_store(storage->state), position, NULL) == 0) {
        storage->checkpoint_index = consensus_position_index(position);
        storage->checkpoint_due_ms = DEADLINE_NEVER;
        consensus_checkpointed(storage->consensus, position, clock_now_ms());
    }
}

int storage_check(const Storage *storage, GError **error)
{
    return store_check(state_store(storage->state), error);
}

int storage_reopen(Storage *storage, GError **error)
{
    close_parts(storage);
    storage->full_until_ms = clock_deadline(FULL_DISK_PAUSE_MS);
    storage->full_free_bytes = free_bytes(storage);
    return open_parts(storage, error);
}

int storage_verify_fetched(const Storage *storage, uint64_t min_index, GError **error)
{
    g_autoptr(Store) store = store_open(storage->fetched_path, error);

    if (!store) {
        return -EIO;
    }
    g_autoptr(GBytes) position = store_position(store);
    if (!position || consensus_position_index(position) < min_index) {
        return error_set(error, ESTALE, "it is too old");
    }
    return 0;
}

int storage_install_fetched(Storage *storage, GError **error)
{
    g_autoptr(GBytes) position = NULL;

    g_clear_pointer(&storage->state, state_close);
    if (rename(storage->fetched_path, storage->store_path) < 0 || fsync(storage->dir->fd) < 0) {
        return error_set_errno(error, errno, "cannot replace %s", storage->store_path);
    }
    remove_fetched(storage);
    int status = open_state(storage, &position, error);
    if (status == 0) {
        consensus_fetched(storage->consensus, position, clock_now_ms());
    }
    return status;
}

void storage_discard_fetched(Storage *storage)
{
    remove_fetched(storage);
    consensus_fetched(storage->consensus, NULL, clock_now_ms());
}
