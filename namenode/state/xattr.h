/* xattr.h - extended attributes. ACLs are not among them: they are part of the inode's record.
 *
 *   xattrs  (ino, name) -> value */
#pragma once

#include "namenode/state/inode.h"

#define XATTR_NAME_MAX_BYTES 255
#define XATTR_VALUE_MAX_BYTES 65536
/* Totals for one inode; beyond them, ENOSPC. Linux cannot list more names than this. */
#define XATTR_NAMES_MAX_BYTES 65536
#define XATTR_VALUES_MAX_BYTES (256 << 10)

/* Returns 0 or -errno. */
int xattr_set(Apply *apply, const Ash__SetXattr *request);

/* A program that a user has rewritten must not keep its privileges. The caller saves the inode. */
void xattr_drop_capabilities(const Apply *apply, Inode *inode);

/* For purging. Returns their number. */
size_t xattr_drop_all(State *state, const Inode *inode);

/* Appends those that the actor may read. */
void xattr_list(State *state, const Ash__Actor *actor, const Inode *inode, Arena *arena,
                Ash__Reply *reply);
