#include "datanode/catalog.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"

#include <fcntl.h>

/* A crash during a copy, or a disk that comes back, can leave a block in two folders. The longer
 * replica is served. The other stays on disk, and is reported once it is the only one. */
static void found_replica(void *data, uint64_t block_id, uint64_t length_bytes)
{
    Folder *folder = data;
    const Entry *other = g_tree_lookup(folder->store->entries, &block_id);

    folder->space.used_bytes += space_footprint(length_bytes);
    if (other) {
        log_warning("block " BLOCK_ID_FORMAT " is in both %s and %s", block_id,
                    other->folder->dir->path, folder->dir->path);
    }
    if (!other || other->length_bytes < length_bytes) {
        catalog_add(folder, block_id, ++folder->store->last_serial, length_bytes);
    }
}

static int lock_folder(Store *store, const char *path, const DataDirOwner *owner, GError **error)
{
    g_autoptr(GError) problem = NULL;
    DataDir *dir = datadir_open(path, owner, &problem);

    if (dir) {
        Folder *folder = &store->folders[store->folder_count++];

        folder->store = store;
        folder->dir = dir;
        g_mutex_init(&folder->names_lock);
    } else if (problem->code == EBUSY || problem->code == EXDEV) {
        return error_set(error, problem->code, "%s", problem->message);
    } else {
        catalog_add_problem(store, problem->message);
    }
    return 0;
}

static bool load_folder(Folder *folder)
{
    g_autoptr(GError) problem = NULL;

    if (folder_scan(folder->dir, found_replica, folder, &problem) < 0) {
        catalog_add_problem(folder->store, problem->message);
        catalog_forget_folder(folder);
    } else {
        catalog_probe(folder);
    }
    return !folder->failed;
}

Store *store_open(char *const *paths, const DataDirOwner *owner, const SpacePolicy *policy,
                  GError **error)
{
    g_autoptr(Store) store = catalog_new(policy);
    size_t usable = 0;

    for (size_t i = 0; paths[i]; i++) {
        if (i == STORE_MAX_FOLDERS) {
            error_set(error, E2BIG, "a DataNode takes at most %d data folders", STORE_MAX_FOLDERS);
            return NULL;
        }
        if (lock_folder(store, paths[i], owner, error) < 0) {
            return NULL;
        }
    }
    for (size_t i = 0; i < store->folder_count; i++) {
        usable += load_folder(&store->folders[i]);
    }
    if (usable == 0) {
        g_ptr_array_add(store->problems, NULL);
        g_autofree char *reasons = g_strjoinv("; ", (char **)store->problems->pdata);
        error_set(error, ENOENT, "no data folder can be used: %s", reasons);
        return NULL;
    }
    for (guint i = 0; i < store->problems->len; i++) {
        log_error("serving without a data folder: %s", (char *)store->problems->pdata[i]);
    }
    return g_steal_pointer(&store);
}

News *store_news(Store *store)
{
    return store->news;
}

void store_set_policy(Store *store, const SpacePolicy *policy)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

    store->policy = *policy;
    news_wake(store->news);
}

Ash__Usage *store_usage(Store *store, Arena *arena)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Ash__Usage *usage = arena_message(arena, &ash__usage__descriptor);

    for (size_t i = 0; i < store->folder_count; i++) {
        const Folder *folder = &store->folders[i];
        uint64_t room = catalog_room(folder, SPACE_CLIENT);

        if (!folder->failed) {
            usage->capacity_bytes += space_capacity(&folder->space, &store->policy);
            usage->used_bytes += folder->space.used_bytes;
            usage->free_bytes += room;
            usage->largest_free_bytes = MAX(usage->largest_free_bytes, room);
            usage->reserve_bytes += catalog_room(folder, SPACE_COPY) - room;
        }
    }
    for (guint i = 0; i < store->problems->len; i++) {
        arena_append(arena, usage, problems, arena_string(arena, store->problems->pdata[i]));
    }
    return usage;
}

void store_list(Store *store, Arena *arena, Ash__BlockReport *report)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    GTreeNode *node = g_tree_lower_bound(store->entries, &report->first);

    for (; node && report->n_replicas < STORE_PAGE_REPLICAS; node = g_tree_node_next(node)) {
        const Entry *entry = g_tree_node_value(node);
        Ash__Replica *replica = arena_message(arena, &ash__replica__descriptor);

        replica->block = entry->block_id;
        replica->length = entry->length_bytes;
        replica->writing = entry->writing;
        arena_append(arena, report, replicas, replica);
        if (entry->damaged_at != UNDAMAGED) {
            news_verified(store->news, entry->block_id, entry->damaged_at);
        }
    }
    report->last = node ? *(const uint64_t *)g_tree_node_key(node) - 1 : UINT64_MAX;
}

void replica_file_close(ReplicaFile *file)
{
    files_close(&file->fd);
}

static bool look_up(Store *store, uint64_t block_id, Entry *copy)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    const Entry *entry = g_tree_lookup(store->entries, &block_id);

    if (entry) {
        *copy = *entry;
    }
    return entry != NULL;
}

static void note_vanished(Store *store, const Entry *copy)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Entry *entry = catalog_find(store, copy->block_id, copy->serial);

    if (entry) {
        log_warning("block " BLOCK_ID_FORMAT " has vanished from %s", entry->block_id,
                    entry->folder->dir->path);
        news_lost(store->news, entry->block_id);
        catalog_discard(store, entry);
    }
}

int store_open_replica(Store *store, uint64_t block_id, ReplicaFile *file)
{
    Entry entry;

    if (!look_up(store, block_id, &entry)) {
        return -ENOENT;
    }
    file->length_bytes = entry.length_bytes;
    file->writing = entry.writing;
    if (file->fd >= 0 && file->serial == entry.serial) {
        return 0;
    }
    replica_file_close(file);
    file->serial = entry.serial;
    file->fd =
        openat(entry.folder->dir->fd, folder_replica_name(block_id).text, O_RDONLY | O_CLOEXEC);

    int status = file->fd < 0 ? -errno : replica_read_header(file->fd, block_id, &file->header);
    if (status == -ENOENT) {
        note_vanished(store, &entry);
    }
    if (status < 0) {
        replica_file_close(file);
        file->header = (ReplicaHeader){.block_id = block_id};
    }
    return status;
}

bool store_judge(Store *store, const ReplicaFile *file, uint64_t good_bytes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Entry *entry = catalog_find(store, file->header.block_id, file->serial);

    if (entry) {
        entry->damaged_at = good_bytes < file->length_bytes ? good_bytes : UNDAMAGED;
        news_verified(store->news, entry->block_id, good_bytes);
    }
    return entry != NULL;
}

void store_judge_absent(Store *store, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

    if (!g_tree_lookup(store->entries, &block_id)) {
        news_verified(store->news, block_id, 0);
        news_lost(store->news, block_id);
    }
}

void store_remove(Store *store, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Entry *entry = g_tree_lookup(store->entries, &block_id);

    g_hash_table_remove(store->copies, &block_id);
    news_withdraw(store->news, block_id);
    if (entry) {
        catalog_discard(store, entry);
    }
}

size_t store_folder_count(const Store *store)
{
    return store->folder_count;
}

const DataDir *store_folder_dir(Store *store, size_t index)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

    return store->folders[index].failed ? NULL : store->folders[index].dir;
}

uint64_t store_folder_used_bytes(Store *store, size_t index)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

    return store->folders[index].space.used_bytes;
}

void store_folder_probe(Store *store, size_t index)
{
    catalog_probe(&store->folders[index]);
}

void store_folder_check(Store *store, size_t index, int status)
{
    catalog_note_status(&store->folders[index], status);
}

bool store_folder_next(Store *store, size_t index, uint64_t *block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    GTreeNode *node = g_tree_upper_bound(store->entries, block_id);

    for (int left = g_tree_nnodes(store->entries); left > 0; left--) {
        node = node ? node : g_tree_node_first(store->entries);
        const Entry *entry = g_tree_node_value(node);

        if (entry->folder == &store->folders[index] && !entry->writing) {
            *block_id = entry->block_id;
            return true;
        }
        node = g_tree_node_next(node);
    }
    return false;
}
