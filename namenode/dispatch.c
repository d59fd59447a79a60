/* dispatch.c - the table of requests.
 *
 * Nothing starts unless this NameNode can prove that it still leads, and a session's ordinary
 * requests also wait out the grace period and its HELLO. Calls that must wait keep their order in
 * one of their caller's two backlogs; there are two so that RENEW gets through during grace. */
#include "namenode/dispatch.h"

#include "common/clock.h"
#include "namenode/changes.h"
#include "namenode/cluster.h"
#include "namenode/gateways.h"
#include "namenode/locking.h"
#include "namenode/membership.h"
#include "namenode/reads.h"
#include "namenode/session.h"

#define NODES (1u << ROLE_NODE)
#define ADMINS (1u << ROLE_ADMIN)
#define TRUSTED (NODES | ADMINS | 1u << ROLE_HOST)
#define ANYONE (TRUSTED | 1u << ROLE_USER)

enum method_flags {
    NEEDS_SESSION = 1 << 0,
    AFTER_GRACE = 1 << 1,
};

typedef struct {
    const char *name;
    Handler handler;
    unsigned roles;
    unsigned flags;
    const ProtobufCMessageDescriptor *message; /* NULL for none. */
    Ash__Request__BodyCase body;               /* If the message is a Request. */
} Method;

#define CLIENT_ROW(op, handler, flags, body)                                                       \
    [ASH__OP__OP_##                                                                                \
        op] = {#op, handler, ANYONE, flags, &ash__request__descriptor, ASH__REQUEST__BODY_##body}
#define SESSION_ROW(op, handler, body) CLIENT_ROW(op, handler, NEEDS_SESSION | AFTER_GRACE, body)
#define CLUSTER_ROW(op, handler, roles, message)                                                   \
    [ASH__OP__OP_##op] = {#op, handler, roles, 0, message, ASH__REQUEST__BODY__NOT_SET}

static const Method methods[] = {
    CLIENT_ROW(HELLO, session_hello, 0, HELLO),
    CLIENT_ROW(RENEW, session_renew, NEEDS_SESSION, RENEW),
    SESSION_ROW(GOODBYE, session_goodbye, _NOT_SET),
    SESSION_ROW(RELEASE, session_release, RELEASE),
    SESSION_ROW(STAT, reads_stat, INODE),
    SESSION_ROW(LOOKUP, reads_lookup, LOOKUP),
    SESSION_ROW(LIST, reads_list, LIST),
    SESSION_ROW(MAP, reads_map, MAP),
    SESSION_ROW(XATTRS, reads_xattrs, INODE),
    SESSION_ROW(ACQUIRE, changes_acquire, INODE),
    SESSION_ROW(RESERVE_INODES, changes_reserve_inodes, _NOT_SET),
    SESSION_ROW(CHANGE, changes_change, CHANGES),
    SESSION_ROW(LOCK, locking_lock, LOCK),
    SESSION_ROW(STATFS, cluster_statfs, _NOT_SET),
    SESSION_ROW(ALLOCATE, cluster_allocate, ALLOCATE),
    SESSION_ROW(SEAL, cluster_seal, SEAL),
    SESSION_ROW(BAD_REPLICA, cluster_bad_replica, BAD_REPLICA),
    CLUSTER_ROW(STATUS, cluster_status, ANYONE, NULL),
    CLUSTER_ROW(BLOCK_HEALTH, cluster_block_health, TRUSTED,
                &ash__block_health_request__descriptor),
    CLUSTER_ROW(COMPACT, cluster_compact, ADMINS, NULL),
    CLUSTER_ROW(ANNOUNCE_GATEWAY, gateways_announce, NODES, &ash__gateway__descriptor),
    CLUSTER_ROW(MEMBERSHIP, membership_change, ADMINS, &ash__membership__descriptor),
    CLUSTER_ROW(RECOVER, cluster_recover, ADMINS, NULL),
    CLUSTER_ROW(REGISTER, cluster_register, NODES, &ash__register__descriptor),
    CLUSTER_ROW(HEARTBEAT, cluster_heartbeat, NODES, &ash__heartbeat__descriptor),
    CLUSTER_ROW(BLOCK_REPORT, cluster_block_report, NODES, &ash__block_report__descriptor),
};

static bool may_start(const Caller *caller, const Method *method)
{
    Leader *leader = caller->leader;
    uint64_t now_ms = clock_now_ms();

    if (!leader->blocks || caller->greeting) {
        return false;
    }
    if ((method->flags & AFTER_GRACE) &&
        (caller->urgent.length > 0 || lease_in_grace(leader->leases, now_ms))) {
        return false;
    }
    return consensus_can_read(leader->consensus, now_ms);
}

static void start(Caller *caller, Call *call)
{
    const Method *method = &methods[call->op];

    lease_retry_parked(caller->leader->leases);
    if (!(method->flags & NEEDS_SESSION)) {
        call_run(call);
    } else if (!caller->client) {
        link_fail(caller->link, "it sent %s with no session; HELLO comes first", method->name);
        call_free(call);
    } else if (call_claim_id(call, caller)) {
        call_run(call);
    }
}

static bool is_backlogged(const Caller *caller)
{
    return caller->urgent.length > 0 || caller->ordinary.length > 0;
}

static void start_or_queue(Caller *caller, Call *call)
{
    const Method *method = &methods[call->op];
    GQueue *backlog = method->flags & AFTER_GRACE ? &caller->ordinary : &caller->urgent;

    if (backlog->length == 0 && may_start(caller, method)) {
        start(caller, call);
        return;
    }
    if (!is_backlogged(caller)) {
        g_queue_push_tail(&caller->leader->backlogged, caller);
    }
    g_queue_push_tail(backlog, call);
}

static void drain(Caller *caller, GQueue *backlog)
{
    for (Call *call; (call = g_queue_peek_head(backlog)) && !link_is_congested(caller->link) &&
                     may_start(caller, &methods[call->op]);) {
        start(caller, g_queue_pop_head(backlog));
    }
}

void dispatch_backlogs(Leader *leader)
{
    /* HELLOs first, since the last of them ends the grace for everyone. */
    for (const GList *item = leader->backlogged.head; item; item = item->next) {
        Caller *caller = item->data;
        drain(caller, &caller->urgent);
    }
    for (unsigned left = leader->backlogged.length; left > 0; left--) {
        Caller *caller = g_queue_pop_head(&leader->backlogged);
        drain(caller, &caller->ordinary);
        if (is_backlogged(caller)) {
            g_queue_push_tail(&leader->backlogged, caller);
        }
    }
}

static void receive_request(Caller *caller, const Frame *frame)
{
    const Method *method = frame->op < G_N_ELEMENTS(methods) ? &methods[frame->op] : NULL;
    enum role role = link_peer(caller->link)->role;

    if (!method || !method->handler) {
        link_reject(caller->link, frame, EOPNOTSUPP, "a NameNode has no operation %u", frame->op);
        return;
    }
    if (!(method->roles & 1u << role)) {
        link_reject(caller->link, frame, EACCES, "an identity with the role %s may not send %s",
                    identity_role_name(role), method->name);
        return;
    }
    Call *call = call_new(caller, frame, method->message, method->handler);
    if (call && method->message == &ash__request__descriptor &&
        call->request->body_case != method->body) {
        g_clear_pointer(&call, call_free);
    }
    if (call) {
        start_or_queue(caller, call);
    } else {
        link_reject(caller->link, frame, EBADMSG, "malformed %s request", method->name);
    }
}

static void on_frame(void *owner, Link *link, const Frame *frame)
{
    Caller *caller = owner;

    if (!(frame->flags & FRAME_REPLY)) {
        receive_request(caller, frame);
    } else if (frame->op == ASH__OP__OP_RECALL) {
        recall_answered(caller->leader->leases, caller->client, frame->id);
    } else {
        link_fail(link, "it sent a reply to operation %u, which nobody asked for", frame->op);
    }
}

static void on_closed(void *owner, Link *link G_GNUC_UNUSED, const char *reason G_GNUC_UNUSED)
{
    Caller *caller = owner;

    if (caller->leader->blocks) {
        block_manager_link_closed(caller->leader->blocks, caller->number);
    }
    caller_free(caller);
}

void dispatch_adopt(Leader *leader, Link *link, const Frame *frame)
{
    static const LinkHandlers handlers = {.frame = on_frame, .closed = on_closed};
    Caller *caller = caller_new(leader, link);

    link_set_handlers(link, &handlers, caller);
    on_frame(caller, link, frame);
}
