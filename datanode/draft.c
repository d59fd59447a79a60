#include "datanode/draft.h"

#include "common/files.h"
#include "common/units.h"
#include "datanode/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Large enough for efficient disk requests, small enough to leave a sync little to wait for. */
#define WRITE_BACK_BYTES MIB

struct Draft {
    Store *store;
    Folder *folder; /* NULL until one is chosen. */
    enum space_user user;
    ReplicaHeader header;
    uint64_t serial;
    int fd;
    int failure;
    uint64_t length_bytes;
    uint64_t written_back_bytes;
    uint64_t synced_bytes;
    uint64_t promised_bytes;
    uint64_t charged_bytes; /* In the folder's used_bytes, but not yet in an entry's length. */
};

static Draft *draft_new(Store *store, uint64_t block_id, enum space_user user)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    bool copy = user == SPACE_COPY;

    if (copy ? g_hash_table_contains(store->copies, &block_id)
             : g_tree_lookup(store->entries, &block_id) != NULL) {
        return NULL;
    }
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){.store = store,
                     .user = user,
                     .header.block_id = block_id,
                     .serial = ++store->last_serial,
                     .fd = -1};
    if (copy) {
        g_hash_table_insert(store->copies, &draft->header.block_id, draft);
    }
    return draft;
}

static FileName file_name(const Draft *draft)
{
    return draft->user == SPACE_COPY ? folder_part_name(draft->header.block_id, draft->serial)
                                     : folder_replica_name(draft->header.block_id);
}

/* These three need the store's lock. */

static Entry *own_entry(const Draft *draft)
{
    return catalog_find(draft->store, draft->header.block_id, draft->serial);
}

static bool is_wanted(const Draft *draft)
{
    if (draft->user == SPACE_CLIENT) {
        return own_entry(draft) != NULL;
    }
    return g_hash_table_lookup(draft->store->copies, &draft->header.block_id) == draft &&
           !draft->folder->failed;
}

static void charge(Draft *draft, uint64_t bytes)
{
    Space *space = &draft->folder->space;

    space->used_bytes += bytes;
    space->disk_free_bytes -= MIN(bytes, space->disk_free_bytes);
    draft->charged_bytes += bytes;
}

static int note_disk_status(Draft *draft, int status)
{
    draft->failure = catalog_note_status(draft->folder, status);
    return draft->failure;
}

/* `wish` is NULL for a copy. */
static int choose_folder(Draft *draft, const SpaceWish *wish)
{
    Store *store = draft->store;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    uint64_t rooms[STORE_MAX_FOLDERS] = {0};

    for (size_t i = 0; i < store->folder_count; i++) {
        const Folder *folder = &store->folders[i];
        uint64_t owed = wish ? MIN(wish->owed_bytes, catalog_room(folder, SPACE_OWED)) : 0;

        rooms[i] = MAX(catalog_room(folder, draft->user), owed);
    }
    ssize_t chosen =
        space_choose(rooms, store->folder_count, draft->header.limit_bytes, g_random_double());
    if (chosen < 0 || (draft->user == SPACE_COPY && rooms[chosen] < draft->header.limit_bytes)) {
        news_wake(store->news);
        return -ENOSPC;
    }
    draft->folder = &store->folders[chosen];
    if (wish) {
        draft->promised_bytes = space_share(rooms[chosen], draft->folder->writers++, wish);
        draft->folder->space.promised_bytes += draft->promised_bytes;
    }
    charge(draft, space_footprint(0));
    return 0;
}

static int create_file(Draft *draft)
{
    uint8_t header[REPLICA_HEADER_BYTES];

    draft->fd = openat(draft->folder->dir->fd, file_name(draft).text,
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd < 0) {
        return note_disk_status(draft, -errno);
    }
    replica_encode_header(&draft->header, header);
    return note_disk_status(draft, files_pwrite(draft->fd, header, sizeof header, 0));
}

static int create_listed(Draft *draft)
{
    g_autoptr(GMutexLocker) names = g_mutex_locker_new(&draft->folder->names_lock);
    int status = create_file(draft);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&draft->store->lock);

    if (status == 0 && draft->folder->failed) {
        status = -ECANCELED;
    }
    if (status == 0 && g_tree_lookup(draft->store->entries, &draft->header.block_id)) {
        status = -EEXIST;
    }
    if (status == 0) {
        catalog_add(draft->folder, draft->header.block_id, draft->serial, 0)->writing = true;
        draft->charged_bytes = 0;
    } else if (draft->fd >= 0) {
        catalog_delete_later(draft->folder, draft->header.block_id, 0);
    }
    return status;
}

int draft_begin_write(Store *store, uint64_t block_id, const SpaceWish *wish, Draft **result)
{
    g_autoptr(Draft) draft = draft_new(store, block_id, SPACE_CLIENT);

    if (!draft) {
        return -EEXIST;
    }
    draft->header.limit_bytes = wish->limit_bytes;
    int status = choose_folder(draft, wish);
    if (status == 0) {
        status = create_listed(draft);
    }
    if (status == 0) {
        status = note_disk_status(draft, folder_sync_name(draft->folder->dir, block_id));
    }
    if (status == 0) {
        *result = g_steal_pointer(&draft);
    }
    return status;
}

Draft *draft_claim_copy(Store *store, uint64_t block_id)
{
    return draft_new(store, block_id, SPACE_COPY);
}

int draft_begin_copy(Draft *draft, uint64_t length_bytes)
{
    draft->header.limit_bytes = length_bytes;
    draft->failure = choose_folder(draft, NULL);
    return draft->failure < 0 ? draft->failure : create_file(draft);
}

static int reserve(Draft *draft, size_t data_bytes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&draft->store->lock);
    uint64_t length = draft->length_bytes;
    uint64_t promised = MIN(data_bytes, draft->promised_bytes);

    if (!is_wanted(draft)) {
        return -ECANCELED;
    }
    if (data_bytes > draft->header.limit_bytes - length) {
        return -EFBIG;
    }
    if (data_bytes - promised > catalog_room(draft->folder, draft->user)) {
        news_wake(draft->store->news);
        return -ENOSPC;
    }
    draft->promised_bytes -= promised;
    draft->folder->space.promised_bytes -= promised;
    charge(draft, space_footprint(length + data_bytes) - space_footprint(length));
    return 0;
}

/* Lets readers see a write's new length. */
static void show_length(Draft *draft)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&draft->store->lock);
    Entry *entry = own_entry(draft);

    if (entry) {
        draft->charged_bytes += space_footprint(entry->length_bytes);
        draft->charged_bytes -= space_footprint(draft->length_bytes);
        entry->length_bytes = draft->length_bytes;
    }
}

static off_t data_position(const Draft *draft, uint64_t offset)
{
    return (off_t)replica_data_position(&draft->header, offset);
}

static int write_back(Draft *draft)
{
    uint64_t waiting = draft->length_bytes - draft->written_back_bytes;
    off_t start = data_position(draft, draft->written_back_bytes);

    if (waiting < WRITE_BACK_BYTES) {
        return 0;
    }
    draft->written_back_bytes = draft->length_bytes;
    return sync_file_range(draft->fd, start, (off_t)waiting, SYNC_FILE_RANGE_WRITE) < 0 ? -errno
                                                                                        : 0;
}

int draft_append(Draft *draft, const uint8_t *data, size_t data_bytes, const uint8_t *crcs)
{
    if (draft->failure < 0 || (draft->failure = reserve(draft, data_bytes)) < 0) {
        return draft->failure;
    }
    /* Checksums first: the data sets the length, so a killed process leaves no chunk unchecked. */
    int status = files_pwrite(draft->fd, crcs, chunk_crc_bytes(data_bytes),
                              (off_t)replica_crc_position(draft->length_bytes));
    if (status == 0) {
        status =
            files_pwrite(draft->fd, data, data_bytes, data_position(draft, draft->length_bytes));
    }
    if (status == 0) {
        draft->length_bytes += data_bytes;
        show_length(draft);
        status = write_back(draft);
    }
    return note_disk_status(draft, status);
}

static int check_wanted(const Draft *draft)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&draft->store->lock);

    return is_wanted(draft) ? 0 : -ECANCELED;
}

int draft_sync(Draft *draft)
{
    if (draft->failure < 0) {
        return draft->failure;
    }
    if (draft->synced_bytes < draft->length_bytes && fdatasync(draft->fd) < 0) {
        int status = -errno;

        draft->length_bytes = draft->synced_bytes;
        show_length(draft);
        return note_disk_status(draft, status);
    }
    draft->synced_bytes = draft->written_back_bytes = draft->length_bytes;
    draft->failure = check_wanted(draft);
    return draft->failure;
}

static int list_copy(Draft *draft, int status)
{
    Store *store = draft->store;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    uint64_t block_id = draft->header.block_id;
    Entry *older = g_tree_lookup(store->entries, &block_id);

    if (status < 0 || !is_wanted(draft)) {
        catalog_delete_later(draft->folder, block_id, 0);
        return status < 0 ? status : -ECANCELED;
    }
    if (older) {
        catalog_discard(store, older);
    }
    catalog_add(draft->folder, block_id, draft->serial, draft->length_bytes);
    draft->charged_bytes = 0;
    g_hash_table_remove(store->copies, &block_id);
    news_copied(store->news, block_id, draft->length_bytes);
    return 0;
}

int draft_publish(Draft *draft)
{
    /* Data before name, or a crash could put missing bytes in the place of a replica. */
    if (draft_sync(draft) < 0) {
        return draft->failure;
    }
    g_autoptr(GMutexLocker) names = g_mutex_locker_new(&draft->folder->names_lock);
    const DataDir *dir = draft->folder->dir;
    uint64_t block_id = draft->header.block_id;

    if (renameat(dir->fd, file_name(draft).text, dir->fd, folder_replica_name(block_id).text) < 0) {
        return note_disk_status(draft, -errno);
    }
    files_close(&draft->fd);
    return list_copy(draft, note_disk_status(draft, folder_sync_name(dir, block_id)));
}

uint64_t draft_length(const Draft *draft)
{
    return draft->length_bytes;
}

uint64_t draft_synced_bytes(const Draft *draft)
{
    return draft->synced_bytes;
}

uint64_t draft_room(const Draft *draft)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&draft->store->lock);
    Space unpromised = draft->folder->space;

    /* Something else may have filled the disk since. */
    unpromised.promised_bytes = 0;
    return MIN(draft->promised_bytes, space_room(&unpromised, &draft->store->policy, SPACE_COPY));
}

void draft_free(Draft *draft)
{
    Store *store = draft->store;
    uint64_t block_id = draft->header.block_id;

    if (draft->user == SPACE_COPY && draft->fd >= 0) {
        unlinkat(draft->folder->dir->fd, file_name(draft).text, 0);
    }
    files_close(&draft->fd);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Entry *entry = own_entry(draft);
    if (entry && entry->writing) {
        entry->writing = false;
        news_written(store->news, block_id, entry->length_bytes);
    }
    if (g_hash_table_lookup(store->copies, &block_id) == draft) {
        g_hash_table_remove(store->copies, &block_id);
    }
    if (draft->folder) {
        draft->folder->space.used_bytes -= draft->charged_bytes;
        draft->folder->space.promised_bytes -= draft->promised_bytes;
        draft->folder->writers -= draft->user == SPACE_CLIENT;
    }
    g_free(draft);
}
