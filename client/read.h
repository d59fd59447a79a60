/* read.h - a file's committed extents. As op.h for the lock and for errors. */
#pragma once

#include "client/op.h"

/* Asks the NameNode, and caches the answer, which may stop short. `call` may be NULL. */
int read_map(Op *op, const Inode *inode, uint64_t offset, uint64_t length, Call **call);
