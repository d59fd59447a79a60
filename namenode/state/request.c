#include "namenode/state/request.h"

#include "namenode/state/attributes.h"
#include "namenode/state/content.h"
#include "namenode/state/locks.h"
#include "namenode/state/namespace.h"
#include "namenode/state/session.h"
#include "namenode/state/xattr.h"

#include <errno.h>

static int apply_change(Apply *apply, const Ash__Change *change, uint64_t *value)
{
    int status = attributes_take_time(apply, change->time);

    if (status < 0) {
        return status;
    }
    arena_reset(apply->state->scratch);
    switch (change->kind_case) {
    case ASH__CHANGE__KIND_COMMIT:
        return content_commit(apply, change->commit);
    case ASH__CHANGE__KIND_UNLINK:
        return namespace_unlink(apply, change->unlink);
    case ASH__CHANGE__KIND_RENAME:
        return namespace_rename(apply, change->rename);
    case ASH__CHANGE__KIND_LINK:
        return namespace_link(apply, change->link);
    case ASH__CHANGE__KIND_SET_XATTR:
        return xattr_set(apply, change->set_xattr);
    case ASH__CHANGE__KIND_CLONE:
        return content_clone(apply, change->clone, value);
    default:
        return -EOPNOTSUPP;
    }
}

static bool takes_room(const Ash__Change *change)
{
    switch (change->kind_case) {
    case ASH__CHANGE__KIND_UNLINK:
    case ASH__CHANGE__KIND_RENAME:
        return false;
    case ASH__CHANGE__KIND_COMMIT:
        return change->commit->create ||
               (change->commit->data && change->commit->data->n_extents > 0);
    case ASH__CHANGE__KIND_SET_XATTR:
        return !change->set_xattr->remove;
    default:
        return true;
    }
}

/* A failure stops the rest: a later commit's base_version could otherwise match by accident. */
static int apply_changes(Apply *apply, const Ash__ClientRequest *request)
{
    const Ash__Changes *changes = request->request->changes;
    int status = 0;

    if (changes->n_changes > STATE_CHANGES_MAX) {
        return -E2BIG;
    }
    for (size_t i = 0; i < changes->n_changes && status == 0; i++) {
        Ash__Result *result = arena_message(apply->arena, &ash__result__descriptor);

        status = request->no_room && takes_room(changes->changes[i])
                     ? -ENOSPC
                     : apply_change(apply, changes->changes[i], &result->value);
        result->status = -status;
        arena_append(apply->arena, apply->outcome, results, result);
    }
    return 0;
}

static int reserve_inodes(Apply *apply, const Ash__ClientRequest *request G_GNUC_UNUSED)
{
    inode_reserve_range(apply);
    return 0;
}

static int lock(Apply *apply, const Ash__ClientRequest *request)
{
    return locks_apply(apply, request->request->lock);
}

static int allocate(Apply *apply, const Ash__ClientRequest *request)
{
    const Ash__Allocation *placement = request->placement;

    if (!placement) {
        return -EINVAL;
    }
    Ash__Allocation *allocation = arena_message(apply->arena, &ash__allocation__descriptor);
    allocation->limit_bytes = placement->limit_bytes;
    allocation->degraded = placement->degraded;
    for (size_t i = 0; i < placement->n_nodes; i++) {
        arena_append(apply->arena, allocation, nodes, placement->nodes[i]);
    }
    int status = block_table_allocate(apply->state->blocks, &apply->session, allocation);
    if (status == 0) {
        apply->outcome->allocation = allocation;
    }
    return status;
}

static int seal(Apply *apply, const Ash__ClientRequest *request)
{
    const Ash__Seal *blocks = request->request->seal;

    for (size_t i = 0; i < blocks->n_blocks; i++) {
        block_table_seal(apply->state->blocks, request->client, blocks->blocks[i]);
    }
    return 0;
}

static const struct method {
    int (*apply)(Apply *apply, const Ash__ClientRequest *request);
    Ash__Request__BodyCase body; /* The one that it reads, if any. */
} methods[] = {
    [ASH__OP__OP_RESERVE_INODES] = {reserve_inodes, ASH__REQUEST__BODY__NOT_SET},
    [ASH__OP__OP_CHANGE] = {apply_changes, ASH__REQUEST__BODY_CHANGES},
    [ASH__OP__OP_LOCK] = {lock, ASH__REQUEST__BODY_LOCK},
    [ASH__OP__OP_ALLOCATE] = {allocate, ASH__REQUEST__BODY__NOT_SET},
    [ASH__OP__OP_SEAL] = {seal, ASH__REQUEST__BODY_SEAL},
};

/* NULL if the request is malformed. */
static const struct method *find_method(const Ash__ClientRequest *request)
{
    if ((size_t)request->op >= G_N_ELEMENTS(methods) || !request->request || !request->actor) {
        return NULL;
    }
    const struct method *method = &methods[request->op];
    bool has_body =
        method->body == ASH__REQUEST__BODY__NOT_SET || method->body == request->request->body_case;
    return method->apply && has_body ? method : NULL;
}

int request_apply(Apply *apply, const Ash__ClientRequest *request)
{
    State *state = apply->state;
    const struct method *method = find_method(request);
    Session *session = arena_array(apply->arena, Session, 1);

    if (!method || request->id == UINT64_MAX) { /* No floor could rise above that id. */
        return -EINVAL;
    }
    if (!session_load(state, request->client, session)) {
        return -ASH__STATUS__STATUS_EXPIRED;
    }
    Ash__Outcome *earlier = session_recall(state, request->client, request->id, apply->arena);
    if (earlier) {
        earlier->replayed = true;
        apply->outcome = earlier;
        return 0;
    }
    if (request->id < session->floor) {
        return -EALREADY;
    }
    apply->actor = request->actor;
    apply->session = (BlockOwner){request->client, session->identity};
    int status = method->apply(apply, request);
    if (status == 0 && !apply->outcome->conflict) {
        session_remember(state, session, request, apply->outcome);
    }
    return status;
}
