/* request.h - one request from the kernel: who asks, and the replies that several kinds share.
 * Ownership: a Request stays where it is from request_begin() until its one reply, which is made
 * by a reply_*() call or through request_end(). */
#pragma once

#include "fuse-client/mount.h"

typedef struct {
    fuse_req_t fuse;
    const Mount *mount;
    Ashlar *fs;
    uint64_t ino; /* The inode, or the directory of the name, that it is about. */
    AshlarCaller caller;
    pid_t thread;
    uint64_t began_ms;
    bool second_try; /* Set by the request_check_*() calls. */
    atomic_bool interrupted;
    gid_t *groups;
} Request;

void request_begin(Request *request, fuse_req_t fuse, fuse_ino_t node);

/* Returns what to give to a fuse_reply_*() call. */
fuse_req_t request_end(Request *request);

/* For what the kernel has not checked: has the library check, knowing the caller's groups. */
void request_leave_unchecked(Request *request);

/* These return -ESTALE if the kernel must walk the path again (window.h), and otherwise 0.
 * They are for: an open; a change to a name in `dir`; a lookup that has found nothing. */
int request_check_open(Request *request);
int request_check_change(Request *request, uint64_t dir);
int request_check_miss(Request *request);

/* What the kernel may cache of `name` in the request's directory. */
struct fuse_entry_param request_entry(const Request *request, const char *name,
                                      const AshlarAttr *attr);

/* `result` is 0 or -errno. The other arguments are used only if it is 0. */
void reply_status(Request *request, int result);
void reply_entry(Request *request, int result, const char *name, const AshlarAttr *attr);
void reply_attr(Request *request, int result, const AshlarAttr *attr);

/* `result` is a count of bytes or -errno. */
void reply_written(Request *request, int64_t result);
