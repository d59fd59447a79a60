/* attributes.h - owners, modes, ACLs and times: who may change them, and to what.
 * Everything here works on an inode in memory and writes nothing. */
#pragma once

#include "namenode/state/inode.h"

/* Takes the time of the change in hand from the client's, which may be NULL. 0 or -EINVAL. */
int attributes_take_time(Apply *apply, const Ash__Time *time);

/* Gives a new inode, which has only its type, the attributes that its creator asks for. A user may
 * ask for whatever it could reach by creating the inode and then changing it. Returns 0 or -errno.
 */
int attributes_create(const Apply *apply, const Inode *dir, Inode *inode,
                      const Ash__AttrChange *change);

/* Checks the change against the inode as it is, and makes it. `writing` says that data changes too.
 * The replication is checked but left to extents_set_replication(). Returns 0 or -errno. */
int attributes_change(const Apply *apply, Inode *inode, const Ash__AttrChange *change,
                      bool writing);
