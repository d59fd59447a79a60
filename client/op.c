#include "client/op.h"

#include "client/commit.h"
#include "client/recall.h"

#define DEFAULT_UMASK 022

static void take_groups(Op *op, const uint32_t *groups, size_t count)
{
    if (count > 0) {
        op->gid_count = count + 1;
        op->gids = g_new(uint32_t, op->gid_count);
        op->gids[0] = op->gid;
        memcpy(op->gids + 1, groups, count * sizeof *groups);
    }
}

static void take_process(Op *op)
{
    int count = MAX(getgroups(0, NULL), 0);
    g_autofree gid_t *groups = g_new(gid_t, count + 1);

    op->uid = geteuid();
    op->gid = getegid();
    count = getgroups(count, groups);
    take_groups(op, groups, (size_t)MAX(count, 0));
}

Op op_begin(Ashlar *fs, const AshlarCaller *caller)
{
    const Identity *identity = &fs->config->identity;
    Op op = {
        .fs = fs,
        .umask_bits = caller != NULL ? caller->umask : DEFAULT_UMASK,
        .wait = wait_begin(fs->settings->io_timeout_ms, caller ? caller->interrupted : NULL),
    };

    if (!identity_is_trusted(identity)) {
        /* The NameNode would refuse too, but perhaps not until the file is closed. */
        op.uid = identity->uid;
        op.gid = identity->gids[0];
        take_groups(&op, identity->gids + 1, identity->gid_count - 1);
    } else if (caller != NULL) {
        op.uid = caller->uid;
        op.gid = caller->gid;
        op.checked = caller->checked;
        take_groups(&op, caller->groups, caller->checked ? 0 : caller->group_count);
    } else {
        take_process(&op);
    }
    g_mutex_lock(&fs->lock);
    return op;
}

void op_end(Op *op)
{
    for (size_t i = 0; i < op->pin_count; i++) {
        cache_unpin(op->fs->cache, op->pins[i]);
    }
    g_mutex_unlock(&op->fs->lock);
    g_free(op->gids);
}

Credentials op_credentials(const Op *op)
{
    return op->gids != NULL ? (Credentials){op->uid, op->gids, op->gid_count}
                            : (Credentials){op->uid, &op->gid, 1};
}

Inode *op_pin(Op *op, uint64_t ino)
{
    g_assert(op->pin_count < OP_MAX_PINS);
    return op->pins[op->pin_count++] = cache_pin(op->fs->cache, ino);
}

int op_await_lease(Op *op)
{
    Ashlar *fs = op->fs;

    if (session_lease_ms(fs->session) > 0) {
        return 0;
    }
    g_mutex_unlock(&fs->lock);
    int result = session_await_lease(fs->session, &op->wait);
    g_mutex_lock(&fs->lock);
    return client_errno(result);
}

int op_refresh(Op *op, Inode *inode)
{
    int result = op_await_lease(op);

    if (result == 0 && !cache_is_fresh(op->fs->cache, inode)) {
        result = op_ask_inode(op, ASH__OP__OP_STAT, inode, NULL, NULL);
    }
    return result;
}

int op_inode(Op *op, uint64_t ino, Inode **inode)
{
    *inode = op_pin(op, ino);
    return op_refresh(op, *inode);
}

int op_access(const Op *op, const Inode *inode, int wanted)
{
    if (op->checked) {
        return 0;
    }
    Credentials caller = op_credentials(op);
    Protection protection = meta_protection(&inode->meta);
    return permission_allows(&caller, &protection, wanted) ? 0 : -EACCES;
}

int op_settle(Op *op, Inode *inode)
{
    int result = commit_settle(op->fs, inode, &op->wait);

    op->wait.deadline_ms = clock_deadline(op->fs->settings->io_timeout_ms);
    return result;
}

static void on_reply(void *data, int status, const Ash__Reply *reply)
{
    Ashlar *fs = data;

    if (status == 0) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);
        client_apply(fs, reply);
    }
}

int op_ask(Op *op, Ash__Op code, Ash__Request *request, CallDone done, void *data, Call **call)
{
    Ashlar *fs = op->fs;

    if (done == NULL) {
        done = on_reply;
        data = fs;
    }
    /* With write_behind, any request could depend on a change that is still queued. */
    int result = commit_catch_up(fs, 0, &op->wait);
    g_autoptr(Call) sent =
        result == 0 ? session_queue(fs->session, code, request, done, data) : NULL;

    g_mutex_unlock(&fs->lock);
    if (sent != NULL) {
        result = call_wait(sent, &op->wait);
    } else {
        done(data, result, NULL);
    }
    g_mutex_lock(&fs->lock);
    if (result == 0 && call != NULL) {
        *call = g_steal_pointer(&sent);
    }
    return client_errno(result);
}

int op_ask_inode(Op *op, Ash__Op code, const Inode *inode, CallDone done, Call **call)
{
    Ash__Inode body = ASH__INODE__INIT;
    Ash__Request request = ASH__REQUEST__INIT;

    body.ino = inode->ino;
    request.body_case = ASH__REQUEST__BODY_INODE;
    request.inode = &body;
    return op_ask(op, code, &request, done, op->fs, call);
}

/* Shared by the caller and the session, since the caller may stop waiting. */
typedef struct {
    Ashlar *fs;
    Inode *subjects[2];
    bool abandoned;
    bool lifted;
} Barrier;

static void abandon(Barrier *barrier)
{
    for (size_t i = 0; i < G_N_ELEMENTS(barrier->subjects) && barrier->subjects[i] != NULL; i++) {
        barrier->subjects[i]->abandoned++;
    }
    barrier->abandoned = true;
}

static void lift(Barrier *barrier)
{
    for (size_t i = 0; i < G_N_ELEMENTS(barrier->subjects) && barrier->subjects[i] != NULL; i++) {
        barrier->subjects[i]->changing--;
        barrier->subjects[i]->abandoned -= barrier->abandoned;
        cache_unpin(barrier->fs->cache, barrier->subjects[i]);
    }
    barrier->lifted = true;
    g_cond_broadcast(&barrier->fs->changed);
}

static void on_changed(void *data, int status, const Ash__Reply *reply)
{
    Barrier *barrier = data;
    Ashlar *fs = barrier->fs;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    if (status == 0) {
        client_apply(fs, reply);
        if (barrier->abandoned) {
            recall_reply(fs, reply);
        }
    }
    lift(barrier);
    g_rc_box_release(barrier);
}

static int send_change(Op *op, Remote *remote, Barrier *barrier)
{
    Ash__Changes changes = ASH__CHANGES__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    g_autoptr(Call) call = NULL;
    const Inode *first = remote->subjects[0];

    changes.n_changes = 1;
    changes.changes = &remote->change;
    changes.keep_created = true;
    if (remote->want_directory && first != NULL && !first->exclusive && first->changing == 1) {
        changes.want_directory = first->ino;
    }
    request.body_case = ASH__REQUEST__BODY_CHANGES;
    request.changes = &changes;

    int result =
        op_ask(op, ASH__OP__OP_CHANGE, &request, on_changed, g_rc_box_acquire(barrier), &call);
    if (result < 0) {
        if (!barrier->lifted) {
            abandon(barrier);
        }
        return result;
    }
    const Ash__Reply *reply = call_reply(call);
    if (reply->n_results != 1) {
        return -EIO;
    }
    remote->value = reply->results[0]->value;
    return client_errno(-reply->results[0]->status);
}

/* At the NameNode, a change that waits for a lease does not hold up those behind it. */
static int await_abandoned(Op *op, const Inode *subject)
{
    int result = 0;

    while (result == 0 && subject != NULL && subject->abandoned > 0) {
        result = wait_on(&op->wait, &op->fs->changed, &op->fs->lock);
    }
    return client_errno(result);
}

int op_change(Op *op, Remote *remote)
{
    Barrier *barrier = g_rc_box_new0(Barrier);
    int result = 0;

    barrier->fs = op->fs;
    for (size_t i = 0; i < G_N_ELEMENTS(remote->subjects) && remote->subjects[i] != NULL; i++) {
        barrier->subjects[i] = cache_pin(op->fs->cache, remote->subjects[i]->ino);
        barrier->subjects[i]->changing++;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(remote->subjects) && result == 0; i++) {
        result = await_abandoned(op, remote->subjects[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(remote->settle) && result == 0; i++) {
        result = remote->settle[i] != NULL ? op_settle(op, remote->settle[i]) : 0;
    }
    if (result == 0) {
        result = send_change(op, remote, barrier);
    } else {
        lift(barrier);
    }
    g_rc_box_release(barrier);
    return result;
}

void op_describe(Op *op, const Inode *inode, AshlarAttr *attr)
{
    Ashlar *fs = op->fs;

    if (attr != NULL) {
        bool vouched = cache_vouch(fs->cache, inode, clock_now_ms()) && !inode->guessed;

        meta_to_stat(&inode->meta, inode->ino, &attr->stat);
        attr->replication = inode->meta.replication ?: fs->settings->replication;
        attr->parent = inode->meta.parent;
        attr->valid_ms = vouched ? session_lease_ms(fs->session) : 0;
    }
}

void op_describe_entry(Op *op, Inode *dir, const char *name, const Inode *inode, AshlarAttr *attr)
{
    Cache *cache = op->fs->cache;
    uint64_t ino = 0;

    op_describe(op, inode, attr);
    if (attr != NULL && !(directory_find(cache_names(cache, dir), name, &ino) &&
                          ino == inode->ino && cache_vouch_names(cache, dir, clock_now_ms()))) {
        attr->valid_ms = 0;
    }
}
