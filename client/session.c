/* The receiving thread owns the connection: it connects, reads, and renews. It never sends once
 * connected, so a NameNode that has stopped reading cannot keep it from noticing. Sending is done
 * by whichever thread finds `sending` clear: a waiter, or else the sending thread.
 *
 * Every call is in `unanswered`, by id, until it ends, and in `outbox` until it has left on the
 * present connection. A reconnect refills the outbox from `unanswered`. */
#include "client/session.h"

#include "common/error.h"

#include <openssl/rand.h>

#define RENEWALS_PER_TERM 5
#define CLOCK_DRIFT_DIVISOR 50 /* The NameNode's clock may run 2% faster than ours. */
/* With other NameNodes to turn to, one that leaves a renewal unanswered this long is left. */
#define FAILOVER_SILENCE_MS 1200
#define GOODBYE_MS 2000
#define REFUSED_PAUSE_MS 500

struct Call {
    Frame frame;
    GBytes *request;
    CallDone done;
    void *data;
    Session *session;
    /* Under the session's lock. */
    GList unanswered_link;
    bool sent;
    bool given_up; /* Its last wait ended in an error. */
    bool ended;
    GCond wake;
    /* Fixed once it has ended. */
    int status;
    Arena *arena;
    Ash__Reply *reply;
};

struct Session {
    SessionHooks hooks;
    Settings settings;
    atomic_uint_fast64_t lease_until_ms;
    atomic_bool short_of_space;
    GThread *receiver;
    GThread *sender;

    /* The receiving thread's own. */
    LeaderFinder finder;
    uint64_t client;
    bool established;
    bool expired;
    uint64_t seen_index;
    uint64_t renewal_sent_ms;
    bool renewing;

    GMutex lock;
    GCond work;    /* The sending thread waits here. */
    GCond changed; /* The lease was renewed, or a send on a dropped connection ended. */
    Conn *conn;
    uint64_t connection;
    uint64_t next_id;
    GQueue unanswered;
    GHashTable *by_id;
    GQueue outbox;
    bool sending;
    bool leaving;
    bool closed;
};

static void call_clear(void *data)
{
    Call *call = data;

    g_clear_pointer(&call->request, g_bytes_unref);
    g_clear_pointer(&call->arena, arena_free);
    g_cond_clear(&call->wake);
}

void call_free(Call *call)
{
    if (call != NULL) {
        g_atomic_rc_box_release_full(call, call_clear);
    }
}

static void notice(Session *session, const char *what, const char *why)
{
    g_autofree char *text = g_strconcat(what, why, NULL);

    session->hooks.notice(session->hooks.data, text);
}

/* ---- Sending */

/* Called and returns with the lock held. */
static void send_outbox(Session *session)
{
    if (session->sending) {
        return;
    }
    session->sending = true;
    while (session->conn != NULL && session->outbox.length > 0) {
        g_autoptr(Call) call = g_queue_pop_head(&session->outbox);
        Conn *conn = session->conn;

        call->sent = true;
        g_mutex_unlock(&session->lock);
        /* A failure breaks the connection, which the receiving thread then replaces. */
        conn_send(conn, &call->frame, NULL, NULL, 0,
                  clock_deadline(session->settings.lease_term_ms));
        g_mutex_lock(&session->lock);
    }
    session->sending = false;
    if (session->conn == NULL) {
        g_cond_broadcast(&session->changed);
    }
}

static void *run_sender(void *data)
{
    Session *session = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    for (send_outbox(session); !session->closed; send_outbox(session)) {
        g_cond_wait(&session->work, &session->lock);
    }
    return NULL;
}

Call *session_queue(Session *session, Ash__Op op, Ash__Request *request, CallDone done, void *data)
{
    Call *call = g_atomic_rc_box_new0(Call);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    const Call *oldest = g_queue_peek_head(&session->unanswered);

    *call = (Call){
        .frame = {.op = op, .id = session->next_id++},
        .done = done,
        .data = data,
        .session = session,
        .unanswered_link.data = call,
    };
    g_cond_init(&call->wake);
    request->answered_below = oldest != NULL ? oldest->frame.id : call->frame.id;
    call->request = frame_pack(&request->base);
    call->frame.message = g_bytes_get_data(call->request, NULL);
    call->frame.message_bytes = (uint32_t)g_bytes_get_size(call->request);

    g_queue_push_tail_link(&session->unanswered, &call->unanswered_link);
    g_hash_table_insert(session->by_id, &call->frame.id, g_atomic_rc_box_acquire(call));
    if (session->conn != NULL) {
        g_queue_push_tail(&session->outbox, g_atomic_rc_box_acquire(call));
    }
    return call;
}

Call *session_start(Session *session, Ash__Op op, Ash__Request *request, CallDone done, void *data)
{
    Call *call = session_queue(session, op, request, done, data);

    g_cond_signal(&session->work);
    return call;
}

void session_answer(Session *session, RecallTicket ticket)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    if (session->conn != NULL && session->connection == ticket.connection) {
        Call *answer = g_atomic_rc_box_new0(Call);

        answer->frame = (Frame){.op = ASH__OP__OP_RECALL, .flags = FRAME_REPLY, .id = ticket.id};
        g_cond_init(&answer->wake);
        g_queue_push_tail(&session->outbox, answer);
        g_cond_signal(&session->work);
    }
}

int call_wait(Call *call, const Wait *wait)
{
    Session *session = call->session;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    send_outbox(session);
    while (!call->ended) {
        int result = wait_on(wait, &call->wake, &session->lock);
        call->given_up = result < 0;
        if (call->given_up) {
            return result;
        }
    }
    return call->status;
}

const Ash__Reply *call_reply(const Call *call)
{
    return call->reply;
}

/* ---- Receiving */

/* Takes the table's reference. Called with the lock held. */
static Call *take_call(Session *session, uint64_t id)
{
    Call *call = NULL;

    if (g_hash_table_steal_extended(session->by_id, &id, NULL, (void **)&call)) {
        g_queue_unlink(&session->unanswered, &call->unanswered_link);
    }
    return call;
}

static void end_call(Session *session, Call *call, int status)
{
    call->status = status;
    if (call->done != NULL) {
        call->done(call->data, status, call->reply);
    }
    g_mutex_lock(&session->lock);
    call->ended = true;
    g_mutex_unlock(&session->lock);
    g_cond_broadcast(&call->wake);
    call_free(call);
}

/* Whether a new session could not tell that it had taken effect under the old one. */
static bool applies_once(const Call *call)
{
    return call->frame.op == ASH__OP__OP_CHANGE || call->frame.op == ASH__OP__OP_LOCK;
}

/* Ends the calls that cannot be sent again: all of them if the session is closed. A change that was
 * reported as failed before it ever left must not take effect in a later session. */
static void end_lost_calls(Session *session, int status)
{
    g_autoptr(GPtrArray) lost = g_ptr_array_new();

    g_mutex_lock(&session->lock);
    for (GList *link = session->unanswered.head; link != NULL;) {
        const Call *call = link->data;

        link = link->next;
        if (session->closed || ((call->sent || call->given_up) && applies_once(call))) {
            g_ptr_array_add(lost, take_call(session, call->frame.id));
        }
    }
    g_mutex_unlock(&session->lock);
    for (unsigned i = 0; i < lost->len; i++) {
        end_call(session, lost->pdata[i], status);
    }
}

static void extend_lease(Session *session, uint64_t sent_ms)
{
    uint64_t term_ms = session->settings.lease_term_ms;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    session->lease_until_ms = sent_ms + term_ms - term_ms / CLOCK_DRIFT_DIVISOR;
    g_cond_broadcast(&session->changed);
}

static void learn_namenodes(Session *session, const Ash__Reply *reply)
{
    g_autoptr(GError) error = NULL;

    if (!leader_finder_learn(&session->finder, reply->namenodes, &error)) {
        notice(session, "", error->message);
    }
}

static void on_renewed(void *data, int status, const Ash__Reply *reply)
{
    Session *session = data;

    session->renewing = false;
    if (status == 0) {
        session->seen_index = reply->index;
        extend_lease(session, session->renewal_sent_ms);
        learn_namenodes(session, reply);
    }
}

static void renew(Session *session)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Renew body = ASH__RENEW__INIT;
    Ash__Request request = ASH__REQUEST__INIT;

    body.seen_index = session->seen_index;
    session->hooks.renew(session->hooks.data, arena, &body);
    request.body_case = ASH__REQUEST__BODY_RENEW;
    request.renew = &body;
    session->renewing = true;
    session->renewal_sent_ms = clock_now_ms();
    call_free(session_start(session, ASH__OP__OP_RENEW, &request, on_renewed, session));
}

/* Returns why the connection must be dropped, or NULL. */
static const char *receive_frame(Session *session, const Frame *frame)
{
    g_autoptr(Arena) arena = arena_new();

    if (!(frame->flags & FRAME_REPLY)) {
        const Ash__Recall *recall =
            frame_unpack(frame, &ash__recall__descriptor, arena_allocator(arena));
        if (frame->op != ASH__OP__OP_RECALL || recall == NULL) {
            return "it sent a malformed recall";
        }
        session->hooks.recall(session->hooks.data, recall,
                              (RecallTicket){session->connection, frame->id});
        return NULL;
    }
    if (frame->status == ASH__STATUS__STATUS_NOT_LEADER) {
        return "it no longer leads";
    }
    if (frame->status == ASH__STATUS__STATUS_EXPIRED) {
        return "it has ended this client's session";
    }
    Ash__Reply *reply = NULL;
    if (frame->status == 0) {
        reply = frame_unpack(frame, &ash__reply__descriptor, arena_allocator(arena));
        if (reply == NULL) {
            return "it sent a malformed reply";
        }
        session->short_of_space = reply->short_of_space;
    }

    g_mutex_lock(&session->lock);
    Call *call = take_call(session, frame->id);
    g_mutex_unlock(&session->lock);
    if (call != NULL) {
        call->arena = g_steal_pointer(&arena);
        call->reply = reply;
        end_call(session, call, -frame->status);
    }
    return NULL;
}

/* Returns why it stopped. */
static const char *serve(Session *session, Conn *conn)
{
    uint64_t term_ms = session->settings.lease_term_ms;
    uint64_t silence_ms =
        session->finder.member_count > 1 ? MIN(FAILOVER_SILENCE_MS, term_ms) : term_ms;
    uint64_t heard_ms = clock_now_ms();

    for (;;) {
        uint64_t due_ms = session->renewal_sent_ms + term_ms / RENEWALS_PER_TERM;
        if (!session->renewing && clock_now_ms() >= due_ms) {
            renew(session);
        }
        if (session->renewing) {
            due_ms = MAX(session->renewal_sent_ms, heard_ms) + silence_ms;
        }

        Frame frame;
        int result = conn_receive(conn, &frame, due_ms);
        if (result == 0) {
            heard_ms = clock_now_ms();
            const char *problem = receive_frame(session, &frame);
            if (problem != NULL) {
                return problem;
            }
        } else if (result != -ETIMEDOUT || conn_failure(conn) != NULL) {
            return conn_failure(conn);
        } else if (session->renewing) {
            leader_finder_pass_over(&session->finder);
            return "it does not answer";
        }
    }
}

/* ---- Connecting */

static void adopt_connection(Session *session, Conn *conn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    session->conn = conn;
    session->connection++;
    for (GList *link = session->unanswered.head; link != NULL; link = link->next) {
        g_queue_push_tail(&session->outbox, g_atomic_rc_box_acquire(link->data));
    }
    if (session->closed) {
        conn_shutdown(conn);
    }
    g_cond_signal(&session->work);
}

static void drop_connection(Session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    g_autoptr(Conn) conn = g_steal_pointer(&session->conn);

    conn_shutdown(conn);
    while (session->sending) {
        g_cond_wait(&session->changed, &session->lock);
    }
    g_queue_clear_full(&session->outbox, (GDestroyNotify)call_free);
}

static void take_new_identity(Session *session)
{
    int made = RAND_bytes((unsigned char *)&session->client, sizeof session->client);

    g_assert(made == 1);
    session->established = false;
    session->seen_index = 0;
}

static int accept_welcome(Session *session, const Frame *frame, uint64_t sent_ms, GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__Reply *reply = frame_unpack(frame, &ash__reply__descriptor, arena_allocator(arena));

    if (reply == NULL) {
        return error_set(error, EPROTO, "the NameNode sent a malformed reply");
    }
    if (session->connection == 0) {
        int result = settings_parse(&session->settings, reply->settings, strlen(reply->settings),
                                    "the NameNode's settings", error);
        if (result < 0) {
            return result;
        }
    }
    session->established = true;
    session->hooks.welcome(session->hooks.data, reply, session->expired);
    session->expired = false;
    session->renewal_sent_ms = sent_ms;
    session->short_of_space = reply->short_of_space;
    extend_lease(session, sent_ms);
    learn_namenodes(session, reply);
    return 0;
}

/* One attempt at one NameNode. */
static int say_hello(Session *session, uint64_t deadline_ms, GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Hello hello = ASH__HELLO__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    g_autoptr(GError) miss = NULL;
    Frame frame;

    hello.client = session->client;
    hello.resume = session->established;
    session->hooks.hello(session->hooks.data, arena, &hello);
    request.body_case = ASH__REQUEST__BODY_HELLO;
    request.hello = &hello;

    uint64_t sent_ms = clock_now_ms();
    g_autoptr(Conn) conn =
        leader_try(&session->finder, ASH__OP__OP_HELLO, &request.base, &frame, deadline_ms, &miss);
    if (conn == NULL) {
        return error_set(error, miss->code, "%s", miss->message);
    }
    if (frame.status == ASH__STATUS__STATUS_EXPIRED) {
        session->expired = true;
        take_new_identity(session);
        end_lost_calls(session, -ASH__STATUS__STATUS_EXPIRED);
        return error_set(error, EAGAIN, "this client was silent too long, and its session ended");
    }
    if (frame.status != 0) {
        g_usleep(1000UL * REFUSED_PAUSE_MS);
        return leader_failure(&frame, error);
    }
    int result = accept_welcome(session, &frame, sent_ms, error);
    if (result == 0) {
        adopt_connection(session, g_steal_pointer(&conn));
    }
    return result;
}

static bool is_leaving(Session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);

    return session->leaving;
}

static bool reconnect(Session *session)
{
    int last_result = 0;

    while (!is_leaving(session)) {
        g_autoptr(GError) error = NULL;
        int result = say_hello(session, DEADLINE_NEVER, &error);

        if (result == 0) {
            notice(session, "reached the NameNode again", "");
            return true;
        }
        if (result == -EACCES && last_result != result) {
            notice(session, "cannot reconnect: ", error->message);
        }
        last_result = result;
    }
    return false;
}

static void *run_receiver(void *data)
{
    Session *session = data;

    do {
        const char *why = serve(session, session->conn);
        if (!is_leaving(session)) {
            notice(session, "lost the NameNode: ", why != NULL ? why : "the connection failed");
        }
        drop_connection(session);
    } while (reconnect(session));
    return NULL;
}

Session *session_open(const LeaderFinder *finder, const SessionHooks *hooks, uint64_t deadline_ms,
                      GError **error)
{
    Session *session = g_new0(Session, 1);

    session->hooks = *hooks;
    session->finder = *finder;
    session->next_id = 1;
    session->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_mutex_init(&session->lock);
    g_cond_init(&session->work);
    g_cond_init(&session->changed);
    take_new_identity(session);

    for (;;) {
        g_autoptr(GError) miss = NULL;
        int result = say_hello(session, deadline_ms, &miss);

        if (result == 0) {
            break;
        }
        if (result == -EACCES || clock_now_ms() >= deadline_ms) {
            g_propagate_error(error, g_steal_pointer(&miss));
            session_free(session);
            return NULL;
        }
    }
    session->sender = g_thread_new("ashlar-send", run_sender, session);
    session->receiver = g_thread_new("ashlar-receive", run_receiver, session);
    return session;
}

void session_close(Session *session)
{
    g_mutex_lock(&session->lock);
    session->leaving = true;
    bool connected = session->conn != NULL;
    g_mutex_unlock(&session->lock);

    if (connected) {
        Ash__Request request = ASH__REQUEST__INIT;
        Wait wait = wait_begin(GOODBYE_MS, NULL);
        g_autoptr(Call) call = session_queue(session, ASH__OP__OP_GOODBYE, &request, NULL, NULL);

        call_wait(call, &wait); /* If it is lost, the session expires by itself. */
    }

    g_mutex_lock(&session->lock);
    session->closed = true;
    if (session->conn != NULL) {
        conn_shutdown(session->conn);
    }
    g_cond_signal(&session->work);
    g_mutex_unlock(&session->lock);
    g_thread_join(session->sender);
    g_thread_join(session->receiver);
    end_lost_calls(session, -ESHUTDOWN);
}

void session_free(Session *session)
{
    session->closed = true;
    end_lost_calls(session, -ESHUTDOWN);
    g_hash_table_unref(session->by_id);
    g_cond_clear(&session->changed);
    g_cond_clear(&session->work);
    g_mutex_clear(&session->lock);
    g_free(session);
}

const Settings *session_settings(const Session *session)
{
    return &session->settings;
}

int session_check_space(const Session *session)
{
    return session->short_of_space ? -ENOSPC : 0;
}

uint64_t session_lease_ms(const Session *session)
{
    return (uint64_t)clock_remaining_ms(session->lease_until_ms);
}

int session_await_lease(Session *session, const Wait *wait)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    int result = 0;

    while (result == 0 && session_lease_ms(session) == 0) {
        result = wait_on(wait, &session->changed, &session->lock);
    }
    return result;
}
