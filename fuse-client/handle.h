/* handle.h - open files, and what the kernel's page cache may hold of each.
 *
 * ashlar_take_changed() tells only the first who asks, and the kernel drops the pages some time
 * after that open is answered. Until the handle is next heard from, everyone else who needs fresh
 * pages has them dropped too.
 * Threading: any thread. Nothing here blocks. */
#pragma once

#include "fuse-client/mount.h"

/* What the handles on one inode share. */
typedef struct {
    uint64_t ino;
    atomic_bool has_pages; /* Some handle has been able to fill the page cache. */
    GMutex releasing;      /* Held while a closed handle's locks are given up. */
    atomic_uint releases;  /* How often that has begun. */

    /* The table's own. */
    unsigned handles;
    unsigned droppers;
    bool drop_queued;
} OpenInode;

typedef struct {
    AshlarFile *file;
    OpenInode *inode;
    bool direct; /* Its reads and writes go past the page cache. */
    atomic_bool dropping;
    GMutex lock;
    GArray *lock_owners; /* Who has taken fcntl locks through it; under `lock`. May be NULL. */
} Handle;

HandleTable *handle_table_new(void);

/* Frees the handles that are left, but not their files. */
void handle_table_free(HandleTable *handles);

/* Fills in how the kernel is to treat the file, which it opened with info->flags. */
Handle *handle_new(HandleTable *handles, uint64_t ino, AshlarFile *file,
                   struct fuse_file_info *info);

/* Does not close the file. */
void handle_free(HandleTable *handles, Handle *handle);

/* The handle of a request, which also shows that its open is complete. */
Handle *handle_of(HandleTable *handles, const struct fuse_file_info *info);

/* Whether the file's pages may be stale. If so the caller has them dropped, and then calls
 * handle_end_drop() if *first was set. */
bool handle_begin_drop(HandleTable *handles, Handle *handle, bool *first);
void handle_end_drop(HandleTable *handles, Handle *handle);

/* Whether the inode is open, may have pages, and was not already waiting for them to be dropped.
 * The wait ends with handle_table_unqueue_drop(). */
bool handle_table_queue_drop(HandleTable *handles, uint64_t ino);
void handle_table_unqueue_drop(HandleTable *handles, uint64_t ino);
