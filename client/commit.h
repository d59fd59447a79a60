/* commit.h - gets batches to the NameNode, in order.
 *
 * An inode has at most one open batch. Frozen batches queue in a lane, which commits a group of
 * them at a time: it syncs their pieces, then sends one CHANGE. Each inode has a lane of its own,
 * so files do not wait for each other; with write_behind all share one, which keeps all changes in
 * order and makes the groups large. Whoever waits for a lane does its work, so a close() involves
 * no other thread; a lane that nobody waits for is given to a worker.
 *
 * A batch that fails takes the inode's later batches with it, and every open handle gets the error.
 * Threading: the client's lock, which calls that take a Wait release while they wait. Those give up
 * only for -EINTR, since each group has its own deadline. */
#pragma once

#include "client/client.h"

void commit_start(Ashlar *fs);

/* Commits everything and stops the workers. */
void commit_stop(Ashlar *fs);

/* The inode's open batch, begun if need be. The caller must be its writer. */
Batch *commit_batch(Ashlar *fs, Inode *inode);

/* Begins a batch that creates or unlinks a name, and makes that true for this client. */
void commit_name(Ashlar *fs, enum batch_kind kind, Inode *dir, const char *name, Inode *inode);

/* Freezes the open batch, if there is one. It is committed at the next tick, if not sooner. */
void commit_freeze(Ashlar *fs, Inode *inode);

/* The same for the open batches that create something in a directory. */
void commit_freeze_entries(Ashlar *fs, const Inode *dir);

/* Freezes, and starts committing now. */
void commit_push(Ashlar *fs, Inode *inode);

/* Waits until all that the inode has now is committed or has failed; for a directory, that includes
 * its entries. */
int commit_settle(Ashlar *fs, Inode *inode, const Wait *wait);

/* With write_behind, the error of a commit that failed after its file was closed; once. */
int commit_take_unreported(Inode *inode);

/* With write_behind, waits until at most `most` frozen batches are left. */
int commit_catch_up(Ashlar *fs, size_t most, const Wait *wait);

/* Waits until what is buffered is within write_buffer. */
int commit_make_room(Ashlar *fs, const Wait *wait);

/* Freezes and pushes what has waited long enough. */
void commit_tick(Ashlar *fs, uint64_t now_ms);
