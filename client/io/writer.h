/* writer.h - gets bytes durably into blocks, whatever fails on the way.
 *
 * A Piece is up to 1 MiB of one file, bound for one place in one block. Its owner fills it, submits
 * it to a pack (blocks shared by all small writes of one replication factor, sent to every replica
 * at once) or to a Stream (blocks of one file's own, sent down a chain), syncs it, names its place
 * in a commit, and drops it. On any fault the writer gives the block up and sends every piece that
 * is not yet durable to a new one. A block is sealed once it is full, idle or given up, and none of
 * its pieces is still referenced.
 * Threading: any thread. Only calls that take a Wait block; the others may be made under a lock. */
#pragma once

#include "client/io/pool.h"
#include "client/session.h"

#define PIECE_MAX_BYTES (1u << 20)

typedef struct Writer Writer;
typedef struct Stream Stream;
typedef struct Piece Piece;

Writer *writer_new(Session *session, Pool *pool);

/* Every piece and stream must be gone. Starts the sealing of what is open. */
void writer_free(Writer *writer);

/* Call before accepting a write. Returns 0 when there are live replicas with room for it and for
 * what is already buffered, and `stream` (may be NULL) is not too far ahead of the network. At once
 * in the usual case. Otherwise -ENOSPC, or what wait_check() gave. */
int writer_admit(Writer *writer, uint32_t replication, Stream *stream, size_t bytes,
                 const Wait *wait);

/* The memory that all live pieces take. */
size_t writer_buffered_bytes(const Writer *writer);

/* An empty piece with one reference. */
Piece *piece_new(Writer *writer, uint32_t replication);
Piece *piece_ref(Piece *piece);
void piece_unref(Piece *piece);

/* Before it is submitted: lengthen it, up to PIECE_MAX_BYTES in all, and return the new bytes for
 * the caller to fill. Its memory may move. */
uint8_t *piece_extend(Piece *piece, size_t bytes);

/* Readable for as long as it is referenced, and writable until it is submitted. */
uint8_t *piece_data(const Piece *piece);
size_t piece_length(const Piece *piece);

/* Submit a piece that is not empty to the pack. A small piece may wait to travel with its sync. */
void writer_pack(Writer *writer, Piece *piece);

Stream *stream_new(Writer *writer, uint32_t replication);

/* Submit likewise, and start sending. With `cut`, the piece begins a new block. */
void stream_put(Stream *stream, Piece *piece, bool cut);

/* No more will be put. Pieces already in it still get written. */
void stream_close(Stream *stream);

/* Wait until these submitted pieces are on disk on every replica of their blocks. Concurrent
 * callers share syncs. Returns 0, -ENOSPC, or what wait_check() gave; it may be called again. */
int writer_sync(Writer *writer, Piece *const *pieces, size_t count, const Wait *wait);

/* Where a synced piece starts. That stays fixed until writer_refused(). */
void piece_place(const Piece *piece, uint64_t *block, uint64_t *offset);

/* The NameNode refused a commit of these pieces as sealed: give their blocks up, and write the
 * pieces again at the next writer_sync(). */
void writer_refused(Writer *writer, Piece *const *pieces, size_t count);
