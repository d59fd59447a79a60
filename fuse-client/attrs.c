/* Requests about attributes, extended or not. */
#include "fuse-client/handle.h"
#include "fuse-client/operations.h"
#include "fuse-client/request.h"

#include <errno.h>
#include <linux/xattr.h>

static void on_getattr(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info G_GNUC_UNUSED)
{
    Request request;
    AshlarAttr attr;

    request_begin(&request, fuse, node);
    reply_attr(&request, ashlar_stat(request.fs, &request.caller, request.ino, &attr), &attr);
}

static unsigned fields_to_set(int to_set, struct stat *values)
{
    static const struct {
        int from_kernel;
        unsigned field;
    } rows[] = {
        {FUSE_SET_ATTR_MODE, ASHLAR_SET_MODE},   {FUSE_SET_ATTR_UID, ASHLAR_SET_UID},
        {FUSE_SET_ATTR_GID, ASHLAR_SET_GID},     {FUSE_SET_ATTR_SIZE, ASHLAR_SET_SIZE},
        {FUSE_SET_ATTR_ATIME, ASHLAR_SET_ATIME}, {FUSE_SET_ATTR_MTIME, ASHLAR_SET_MTIME},
    };
    unsigned fields = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        fields |= to_set & rows[i].from_kernel ? rows[i].field : 0;
    }
    if (to_set & FUSE_SET_ATTR_ATIME_NOW) {
        values->st_atim.tv_nsec = UTIME_NOW;
    }
    if (to_set & FUSE_SET_ATTR_MTIME_NOW) {
        values->st_mtim.tv_nsec = UTIME_NOW;
    }
    return fields;
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t node, struct stat *values, int to_set,
                       struct fuse_file_info *info)
{
    Request request;
    AshlarAttr attr;
    unsigned fields = fields_to_set(to_set, values);

    request_begin(&request, fuse, node);
    bool through_file = info != NULL && (fields & ASHLAR_SET_SIZE);
    AshlarFile *file = through_file ? handle_of(request.mount->handles, info)->file : NULL;
    int result =
        ashlar_set_attr(request.fs, &request.caller, request.ino, file, fields, values, &attr);
    reply_attr(&request, result, &attr);
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t node)
{
    Request request;
    g_autofree char *target = NULL;

    request_begin(&request, fuse, node);
    int result = ashlar_read_link(request.fs, &request.caller, request.ino, &target);
    if (result < 0) {
        reply_status(&request, result);
        return;
    }
    fuse_reply_readlink(request_end(&request), target);
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t node)
{
    Request request;
    struct statvfs space;

    request_begin(&request, fuse, node);
    int result = ashlar_statfs(request.fs, &request.caller, &space);
    if (result < 0) {
        reply_status(&request, result);
        return;
    }
    fuse_reply_statfs(request_end(&request), &space);
}

/* ---- Extended attributes */

/* The attributes by which programs learn what is mounted here. NULL for any other. */
static const char *own_xattr(const Request *request, const char *name)
{
    const Mount *mount = request->mount;

    if (g_str_equal(name, "user.ashlar.config")) {
        return mount->options->config;
    }
    bool is_path = request->ino == mount->root && g_str_equal(name, "user.ashlar.path");
    return is_path ? mount->options->path : NULL;
}

/* With no room, the kernel is asking for the size. */
static void reply_xattr(Request *request, ssize_t size, const char *bytes, size_t room)
{
    if (size < 0 || (room > 0 && (size_t)size > room)) {
        reply_status(request, size < 0 ? (int)size : -ERANGE);
    } else if (room == 0) {
        fuse_reply_xattr(request_end(request), (size_t)size);
    } else {
        fuse_reply_buf(request_end(request), bytes, (size_t)size);
    }
}

static void on_getxattr(fuse_req_t fuse, fuse_ino_t node, const char *name, size_t room)
{
    Request request;

    request_begin(&request, fuse, node);
    const char *own = own_xattr(&request, name);
    if (own != NULL) {
        reply_xattr(&request, (ssize_t)strlen(own), own, room);
        return;
    }
    g_autofree char *value = g_malloc(room);
    ssize_t size = ashlar_get_xattr(request.fs, &request.caller, request.ino, name, value, room);
    /* FUSE mounts are labelled as a whole. Told so, `ls -l` stops asking for each file's label. */
    if (size == -ENODATA && g_str_equal(name, XATTR_NAME_SELINUX)) {
        size = -EOPNOTSUPP;
    }
    reply_xattr(&request, size, value, room);
}

static void on_listxattr(fuse_req_t fuse, fuse_ino_t node, size_t room)
{
    Request request;
    g_autofree char *names = g_malloc(room);

    request_begin(&request, fuse, node);
    ssize_t size = ashlar_list_xattrs(request.fs, &request.caller, request.ino, names, room);
    reply_xattr(&request, size, names, room);
}

static void on_setxattr(fuse_req_t fuse, fuse_ino_t node, const char *name, const char *value,
                        size_t size, int flags)
{
    Request request;

    request_begin(&request, fuse, node);
    if (own_xattr(&request, name) != NULL) {
        reply_status(&request, -EPERM);
        return;
    }
    /* It is left to us to clear the set-group-id bit if the caller is not in the file's group. */
    if (request.caller.uid != 0 && g_str_equal(name, XATTR_NAME_POSIX_ACL_ACCESS)) {
        request_leave_unchecked(&request);
    }
    reply_status(&request, ashlar_set_xattr(request.fs, &request.caller, request.ino, name, value,
                                            size, flags));
}

static void on_removexattr(fuse_req_t fuse, fuse_ino_t node, const char *name)
{
    Request request;

    request_begin(&request, fuse, node);
    int result = own_xattr(&request, name) != NULL
                     ? -EPERM
                     : ashlar_remove_xattr(request.fs, &request.caller, request.ino, name);
    reply_status(&request, result);
}

void attrs_add_operations(struct fuse_lowlevel_ops *table)
{
    table->getattr = on_getattr;
    table->setattr = on_setattr;
    table->readlink = on_readlink;
    table->statfs = on_statfs;
    table->getxattr = on_getxattr;
    table->listxattr = on_listxattr;
    table->setxattr = on_setxattr;
    table->removexattr = on_removexattr;
}
