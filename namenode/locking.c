/* locking.c - a request is tested against the store first, so a conflict costs no log entry. */
#include "namenode/locking.h"

#include "common/clock.h"

/* The client then asks again, which is its chance to notice a signal. */
#define WAIT_MS 1000

/* Runs again, in order, the waiters on `ino` and those that give up by `now_ms`. */
static void wake(Leader *leader, uint64_t ino, uint64_t now_ms)
{
    for (unsigned left = leader->lock_waiters.length; left > 0; left--) {
        Call *call = g_queue_pop_head(&leader->lock_waiters);
        if (call->request->lock->ino == ino || call->give_up_ms <= now_ms) {
            call_run(call);
        } else {
            g_queue_push_tail(&leader->lock_waiters, call);
        }
    }
}

void locking_wake_all(Leader *leader)
{
    wake(leader, 0, DEADLINE_NEVER);
}

void locking_tick(Leader *leader, uint64_t now_ms)
{
    wake(leader, 0, now_ms);
}

static void meet_conflict(Call *call)
{
    if (clock_now_ms() < call->give_up_ms) {
        call->reply.conflict = NULL;
        g_queue_push_tail(&call->leader->lock_waiters, call);
    } else {
        call_finish(call, 0);
    }
}

static void finish_lock(void *data, const Ash__Outcome *outcome)
{
    Call *call = data;
    Leader *leader = call->leader;
    uint64_t ino = call->request->lock->ino;

    if (outcome->conflict) {
        call->reply.conflict = outcome->conflict;
        meet_conflict(call);
        return;
    }
    call_finish(call, outcome->status);
    wake(leader, ino, 0);
}

void locking_lock(Call *call, Caller *caller)
{
    State *state = call->leader->state;
    const Ash__LockRequest *request = call->request->lock;
    bool unlock = request->lock && request->lock->type == ASH__LOCK__TYPE__UNLOCK;
    int status = 0;

    if (request->wait && !request->test && call->give_up_ms == 0) {
        call->give_up_ms = clock_deadline(WAIT_MS);
    }
    if (request->test || !(unlock || state_was_applied(state, call->client, call->id))) {
        status = state_test_lock(state, &caller->actor, call->client, request, call->arena,
                                 &call->reply);
    }
    if (status < 0 || request->test) {
        call_finish(call, status);
    } else if (call->reply.conflict) {
        meet_conflict(call);
    } else {
        call_log(call, caller, NULL, finish_lock);
    }
}
