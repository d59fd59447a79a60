/* changes.c - a CHANGE's way: wait for other clients' exclusive leases, go through the log, recall
 * what was touched from its watchers, and reply once they have answered. */
#include "namenode/changes.h"

#include <sys/stat.h>

static void finish_reserving(void *data, const Ash__Outcome *outcome)
{
    Call *call = data;

    call->reply.first_ino = outcome->first_ino;
    call->reply.inode_count = outcome->inode_count;
    call_finish(call, outcome->status);
}

void changes_reserve_inodes(Call *call, Caller *caller)
{
    call_log(call, caller, NULL, finish_reserving);
}

/* ---- Exclusive leases. */

static bool grant(Call *call, const Caller *caller, uint64_t ino, enum lease_grant kind)
{
    if (!lease_grant(call->leader->leases, caller->client, ino, kind)) {
        return false;
    }
    arena_append(call->arena, &call->reply, exclusive, ino);
    return true;
}

void changes_grant(Call *call, const Caller *caller, uint64_t ino, enum lease_grant directory_kind)
{
    State *state = call->leader->state;
    StateInode inode;

    if (!state_inode(state, ino, &inode) || state_check_writer(state, &caller->actor, ino) < 0) {
        return;
    }
    if (!S_ISDIR(inode.mode)) {
        grant(call, caller, ino, GRANT_FILE);
    } else if (inode.nlink > 0) {
        grant(call, caller, ino, directory_kind);
    }
}

void changes_acquire(Call *call, Caller *caller)
{
    State *state = call->leader->state;
    uint64_t ino = call->request->inode->ino;
    StateInode inode;
    int status = 0;

    if (state_inode(state, ino, &inode) && S_ISDIR(inode.mode)) {
        changes_grant(call, caller, ino, GRANT_DIRECTORY);
    } else if ((status = state_check_writer(state, &caller->actor, ino)) == 0) {
        if (!call_admit(call, INTENT_ACQUIRE, &ino, 1)) {
            return;
        }
        if (!grant(call, caller, ino, GRANT_FILE)) {
            call_fail(call, ENOLCK, "the client holds as many leases as it may");
            return;
        }
    }
    if (status == 0) {
        status = state_stat(state, &caller->actor, ino, call->arena, &call->reply);
    }
    if (status == 0) {
        lease_cover(call->leader->leases, call->client, call->reply.attrs[0], COVER_BY_ITSELF);
    }
    call_finish(call, status);
}

/* ---- Before the log. */

static void need(Call *call, uint64_t ino)
{
    if (ino != 0) {
        arena_append(call->arena, call, inodes, ino);
    }
}

static void need_entry(Call *call, uint64_t dir, ProtobufCBinaryData name)
{
    need(call, dir);
    need(call, state_resolve(call->leader->state, dir, name));
}

static void need_inodes_of(Call *call, const Ash__Change *change)
{
    switch (change->kind_case) {
    case ASH__CHANGE__KIND_COMMIT:
        need(call, change->commit->create ? change->commit->create->dir : change->commit->ino);
        break;
    case ASH__CHANGE__KIND_UNLINK:
        /* A removal that has returned already does not wait for the file's writer, whose own
         * commits may be queued behind just such a removal. */
        if (change->unlink->ino != 0 && !change->unlink->directory) {
            need(call, change->unlink->dir);
        } else {
            need_entry(call, change->unlink->dir, change->unlink->name);
        }
        break;
    case ASH__CHANGE__KIND_RENAME:
        need_entry(call, change->rename->from_dir, change->rename->from_name);
        need_entry(call, change->rename->to_dir, change->rename->to_name);
        break;
    case ASH__CHANGE__KIND_LINK:
        need_entry(call, change->link->dir, change->link->name);
        need(call, change->link->ino);
        break;
    case ASH__CHANGE__KIND_SET_XATTR:
        need(call, change->set_xattr->ino);
        break;
    case ASH__CHANGE__KIND_CLONE:
        need(call, change->clone->to_ino);
        break;
    default:
        break; /* The state machine refuses it. */
    }
}

/* ---- After the log. */

/* A reply may be held, so it cannot point into the outcome. */
static void copy_results(Call *call, const Ash__Outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_results; i++) {
        Ash__Result *result = arena_message(call->arena, &ash__result__descriptor);
        result->status = outcome->results[i]->status;
        result->value = outcome->results[i]->value;
        arena_append(call->arena, &call->reply, results, result);
    }
    call->reply.replayed = outcome->replayed;
}

static void keep_created(Call *call, const Caller *caller, const Ash__Attr *attr)
{
    /* A change to the parent that is already in the log may be about to remove a new directory,
     * and could not know to wait for its lease. */
    if (S_ISREG(attr->mode)) {
        grant(call, caller, attr->ino, GRANT_FILE);
    } else if (S_ISDIR(attr->mode) &&
               !lease_is_changing(call->leader->leases, call->client, attr->parent)) {
        changes_grant(call, caller, attr->ino, GRANT_DIRECTORY);
    }
}

static void describe_inode(Call *call, const Caller *caller, const Ash__TouchedInode *touched,
                           bool held)
{
    Leader *leader = call->leader;
    Ash__Reply *reply = &call->reply;

    if (state_stat(leader->state, &state_trusted_actor, touched->ino, call->arena, reply) < 0) {
        return;
    }
    Ash__Attr *attr = reply->attrs[reply->n_attrs - 1];
    if (caller && touched->created && call->request->changes->keep_created) {
        keep_created(call, caller, attr);
    }
    if (caller && !held) {
        bool new_directory = touched->created && S_ISDIR(attr->mode);
        lease_cover(leader->leases, call->client, attr,
                    new_directory ? COVER_BY_ITSELF : COVER_IF_WATCHED);
    }
}

static void describe_name(Call *call, const Caller *caller, const Ash__TouchedName *touched,
                          bool held)
{
    Leader *leader = call->leader;
    Ash__Name *name = arena_message(call->arena, &ash__name__descriptor);
    bool may_have_changed_again = call->request->changes->n_changes > 1;

    name->dir = touched->dir;
    name->name = arena_bytes(call->arena, touched->name.data, touched->name.len);
    name->ino = may_have_changed_again ? state_resolve(leader->state, name->dir, name->name)
                                       : touched->new_ino;
    name->leased = caller && !held && lease_is_watching(leader->leases, call->client, name->dir);
    arena_append(call->arena, &call->reply, names, name);
}

/* While its client has no connection a reply grants nothing, since it may never be sent. */
static void describe_outcome(Call *call, const Ash__Outcome *outcome, bool held)
{
    const Caller *caller = caller_find(call->leader, call->caller);
    uint64_t wanted = call->request->changes->want_directory;
    StateInode inode;

    if (caller && wanted && state_inode(call->leader->state, wanted, &inode) &&
        S_ISDIR(inode.mode)) {
        changes_grant(call, caller, wanted, GRANT_DIRECTORY);
    }
    for (size_t i = 0; i < outcome->n_inodes; i++) {
        describe_inode(call, caller, outcome->inodes[i], held);
    }
    for (size_t i = 0; i < outcome->n_names; i++) {
        describe_name(call, caller, outcome->names[i], held);
    }
}

static void note_moves(const Call *call, const Ash__Outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_inodes; i++) {
        const Ash__TouchedInode *inode = outcome->inodes[i];
        if (!inode->created && inode->old_parent != inode->new_parent) {
            lease_note_move(call->leader->leases, call->client, call->id, inode->ino,
                            inode->old_parent);
        }
    }
}

static void finish_change(void *data, const Ash__Outcome *outcome)
{
    Call *call = data;

    lease_change_end(call->leader->leases, call->inodes, call->n_inodes);
    if (outcome->status != 0) {
        call_finish(call, outcome->status);
        return;
    }
    Notice *notice = leader_recall(call->leader, call->client, outcome);
    copy_results(call, outcome);
    if (!outcome->replayed) {
        note_moves(call, outcome);
        describe_outcome(call, outcome, notice != NULL);
    }
    if (notice) {
        notice_hold(notice, call, &call->reply);
    } else {
        call_finish(call, 0);
    }
}

void changes_change(Call *call, Caller *caller)
{
    Leader *leader = call->leader;
    const Ash__Changes *changes = call->request->changes;

    if (changes->n_changes > STATE_CHANGES_MAX) {
        call_fail(call, E2BIG, "too many changes in one request");
        return;
    }
    /* Names may lead elsewhere after a wait, so the list is made afresh each time. */
    call->n_inodes = 0;
    if (!state_was_applied(leader->state, call->client, call->id)) {
        for (size_t i = 0; i < changes->n_changes; i++) {
            need_inodes_of(call, changes->changes[i]);
        }
    }
    if (call_admit(call, INTENT_CHANGE, call->inodes, call->n_inodes) &&
        call_log(call, caller, NULL, finish_change)) {
        lease_change_begin(leader->leases, call->client, call->inodes, call->n_inodes);
    }
}
