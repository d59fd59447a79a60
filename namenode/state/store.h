/* store.h - ordered tables in one LMDB file, made durable at checkpoints.
 *
 * Everything between two checkpoints is one write transaction, which reads go through too. After a
 * crash the store is as it was at the last checkpoint, and the log supplies the rest.
 *
 * Failure is sticky, so callers do not check each call: after the first error every read finds
 * nothing, every write is dropped, and no checkpoint is made. Whoever drives the store asks
 * store_check() before acting on a result. So never assert that a row exists: use store_damaged().
 *
 * Threading: the thread that opened it, except for store_copy(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Covers the layout of every table. */
#define STORE_FORMAT_VERSION 1
#define STORE_KEY_MAX_BYTES 288

typedef struct Store Store;
typedef struct StoreTable StoreTable; /* Lives as long as its store. */

/* Numbers are big-endian in a key, so that rows sort by them. A key is never empty or one NUL. */
typedef struct {
    size_t size;
    uint8_t bytes[STORE_KEY_MAX_BYTES];
} StoreKey;

/* Unaligned bytes inside the store, valid until the next write to any table. */
typedef struct {
    const uint8_t *data;
    size_t size;
} StoreBytes;

typedef struct {
    StoreBytes key;
    StoreBytes value;
} StoreRow;

/* A key of 64-bit numbers: `store_get(table, STORE_KEY(block, node), &value)`. The pointer is valid
 * to the end of the enclosing scope. */
#define STORE_KEY(...)                                                                             \
    store_key_set(&(StoreKey){0}, (const uint64_t[]){__VA_ARGS__},                                 \
                  sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
StoreKey *store_key_set(StoreKey *key, const uint64_t *numbers, size_t count);

/* Adds bytes, which must fit, and returns the key. */
StoreKey *store_key_append(StoreKey *key, const void *bytes, size_t size);

/* The number at `position` (0, 1, ...) in a row's key; 0 if the key is too short. */
uint64_t store_key_number(StoreBytes key, size_t position);

/* Durably makes an empty store in the new file `path`. LMDB keeps PATH-lock beside it. */
int store_format(const char *path, GError **error);

/* Returns NULL if the file is missing, damaged or of a newer format. It is read through a map, so
 * a file that is truncated, or a disk that fails, raises SIGBUS: the former here and now. */
Store *store_open(const char *path, GError **error);

/* Discards whatever followed the last checkpoint. No store_copy() may be running. */
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

/* Opens a table, making it if need be. Never NULL. */
StoreTable *store_table(Store *store, const char *name);

/* `value` may be NULL, to ask only whether the row exists. */
bool store_get(StoreTable *table, const StoreKey *key, StoreBytes *value);
/* `value` must not point into the store. */
void store_put(StoreTable *table, const StoreKey *key, const void *value, size_t size);
/* Returns whether there was such a row. */
bool store_delete(StoreTable *table, const StoreKey *key);
uint64_t store_count(StoreTable *table);

/* For rows that hold one number. An absent row reads as 0, and putting 0 deletes the row. */
uint64_t store_get_number(StoreTable *table, const StoreKey *key);
void store_put_number(StoreTable *table, const StoreKey *key, uint64_t number);

/* The first row at or after `key`, or the last one before it, provided that it shares the key's
 * first `prefix_numbers` numbers. */
bool store_first(StoreTable *table, const StoreKey *key, size_t prefix_numbers, StoreRow *row);
bool store_before(StoreTable *table, const StoreKey *key, size_t prefix_numbers, StoreRow *row);

/* The rows from `from` on that share its first `prefix_numbers` numbers, in order:
 *
 *     g_autoptr(StoreScan) scan = store_scan(table, STORE_KEY(node), 1);
 *     for (StoreRow row; store_scan_next(scan, &row);) { ... }
 *
 * Any table may be written meanwhile, and the row in hand deleted. Free it before a checkpoint. */
typedef struct StoreScan StoreScan;
StoreScan *store_scan(StoreTable *table, const StoreKey *from, size_t prefix_numbers);
bool store_scan_next(StoreScan *scan, StoreRow *row);
void store_scan_free(StoreScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoreScan, store_scan_free)

/* Fails the store with EIO, because a row of this table is malformed or missing. */
void store_damaged(StoreTable *table);

/* Returns 0, or the failure. After -ENOSPC the file is intact: close it, open it again and replay
 * the log from store_position(). Any other failure is final. */
int store_check(const Store *store, GError **error);

/* Rows written since the last checkpoint. Each dirties about one page at worst, which is held in
 * memory until the checkpoint writes it. */
uint64_t store_dirty_rows(const Store *store);

/* Allocates disk for the next checkpoint and `spare_bytes` more, where nothing else can take it.
 * Returns UINT64_MAX if it could; otherwise the room that is left, unused pages included. */
uint64_t store_reserve(Store *store, uint64_t spare_bytes);

/* Makes everything so far durable together with `position`. Blocks. Returns as store_check(). */
int store_checkpoint(Store *store, GBytes *position, GError **error);

/* The position saved by the last checkpoint, for the caller to unref; NULL if there is none. */
GBytes *store_position(Store *store);

/* Writes the last checkpoint to a file or a pipe, as a file that store_open() accepts. Blocks: call
 * it on another thread, while the store stays in use. To install a copy, sync it, close the store
 * and rename the copy over its file. */
int store_copy(Store *store, int fd, GError **error);
