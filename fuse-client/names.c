/* Requests that find, make and remove names. */
#include "fuse-client/operations.h"
#include "fuse-client/request.h"

#include <errno.h>

static void on_lookup(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    Request request;
    AshlarAttr attr;

    request_begin(&request, fuse, dir);
    int result = ashlar_lookup(request.fs, &request.caller, request.ino, name, &attr);
    if (result == -ENOENT) {
        result = request_check_miss(&request) ?: result;
    }
    reply_entry(&request, result, name, &attr);
}

static void make(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode, dev_t rdev,
                 const char *target)
{
    Request request;
    AshlarAttr attr;

    request_begin(&request, fuse, dir);
    int result = request_check_change(&request, request.ino);
    if (result == 0) {
        result =
            ashlar_make(request.fs, &request.caller, request.ino, name, mode, rdev, target, &attr);
    }
    reply_entry(&request, result, name, &attr);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode, dev_t rdev)
{
    make(fuse, dir, name, mode, rdev, NULL);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode)
{
    make(fuse, dir, name, S_IFDIR | mode, 0, NULL);
}

static void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t dir, const char *name)
{
    make(fuse, dir, name, S_IFLNK | ACCESSPERMS, 0, target);
}

static void on_link(fuse_req_t fuse, fuse_ino_t node, fuse_ino_t dir, const char *name)
{
    Request request;
    AshlarAttr attr;

    request_begin(&request, fuse, dir);
    uint64_t ino = mount_swap_root(request.mount, node);
    int result = request_check_change(&request, request.ino);
    result = result ?: ashlar_link(request.fs, &request.caller, ino, request.ino, name, &attr);
    reply_entry(&request, result, name, &attr);
}

static void remove_name(fuse_req_t fuse, fuse_ino_t dir, const char *name,
                        int (*call)(Ashlar *, const AshlarCaller *, uint64_t, const char *))
{
    Request request;

    request_begin(&request, fuse, dir);
    int result = request_check_change(&request, request.ino);
    reply_status(&request, result ?: call(request.fs, &request.caller, request.ino, name));
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    remove_name(fuse, dir, name, ashlar_unlink);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    remove_name(fuse, dir, name, ashlar_rmdir);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t from_dir, const char *from_name,
                      fuse_ino_t to_dir, const char *to_name, unsigned flags)
{
    Request request;

    request_begin(&request, fuse, from_dir);
    uint64_t from = request.ino;
    uint64_t to = mount_swap_root(request.mount, to_dir);
    int result = request_check_change(&request, from) ?: request_check_change(&request, to);
    if (result == 0) {
        result = ashlar_rename(request.fs, &request.caller, from, from_name, to, to_name, flags);
    }
    reply_status(&request, result);
}

void names_add_operations(struct fuse_lowlevel_ops *table)
{
    table->lookup = on_lookup;
    table->mknod = on_mknod;
    table->mkdir = on_mkdir;
    table->symlink = on_symlink;
    table->link = on_link;
    table->unlink = on_unlink;
    table->rmdir = on_rmdir;
    table->rename = on_rename;
}
