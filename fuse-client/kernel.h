/* kernel.h - tells the kernel to forget what it has cached.
 *
 * Forgetting names or pages waits for kernel locks, whose holders may be waiting for a request to
 * be served. A thread stuck there would outlive the mount, and not even SIGKILL could end it, so
 * kernel_detach() must return before requests stop being served.
 * Threading: any thread. Calls made while no session is attached do nothing. */
#pragma once

#include "fuse-client/mount.h"

Kernel *kernel_new(const Mount *mount);
void kernel_free(Kernel *kernel);

void kernel_attach(Kernel *kernel, struct fuse_session *session);

/* Waits for the calls in progress. */
void kernel_detach(Kernel *kernel);

/* Never waits. Returns false if the kernel does not know the inode. */
bool kernel_forget_attributes(Kernel *kernel, uint64_t ino);

/* The attributes too. A length of 0 reaches to the end. Dirty pages are written first. */
void kernel_forget_pages(Kernel *kernel, uint64_t ino, off_t offset, off_t length);

/* Drops the name, where expiring it would not do: the kernel cannot move a directory that it still
 * keeps under an old name while it looks up the operands of a rename, which then fails. */
void kernel_forget_name(Kernel *kernel, uint64_t dir, const char *name);
