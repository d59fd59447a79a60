/* attr.h - changes to an inode's attributes. As op.h for the lock and for errors. */
#pragma once

#include "client/op.h"

/* Gives the inode these Ash__Field bits of `changed`, a copy of its attributes made since the lock
 * was last released. They ride in the inode's next commit if one is on its way. */
int attr_store(Op *op, Inode *inode, const Meta *changed, uint32_t fields);
