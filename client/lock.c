#include "client/lock.h"

#include "client/op.h"

#include <fcntl.h>

/* Each inode lists who may hold a lock on it, so that the unlock in every close() is free. */
typedef struct {
    uint64_t owner;
    bool flock;
} Owner;

static int find_owner(const Inode *inode, const AshlarLock *lock)
{
    for (unsigned i = 0; inode->lock_owners != NULL && i < inode->lock_owners->len; i++) {
        const Owner *owner = &g_array_index(inode->lock_owners, Owner, i);

        if (owner->owner == lock->owner && owner->flock == lock->flock) {
            return (int)i;
        }
    }
    return -1;
}

static void add_owner(Inode *inode, const AshlarLock *lock)
{
    if (inode->lock_owners == NULL) {
        inode->lock_owners = g_array_new(false, false, sizeof(Owner));
    }
    if (find_owner(inode, lock) < 0) {
        g_array_append_vals(inode->lock_owners, &(Owner){lock->owner, lock->flock}, 1);
    }
}

static void remove_owner(Inode *inode, const AshlarLock *lock)
{
    int index = find_owner(inode, lock);

    if (index >= 0) {
        g_array_remove_index_fast(inode->lock_owners, (unsigned)index);
    }
}

void lock_lose_all(Ashlar *fs)
{
    GHashTableIter iter;
    const AshlarFile *file = NULL;

    g_hash_table_iter_init(&iter, fs->files);
    while (g_hash_table_iter_next(&iter, (void **)&file, NULL)) {
        Inode *inode = file->inode;

        if (inode->lock_owners != NULL && inode->lock_owners->len > 0) {
            g_array_set_size(inode->lock_owners, 0);
            inode->error = -EIO;
            inode->failures++;
        }
    }
}

/* Sets *conflict to what stands in the way, or its type to F_UNLCK. */
static int ask(Op *op, const Inode *inode, const AshlarLock *lock, bool test, bool wait,
               AshlarLock *conflict)
{
    Ash__Lock wire = ASH__LOCK__INIT;
    Ash__LockRequest body = ASH__LOCK_REQUEST__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    g_autoptr(Call) call = NULL;

    wire.type = lock->type == F_WRLCK   ? ASH__LOCK__TYPE__EXCLUSIVE
                : lock->type == F_RDLCK ? ASH__LOCK__TYPE__SHARED
                                        : ASH__LOCK__TYPE__UNLOCK;
    wire.flock = lock->flock;
    wire.owner = lock->owner;
    wire.first = lock->flock ? 0 : lock->first;
    wire.last = lock->flock ? UINT64_MAX : lock->last;
    wire.pid = (uint32_t)lock->pid;
    body.ino = inode->ino;
    body.lock = &wire;
    body.test = test;
    body.wait = wait;
    request.body_case = ASH__REQUEST__BODY_LOCK;
    request.lock = &body;

    int result = op_ask(op, ASH__OP__OP_LOCK, &request, NULL, NULL, &call);
    const Ash__Lock *found = result == 0 ? call_reply(call)->conflict : NULL;
    conflict->type = F_UNLCK;
    if (found != NULL) {
        conflict->type = found->type == ASH__LOCK__TYPE__EXCLUSIVE ? F_WRLCK : F_RDLCK;
        conflict->first = found->first;
        conflict->last = found->last;
        conflict->pid = (pid_t)found->pid;
    }
    return result;
}

static int check(const AshlarLock *lock)
{
    bool known = lock->type == F_RDLCK || lock->type == F_WRLCK || lock->type == F_UNLCK;

    return known && (lock->flock || lock->first <= lock->last) ? 0 : -EINVAL;
}

static int unlock(Op *op, Inode *inode, const AshlarLock *lock)
{
    AshlarLock conflict;

    if (find_owner(inode, lock) < 0) {
        return 0;
    }
    /* Nobody would try again, so a signal must not leave the lock held. */
    op->wait.interrupted = NULL;
    if (lock->flock || (lock->first == 0 && lock->last >= ASHLAR_FILE_MAX)) {
        remove_owner(inode, lock);
    }
    return op_settle(op, inode) ?: ask(op, inode, lock, false, false, &conflict);
}

int ashlar_lock(AshlarFile *file, const AshlarCaller *caller, const AshlarLock *lock, bool wait)
{
    g_auto(Op) op = op_begin(file->fs, caller);
    Inode *inode = file->inode;
    AshlarLock conflict;

    int result = check(lock);
    if (result < 0 || lock->type == F_UNLCK) {
        return result ?: unlock(&op, inode, lock);
    }
    /* Taking a shared lock may give up an exclusive one, and so is an unlock too. */
    if (inode->unborn || lock->type == F_RDLCK) {
        result = op_settle(&op, inode);
    }
    bool converts = lock->flock && find_owner(inode, lock) >= 0;
    while (result == 0) {
        add_owner(inode, lock);
        op.wait = wait_begin(op.fs->settings->io_timeout_ms, op.wait.interrupted);
        result = ask(&op, inode, lock, false, wait && !converts, &conflict);
        if (result < 0) {
            break; /* It may yet be granted, so the owner stays for close() to unlock. */
        }
        if (conflict.type == F_UNLCK) {
            add_owner(inode, lock); /* Another thread may have unlocked meanwhile. */
            /* So that ashlar_take_changed() knows what the last holder wrote. */
            return op_refresh(&op, inode);
        }
        if (converts) {
            /* As on Linux, the old lock goes: two holders that both upgrade must not deadlock. */
            AshlarLock old = {.type = F_UNLCK, .flock = true, .owner = lock->owner};

            converts = false;
            result = ask(&op, inode, &old, false, false, &conflict);
        }
        if (result == 0 && !wait) {
            result = -EAGAIN;
        } else if (result == 0 && op.wait.interrupted != NULL && *op.wait.interrupted) {
            result = -EINTR;
        }
    }
    return result;
}

int ashlar_test_lock(AshlarFile *file, const AshlarCaller *caller, AshlarLock *lock)
{
    g_auto(Op) op = op_begin(file->fs, caller);

    int result = check(lock);
    if (result == 0 && file->inode->unborn) {
        lock->type = F_UNLCK;
        return 0;
    }
    return result ?: ask(&op, file->inode, lock, true, false, lock);
}
