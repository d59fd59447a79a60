/* names.h - makes new inodes. As op.h for the lock and for errors. */
#pragma once

#include "client/op.h"

typedef struct {
    uint32_t mode; /* With the type. */
    uint64_t rdev;
    const char *target;
    /* The caller goes on to write and close it, so one commit can do for all of that. */
    bool opens;
} Making;

/* Pins the new inode. -EEXIST if the name is taken. A file whose name is NULL has none yet. */
int names_make(Op *op, Inode *dir, const char *name, const Making *making, Inode **made);
