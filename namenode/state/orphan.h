/* orphan.h - inodes that have lost their last name: files that are still open, and the trash.
 *
 *   orphans  (log index, ino) -> the time in milliseconds, as a varint; then the name that it had
 *
 * The inode's record keeps its last parent. An empty name marks a file that has never had one. */
#pragma once

#include "namenode/state/inode.h"

/* Takes the inode's last link, and saves it. */
void orphan_make(Apply *apply, Inode *inode, ProtobufCBinaryData name);

/* Whether it was created without a name, and has had none since. */
bool orphan_is_unnamed(State *state, const Inode *inode);

/* Takes it out of the table. The caller gives it a name and saves it. */
void orphan_adopt(State *state, Inode *inode);

/* Passes over whatever is not an orphan. */
void orphan_purge(Apply *apply, const Ash__Purge *purge);
