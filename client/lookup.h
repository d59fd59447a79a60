/* lookup.h - finds names, from the cache where it can. As op.h for the lock and for errors. */
#pragma once

#include "client/op.h"

/* Pins a directory for work on one of its names, having checked the name and that the caller may
 * search there. */
int lookup_directory(Op *op, uint64_t ino, const char *name, Inode **dir);

/* Pins the inode that the name leads to, with attributes no older than this call, or sets *child to
 * NULL if there is none. */
int lookup_child(Op *op, Inode *dir, const char *name, Inode **child);
