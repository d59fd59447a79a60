#include "namenode/call.h"

#include "common/clock.h"

#include <stdlib.h>

static guint call_hash(const void *key)
{
    const Call *call = key;

    return (guint)(call->client + call->id);
}

static gboolean call_equal(const void *left, const void *right)
{
    const Call *a = left;
    const Call *b = right;

    return a->client == b->client && a->id == b->id;
}

void calls_init(Leader *leader)
{
    leader->callers = g_hash_table_new(g_int64_hash, g_int64_equal);
    leader->started = g_hash_table_new(call_hash, call_equal);
}

void calls_clear(Leader *leader)
{
    g_autoptr(GList) callers = g_hash_table_get_values(leader->callers);

    for (const GList *item = callers; item; item = item->next) {
        Caller *caller = item->data;
        link_abandon(caller->link);
        caller_free(caller);
    }
    while (leader->calls.head) {
        call_free(leader->calls.head->data);
    }
    g_hash_table_unref(leader->callers);
    g_hash_table_unref(leader->started);
}

Caller *caller_new(Leader *leader, Link *link)
{
    const Identity *identity = link_peer(link);
    bool trusted = identity_is_trusted(identity);
    Caller *caller = g_new(Caller, 1);

    *caller = (Caller){
        .leader = leader,
        .number = ++leader->last_caller,
        .link = link,
        .actor = state_trusted_actor,
        .block_caller = {identity->name, link_address(link)->host, trusted},
    };
    if (!trusted) {
        caller->actor.trusted = false;
        caller->actor.uid = identity->uid;
        caller->actor.gids = (uint32_t *)identity->gids;
        caller->actor.n_gids = identity->gid_count;
    }
    g_hash_table_insert(leader->callers, &caller->number, caller);
    return caller;
}

void caller_free(Caller *caller)
{
    g_hash_table_remove(caller->leader->callers, &caller->number);
    g_queue_remove(&caller->leader->backlogged, caller);
    g_queue_clear_full(&caller->urgent, (GDestroyNotify)call_free);
    g_queue_clear_full(&caller->ordinary, (GDestroyNotify)call_free);
    g_free(caller->gateway);
    g_free(caller);
}

Caller *caller_find(const Leader *leader, uint64_t number)
{
    Caller *caller = g_hash_table_lookup(leader->callers, &number);

    /* What was read from a store that has failed must not go out. */
    if (!caller || !link_is_ready(caller->link) || store_check(state_store(leader->state), NULL)) {
        return NULL;
    }
    return caller;
}

static void call_attach(Call *call, Caller *caller)
{
    call->caller = caller->number;
    link_request_begin(caller->link, call->size_bytes);
}

static void call_detach(const Call *call)
{
    const Caller *caller = g_hash_table_lookup(call->leader->callers, &call->caller);

    if (caller) {
        link_request_end(caller->link, call->size_bytes);
    }
}

Call *call_new(Caller *caller, const Frame *frame, const ProtobufCMessageDescriptor *descriptor,
               Handler handler)
{
    g_autoptr(Arena) arena = arena_new();
    void *message = descriptor ? frame_unpack(frame, descriptor, arena_allocator(arena)) : NULL;

    if (descriptor ? !message : frame->message_bytes > 0) {
        return NULL;
    }
    Call *call = arena_alloc(arena, sizeof *call);
    call->leader = caller->leader;
    call->id = frame->id;
    call->op = frame->op;
    call->handler = handler;
    call->size_bytes = frame->message_bytes;
    call->arena = g_steal_pointer(&arena);
    call->message = message;
    ash__reply__init(&call->reply);
    call->in_leader.data = call;
    g_queue_push_tail_link(&call->leader->calls, &call->in_leader);
    call_attach(call, caller);
    return call;
}

void call_free(Call *call)
{
    if (call->client) {
        g_hash_table_remove(call->leader->started, call);
    }
    call_detach(call);
    g_queue_unlink(&call->leader->calls, &call->in_leader);
    arena_free(call->arena);
}

bool call_claim_id(Call *call, Caller *caller)
{
    Call *first = g_hash_table_lookup(call->leader->started,
                                      &(Call){.client = caller->client, .id = call->id});

    if (first) {
        call_detach(first);
        call_attach(first, caller);
        call_free(call);
        return false;
    }
    call->client = caller->client;
    g_hash_table_add(call->leader->started, call);
    return true;
}

void call_run(Call *call)
{
    Caller *caller = caller_find(call->leader, call->caller);

    if (caller) {
        call->handler(call, caller);
    } else {
        call_free(call);
    }
}

bool call_admit(Call *call, enum lease_intent intent, const uint64_t *inodes, size_t count)
{
    LeaseTable *leases = call->leader->leases;

    if (lease_admit(leases, call->client, intent, inodes, count, clock_now_ms())) {
        return true;
    }
    if (!lease_park(leases, call)) {
        call_fail(call, EBUSY, "too many requests are waiting for leases");
    }
    return false;
}

bool call_log(Call *call, const Caller *caller, Ash__Allocation *placement, BatcherDone done)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    Ash__ClientRequest request = ASH__CLIENT_REQUEST__INIT;

    request.client = call->client;
    request.id = call->id;
    request.op = call->op;
    request.request = call->request;
    request.actor = (Ash__Actor *)&caller->actor;
    request.placement = placement;
    request.no_room = call->leader->storage->room == ROOM_NONE;
    operation.kind_case = ASH__OPERATION__KIND_REQUEST;
    operation.request = &request;
    bool replay = state_was_applied(call->leader->state, call->client, call->id);
    if (!(replay ? batcher_add_replay : batcher_add)(call->leader->batcher, &operation, done,
                                                     call)) {
        call_fail(call, E2BIG, "the request is too large for one log entry");
        return false;
    }
    return true;
}

void call_fail(Call *call, int status, const char *text)
{
    const Caller *caller = caller_find(call->leader, call->caller);

    if (caller) {
        link_refuse(caller->link, &(Frame){.op = call->op, .id = call->id}, abs(status), text);
    }
    call_free(call);
}

void call_answer(Call *call, const ProtobufCMessage *message)
{
    const Caller *caller = caller_find(call->leader, call->caller);
    Frame frame = {.op = call->op, .flags = FRAME_REPLY, .id = call->id};

    if (caller && link_send(caller->link, &frame, message, NULL, 0) < 0) {
        call_fail(call, EMSGSIZE, "the reply is too large for one frame");
    } else {
        call_free(call);
    }
}

void call_progress(Call *call, const char *lacking)
{
    Ash__Progress progress = ASH__PROGRESS__INIT;

    progress.lacking = (char *)lacking;
    call_answer(call, &progress.base);
}

void call_finish(Call *call, int status)
{
    if (status != 0) {
        call_fail(call, status, NULL);
        return;
    }
    call->reply.index = consensus_applied_index(call->leader->consensus);
    call->reply.short_of_space = call->leader->storage->room != ROOM_AMPLE;
    call_answer(call, &call->reply.base);
}
