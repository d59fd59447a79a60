/* orphan.h - inodes that have lost their last name: files that are still open, and the trash.
 *
 *   orphans  (log index, ino) -> the time in milliseconds, as a varint; then the name that it had
 *
 * The inode's record keeps its last parent. */
#pragma once

#include "namenode/state/inode.h"

/* Takes the inode's last link, and saves it. */
void orphan_make(Apply *apply, Inode *inode, ProtobufCBinaryData name);

/* Passes over whatever is not an orphan. */
void orphan_purge(Apply *apply, const Ash__Purge *purge);
