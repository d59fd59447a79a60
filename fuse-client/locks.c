#include "fuse-client/locks.h"

#include "fuse-client/kernel.h"
#include "fuse-client/operations.h"

#include <errno.h>
#include <sys/file.h>

#define MAX_WAITS 4096

struct LockWaits {
    GThreadPool *pool;
    GMutex lock;
    GHashTable *attempts; /* Those given to the pool. */
};

typedef struct {
    Request request;
    Handle *handle;
    AshlarLock lock;
} Attempt;

/* ---- Owners. The kernel says nothing when an open file description lock ends with its handle, so
 * each handle lists who has locked through it. Processes leave the list as they close it. */

static void set_owner(Handle *handle, uint64_t owner, bool listed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handle->lock);

    for (unsigned i = 0; handle->lock_owners != NULL && i < handle->lock_owners->len; i++) {
        if (g_array_index(handle->lock_owners, uint64_t, i) == owner) {
            g_array_remove_index_fast(handle->lock_owners, i);
            break;
        }
    }
    if (listed) {
        handle->lock_owners = handle->lock_owners ?: g_array_new(false, false, sizeof owner);
        g_array_append_val(handle->lock_owners, owner);
    }
}

static int unlock_all(Request *request, const Handle *handle, uint64_t owner, bool is_flock)
{
    AshlarLock lock = {.type = F_UNLCK, .flock = is_flock, .owner = owner, .last = UINT64_MAX};

    return ashlar_lock(handle->file, &request->caller, &lock, false);
}

int locks_flush(Request *request, Handle *handle, uint64_t owner)
{
    set_owner(handle, owner, false);
    return unlock_all(request, handle, owner, false);
}

void locks_release(Request *request, Handle *handle, const struct fuse_file_info *info)
{
    unsigned owners = handle->lock_owners != NULL ? handle->lock_owners->len : 0;

    if (owners == 0 && !info->flock_release) {
        return;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handle->inode->releasing);
    handle->inode->releases++;
    for (unsigned i = 0; i < owners; i++) {
        unlock_all(request, handle, g_array_index(handle->lock_owners, uint64_t, i), false);
    }
    if (info->flock_release) {
        unlock_all(request, handle, info->lock_owner, true);
    }
}

/* ---- Taking a lock */

/* Whoever has just been given a lock must see what the last holder wrote. */
static void refresh_pages(const Mount *mount, Handle *handle)
{
    bool first = false;

    if (handle_begin_drop(mount->handles, handle, &first)) {
        kernel_forget_pages(mount->kernel, handle->inode->ino, 0, 0);
    }
    if (first) {
        handle_end_drop(mount->handles, handle);
    }
}

static void finish(Attempt *attempt, int result)
{
    if (result == 0 && attempt->lock.type != F_UNLCK) {
        refresh_pages(attempt->request.mount, attempt->handle);
    }
    reply_status(&attempt->request, result);
    g_free(attempt);
}

static void run_wait(void *item, void *data)
{
    Attempt *attempt = item;
    LockWaits *waits = data;

    int result = ashlar_lock(attempt->handle->file, &attempt->request.caller, &attempt->lock, true);
    g_mutex_lock(&waits->lock);
    g_hash_table_remove(waits->attempts, attempt);
    g_mutex_unlock(&waits->lock);
    finish(attempt, result);
}

static bool begin_wait(LockWaits *waits, Attempt *attempt)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waits->lock);

    if (g_hash_table_size(waits->attempts) == MAX_WAITS) {
        return false;
    }
    g_hash_table_add(waits->attempts, attempt);
    g_thread_pool_push(waits->pool, attempt, NULL);
    return true;
}

/* Returns a count that changes when another release begins. */
static unsigned await_release(OpenInode *inode)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&inode->releasing);

    return inode->releases;
}

/* close() returns before its release is served, and that handle's locks must not be in the way. */
static int try_lock(Attempt *attempt)
{
    const Handle *handle = attempt->handle;
    unsigned releases = await_release(handle->inode);

    int result = ashlar_lock(handle->file, &attempt->request.caller, &attempt->lock, false);
    if (result == -EAGAIN && await_release(handle->inode) != releases) {
        result = ashlar_lock(handle->file, &attempt->request.caller, &attempt->lock, false);
    }
    return result;
}

static void set_lock(fuse_req_t fuse, fuse_ino_t node, const struct fuse_file_info *info,
                     AshlarLock lock, bool wait)
{
    Attempt *attempt = g_new(Attempt, 1);

    request_begin(&attempt->request, fuse, node);
    const Mount *mount = attempt->request.mount;
    attempt->handle = handle_of(mount->handles, info);
    attempt->lock = lock;
    if (lock.type == F_UNLCK) {
        finish(attempt, ashlar_lock(attempt->handle->file, &attempt->request.caller, &lock, false));
        return;
    }
    if (!lock.flock) {
        set_owner(attempt->handle, lock.owner, true);
    }
    int result = try_lock(attempt);
    if (result != -EAGAIN || !wait) {
        finish(attempt, result);
    } else if (!begin_wait(mount->lock_waits, attempt)) {
        finish(attempt, -ENOLCK);
    }
}

static AshlarLock lock_from_range(const struct flock *range, const struct fuse_file_info *info)
{
    return (AshlarLock){
        .type = range->l_type,
        .owner = info->lock_owner,
        .first = (uint64_t)range->l_start,
        .last = range->l_len == 0 ? UINT64_MAX : (uint64_t)range->l_start + range->l_len - 1,
        .pid = range->l_pid,
    };
}

static void on_setlk(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info,
                     struct flock *range, int wait)
{
    set_lock(fuse, node, info, lock_from_range(range, info), wait);
}

static void on_flock(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info, int operation)
{
    AshlarLock lock = {
        .type = operation & LOCK_EX   ? F_WRLCK
                : operation & LOCK_SH ? F_RDLCK
                                      : F_UNLCK,
        .flock = true,
        .owner = info->lock_owner,
        .last = UINT64_MAX,
        .pid = fuse_req_ctx(fuse)->pid,
    };

    set_lock(fuse, node, info, lock, !(operation & LOCK_NB));
}

static void on_getlk(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info,
                     struct flock *range)
{
    Request request;
    AshlarLock lock = lock_from_range(range, info);

    request_begin(&request, fuse, node);
    const Handle *handle = handle_of(request.mount->handles, info);
    int result = ashlar_test_lock(handle->file, &request.caller, &lock);
    if (result < 0) {
        reply_status(&request, result);
        return;
    }
    struct flock conflict = {
        .l_type = (short)lock.type,
        .l_start = (off_t)lock.first,
        .l_len = lock.last >= ASHLAR_FILE_MAX ? 0 : (off_t)(lock.last - lock.first + 1),
        .l_pid = lock.pid,
    };
    fuse_reply_lock(request_end(&request), &conflict);
}

void locks_add_operations(struct fuse_lowlevel_ops *table)
{
    table->getlk = on_getlk;
    table->setlk = on_setlk;
    table->flock = on_flock;
}

LockWaits *lock_waits_new(void)
{
    LockWaits *waits = g_new0(LockWaits, 1);

    g_mutex_init(&waits->lock);
    waits->attempts = g_hash_table_new(NULL, NULL);
    waits->pool = g_thread_pool_new(run_wait, waits, MAX_WAITS, false, NULL);
    return waits;
}

static void interrupt(void *attempt, void *same G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    ((Attempt *)attempt)->request.interrupted = true;
}

void lock_waits_free(LockWaits *waits)
{
    g_mutex_lock(&waits->lock);
    g_hash_table_foreach(waits->attempts, interrupt, NULL);
    g_mutex_unlock(&waits->lock);
    g_thread_pool_free(waits->pool, false, true);
    g_hash_table_unref(waits->attempts);
    g_mutex_clear(&waits->lock);
    g_free(waits);
}
