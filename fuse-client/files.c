/* Requests on an open file. */
#include "common/log.h"
#include "fuse-client/handle.h"
#include "fuse-client/kernel.h"
#include "fuse-client/locks.h"
#include "fuse-client/operations.h"
#include "fuse-client/recalls.h"
#include "fuse-client/request.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

/* A reply counts its bytes in 32 bits. */
#define MAX_CLONE_BYTES (UINT32_MAX - MOUNT_IO_BYTES + 1)

static Handle *begin(Request *request, fuse_req_t fuse, fuse_ino_t node,
                     const struct fuse_file_info *info)
{
    request_begin(request, fuse, node);
    return handle_of(request->mount->handles, info);
}

/* ---- Opening and closing */

static void close_handle(const Mount *mount, Handle *handle)
{
    AshlarFile *file = handle->file;
    uint64_t ino = handle->inode->ino;

    handle_free(mount->handles, handle);
    int result = ashlar_close(file, &(AshlarCaller){.checked = true});
    if (result < 0) {
        log_warning("writes to inode %" PRIu64 " were not stored: %s", ino, g_strerror(-result));
    }
}

static void on_open(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info)
{
    Request request;
    AshlarFile *file = NULL;

    request_begin(&request, fuse, node);
    const Mount *mount = request.mount;
    int result = request_check_open(&request);
    result = result ?: ashlar_open(request.fs, &request.caller, request.ino, info->flags, &file);
    if (result < 0) {
        reply_status(&request, result);
        return;
    }
    /* The kernel may have taken its size from a reply that the recall overtook. */
    if (window_lately(mount->window, WINDOW_INODE_RECALLED, request.ino, request.began_ms)) {
        kernel_forget_attributes(mount->kernel, request.ino);
    }
    Handle *handle = handle_new(mount->handles, request.ino, file, info);
    if (fuse_reply_open(request_end(&request), info) < 0) {
        close_handle(mount, handle);
    }
}

static void on_create(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    Request request;
    AshlarFile *file = NULL;
    AshlarAttr attr;

    request_begin(&request, fuse, dir);
    int result = request_check_open(&request);
    result = result
                 ?: ashlar_create(request.fs, &request.caller, request.ino, name, mode, info->flags,
                                  &file, &attr);
    /* Another mount has made the name, and the kernel will not look it up a third time. */
    if (result == -ESTALE && request.second_try) {
        request_leave_unchecked(&request);
        result = ashlar_create(request.fs, &request.caller, request.ino, name, mode, info->flags,
                               &file, &attr);
    }
    if (result != 0) {
        reply_status(&request, result);
        return;
    }
    Handle *handle = handle_new(request.mount->handles, attr.stat.st_ino, file, info);
    struct fuse_entry_param entry = request_entry(&request, name, &attr);
    if (fuse_reply_create(request_end(&request), &entry, info) < 0) {
        close_handle(request.mount, handle);
    }
}

/* Read-only handles need this too: closing any descriptor ends its process's locks on the file. */
static void on_flush(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info)
{
    Request request;
    Handle *handle = begin(&request, fuse, node, info);

    int flushed = ashlar_flush(handle->file, &request.caller);
    int unlocked = locks_flush(&request, handle, info->lock_owner);
    reply_status(&request, flushed ?: unlocked);
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t node, int data_only G_GNUC_UNUSED,
                     struct fuse_file_info *info)
{
    Request request;
    const Handle *handle = begin(&request, fuse, node, info);

    reply_status(&request, ashlar_sync(handle->file, &request.caller));
}

static void on_release(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info)
{
    Request request;
    Handle *handle = begin(&request, fuse, node, info);

    locks_release(&request, handle, info);
    close_handle(request.mount, handle);
    reply_status(&request, 0);
}

/* ---- Data */

static void deliver(void *data, const struct iovec *parts, size_t count)
{
    fuse_req_t fuse = request_end(data);

    /* The reply's header takes one place. */
    if (count < IOV_MAX) {
        fuse_reply_iov(fuse, parts, (int)count);
        return;
    }
    g_autoptr(GByteArray) joined = g_byte_array_new();
    for (size_t i = 0; i < count; i++) {
        g_byte_array_append(joined, parts[i].iov_base, (unsigned)parts[i].iov_len);
    }
    fuse_reply_buf(fuse, (const char *)joined->data, joined->len);
}

static void on_read(fuse_req_t fuse, fuse_ino_t node, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    Request request;
    const Handle *handle = begin(&request, fuse, node, info);

    ssize_t result =
        ashlar_read_parts(handle->file, &request.caller, size, (uint64_t)offset, deliver, &request);
    if (result < 0) {
        reply_status(&request, (int)result);
    }
}

static void on_write(fuse_req_t fuse, fuse_ino_t node, const char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    Request request;
    const Handle *handle = begin(&request, fuse, node, info);
    const Mount *mount = request.mount;
    bool appends = !info->writepage && (info->flags & O_APPEND);
    bool bypasses = handle->direct && !info->writepage;

    if (bypasses && handle->inode->has_pages) {
        /* A page that was changed through a mapping would be written later, and undo this. */
        kernel_forget_pages(mount->kernel, request.ino, offset, appends ? 0 : (off_t)size);
    }
    ssize_t result = ashlar_write(handle->file, &request.caller, bytes, size,
                                  appends ? ASHLAR_APPEND : (uint64_t)offset);
    if (result > 0 && !info->writepage && handle->inode->has_pages) {
        if (handle->direct) {
            /* Older kernels leave this to us, and none knows where an append went. */
            kernel_forget_pages(mount->kernel, request.ino, offset, appends ? 0 : result);
        } else if (appends) {
            /* O_APPEND came from fcntl(), and the writer holds a page's lock until the reply. */
            recalls_drop_pages(mount->recalls, request.ino);
        }
    } else if (result > 0 && bypasses && request.caller.uid != 0) {
        /* The library drops set-id bits, and the kernel must not go on honouring them. */
        kernel_forget_attributes(mount->kernel, request.ino);
    }
    reply_written(&request, result);
}

static void on_fallocate(fuse_req_t fuse, fuse_ino_t node, int mode, off_t offset, off_t length,
                         struct fuse_file_info *info)
{
    Request request;
    const Handle *handle = begin(&request, fuse, node, info);

    reply_status(&request, ashlar_allocate(handle->file, &request.caller, mode, (uint64_t)offset,
                                           (uint64_t)length));
}

static void on_lseek(fuse_req_t fuse, fuse_ino_t node, off_t offset, int whence,
                     struct fuse_file_info *info)
{
    Request request;
    const Handle *handle = begin(&request, fuse, node, info);

    int64_t result = ashlar_seek(handle->file, &request.caller, (uint64_t)offset, whence);
    if (result < 0) {
        reply_status(&request, (int)result);
        return;
    }
    fuse_reply_lseek(request_end(&request), result);
}

static void on_copy_file_range(fuse_req_t fuse, fuse_ino_t from_node, off_t from_offset,
                               struct fuse_file_info *from_info, fuse_ino_t to_node G_GNUC_UNUSED,
                               off_t to_offset, struct fuse_file_info *to_info, size_t length,
                               int flags G_GNUC_UNUSED)
{
    Request request;
    const Handle *from = begin(&request, fuse, from_node, from_info);
    const Handle *to = handle_of(request.mount->handles, to_info);

    reply_written(&request,
                  ashlar_clone(from->file, (uint64_t)from_offset, to->file, (uint64_t)to_offset,
                               MIN(length, MAX_CLONE_BYTES), &request.caller));
}

void files_add_operations(struct fuse_lowlevel_ops *table)
{
    table->open = on_open;
    table->create = on_create;
    table->flush = on_flush;
    table->fsync = on_fsync;
    table->release = on_release;
    table->read = on_read;
    table->write = on_write;
    table->fallocate = on_fallocate;
    table->lseek = on_lseek;
    table->copy_file_range = on_copy_file_range;
}
