/* inode.h - an inode's record, and who may use which number.
 *
 *   inodes   ino          -> varints, in the order of `enum column`; then target, ACL, default ACL
 *   ranges   ino / 65536  -> who was granted those numbers
 *   retired  ino / 64     -> a bit for each number whose inode was purged
 *
 * A number is used once, so a cache or an orphan that remembers one never meets another inode. */
#pragma once

#include "namenode/state/tables.h"

#include <sys/stat.h>

#define INODE_SIZE_MAX_BYTES ((uint64_t)INT64_MAX)
#define INODE_TARGET_MAX_BYTES 4095

typedef struct {
    uint64_t ino;
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t nlink;
    uint32_t replication;
    uint64_t parent; /* 0 for the root and while it has several links. An orphan keeps its last. */
    uint64_t size;
    uint64_t stored_bytes;
    uint64_t extent_count;
    uint64_t version;
    uint64_t rdev;
    uint64_t xattr_name_bytes; /* As listxattr() counts them. */
    uint64_t xattr_value_bytes;
    uint64_t orphan_index;
    bool purging;
    bool fragmented;
    Timestamp atime;
    Timestamp mtime;
    Timestamp ctime;
    StoreBytes target;
    StoreBytes acl;
    StoreBytes default_acl;

    uint64_t loaded_parent; /* Not stored: inode_parent() as it was when read. */
} Inode;

/* Both return 0 or -ESTALE. After a peek the inode's byte strings point into the store, and last
 * until the next write; after a load they last until the scratch arena is emptied. An inode that
 * is being purged is filled in, but gives -ESTALE too. */
int inode_peek(State *state, uint64_t ino, Inode *inode);
int inode_load(State *state, uint64_t ino, Inode *inode);

/* As in Attr: 0 unless it has exactly one name. */
uint64_t inode_parent(const Inode *inode);

/* Saves the inode, and returns its item in the outcome. */
Ash__TouchedInode *inode_save(Apply *apply, const Inode *inode);

/* The same, after stamping the change's time on it as ctime. */
Ash__TouchedInode *inode_save_changed(Apply *apply, Inode *inode);

/* Deletes the record and retires the number. */
void inode_delete(Apply *apply, const Inode *inode);

/* Grants the next range of numbers to the actor, in the outcome. */
void inode_reserve_range(Apply *apply);

/* Whether the actor may create this inode: 0, -EINVAL if the number was never granted, -EPERM if it
 * is another user's, or -EEXIST if it has been used. */
int inode_check_number(const Apply *apply, uint64_t ino);
