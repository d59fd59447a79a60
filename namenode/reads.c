#include "namenode/reads.h"

#include "common/clock.h"

#include <unistd.h>

/* Leases the attributes that were read, says where the extents lie, and replies. */
static void finish_read(Call *call, const Caller *caller, int status)
{
    Leader *leader = call->leader;
    Ash__Reply *reply = &call->reply;

    for (size_t i = 0; status == 0 && i < reply->n_attrs; i++) {
        lease_cover(leader->leases, call->client, reply->attrs[i], COVER_OR_WATCH);
    }
    if (status == 0 && reply->n_maps > 0) {
        block_manager_locate(leader->blocks, &caller->block_caller, call->arena, reply,
                             clock_now_ms());
    }
    call_finish(call, status);
}

void reads_stat(Call *call, Caller *caller)
{
    finish_read(call, caller,
                state_stat(call->leader->state, &caller->actor, call->request->inode->ino,
                           call->arena, &call->reply));
}

void reads_xattrs(Call *call, Caller *caller)
{
    finish_read(call, caller,
                state_xattrs(call->leader->state, &caller->actor, call->request->inode->ino,
                             call->arena, &call->reply));
}

void reads_map(Call *call, Caller *caller)
{
    finish_read(call, caller,
                state_map(call->leader->state, &caller->actor, call->request->map, call->arena,
                          &call->reply));
}

static bool may(const Call *call, const Caller *caller, uint64_t dir, int wanted)
{
    return caller->actor.trusted ||
           state_check_access(call->leader->state, &caller->actor, dir, wanted) == 0;
}

/* Returns whether the client may cache the names in the reply. */
static bool lease_names(Call *call, uint64_t dir)
{
    bool leased = lease_watch(call->leader->leases, call->client, dir);

    for (size_t i = 0; i < call->reply.n_names; i++) {
        call->reply.names[i]->leased = leased;
    }
    return leased;
}

void reads_lookup(Call *call, Caller *caller)
{
    const Ash__Lookup *lookup = call->request->lookup;

    if (!call_admit(call, INTENT_READ_NAMES, &lookup->dir, 1)) {
        return;
    }
    int status =
        state_lookup(call->leader->state, &caller->actor, lookup, call->arena, &call->reply);
    /* Recalls would not tell it which of the names to forget. */
    if (status == 0 && may(call, caller, lookup->dir, R_OK)) {
        lease_names(call, lookup->dir);
    }
    finish_read(call, caller, status);
}

void reads_list(Call *call, Caller *caller)
{
    const Ash__List *list = call->request->list;

    if (!call_admit(call, INTENT_READ_NAMES, &list->dir, 1)) {
        return;
    }
    int status = state_list(call->leader->state, &caller->actor, list, call->arena, &call->reply);
    /* Without the right to search, the attributes are only outlines and must not be cached. */
    if (status != 0 || !may(call, caller, list->dir, X_OK)) {
        call_finish(call, status);
        return;
    }
    call->reply.leased = lease_names(call, list->dir);
    finish_read(call, caller, 0);
}
