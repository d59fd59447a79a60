/* write.h - changes to a file's bytes. As op.h for the lock and for errors. */
#pragma once

#include "client/op.h"

/* Leaves the new size in the inode's open batch. */
int write_resize(Op *op, Inode *inode, uint64_t size);
