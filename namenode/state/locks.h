/* locks.h - flock and fcntl locks. They are in the store so that they survive a failover.
 *
 *   locks    ino           -> every lock on it, each as varints in the order of `enum column`
 *   lockers  (client, ino) -> how many locks the session has on it; under ino 0, on all inodes
 *
 * Invariant: one holder's locks do not overlap, and those of one type do not touch. A lock that
 * meets a conflict changes nothing, so a refused upgrade keeps the shared lock. */
#pragma once

#include "namenode/state/tables.h"

/* Beyond these, ENOLCK. */
#define LOCKS_PER_INODE_MAX 4096
#define LOCKS_PER_SESSION_MAX 65536

/* Takes or releases a lock, or sets the outcome's conflict. Returns 0 or -errno. */
int locks_apply(Apply *apply, const Ash__LockRequest *request);

void locks_drop_session(State *state, uint64_t client);

/* Returns their number. */
size_t locks_drop_inode(State *state, uint64_t ino);
