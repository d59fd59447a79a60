/* draft.h - a replica that is growing: a client's write, or a copy.
 * A write is under its final name from the start, and can be read as it grows. A copy takes the
 * name only once it is whole and synced. After any failure every later call fails alike; above
 * all a failed sync is never retried, because the kernel may have dropped the data.
 * Errors: -ENOSPC, -ECANCELED if the replica was removed or its folder failed, or the disk's.
 * Threading: one thread at a time for each draft. Calls block unless they say otherwise. */
#pragma once

#include "datanode/store.h"

typedef struct Draft Draft;

/* Creates an empty replica whose name is durable, and sets room aside for it. -EEXIST if the block
 * has one here. */
int draft_begin_write(Store *store, uint64_t block_id, const SpaceWish *wish, Draft **result);

/* Does not block. From now on, removing the block ends this copy. NULL if one is under way. */
Draft *draft_claim_copy(Store *store, uint64_t block_id);
int draft_begin_copy(Draft *draft, uint64_t length_bytes);

/* Appends whole chunks, and starts writing them back. -EFBIG beyond the limit. */
int draft_append(Draft *draft, const uint8_t *data, size_t data_bytes, const uint8_t *crcs);
int draft_sync(Draft *draft);

/* Syncs a copy, puts it in the place of any other replica of its block, and tells the NameNode. */
int draft_publish(Draft *draft);

/* These do not block. */
uint64_t draft_length(const Draft *draft);
uint64_t draft_synced_bytes(const Draft *draft);
uint64_t draft_room(const Draft *draft); /* What is left of the room set aside. */

/* A write stays as it is, for good. An unpublished copy is deleted. */
void draft_free(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)
