#include "cli/copy/side.h"
#include "cli/place.h"

#include <fcntl.h>

typedef struct {
    SideEntryFunc visit;
    void *data;
} Listing;

static int describe(Node *node, const AshlarAttr *attr, int result)
{
    if (result == 0) {
        node->stat = attr->stat;
    }
    return result;
}

static int cluster_find(Node *node)
{
    AshlarAttr attr;

    return describe(node, &attr,
                    ashlar_lookup(node->fs, place_user(), node->parent, node->name, &attr));
}

static bool pass_entry(void *data, const char *name, const AshlarAttr *attr)
{
    const Listing *listing = data;

    return listing->visit(listing->data, name, &attr->stat);
}

static int cluster_list(const Node *dir, SideEntryFunc visit, void *data)
{
    return ashlar_list(dir->fs, place_user(), dir->stat.st_ino, "", pass_entry,
                       &(Listing){visit, data});
}

static int cluster_make(Node *node, mode_t mode, dev_t device, const char *target)
{
    AshlarAttr attr;
    int result =
        ashlar_make(node->fs, place_user(), node->parent, node->name, mode, device, target, &attr);

    return describe(node, &attr, result);
}

static int cluster_read_link(const Node *node, char **target)
{
    return ashlar_read_link(node->fs, place_user(), node->stat.st_ino, target);
}

static int cluster_link(const Node *existing, const Node *node)
{
    return ashlar_link(node->fs, place_user(), existing->stat.st_ino, node->parent, node->name,
                       NULL);
}

static int cluster_unlink(const Node *node)
{
    return ashlar_unlink(node->fs, place_user(), node->parent, node->name);
}

static int cluster_rename(const Node *from, const Node *to)
{
    return ashlar_rename(from->fs, place_user(), from->parent, from->name, to->parent, to->name, 0);
}

static int cluster_set(const Node *node, unsigned fields, const struct stat *values)
{
    return ashlar_set_attr(node->fs, place_user(), node->stat.st_ino, NULL, fields, values, NULL);
}

static ssize_t cluster_get_xattr(const Node *node, const char *name, void *value, size_t size)
{
    return ashlar_get_xattr(node->fs, place_user(), node->stat.st_ino, name, value, size);
}

static int cluster_set_xattr(const Node *node, const char *name, const char *value)
{
    return ashlar_set_xattr(node->fs, place_user(), node->stat.st_ino, name, value, strlen(value),
                            0);
}

static int cluster_open(Node *node, int flags, OpenNode *opened)
{
    AshlarAttr attr;

    opened->node = node;
    if (!(flags & O_CREAT)) {
        return ashlar_open(node->fs, place_user(), node->stat.st_ino, flags, &opened->file);
    }
    int result = ashlar_create(node->fs, place_user(), node->parent, node->name, 0600,
                               (flags & O_ACCMODE) | O_EXCL, &opened->file, &attr);
    return describe(node, &attr, result);
}

static ssize_t cluster_read(const OpenNode *opened, void *buffer, size_t size, uint64_t offset)
{
    return ashlar_read(opened->file, place_user(), buffer, size, offset);
}

static int cluster_write(const OpenNode *opened, const void *bytes, size_t size, uint64_t offset)
{
    ssize_t written = ashlar_write(opened->file, place_user(), bytes, size, offset);

    return (int)MIN(written, 0);
}

static int cluster_sync_file(const OpenNode *opened)
{
    return ashlar_sync(opened->file, place_user());
}

static int cluster_close(const OpenNode *opened)
{
    return ashlar_close(opened->file, place_user());
}

/* With write_behind this waits for every change of the client, and reports any that failed. */
static int cluster_sync(const Node *dir)
{
    return ashlar_sync_dir(dir->fs, place_user(), dir->stat.st_ino);
}

const Side side_cluster = {
    .find = cluster_find,
    .list = cluster_list,
    .make = cluster_make,
    .read_link = cluster_read_link,
    .link = cluster_link,
    .unlink = cluster_unlink,
    .rename = cluster_rename,
    .set = cluster_set,
    .get_xattr = cluster_get_xattr,
    .set_xattr = cluster_set_xattr,
    .open = cluster_open,
    .read = cluster_read,
    .write = cluster_write,
    .sync_file = cluster_sync_file,
    .close = cluster_close,
    .sync = cluster_sync,
};
