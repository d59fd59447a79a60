/* session.h - a client's conversation with whichever NameNode leads.
 * The session finds the leader, reconnects, resends unanswered requests under their ids and renews
 * leases, so callers see a failover only as a delay.
 * Threading: any thread may call. Hooks run on the session's own receiving thread, in the order in
 * which frames arrived, and must not wait for a reply. */
#pragma once

#include "client/wait.h"
#include "proto/arena.h"
#include "proto/leader.h"
#include "proto/namenode.pb-c.h"

typedef struct Session Session;
typedef struct Call Call;

/* Names one recall on one connection. */
typedef struct {
    uint64_t connection;
    uint64_t id;
} RecallTicket;

typedef struct {
    /* Before each HELLO. Recalls may have been missed; add the leases and open files to claim. */
    void (*hello)(void *data, Arena *arena, Ash__Hello *hello);
    /* After it. `expired` says that the former session had ended, and this is a new one. */
    void (*welcome)(void *data, const Ash__Reply *reply, bool expired);
    void (*renew)(void *data, Arena *arena, Ash__Renew *renew);
    /* Must lead to one session_answer(). */
    void (*recall)(void *data, const Ash__Recall *recall, RecallTicket ticket);
    void (*notice)(void *data, const char *text);
    void *data;
} SessionHooks;

/* Connects on the calling thread, where the first hello and welcome hooks run too. */
Session *session_open(const LeaderFinder *finder, const SessionHooks *hooks, uint64_t deadline_ms,
                      GError **error);

/* Says goodbye, ends every unanswered call with -ESHUTDOWN and stops the hooks. Later calls end
 * the same way, at session_free(). */
void session_close(Session *session);
void session_free(Session *session);

/* -ENOSPC while the NameNode's disk has room only for what is already accepted. Takes no lock. */
int session_check_space(const Session *session);

/* How much longer the leases hold: 0 if they may have lapsed. Takes no lock. */
uint64_t session_lease_ms(const Session *session);

/* Returns 0 once session_lease_ms() is not 0, or what wait_check() gave. */
int session_await_lease(Session *session, const Wait *wait);

/* Does nothing if the recall came on an earlier connection: the NameNode will repeat it. */
void session_answer(Session *session, RecallTicket ticket);

/* Runs on the receiving thread when a call ends, before its waiter wakes. `status` is as for
 * call_wait(); `reply` is NULL unless it is 0. */
typedef void (*CallDone)(void *data, int status, const Ash__Reply *reply);

/* Send a request, which is packed before this returns, and never wait for the network. `done` may
 * be NULL. The request goes on until it is answered, even if the caller frees the Call. */
Call *session_start(Session *session, Ash__Op op, Ash__Request *request, CallDone done, void *data);

/* The same for a caller that calls call_wait() next, which then does the sending itself. That saves
 * waking another thread. Requests leave in the order in which they were started or queued. */
Call *session_queue(Session *session, Ash__Op op, Ash__Request *request, CallDone done, void *data);

/* Returns 0, a negated errno or Ash__Status from the NameNode, -ASH__STATUS__STATUS_EXPIRED if the
 * session ended with the outcome unknown, or what wait_check() gave; it may then be called again.
 */
int call_wait(Call *call, const Wait *wait);

/* After call_wait() returned 0. Lives as long as the Call. */
const Ash__Reply *call_reply(const Call *call);

void call_free(Call *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_free)

/* The cluster's settings, as the NameNode gave them. Lives as long as the session. */
const Settings *session_settings(const Session *session);
