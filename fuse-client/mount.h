/* mount.h - what every part of a running mount shares.
 *
 * The kernel's node ids are Ashlar's inode numbers, which are never reused, so nothing is kept for
 * the inodes that the kernel remembers and FORGET needs no answer.
 * Threading: set up before the first request, and constant from then on. */
#pragma once

#define FUSE_USE_VERSION 312

#include "client/ashlar.h"
#include "fuse-client/options.h"
#include "fuse-client/window.h"

#include <fuse_lowlevel.h>

#define MOUNT_IO_BYTES (1 << 20)
/* Two requests, so that one is being answered while a program reads the other. */
#define MOUNT_READ_AHEAD_BYTES (2 * MOUNT_IO_BYTES)

typedef struct HandleTable HandleTable;
typedef struct Kernel Kernel;
typedef struct LockWaits LockWaits;
typedef struct Recalls Recalls;

typedef struct {
    const Options *options;
    Ashlar *fs;
    uint64_t root; /* The inode of the mounted folder. */
    Window *window;
    Kernel *kernel;
    HandleTable *handles;
    Recalls *recalls;
    LockWaits *lock_waits;
} Mount;

/* An inode number for a node id, or the reverse: the kernel's root is always FUSE_ROOT_ID. */
static inline uint64_t mount_swap_root(const Mount *mount, uint64_t id)
{
    return id == FUSE_ROOT_ID ? mount->root : id == mount->root ? FUSE_ROOT_ID : id;
}
