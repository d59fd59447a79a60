/* extents.h - each file's map from its ranges to places in blocks.
 *
 *   extents     (ino, offset)                      -> varints: length, block, block_offset
 *   references  (block, block_offset, ino, offset) -> nothing; one row for each extent
 *   fragmented  ino                                -> nothing
 *   tails       ino                                -> nothing; it may have extents past its size
 *
 * A truncation takes effect at once but removes only so many extents, and leaves a tail to later
 * operations. So reads stop at the size, and a file that grows first punches the range it gains.
 *
 * Invariants: a file's extents do not overlap, and no two are adjacent in both file and block.
 * The block table counts every byte of every extent, under the file's replication.
 *
 * The functions that change a map update the inode in memory. The caller saves it.
 * Ranges have been checked: none passes INODE_SIZE_MAX_BYTES. */
#pragma once

#include "namenode/state/inode.h"

/* Fills in the extents of [start, end), clipped to it, and returns their number. */
size_t extents_read(State *state, uint64_t ino, uint64_t start, uint64_t end, StateExtent *extents,
                    size_t limit);

/* Makes [start, end) a hole. */
void extents_punch(State *state, Inode *inode, uint64_t start, uint64_t end);

/* Lays an extent over the file, whichever inode it names. */
void extents_lay(State *state, Inode *inode, StateExtent extent);

/* Removes at most `limit` extents from `start` on, and returns their number. */
size_t extents_drop_some(State *state, Inode *inode, uint64_t start, size_t limit);
/* Removes what lies past the inode's size as far as the work allows, and notes if some may be left.
 */
void extents_drop_tail(Apply *apply, Inode *inode);
/* Spends the work that is left on the noted files, and saves them. */
void extents_drop_tails(Apply *apply);

/* Counts the file's bytes under another replication. */
void extents_set_replication(State *state, Inode *inode, uint32_t replication);
