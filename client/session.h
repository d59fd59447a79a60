/* session.h - a client's conversation with whichever NameNode leads.
 * The session finds the leader, reconnects, resends unanswered requests under their ids and renews
 * leases, so callers see a failover only as a delay.
 * Threading: any thread may call. Hooks run on the session's own receiving thread, in the order in
 * which frames arrived, and must not wait for a reply. */
#pragma once

#include "client/wait.h"
#include "common/settings.h"
#include "proto/namenode.pb-c.h"

typedef struct Session Session;
typedef struct Call Call;

/* Runs on the receiving thread when a call ends, before its waiter wakes. `status` is as for
 * call_wait(); `reply` is NULL unless it is 0. */
typedef void (*CallDone)(void *data, int status, const Ash__Reply *reply);

/* Send a request, which is packed before this returns, and never wait for the network. `done` may
 * be NULL. The request goes on until it is answered, even if the caller frees the Call. */
Call *session_start(Session *session, Ash__Op op, Ash__Request *request, CallDone done, void *data);

/* Returns 0, a negated errno or Ash__Status from the NameNode, -ASH__STATUS__STATUS_EXPIRED if the
 * session ended with the outcome unknown, or what wait_check() gave; it may then be called again. */
int call_wait(Call *call, const Wait *wait);

/* After call_wait() returned 0. Lives as long as the Call. */
const Ash__Reply *call_reply(const Call *call);

void call_free(Call *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_free)

/* The cluster's settings, as the NameNode gave them. Lives as long as the session. */
const Settings *session_settings(const Session *session);
