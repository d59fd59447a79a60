#include "fuse-client/request.h"

#include "common/clock.h"

#include <errno.h>
#include <limits.h>

/* A path of PATH_MAX bytes passes no more directories than this. */
#define MAX_DEPTH (PATH_MAX / 2)

static void on_interrupt(fuse_req_t fuse G_GNUC_UNUSED, void *data)
{
    Request *request = data;

    request->interrupted = true;
}

void request_begin(Request *request, fuse_req_t fuse, fuse_ino_t node)
{
    const struct fuse_ctx *context = fuse_req_ctx(fuse);
    const Mount *mount = fuse_req_userdata(fuse);

    *request = (Request){
        .fuse = fuse,
        .mount = mount,
        .fs = mount->fs,
        .ino = mount_swap_root(mount, node),
        .caller = {.uid = context->uid,
                   .gid = context->gid,
                   .umask = context->umask,
                   .checked = true,
                   .interrupted = &request->interrupted},
        .thread = context->pid,
        .began_ms = clock_now_ms(),
    };
    fuse_req_interrupt_func(fuse, on_interrupt, request);
}

fuse_req_t request_end(Request *request)
{
    /* This waits for an on_interrupt() that is running. */
    fuse_req_interrupt_func(request->fuse, NULL, NULL);
    g_free(request->groups);
    return request->fuse;
}

void request_leave_unchecked(Request *request)
{
    request->groups = g_new(gid_t, NGROUPS_MAX);
    int count = fuse_req_getgroups(request->fuse, NGROUPS_MAX, request->groups);

    request->caller.checked = false;
    request->caller.groups = request->groups;
    request->caller.group_count = CLAMP(count, 0, NGROUPS_MAX);
}

/* ---- Paths through overdue names */

static bool is_suspect(Request *request, bool last, uint64_t *since_ms)
{
    Window *window = request->mount->window;

    request->second_try |= window_is_excused(window, request->thread, last, request->began_ms);
    return !request->second_try && window_is_open(window, request->began_ms, since_ms);
}

static bool is_below_moved(Request *request, uint64_t dir, uint64_t since_ms)
{
    const Mount *mount = request->mount;
    AshlarAttr attr;

    for (unsigned depth = 0; depth < MAX_DEPTH && dir != 0 && dir != mount->root; depth++) {
        if (window_since(mount->window, WINDOW_INODE_MOVED, dir, since_ms)) {
            return true;
        }
        dir = ashlar_stat(request->fs, &request->caller, dir, &attr) == 0 ? attr.parent : 0;
    }
    return false;
}

/* A file can have many names, and a needless second walk is harmless, so every open is refused. */
int request_check_open(Request *request)
{
    return is_suspect(request, true, NULL) ? -ESTALE : 0;
}

static int check_directory(Request *request, uint64_t dir, bool last)
{
    uint64_t since_ms = 0;

    return is_suspect(request, last, &since_ms) && is_below_moved(request, dir, since_ms) ? -ESTALE
                                                                                          : 0;
}

int request_check_change(Request *request, uint64_t dir)
{
    return check_directory(request, dir, true);
}

int request_check_miss(Request *request)
{
    return check_directory(request, request->ino, false);
}

/* ---- Replies */

static double seconds_valid(const Request *request, enum window_event recall, uint64_t key,
                            const AshlarAttr *attr)
{
    bool overtaken = window_since(request->mount->window, recall, key, request->began_ms);

    return overtaken ? 0 : (double)attr->valid_ms / 1000;
}

struct fuse_entry_param request_entry(const Request *request, const char *name,
                                      const AshlarAttr *attr)
{
    uint64_t name_key = window_name_key(request->ino, name);

    return (struct fuse_entry_param){
        .ino = mount_swap_root(request->mount, attr->stat.st_ino),
        .attr = attr->stat,
        .attr_timeout = seconds_valid(request, WINDOW_INODE_RECALLED, attr->stat.st_ino, attr),
        .entry_timeout = seconds_valid(request, WINDOW_NAME_RECALLED, name_key, attr),
    };
}

void reply_status(Request *request, int result)
{
    if (result == -ESTALE) {
        window_excuse(request->mount->window, request->thread, clock_now_ms());
    }
    fuse_reply_err(request_end(request), -result);
}

void reply_entry(Request *request, int result, const char *name, const AshlarAttr *attr)
{
    if (result < 0) {
        reply_status(request, result);
        return;
    }
    struct fuse_entry_param entry = request_entry(request, name, attr);
    fuse_reply_entry(request_end(request), &entry);
}

void reply_attr(Request *request, int result, const AshlarAttr *attr)
{
    if (result < 0) {
        reply_status(request, result);
        return;
    }
    double seconds = seconds_valid(request, WINDOW_INODE_RECALLED, request->ino, attr);
    fuse_reply_attr(request_end(request), &attr->stat, seconds);
}

void reply_written(Request *request, int64_t result)
{
    if (result < 0) {
        reply_status(request, (int)result);
        return;
    }
    fuse_reply_write(request_end(request), (size_t)result);
}
