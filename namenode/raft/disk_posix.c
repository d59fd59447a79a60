/* disk_posix.c - the disk operations on a real folder. */
#include "namenode/raft/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/files.h"

static int posix_list(Disk *disk, GPtrArray *names)
{
    struct dirent **entries;
    int count = scandir(disk->path, &entries, NULL, NULL);
    if (count < 0) {
        return -errno;
    }
    for (int i = 0; i < count; i++) {
        g_ptr_array_add(names, g_strdup(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int open_with(Disk *disk, const char *name, int flags)
{
    g_autofree char *path = g_build_filename(disk->path, name, NULL);
    int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    return fd < 0 ? -errno : fd;
}

static int posix_open(Disk *disk, const char *name)
{
    return open_with(disk, name, 0);
}

static int posix_create(Disk *disk, const char *name, size_t reserve_bytes)
{
    g_auto(Fd) fd = open_with(disk, name, O_CREAT | O_TRUNC);
    if (fd < 0) {
        return fd;
    }
    int code = posix_fallocate(fd, 0, (off_t)reserve_bytes);
    if (code != 0) {
        /* Give back what a partial allocation took: the store may need it. */
        return ftruncate(fd, 0) < 0 ? -errno : -code;
    }
    return g_steal_fd(&fd);
}

static void posix_release(Disk *disk G_GNUC_UNUSED, int handle)
{
    close(handle);
}

static int posix_read(Disk *disk G_GNUC_UNUSED, int handle, void *buffer, size_t size,
                      size_t offset)
{
    ssize_t got = files_pread(handle, buffer, size, (off_t)offset);
    if (got < 0) {
        return (int)got;
    }
    return (size_t)got == size ? 0 : -ENODATA;
}

static int posix_write(Disk *disk G_GNUC_UNUSED, int handle, const void *bytes, size_t size,
                       size_t offset)
{
    return files_pwrite(handle, bytes, size, (off_t)offset);
}

static int posix_sync(Disk *disk G_GNUC_UNUSED, int handle)
{
    return fdatasync(handle) < 0 ? -errno : 0;
}

static int posix_rename(Disk *disk, const char *from, const char *to)
{
    g_autofree char *from_path = g_build_filename(disk->path, from, NULL);
    g_autofree char *to_path = g_build_filename(disk->path, to, NULL);
    return rename(from_path, to_path) < 0 ? -errno : files_sync_dir(disk->path);
}

static int posix_remove(Disk *disk, const char *name)
{
    g_autofree char *path = g_build_filename(disk->path, name, NULL);
    return unlink(path) < 0 ? -errno : files_sync_dir(disk->path);
}

const struct disk_ops disk_posix_ops = {
    .list = posix_list,
    .open = posix_open,
    .create = posix_create,
    .close = posix_release,
    .read = posix_read,
    .write = posix_write,
    .sync = posix_sync,
    .rename = posix_rename,
    .remove = posix_remove,
};
