/* batch.h - changes to one inode that will be committed together.
 *
 * Writes are appended to pieces in the order in which they come, and `ranges` says which bytes of
 * which piece each part of the file now is. A frozen batch no longer changes, so committing batches
 * in order keeps a file a prefix of the writes made to it.
 * Threading: the client's lock. Nothing here blocks. */
#pragma once

#include "client/cache.h"
#include "client/io/writer.h"

/* Where one handle's long runs of writes go. Zeroed at first. */
typedef struct {
    Stream *stream;
    uint64_t end; /* The file offset that the stream has reached. */
} Outlet;

enum batch_kind {
    BATCH_CHANGE,
    BATCH_CREATE,
    BATCH_UNLINK,
};

typedef struct {
    enum batch_kind kind;
    Inode *inode;
    Inode *dir; /* With `name`, what is created or unlinked. */
    char *name;
    uint64_t connection; /* On which this client held the directory then. */
    bool insists;        /* Unlink it even if it has been written since. */

    uint32_t fields; /* Ash__Field bits. */
    bool chose_times;
    Meta meta; /* The inode's, when this was frozen. */

    bool has_data;
    uint64_t base_version;
    uint64_t keep_bytes;
    RangeMap ranges; /* Of Piece. */
    GPtrArray *pieces;
    size_t bytes;

    /* The last piece, until it is submitted. */
    Piece *filling;
    uint64_t filling_offset;
    bool filling_in_order;
    Outlet *outlet;

    /* commit.c's. */
    bool frozen;
    bool cancelled;
    uint64_t since_ms; /* When it was begun, then when it was frozen. */
    uint64_t number;
    GList link;
} Batch;

Batch *batch_new(Inode *inode);
void batch_free(Batch *batch);

void batch_note_fields(Batch *batch, uint32_t fields);

/* Takes as much as fits in one piece, and returns how much that was. */
size_t batch_write(Batch *batch, Writer *writer, Outlet *outlet, uint64_t block_size_bytes,
                   uint64_t offset, const uint8_t *bytes, size_t size);
void batch_punch(Batch *batch, uint64_t start, uint64_t end);
void batch_truncate(Batch *batch, uint64_t size);

/* Whether it should be frozen now rather than grow. */
bool batch_is_ripe(const Batch *batch, uint64_t now_ms);

/* Submits the last piece and fixes the attributes. */
void batch_freeze(Batch *batch, Writer *writer, uint64_t block_size_bytes);

/* As rangemap_find(): whether the batch decides these bytes. */
bool batch_find(const Batch *batch, Range *found);

/* For a frozen batch whose pieces are synced. The result borrows from the batch. */
Ash__Change *batch_to_wire(const Batch *batch, Arena *arena);

/* The batch has been committed: corrects the inode's cached extents. */
void batch_retire(const Batch *batch);
