#include "common/files.h"

#include "common/error.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* For preadv2() and pwritev2(): use and advance the descriptor's own position. */
#define CURRENT_POSITION ((off_t) - 1)

typedef ssize_t (*Transfer)(int fd, const struct iovec *parts, int count, off_t offset, int flags);

void files_close(Fd *fd)
{
    int saved_errno = errno;

    if (*fd >= 0) {
        close(*fd);
    }
    *fd = -1;
    errno = saved_errno;
}

size_t files_iov_bytes(const struct iovec *parts, int count)
{
    size_t total = 0;

    for (int i = 0; i < count; i++) {
        total += parts[i].iov_len;
    }
    return total;
}

int files_iov_advance(IovCursor *cursor, size_t size)
{
    cursor->skip += size;
    while (cursor->count > 0 && cursor->skip >= cursor->parts->iov_len) {
        cursor->skip -= cursor->parts->iov_len;
        cursor->parts++;
        cursor->count--;
    }
    return cursor->count;
}

int files_iov_peek(const IovCursor *cursor, struct iovec *window, int capacity)
{
    int count = MIN(cursor->count, capacity);

    if (count > 0) {
        memcpy(window, cursor->parts, count * sizeof *window);
        window->iov_base = (char *)window->iov_base + cursor->skip;
        window->iov_len -= cursor->skip;
    }
    return count;
}

/* Returns the bytes moved, which are fewer than asked only if a call moved none. */
static ssize_t transfer_all(Transfer transfer, int fd, const struct iovec *parts, int count,
                            off_t offset)
{
    IovCursor cursor = {.parts = parts, .count = count};
    struct iovec window[IOV_MAX];
    ssize_t total = 0;
    ssize_t moved = 0;

    while (files_iov_advance(&cursor, moved) > 0) {
        int window_count = files_iov_peek(&cursor, window, IOV_MAX);
        off_t position = offset == CURRENT_POSITION ? offset : offset + total;

        moved = TEMP_FAILURE_RETRY(transfer(fd, window, window_count, position, 0));
        if (moved <= 0) {
            return moved < 0 ? -errno : total;
        }
        total += moved;
    }
    return total;
}

ssize_t files_preadv(int fd, const struct iovec *parts, int count, off_t offset)
{
    return transfer_all(preadv2, fd, parts, count, offset);
}

ssize_t files_pread(int fd, void *buffer, size_t size, off_t offset)
{
    return files_preadv(fd, &(struct iovec){buffer, size}, 1, offset);
}

ssize_t files_read(int fd, void *buffer, size_t size)
{
    return files_pread(fd, buffer, size, CURRENT_POSITION);
}

int files_pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
    ssize_t written = transfer_all(pwritev2, fd, parts, count, offset);

    if (written < 0) {
        return (int)written;
    }
    return (size_t)written == files_iov_bytes(parts, count) ? 0 : -EIO;
}

int files_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return files_pwritev(fd, &(struct iovec){(void *)bytes, size}, 1, offset);
}

int files_write(int fd, const void *bytes, size_t size)
{
    return files_pwrite(fd, bytes, size, CURRENT_POSITION);
}

int files_load(const char *path, size_t max_bytes, char **contents, size_t *size, GError **error)
{
    g_auto(Fd) fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return error_set_errno(error, errno, "cannot read %s", path);
    }
    g_autofree char *buffer = g_malloc(max_bytes + 1);
    ssize_t length = files_read(fd, buffer, max_bytes + 1);
    if (length < 0) {
        return error_set_errno(error, (int)-length, "cannot read %s", path);
    }
    if ((size_t)length > max_bytes) {
        return error_set(error, EFBIG, "%s is larger than the %zu bytes allowed", path, max_bytes);
    }
    buffer[length] = '\0';
    *contents = g_realloc(g_steal_pointer(&buffer), length + 1);
    if (size != NULL) {
        *size = length;
    }
    return 0;
}

int files_sync_dir(const char *path)
{
    g_auto(Fd) fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static int sync_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    return files_sync_dir(parent);
}

static int write_new_file(const char *path, const void *bytes, size_t size, mode_t mode)
{
    /* Never reuse a leftover: whoever has it open could read a secret written into it. */
    unlink(path);
    g_auto(Fd) fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || fchmod(fd, mode) < 0) {
        return -errno;
    }
    int result = files_write(fd, bytes, size);
    return result == 0 && fsync(fd) < 0 ? -errno : result;
}

int files_replace(const char *path, const void *bytes, size_t size, mode_t mode, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, ".new", NULL);

    int result = write_new_file(temporary, bytes, size, mode);
    if (result == 0) {
        result = rename(temporary, path) < 0 ? -errno : sync_parent(path);
    }
    if (result < 0) {
        unlink(temporary);
        return error_set_errno(error, -result, "cannot write %s", path);
    }
    return 0;
}

/* Syncs each new name. Parents get the usual mode, so that others can still pass through. */
static int make_dirs(const char *path, mode_t mode)
{
    if (access(path, F_OK) == 0) {
        return 0;
    }
    g_autofree char *parent = g_path_get_dirname(path);
    int result = make_dirs(parent, 0777);
    if (result < 0) {
        return result;
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : files_sync_dir(parent);
}

static int is_content(const struct dirent *entry)
{
    static const char *const ignored[] = {".", "..", "lost+found", NULL};

    return !g_strv_contains(ignored, entry->d_name);
}

int files_make_empty_dir(const char *path, mode_t mode, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);

    int result = make_dirs(absolute, mode);
    if (result < 0) {
        return error_set_errno(error, -result, "cannot create %s", path);
    }
    DIR *dir = opendir(path);
    if (dir == NULL) {
        return error_set_errno(error, errno, "cannot open %s", path);
    }
    for (struct dirent *entry; result == 0 && (entry = readdir(dir)) != NULL;) {
        if (is_content(entry)) {
            result = error_set(error, ENOTEMPTY,
                               "%s is not empty (it holds \"%s\"); choose a new or empty folder",
                               path, entry->d_name);
        }
    }
    closedir(dir);
    return result;
}
