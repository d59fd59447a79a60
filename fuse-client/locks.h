/* locks.h - flock and fcntl locks. A wait for one has a thread of its own, so that waiters cannot
 * take all those that serve requests and shut out the unlock. */
#pragma once

#include "fuse-client/handle.h"
#include "fuse-client/request.h"

LockWaits *lock_waits_new(void);

/* Interrupts the waits and sees them answered. No request may be being served. */
void lock_waits_free(LockWaits *waits);

/* A descriptor is being closed: ends the fcntl locks that `owner` has on the file. */
int locks_flush(Request *request, Handle *handle, uint64_t owner);

/* The last descriptor is gone: ends the locks that belong to the handle itself. */
void locks_release(Request *request, Handle *handle, const struct fuse_file_info *info);
