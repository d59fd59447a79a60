/* store.c - the tables' LMDB environment.
 *
 * The map is read-only and changes reach the file by write calls, so a full disk fails a checkpoint
 * instead of raising SIGBUS. LMDB never overwrites the pages of the last checkpoint, and switches
 * to the new one only after syncing it.
 *
 * Every table starts with an anchor row that callers never see. LMDB does not reuse the page of an
 * emptied table within a transaction, so without it a table that fills and empties with each
 * request would cost a page of memory and of disk every time.
 *
 * The table "store" holds the format version and the position. */
#include "namenode/state/store.h"

#include "common/bytes.h"
#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define TABLES_MAX 64
/* The map can only grow between transactions, so each starts with this much address space free. */
#define MAP_HEADROOM_BYTES ((size_t)(sizeof(size_t) > 4 ? 16384 : 256) << 20)
#define FULL_DISK_BYTES (1 << 20)
#define RESERVE_STEP_BYTES (1 << 20)

enum {
    ROW_VERSION,
    ROW_POSITION
};

static const StoreKey anchor = {.size = 1}; /* A NUL, which sorts before any other key. */

struct StoreTable {
    Store *store;
    char *name;
    MDB_dbi dbi;
    MDB_cursor *cursor; /* Kept between calls: a key near the last one needs no descent. */
};

struct Store {
    char *path;
    MDB_env *env;
    MDB_txn *txn;
    GPtrArray *tables;
    StoreTable *own;
    GRWLock map_lock; /* Copies share it; growing the map, which moves it, takes it alone. */
    uint64_t dirty_rows;
    uint64_t reserved_bytes; /* From the start of the file. */
    GError *failure;
};

struct StoreScan {
    StoreTable *table;
    MDB_cursor *cursor;
    MDB_cursor_op next;
    StoreKey from;
    size_t prefix_numbers;
};

StoreKey *store_key_set(StoreKey *key, const uint64_t *numbers, size_t count)
{
    key->size = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t ordered = GUINT64_TO_BE(numbers[i]);
        store_key_append(key, &ordered, sizeof ordered);
    }
    return key;
}

StoreKey *store_key_append(StoreKey *key, const void *bytes, size_t size)
{
    g_assert(size <= sizeof key->bytes - key->size);
    if (size > 0) {
        memcpy(key->bytes + key->size, bytes, size);
        key->size += size;
    }
    return key;
}

uint64_t store_key_number(StoreBytes key, size_t position)
{
    uint64_t ordered = 0;

    if (position < key.size / sizeof ordered) {
        memcpy(&ordered, key.data + position * sizeof ordered, sizeof ordered);
    }
    return GUINT64_FROM_BE(ordered);
}

/* LMDB reports a short write, which is how a disk fills, as EIO. */
static bool means_full_disk(const Store *store, int code)
{
    struct statvfs disk;

    if (code == EIO) {
        return statvfs(store->path, &disk) == 0 && disk.f_bavail * disk.f_frsize < FULL_DISK_BYTES;
    }
    return code == ENOSPC || code == EDQUOT || code == EFBIG;
}

/* Whether an LMDB call did what was asked. Any reason but a missing row fails the store. */
static bool succeeded(Store *store, int code)
{
    if (code == MDB_SUCCESS || code == MDB_NOTFOUND || store->failure) {
        return code == MDB_SUCCESS;
    }
    if (means_full_disk(store, code)) {
        error_set(&store->failure, ENOSPC, "no space left to write %s", store->path);
    } else {
        error_set(&store->failure, code > 0 ? code : EIO, "%s: %s", store->path,
                  mdb_strerror(code));
    }
    return false;
}

void store_damaged(StoreTable *table)
{
    Store *store = table->store;

    if (!store->failure) {
        error_set(&store->failure, EIO, "%s is damaged: a row of table %s is missing or malformed",
                  store->path, table->name);
    }
}

int store_check(const Store *store, GError **error)
{
    if (!store->failure) {
        return 0;
    }
    return error_set(error, store->failure->code, "%s", store->failure->message);
}

static size_t page_bytes(const Store *store)
{
    MDB_stat stat;

    mdb_env_stat(store->env, &stat);
    return stat.ms_psize;
}

/* Where the pages of the last checkpoint end. */
static uint64_t end_bytes(const Store *store)
{
    MDB_envinfo info;

    mdb_env_info(store->env, &info);
    return (uint64_t)(info.me_last_pgno + 1) * page_bytes(store);
}

static bool grow_map(Store *store)
{
    MDB_envinfo info;

    mdb_env_info(store->env, &info);
    size_t needed = end_bytes(store) + MAP_HEADROOM_BYTES;
    if (info.me_mapsize >= needed || !g_rw_lock_writer_trylock(&store->map_lock)) {
        return true;
    }
    int code = mdb_env_set_mapsize(store->env, needed + MAP_HEADROOM_BYTES);
    g_rw_lock_writer_unlock(&store->map_lock);
    return succeeded(store, code);
}

static void begin(Store *store)
{
    if (!grow_map(store) || !succeeded(store, mdb_txn_begin(store->env, NULL, 0, &store->txn))) {
        return;
    }
    for (guint i = 0; i < store->tables->len; i++) {
        StoreTable *table = store->tables->pdata[i];
        succeeded(store, mdb_cursor_open(store->txn, table->dbi, &table->cursor));
    }
    store->dirty_rows = 0;
}

static int commit(Store *store, GError **error)
{
    if (!store->failure && succeeded(store, mdb_txn_commit(g_steal_pointer(&store->txn)))) {
        begin(store);
    }
    return store_check(store, error);
}

static void table_free(void *data)
{
    StoreTable *table = data;

    g_free(table->name);
    g_free(table);
}

StoreTable *store_table(Store *store, const char *name)
{
    StoreTable *table = g_new0(StoreTable, 1);

    table->store = store;
    table->name = g_strdup(name);
    g_ptr_array_add(store->tables, table);
    if (!store->failure &&
        succeeded(store, mdb_dbi_open(store->txn, name, MDB_CREATE, &table->dbi))) {
        succeeded(store, mdb_cursor_open(store->txn, table->dbi, &table->cursor));
    }
    if (!store_get(table, &anchor, NULL)) {
        store_put(table, &anchor, NULL, 0);
    }
    return table;
}

/* Makes the file if it is missing. A failure is left in the store. */
static Store *open_file(const char *path)
{
    Store *store = g_new0(Store, 1);

    store->path = g_strdup(path);
    store->tables = g_ptr_array_new_with_free_func(table_free);
    g_rw_lock_init(&store->map_lock);
    if (succeeded(store, mdb_env_create(&store->env)) &&
        succeeded(store, mdb_env_set_maxdbs(store->env, TABLES_MAX)) &&
        succeeded(store, mdb_env_open(store->env, path, MDB_NOSUBDIR | MDB_NOTLS, 0600))) {
        begin(store);
    }
    store->own = store_table(store, "store");
    return store;
}

void store_close(Store *store)
{
    if (!store) {
        return;
    }
    g_clear_pointer(&store->txn, mdb_txn_abort);
    g_clear_pointer(&store->env, mdb_env_close);
    g_ptr_array_unref(store->tables);
    g_rw_lock_clear(&store->map_lock);
    g_clear_error(&store->failure);
    g_free(store->path);
    g_free(store);
}

int store_format(const char *path, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        return error_set(error, EEXIST, "%s already exists", path);
    }
    g_autoptr(Store) store = open_file(path);
    store_put_number(store->own, STORE_KEY(ROW_VERSION), STORE_FORMAT_VERSION);
    int status = commit(store, error);
    if (status < 0) {
        return status;
    }
    g_autofree char *folder = g_path_get_dirname(path);
    status = files_sync_dir(folder);
    return status < 0 ? error_set_errno(error, -status, "cannot sync %s", folder) : 0;
}

/* LMDB does not write free pages at its end, so a short file may be whole. Reading it all tells. */
static void read_through_if_short(Store *store)
{
    struct stat file;

    if (!store->failure && stat(store->path, &file) == 0 &&
        (uint64_t)file.st_size < end_bytes(store)) {
        g_auto(Fd) nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
        succeeded(store, mdb_env_copyfd2(store->env, nowhere, MDB_CP_COMPACT));
    }
}

Store *store_open(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        error_set(error, ENOENT, "the metadata store %s is missing", path);
        return NULL;
    }
    g_autoptr(Store) store = open_file(path);
    read_through_if_short(store);
    uint64_t version = store_get_number(store->own, STORE_KEY(ROW_VERSION));
    if (version == 0) {
        store_damaged(store->own);
    }
    if (store_check(store, error) < 0) {
        return NULL;
    }
    if (version > STORE_FORMAT_VERSION) {
        error_set(error, EPROTONOSUPPORT,
                  "%s has format %" G_GUINT64_FORMAT
                  ", and this program reads up to %d: upgrade it",
                  path, version, STORE_FORMAT_VERSION);
        return NULL;
    }
    return g_steal_pointer(&store);
}

static MDB_val key_value(const StoreKey *key)
{
    return (MDB_val){.mv_size = key->size, .mv_data = (void *)key->bytes};
}

static bool move_cursor(StoreTable *table, MDB_cursor *cursor, MDB_cursor_op how,
                        const StoreKey *key, StoreRow *row)
{
    MDB_val found = key_value(key);
    MDB_val value;

    if (table->store->failure ||
        !succeeded(table->store, mdb_cursor_get(cursor, &found, &value, how))) {
        return false;
    }
    *row = (StoreRow){{found.mv_data, found.mv_size}, {value.mv_data, value.mv_size}};
    return true;
}

bool store_get(StoreTable *table, const StoreKey *key, StoreBytes *value)
{
    StoreRow row;

    if (!move_cursor(table, table->cursor, MDB_SET, key, &row)) {
        return false;
    }
    if (value) {
        *value = row.value;
    }
    return true;
}

void store_put(StoreTable *table, const StoreKey *key, const void *value, size_t size)
{
    MDB_val name = key_value(key);
    MDB_val data = {.mv_size = size, .mv_data = (void *)(size > 0 ? value : "")};

    if (!table->store->failure) {
        succeeded(table->store, mdb_cursor_put(table->cursor, &name, &data, 0));
        table->store->dirty_rows += 1 + size / 4096;
    }
}

bool store_delete(StoreTable *table, const StoreKey *key)
{
    Store *store = table->store;
    MDB_val name = key_value(key);

    if (store->failure || !succeeded(store, mdb_del(store->txn, table->dbi, &name, NULL))) {
        return false;
    }
    store->dirty_rows++;
    return true;
}

uint64_t store_count(StoreTable *table)
{
    Store *store = table->store;
    MDB_stat stat;

    if (store->failure || !succeeded(store, mdb_stat(store->txn, table->dbi, &stat))) {
        return 0;
    }
    return stat.ms_entries - 1;
}

uint64_t store_get_number(StoreTable *table, const StoreKey *key)
{
    StoreBytes value;

    if (!store_get(table, key, &value)) {
        return 0;
    }
    if (value.size != sizeof(uint64_t)) {
        store_damaged(table);
        return 0;
    }
    return bytes_get_u64(value.data);
}

void store_put_number(StoreTable *table, const StoreKey *key, uint64_t number)
{
    uint8_t value[sizeof number];

    if (number == 0) {
        store_delete(table, key);
        return;
    }
    bytes_put_u64(value, number);
    store_put(table, key, value, sizeof value);
}

static bool shares_prefix(const StoreRow *row, const StoreKey *key, size_t prefix_numbers)
{
    size_t size = prefix_numbers * sizeof(uint64_t);
    bool is_anchor = row->key.size == anchor.size && row->key.data[0] == '\0';

    return !is_anchor && row->key.size >= size && memcmp(row->key.data, key->bytes, size) == 0;
}

bool store_first(StoreTable *table, const StoreKey *key, size_t prefix_numbers, StoreRow *row)
{
    return move_cursor(table, table->cursor, MDB_SET_RANGE, key, row) &&
           shares_prefix(row, key, prefix_numbers);
}

bool store_before(StoreTable *table, const StoreKey *key, size_t prefix_numbers, StoreRow *row)
{
    MDB_cursor_op back = store_first(table, key, 0, row) ? MDB_PREV : MDB_LAST;

    return move_cursor(table, table->cursor, back, key, row) &&
           shares_prefix(row, key, prefix_numbers);
}

StoreScan *store_scan(StoreTable *table, const StoreKey *from, size_t prefix_numbers)
{
    Store *store = table->store;
    StoreScan *scan = g_new(StoreScan, 1);

    *scan = (StoreScan){table, NULL, MDB_SET_RANGE, *from, prefix_numbers};
    if (!store->failure) {
        succeeded(store, mdb_cursor_open(store->txn, table->dbi, &scan->cursor));
    }
    return scan;
}

bool store_scan_next(StoreScan *scan, StoreRow *row)
{
    bool found = move_cursor(scan->table, scan->cursor, scan->next, &scan->from, row);

    scan->next = MDB_NEXT;
    return found && shares_prefix(row, &scan->from, scan->prefix_numbers);
}

void store_scan_free(StoreScan *scan)
{
    g_clear_pointer(&scan->cursor, mdb_cursor_close);
    g_free(scan);
}

uint64_t store_dirty_rows(const Store *store)
{
    return store->dirty_rows;
}

static uint64_t live_bytes(Store *store)
{
    uint64_t pages = 0;
    MDB_stat stat;

    for (guint i = 0; i < store->tables->len; i++) {
        const StoreTable *table = store->tables->pdata[i];
        if (succeeded(store, mdb_stat(store->txn, table->dbi, &stat))) {
            pages += stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages;
        }
    }
    return pages * page_bytes(store);
}

/* A filesystem that cannot set space aside is only asked whether it has some. */
static bool reserve_step(Store *store, uint64_t end)
{
    struct statvfs disk;
    int fd;

    mdb_env_get_fd(store->env, &fd);
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)store->reserved_bytes, RESERVE_STEP_BYTES) == 0) {
        return true;
    }
    return errno != ENOSPC && errno != EDQUOT && fstatvfs(fd, &disk) == 0 &&
           end + disk.f_bavail * disk.f_frsize >= store->reserved_bytes + RESERVE_STEP_BYTES;
}

uint64_t store_reserve(Store *store, uint64_t spare_bytes)
{
    if (store->failure) {
        return 0;
    }
    uint64_t end = end_bytes(store);
    uint64_t wanted = end + store->dirty_rows * page_bytes(store) + spare_bytes;

    store->reserved_bytes = MAX(store->reserved_bytes, end - end % RESERVE_STEP_BYTES);
    for (; store->reserved_bytes < wanted; store->reserved_bytes += RESERVE_STEP_BYTES) {
        if (!reserve_step(store, end)) {
            uint64_t held = MAX(store->reserved_bytes, end);
            return held - MIN(live_bytes(store), held);
        }
    }
    return UINT64_MAX;
}

int store_checkpoint(Store *store, GBytes *position, GError **error)
{
    store_put(store->own, STORE_KEY(ROW_POSITION), g_bytes_get_data(position, NULL),
              g_bytes_get_size(position));
    return commit(store, error);
}

GBytes *store_position(Store *store)
{
    StoreBytes value;

    if (!store_get(store->own, STORE_KEY(ROW_POSITION), &value)) {
        return NULL;
    }
    return g_bytes_new(value.data, value.size);
}

int store_copy(Store *store, int fd, GError **error)
{
    /* A copy that does not compact would wait for the write transaction, which never rests. */
    g_rw_lock_reader_lock(&store->map_lock);
    int code = mdb_env_copyfd2(store->env, fd, MDB_CP_COMPACT);
    g_rw_lock_reader_unlock(&store->map_lock);

    if (code != MDB_SUCCESS) {
        return error_set(error, code > 0 ? code : EIO, "cannot copy %s: %s", store->path,
                         mdb_strerror(code));
    }
    return 0;
}
