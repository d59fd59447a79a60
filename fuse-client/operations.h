/* operations.h - the table of requests that a mount serves. Its user data is the Mount. */
#pragma once

#include "fuse-client/mount.h"

struct fuse_lowlevel_ops operations_table(void);

/* Each file fills in its own rows. */
void attrs_add_operations(struct fuse_lowlevel_ops *table);
void files_add_operations(struct fuse_lowlevel_ops *table);
void listing_add_operations(struct fuse_lowlevel_ops *table);
void locks_add_operations(struct fuse_lowlevel_ops *table);
void names_add_operations(struct fuse_lowlevel_ops *table);
