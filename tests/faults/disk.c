/* disk.c - a FUSE filesystem that stands in for a disk whose power can be cut.
 *
 *     volatile-disk MOUNTPOINT
 *
 * It starts empty, and keeps everything in memory (see media.h). A test steers it with the ioctls
 * below, on its root: an ioctl takes no lock that a stalled request could be holding. The kernel
 * caches no names or sizes, and drops a file's pages at each open, so a restarted daemon sees only
 * what survived. One thread. */
#define FUSE_USE_VERSION 312

#include "tests/faults/media.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>

#define BLOCK_BYTES 4096
#define DISK_BLOCKS (16u << 20)

enum {
    DISK_STALL = _IO('D', 1),  /* Make as many more changes as the argument says; hold the rest. */
    DISK_FAIL = _IO('D', 2),   /* Answer EIO, to the requests that are held too. */
    DISK_CUT = _IO('D', 3),    /* Lose what is not synced. Takes a seed; returns the losses. */
    DISK_RESUME = _IO('D', 4), /* End a failure, and the stall before it. */
};

static Node *root;
static bool failed;
static uint64_t changes_left = UINT64_MAX;
static GQueue held = G_QUEUE_INIT;
static GPtrArray *listings; /* Owns them, since an unmount can overtake their release. */

static Node *node_of(fuse_ino_t ino)
{
    return ino == FUSE_ROOT_ID ? root : (Node *)ino; // NOLINT(performance-no-int-to-ptr)
}

static Node *child_of(fuse_ino_t parent, const char *name)
{
    return g_hash_table_lookup(node_of(parent)->visible.names, name);
}

/* If these two return false, they have taken care of the request. */

static bool may_read(fuse_req_t request)
{
    if (failed) {
        fuse_reply_err(request, EIO);
    }
    return !failed;
}

static bool may_change(fuse_req_t request)
{
    if (!may_read(request)) {
        return false;
    }
    if (changes_left == 0) {
        g_queue_push_tail(&held, request);
        return false;
    }
    changes_left--;
    return true;
}

static struct stat describe(const Node *node)
{
    return (struct stat){.st_ino = (uintptr_t)node,
                         .st_mode = node->mode,
                         .st_nlink = 1,
                         .st_size = node->visible.bytes->len};
}

static void reply_entry(fuse_req_t request, Node *node)
{
    struct fuse_entry_param entry = {.ino = (uintptr_t)node_ref(node), .attr = describe(node)};

    fuse_reply_entry(request, &entry);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    Node *child = child_of(parent, name);

    if (failed || !child) {
        fuse_reply_err(request, failed ? EIO : ENOENT);
    } else {
        reply_entry(request, child);
    }
}

static void on_forget(fuse_req_t request, fuse_ino_t ino, uint64_t count)
{
    for (; count > 0 && ino != FUSE_ROOT_ID; count--) {
        node_unref(node_of(ino));
    }
    fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t ino,
                       struct fuse_file_info *file G_GNUC_UNUSED)
{
    struct stat attributes = describe(node_of(ino));

    fuse_reply_attr(request, &attributes, 0);
}

static void on_setattr(fuse_req_t request, fuse_ino_t ino, struct stat *attributes, int which,
                       struct fuse_file_info *file)
{
    if (may_change(request)) {
        if (which & FUSE_SET_ATTR_SIZE) {
            node_resize(node_of(ino), attributes->st_size);
        }
        on_getattr(request, ino, file);
    }
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device G_GNUC_UNUSED)
{
    if (may_change(request)) {
        Node *child = node_new(mode);

        node_rename(node_of(parent), NULL, name, child);
        reply_entry(request, child);
        node_unref(child);
    }
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    on_mknod(request, parent, name, S_IFDIR | mode, 0);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *from,
                      fuse_ino_t new_parent, const char *to, unsigned flags)
{
    if (parent != new_parent || flags != 0) {
        fuse_reply_err(request, EOPNOTSUPP);
    } else if (may_change(request)) {
        node_rename(node_of(parent), from, to, child_of(parent, from));
        fuse_reply_err(request, 0);
    }
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    on_rename(request, parent, name, parent, NULL, 0);
}

static void reply_range(fuse_req_t request, const GByteArray *bytes, size_t size, size_t offset)
{
    if (offset >= bytes->len) {
        fuse_reply_buf(request, NULL, 0);
    } else {
        fuse_reply_buf(request, (char *)bytes->data + offset, MIN(size, bytes->len - offset));
    }
}

static void on_read(fuse_req_t request, fuse_ino_t ino, size_t size, off_t offset,
                    struct fuse_file_info *file G_GNUC_UNUSED)
{
    if (may_read(request)) {
        reply_range(request, node_of(ino)->visible.bytes, size, offset);
    }
}

static void on_write(fuse_req_t request, fuse_ino_t ino, const char *bytes, size_t size,
                     off_t offset, struct fuse_file_info *file G_GNUC_UNUSED)
{
    if (may_change(request)) {
        node_write(node_of(ino), offset, bytes, size);
        fuse_reply_write(request, size);
    }
}

static void on_fallocate(fuse_req_t request, fuse_ino_t ino, int mode, off_t offset, off_t size,
                         struct fuse_file_info *file G_GNUC_UNUSED)
{
    if (mode != 0) {
        fuse_reply_err(request, EOPNOTSUPP);
    } else if (may_change(request)) {
        node_resize(node_of(ino), MAX(node_of(ino)->visible.bytes->len, offset + size));
        fuse_reply_err(request, 0);
    }
}

static void on_fsync(fuse_req_t request, fuse_ino_t ino, int data_only G_GNUC_UNUSED,
                     struct fuse_file_info *file G_GNUC_UNUSED)
{
    if (may_change(request)) {
        node_sync(node_of(ino));
        fuse_reply_err(request, 0);
    }
}

/* A listing is made whole at opendir, so that names may be removed while it is read. */
static void on_opendir(fuse_req_t request, fuse_ino_t ino, struct fuse_file_info *file)
{
    GByteArray *listing = g_byte_array_new();
    GHashTableIter names;
    void *name;
    void *child;

    g_hash_table_iter_init(&names, node_of(ino)->visible.names);
    while (g_hash_table_iter_next(&names, &name, &child)) {
        struct stat attributes = describe(child);
        size_t size = fuse_add_direntry(request, NULL, 0, name, NULL, 0);

        g_byte_array_set_size(listing, listing->len + size);
        fuse_add_direntry(request, (char *)listing->data + listing->len - size, size, name,
                          &attributes, listing->len);
    }
    g_ptr_array_add(listings, listing);
    file->fh = (uintptr_t)listing;
    fuse_reply_open(request, file);
}

static GByteArray *listing_of(const struct fuse_file_info *file)
{
    return (GByteArray *)file->fh; // NOLINT(performance-no-int-to-ptr)
}

static void on_readdir(fuse_req_t request, fuse_ino_t ino G_GNUC_UNUSED, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    if (may_read(request)) {
        reply_range(request, listing_of(file), size, offset);
    }
}

static void on_releasedir(fuse_req_t request, fuse_ino_t ino G_GNUC_UNUSED,
                          struct fuse_file_info *file)
{
    g_ptr_array_remove_fast(listings, listing_of(file));
    fuse_reply_err(request, 0);
}

static void on_statfs(fuse_req_t request, fuse_ino_t ino G_GNUC_UNUSED)
{
    struct statvfs disk = {.f_bsize = BLOCK_BYTES,
                           .f_frsize = BLOCK_BYTES,
                           .f_blocks = DISK_BLOCKS,
                           .f_bfree = DISK_BLOCKS,
                           .f_bavail = DISK_BLOCKS};

    if (may_read(request)) {
        fuse_reply_statfs(request, &disk);
    }
}

static void on_ioctl(fuse_req_t request, fuse_ino_t ino G_GNUC_UNUSED, unsigned command,
                     void *argument, struct fuse_file_info *file G_GNUC_UNUSED,
                     unsigned flags G_GNUC_UNUSED, const void *input G_GNUC_UNUSED,
                     size_t input_bytes G_GNUC_UNUSED, size_t output_bytes G_GNUC_UNUSED)
{
    unsigned result = 0;

    switch (command) {
    case DISK_STALL:
        changes_left = (uintptr_t)argument;
        break;
    case DISK_FAIL:
        failed = true;
        while (!g_queue_is_empty(&held)) {
            fuse_reply_err(g_queue_pop_head(&held), EIO);
        }
        break;
    case DISK_CUT:
        result = media_cut_power((uintptr_t)argument);
        break;
    case DISK_RESUME:
        failed = false;
        changes_left = UINT64_MAX;
        break;
    default:
        fuse_reply_err(request, ENOTTY);
        return;
    }
    fuse_reply_ioctl(request, (int)result, NULL, 0);
}

static void on_init(void *data G_GNUC_UNUSED, struct fuse_conn_info *connection)
{
    connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA);
}

static const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .rename = on_rename,
    .unlink = on_unlink,
    .read = on_read,
    .write = on_write,
    .fallocate = on_fallocate,
    .fsync = on_fsync,
    .fsyncdir = on_fsync,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .releasedir = on_releasedir,
    .statfs = on_statfs,
    .ioctl = on_ioctl,
};

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: %s MOUNTPOINT\n", argv[0]);
        return 2;
    }
    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, NULL);

    fuse_opt_free_args(&arguments);
    if (!session || fuse_session_mount(session, argv[1]) != 0) {
        return 1;
    }
    root = node_new(S_IFDIR | 0700);
    listings = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    int status = fuse_session_loop(session);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    g_ptr_array_unref(listings);
    return status != 0;
}
