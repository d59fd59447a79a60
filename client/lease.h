/* lease.h - the exclusive leases that let this client change an inode before the NameNode knows.
 * Threading: the client's lock. Calls that take an Op may release it while they wait. */
#pragma once

#include "client/op.h"

void lease_start(Ashlar *fs);

/* After the session has closed. */
void lease_stop(Ashlar *fs);

/* Whether the inode, or the entries of a directory, can be changed locally at this instant. */
bool lease_is_held(Ashlar *fs, Inode *inode);

/* Returns 0 once this client may write the file, which lasts until the lock is next released. */
int lease_acquire(Op *op, Inode *file);

/* Asks for a directory if nobody else is in it. Whether that worked is for lease_is_held(). */
int lease_try_directory(Op *op, Inode *dir);

void lease_grant(Ashlar *fs, uint64_t ino);

/* Commits what depends on the lease, in the background, and then answers. */
void lease_yield(Ashlar *fs, uint64_t ino, RecallTicket ticket);

/* What this client believed of the inode was wrong, so it must ask before writing again. */
void lease_abandon(Ashlar *fs, Inode *inode);

/* Gives back leases and watches that are not being used. */
void lease_release_idle(Ashlar *fs, uint64_t now_ms);

/* On reconnecting: claims those that uncommitted changes depend on, and drops the rest. */
void lease_reclaim(Ashlar *fs, Arena *arena, Ash__Hello *hello);
void lease_reclaimed(Ashlar *fs, const Ash__Reply *reply);
