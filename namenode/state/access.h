/* access.h - what an actor may do to an inode. A trusted actor may do anything.
 * Nothing here writes to the store, so a peeked inode stays valid. */
#pragma once

#include "namenode/state/inode.h"

#include <unistd.h>

/* The most directories read on the way to the root, over all of an inode's links; then -ELOOP.
 * A path of PATH_MAX bytes has half as many. */
#define ACCESS_ANCESTORS_MAX 4096

/* Root counts as the owner of everything, and as a member of every group. */
bool access_is_root(const Ash__Actor *actor);
bool access_is_owner(const Ash__Actor *actor, const Inode *inode);
bool access_in_group(const Ash__Actor *actor, uint32_t gid);

/* `wanted` is R_OK, W_OK and X_OK, or'ed. */
bool access_allows(const Ash__Actor *actor, const Inode *inode, int wanted);

/* For a file's data and locks. The owner always may: it could chmod, and a descriptor outlives a
 * chmod, as when `cp` fills a file that it created read-only. */
bool access_allows_data(const Ash__Actor *actor, const Inode *inode, int wanted);

/* 0, -EACCES, or -EPERM for a sticky directory. */
int access_check_remove(const Ash__Actor *actor, const Inode *dir, const Inode *child);

/* inode_peek() and inode_load() for a number that came from a client, which proves nothing: -EACCES
 * unless the actor may search every directory on some path to it. */
int access_peek(State *state, const Ash__Actor *actor, uint64_t ino, Inode *inode);
int access_load(const Apply *apply, uint64_t ino, Inode *inode);

/* Whether the inode is a regular file, and access_allows_data(): 0, -EISDIR, -EINVAL or -EACCES. */
int access_check_file(const Ash__Actor *actor, const Inode *inode, int wanted);
