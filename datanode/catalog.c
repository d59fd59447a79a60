#include "datanode/catalog.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct {
    Folder *folder;
    uint64_t block_id;
    uint64_t footprint_bytes;
} Deletion;

static int compare_ids(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

Entry *catalog_find(Store *store, uint64_t block_id, uint64_t serial)
{
    Entry *entry = g_tree_lookup(store->entries, &block_id);

    return entry && entry->serial == serial ? entry : NULL;
}

Entry *catalog_add(Folder *folder, uint64_t block_id, uint64_t serial, uint64_t length_bytes)
{
    Entry *entry = g_new(Entry, 1);

    *entry = (Entry){block_id, serial, length_bytes, UNDAMAGED, folder, false};
    g_tree_replace(folder->store->entries, &entry->block_id, entry);
    return entry;
}

void catalog_delete_later(Folder *folder, uint64_t block_id, uint64_t footprint_bytes)
{
    Deletion deletion = {folder, block_id, footprint_bytes};

    folder->store->deletions++;
    g_thread_pool_push(folder->store->deleter, g_memdup2(&deletion, sizeof deletion), NULL);
}

void catalog_discard(Store *store, Entry *entry)
{
    catalog_delete_later(entry->folder, entry->block_id, space_footprint(entry->length_bytes));
    g_tree_remove(store->entries, &entry->block_id);
}

uint64_t catalog_room(const Folder *folder, enum space_user user)
{
    return folder->failed ? 0 : space_room(&folder->space, &folder->store->policy, user);
}

void catalog_add_problem(Store *store, const char *text)
{
    g_ptr_array_add(store->problems, g_utf8_make_valid(text, -1));
}

size_t catalog_forget_folder(Folder *folder)
{
    Store *store = folder->store;
    GTreeNode *node = g_tree_node_first(store->entries);
    size_t count = 0;

    folder->failed = true;
    while (node) {
        Entry entry = *(Entry *)g_tree_node_value(node);

        if (entry.folder == folder) {
            g_tree_remove(store->entries, &entry.block_id);
            news_lost(store->news, entry.block_id);
            count++;
        }
        node = g_tree_upper_bound(store->entries, &entry.block_id);
    }
    return count;
}

static void drop_folder(Folder *folder, int code)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&folder->store->lock);

    if (folder->failed) {
        return;
    }
    size_t count = catalog_forget_folder(folder);
    g_autofree char *text = g_strdup_printf(
        "%s has failed (%s) and is out of use, with %zu replicas: check its disk, then restart "
        "this DataNode",
        folder->dir->path, g_strerror(code), count);
    log_error("%s", text);
    catalog_add_problem(folder->store, text);
    news_wake(folder->store->news);
}

int catalog_note_status(Folder *folder, int status)
{
    if (status == -EIO || status == -EROFS || status == -EUCLEAN) {
        drop_folder(folder, -status);
    } else if (status == -ENOSPC || status == -EDQUOT) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&folder->store->lock);

        folder->space.disk_free_bytes = 0;
        news_wake(folder->store->news);
        return -ENOSPC;
    }
    return status;
}

void catalog_probe(Folder *folder)
{
    Space measured;
    int status = folder_measure(folder->dir, &measured);

    if (status == -ENOMEM) {
        return;
    }
    if (status < 0) {
        drop_folder(folder, -status);
        return;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&folder->store->lock);
    folder->space.disk_bytes = measured.disk_bytes;
    folder->space.disk_free_bytes = measured.disk_free_bytes;
}

static bool may_delete(Folder *folder, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&folder->store->lock);
    const Entry *entry = g_tree_lookup(folder->store->entries, &block_id);

    return !folder->failed && (!entry || entry->folder != folder);
}

static void delete_file(Folder *folder, uint64_t block_id)
{
    FileName name = folder_replica_name(block_id);

    /* Freeing a large file is slow. With it open, that happens after the lock is released. */
    g_auto(Fd) held = openat(folder->dir->fd, name.text, O_PATH | O_CLOEXEC);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&folder->names_lock);

    if (may_delete(folder, block_id) && unlinkat(folder->dir->fd, name.text, 0) < 0 &&
        errno != ENOENT) {
        log_warning("cannot delete %s/%s: %s", folder->dir->path, name.text, g_strerror(errno));
        catalog_note_status(folder, -errno);
    }
}

/* A deletion is not synced: a file that a crash brings back is reported, and removed again. */
static void run_deletion(void *item, void *data)
{
    g_autofree Deletion *deletion = item;
    Store *store = data;

    delete_file(deletion->folder, deletion->block_id);
    catalog_probe(deletion->folder);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    deletion->folder->space.used_bytes -= deletion->footprint_bytes;
    if (--store->deletions == 0) {
        news_wake(store->news);
    }
}

Store *catalog_new(const SpacePolicy *policy)
{
    Store *store = g_new0(Store, 1);

    g_mutex_init(&store->lock);
    store->news = news_new();
    store->deleter = g_thread_pool_new(run_deletion, store, 1, TRUE, NULL);
    store->entries = g_tree_new_full(compare_ids, NULL, NULL, g_free);
    store->copies = g_hash_table_new(g_int64_hash, g_int64_equal);
    store->problems = g_ptr_array_new_with_free_func(g_free);
    store->policy = *policy;
    return store;
}

void store_close(Store *store)
{
    g_thread_pool_free(store->deleter, FALSE, TRUE);
    for (size_t i = 0; i < store->folder_count; i++) {
        datadir_close(store->folders[i].dir);
        g_mutex_clear(&store->folders[i].names_lock);
    }
    g_ptr_array_unref(store->problems);
    g_hash_table_unref(store->copies);
    g_tree_unref(store->entries);
    news_free(store->news);
    g_mutex_clear(&store->lock);
    g_free(store);
}
