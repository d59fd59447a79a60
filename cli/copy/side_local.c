#include "cli/copy/side.h"
#include "common/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

static int checked(ssize_t returned)
{
    return returned < 0 ? -errno : (int)returned;
}

static int local_find(Node *node)
{
    return checked(lstat(node->path, &node->stat));
}

static int local_list(const Node *dir, SideEntryFunc visit, void *data)
{
    DIR *stream = opendir(dir->path);
    const struct dirent *entry;
    bool going = true;

    if (stream == NULL) {
        return -errno;
    }
    while (errno = 0, going && (entry = readdir(stream)) != NULL) {
        const char *name = entry->d_name;
        struct stat status;

        if (!g_str_equal(name, ".") && !g_str_equal(name, "..")) {
            bool found = fstatat(dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW) == 0;

            going = visit(data, name, found ? &status : NULL);
        }
    }
    int result = -errno;
    closedir(stream);
    return result;
}

static int local_make(Node *node, mode_t mode, dev_t device, const char *target)
{
    return checked(S_ISDIR(mode)   ? mkdir(node->path, mode & ALLPERMS)
                   : S_ISLNK(mode) ? symlink(target, node->path)
                                   : mknod(node->path, mode, device))
               ?: local_find(node);
}

static int local_read_link(const Node *node, char **target)
{
    *target = g_malloc0(PATH_MAX + 1);
    int length = checked(readlink(node->path, *target, PATH_MAX));
    return MIN(length, 0);
}

static int local_link(const Node *existing, const Node *node)
{
    return checked(link(existing->path, node->path));
}

static int local_unlink(const Node *node)
{
    return checked(unlink(node->path));
}

static int local_rename(const Node *from, const Node *to)
{
    return checked(rename(from->path, to->path));
}

static int local_set(const Node *node, unsigned fields, const struct stat *values)
{
    const struct timespec times[] = {values->st_atim, values->st_mtim};
    int follow = S_ISLNK(node->stat.st_mode) ? AT_SYMLINK_NOFOLLOW : 0;
    const char *path = node->path;

    return checked((fields & ASHLAR_SET_SIZE ? truncate(path, values->st_size) : 0)
                       ?: (fields & ASHLAR_SET_UID
                               ? fchownat(AT_FDCWD, path, values->st_uid, values->st_gid, follow)
                               : 0)
                       ?: (fields & ASHLAR_SET_MODE ? chmod(path, values->st_mode & ALLPERMS) : 0)
                       ?: (fields & ASHLAR_SET_MTIME ? utimensat(AT_FDCWD, path, times, follow) : 0));
}

static ssize_t local_get_xattr(const Node *node, const char *name, void *value, size_t size)
{
    return checked(getxattr(node->path, name, value, size));
}

static int local_set_xattr(const Node *node, const char *name, const char *value)
{
    return checked(setxattr(node->path, name, value, strlen(value), 0));
}

static int local_open(Node *node, int flags, OpenNode *opened)
{
    int extra = flags & O_CREAT ? O_EXCL : flags & O_RDWR ? O_NOFOLLOW : 0;

    *opened = (OpenNode){node, .fd = open(node->path, flags | extra | O_CLOEXEC, 0600)};
    return opened->fd < 0 ? -errno : 0;
}

static ssize_t local_read(const OpenNode *opened, void *buffer, size_t size, uint64_t offset)
{
    return files_pread(opened->fd, buffer, size, offset);
}

static int local_write(const OpenNode *opened, const void *bytes, size_t size, uint64_t offset)
{
    return files_pwrite(opened->fd, bytes, size, offset);
}

static int local_sync_file(const OpenNode *opened)
{
    return checked(fsync(opened->fd));
}

static int local_close(const OpenNode *opened)
{
    return checked(close(opened->fd));
}

/* One flush of the filesystem costs far less than one for each of many small files. */
static int local_sync(const Node *dir)
{
    g_auto(Fd) fd = open(dir->path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : checked(syncfs(fd));
}

const Side side_local = {
    .find = local_find,
    .list = local_list,
    .make = local_make,
    .read_link = local_read_link,
    .link = local_link,
    .unlink = local_unlink,
    .rename = local_rename,
    .set = local_set,
    .get_xattr = local_get_xattr,
    .set_xattr = local_set_xattr,
    .open = local_open,
    .read = local_read,
    .write = local_write,
    .sync_file = local_sync_file,
    .close = local_close,
    .sync = local_sync,
};
