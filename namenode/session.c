/* session.c - HELLO, RENEW, RELEASE, GOODBYE and expiry. */
#include "namenode/session.h"

#include "common/clock.h"
#include "common/log.h"
#include "namenode/changes.h"
#include "namenode/locking.h"

#include <stdlib.h>

/* Sessions outlast their connections, so the limit on those does not bound them. */
#define MAX_SESSIONS 65536

typedef struct {
    Leader *leader;
    uint64_t client;
    uint64_t caller;
    uint64_t link_serial; /* Of its latest HELLO. */
    uint64_t heard_ms;    /* By Leader.served_ms. */
    uint64_t seen_index;
    GArray *open;  /* Inodes, sorted. */
    bool closing;  /* Its end is on the way through the log. */
    Call *goodbye; /* What asked for that, if the client did. */
} Session;

static void session_free(void *data)
{
    Session *session = data;

    g_array_unref(session->open);
    g_free(session);
}

static Session *session_find(const Leader *leader, uint64_t client)
{
    return g_hash_table_lookup(leader->sessions, &client);
}

static void session_add(Leader *leader, uint64_t client, uint64_t seen_index)
{
    Session *session = g_new(Session, 1);

    *session = (Session){
        .leader = leader,
        .client = client,
        .heard_ms = leader->served_ms,
        .seen_index = seen_index,
        .open = g_array_new(false, false, sizeof(uint64_t)),
    };
    g_hash_table_insert(leader->sessions, &session->client, session);
}

void sessions_init(Leader *leader)
{
    g_autoptr(GArray) clients = state_sessions(leader->state);

    leader->sessions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, session_free);
    for (size_t i = 0; i < clients->len; i++) {
        session_add(leader, g_array_index(clients, uint64_t, i), 0);
        lease_expect(leader->leases, g_array_index(clients, uint64_t, i));
    }
}

Caller *session_caller(const Leader *leader, uint64_t client)
{
    const Session *session = session_find(leader, client);

    return session ? caller_find(leader, session->caller) : NULL;
}

static int compare_inodes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void session_heard(Session *session, const uint64_t *open, size_t count)
{
    session->heard_ms = session->leader->served_ms;
    g_array_set_size(session->open, 0);
    g_array_append_vals(session->open, open, count);
    g_array_sort(session->open, compare_inodes);
}

uint64_t sessions_seen_index(const Leader *leader)
{
    uint64_t index = UINT64_MAX;
    GHashTableIter all;

    g_hash_table_iter_init(&all, leader->sessions);
    for (Session *session; g_hash_table_iter_next(&all, NULL, (void **)&session);) {
        index = MIN(index, session->seen_index);
    }
    return index;
}

bool sessions_have_open(const Leader *leader, uint64_t ino)
{
    GHashTableIter all;

    g_hash_table_iter_init(&all, leader->sessions);
    for (Session *session; g_hash_table_iter_next(&all, NULL, (void **)&session);) {
        if (g_array_binary_search(session->open, &ino, compare_inodes, NULL)) {
            return true;
        }
    }
    return false;
}

/* ---- Beginning. */

static char *owner_text(const Caller *caller, Arena *arena)
{
    const Identity *identity = link_peer(caller->link);

    return arena_printf(arena, "%s %s", identity_role_name(identity->role), identity->name);
}

/* Moves the session to this connection. */
static void welcome(Call *call, Caller *caller)
{
    Leader *leader = call->leader;
    const Ash__Hello *hello = call->request->hello;
    uint64_t client = hello->client;
    Session *session = session_find(leader, client);

    if (session->closing) {
        call_fail(call, ASH__STATUS__STATUS_EXPIRED, "the session has ended");
        return;
    }
    /* A HELLO that a later one has overtaken would take away the leases granted since. */
    if (link_serial(caller->link) < session->link_serial ||
        !lease_hello(leader->leases, hello, clock_now_ms())) {
        link_close(caller->link);
        call_free(call);
        return;
    }
    const Caller *previous = caller_find(leader, session->caller);
    if (previous) {
        link_close(previous->link);
    }
    session->caller = caller->number;
    session->link_serial = link_serial(caller->link);
    caller->client = client;
    session_heard(session, hello->open, hello->n_open);
    for (size_t i = 0; i < hello->n_exclusive; i++) {
        changes_grant(call, caller, hello->exclusive[i], GRANT_RECLAIMED_DIRECTORY);
    }
    call->reply.settings = leader->settings_text;
    call->reply.namenodes = leader->namenodes;
    call_finish(call, 0);
    lease_resend(leader->leases, client);
}

static void finish_opening(void *data, const Ash__Outcome *outcome)
{
    Call *call = data;
    Leader *leader = call->leader;
    uint64_t client = call->request->hello->client;
    Caller *caller = caller_find(leader, call->caller);

    if (outcome->status == 0 && !session_find(leader, client)) {
        session_add(leader, client, consensus_applied_index(leader->consensus));
    }
    if (caller) {
        caller->greeting = false;
    }
    if (caller && outcome->status == 0) {
        welcome(call, caller);
    } else {
        call_finish(call, outcome->status);
    }
}

static void open_session(Call *call, Caller *caller)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    Ash__OpenSession open = ASH__OPEN_SESSION__INIT;

    open.client = call->request->hello->client;
    open.identity = owner_text(caller, call->arena);
    operation.kind_case = ASH__OPERATION__KIND_OPEN_SESSION;
    operation.open_session = &open;
    caller->greeting = true;
    batcher_insist(call->leader->batcher, &operation, finish_opening, call);
}

void session_hello(Call *call, Caller *caller)
{
    const Ash__Hello *hello = call->request->hello;
    g_autofree char *owner = state_session_identity(call->leader->state, hello->client);

    if (hello->client == 0 || caller->client) {
        call_fail(call, EINVAL, "a connection has one session, whose id is not 0");
    } else if (owner && strcmp(owner, owner_text(caller, call->arena)) != 0) {
        call_fail(call, EACCES, "the session belongs to another identity");
    } else if (owner) {
        welcome(call, caller);
    } else if (hello->resume) {
        call_fail(call, ASH__STATUS__STATUS_EXPIRED, "the session has ended");
    } else if (g_hash_table_size(call->leader->sessions) >= MAX_SESSIONS) {
        call_fail(call, EUSERS, "the cluster has as many clients as it can take");
    } else {
        open_session(call, caller);
    }
}

/* ---- Middle. */

void session_renew(Call *call, Caller *caller)
{
    const Ash__Renew *renew = call->request->renew;
    Session *session = session_find(call->leader, call->client);

    if (!session || session->closing) {
        call_fail(call, ASH__STATUS__STATUS_EXPIRED, "the session has ended");
    } else if (!lease_renew(call->leader->leases, call->client, clock_now_ms())) {
        link_fail(caller->link, "it has not renewed its leases or answered a recall in time");
        call_free(call);
    } else {
        session->seen_index =
            MIN(renew->seen_index, consensus_applied_index(call->leader->consensus));
        lease_confirm_replies(call->leader->leases, call->client, call->request->answered_below);
        session_heard(session, renew->open, renew->n_open);
        call->reply.namenodes = call->leader->namenodes;
        call_finish(call, 0);
    }
}

void session_release(Call *call, Caller *caller G_GNUC_UNUSED)
{
    lease_release(call->leader->leases, call->client, call->request->release);
    call_finish(call, 0);
}

/* ---- End. */

static void finish_closing(void *data, const Ash__Outcome *outcome G_GNUC_UNUSED)
{
    Session *session = data;
    Leader *leader = session->leader;
    const Caller *caller = caller_find(leader, session->caller);

    if (session->goodbye) {
        call_finish(session->goodbye, 0);
    }
    if (caller) {
        link_close(caller->link);
    }
    g_hash_table_remove(leader->sessions, &session->client);
    locking_wake_all(leader);
}

static void close_session(Session *session)
{
    Ash__Operation operation = ASH__OPERATION__INIT;

    session->closing = true;
    operation.kind_case = ASH__OPERATION__KIND_CLOSE_SESSION;
    operation.close_session = session->client;
    batcher_insist(session->leader->batcher, &operation, finish_closing, session);
}

void session_goodbye(Call *call, Caller *caller G_GNUC_UNUSED)
{
    Session *session = session_find(call->leader, call->client);

    lease_drop_client(call->leader->leases, call->client);
    if (!session || session->closing) {
        call_finish(call, 0);
        return;
    }
    session->goodbye = call;
    close_session(session);
}

/* An expired client's leases are left to lapse: it may not know yet that they have ended. */
void sessions_expire(Leader *leader)
{
    uint64_t timeout_ms = leader->config->settings.client_timeout_ms;
    GHashTableIter all;

    g_hash_table_iter_init(&all, leader->sessions);
    for (Session *session; g_hash_table_iter_next(&all, NULL, (void **)&session);) {
        if (!session->closing && leader->served_ms - session->heard_ms >= timeout_ms) {
            g_autofree char *owner = state_session_identity(leader->state, session->client);
            log_info("expiring a client of %s, which has been silent for client_timeout", owner);
            close_session(session);
        }
    }
}
