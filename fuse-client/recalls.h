/* recalls.h - passes the library's recalls on to the kernel.
 *
 * Another client's change waits for the answer, and a request of ours that holds a kernel lock may
 * be waiting for that very client. So the thread that answers never waits for such a lock: it has
 * attributes forgotten itself, leaves names and pages to other threads, and gives names only a
 * moment before it answers anyway and declares them overdue (window.h).
 * Threading: any thread. Only recalls_free() blocks. */
#pragma once

#include "fuse-client/mount.h"

Recalls *recalls_new(const Mount *mount);

/* After ashlar_disconnect() and kernel_detach(). */
void recalls_free(Recalls *recalls);

/* An AshlarOptions.recall, whose data is the Recalls. */
void recalls_add(void *data, AshlarRecall *recall);

/* Has the pages of a file dropped soon, if it is open. If it is not, the next open sees to it. */
void recalls_drop_pages(Recalls *recalls, uint64_t ino);
