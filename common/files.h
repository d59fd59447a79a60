/* files.h - whole reads and writes, and durable replacement of small files.
 * Everything here blocks, resumes after EINTR and short transfers, and returns -errno on failure.
 */
#pragma once

#include <glib.h>
#include <sys/types.h>
#include <sys/uio.h>

/* `g_auto(Fd) fd = open(...)` closes on leaving the scope; g_steal_fd() hands it over. */
typedef int Fd;
void files_close(Fd *fd); /* Does nothing if negative; leaves -1 and preserves errno. */
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fd, files_close)

/* Return the number of bytes read, which is less than asked only at the end of the file. */
ssize_t files_read(int fd, void *buffer, size_t size);
ssize_t files_pread(int fd, void *buffer, size_t size, off_t offset);
ssize_t files_preadv(int fd, const struct iovec *parts, int count, off_t offset);

/* Return 0 once every byte is written. `count` may exceed IOV_MAX. */
int files_write(int fd, const void *bytes, size_t size);
int files_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int files_pwritev(int fd, const struct iovec *parts, int count, off_t offset);

size_t files_iov_bytes(const struct iovec *parts, int count);

/* A position in a list of buffers, for resuming after a short transfer. */
typedef struct {
    const struct iovec *parts;
    int count;
    size_t skip; /* Bytes of parts[0] that are done. */
} IovCursor;

/* Moves past `size` bytes and any empty buffers. Returns how many buffers are left. */
int files_iov_advance(IovCursor *cursor, size_t size);

/* Describes what is left in at most `capacity` entries, and returns how many. */
int files_iov_peek(const IovCursor *cursor, struct iovec *window, int capacity);

/* Reads a file of at most max_bytes (else EFBIG), adding a NUL. `size` may be NULL. */
int files_load(const char *path, size_t max_bytes, char **contents, size_t *size, GError **error);

/* After a crash the path holds the old contents or the new; on return, the new. Goes through
 * PATH.new, so two callers must not replace one path at once. The umask does not apply. */
int files_replace(const char *path, const void *bytes, size_t size, mode_t mode, GError **error);

/* Makes the names in a folder durable. */
int files_sync_dir(const char *path);

/* Durably creates a folder and its parents, or accepts an existing one that holds nothing but
 * lost+found. Otherwise ENOTEMPTY. */
int files_make_empty_dir(const char *path, mode_t mode, GError **error);
