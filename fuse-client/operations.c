#include "fuse-client/operations.h"

/* Read-ahead, write-back of mappings and releases. The kernel's 12 would let a few slow reads hold
 * up every close. */
#define MAX_BACKGROUND 64

static void on_init(void *data G_GNUC_UNUSED, struct fuse_conn_info *connection)
{
    /* The library applies the umask, which a default ACL overrides. */
    unsigned wanted = FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK | FUSE_CAP_CACHE_SYMLINKS;
    /* Recalls say when pages are stale; going by mtime would drop them after our own writes. */
    unsigned unwanted = FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO |
                        FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_IOCTL_DIR;

#ifdef FUSE_CAP_DIRECT_IO_ALLOW_MMAP
    wanted |= FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
#endif
    connection->want = (connection->want | (wanted & connection->capable)) & ~unwanted;
    connection->max_write = MOUNT_IO_BYTES;
    connection->max_readahead = MOUNT_READ_AHEAD_BYTES;
    connection->max_background = MAX_BACKGROUND;
    connection->congestion_threshold = MAX_BACKGROUND;
}

struct fuse_lowlevel_ops operations_table(void)
{
    struct fuse_lowlevel_ops table = {.init = on_init};

    attrs_add_operations(&table);
    files_add_operations(&table);
    listing_add_operations(&table);
    locks_add_operations(&table);
    names_add_operations(&table);
    return table;
}
