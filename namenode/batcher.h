/* batcher.h - a leader's operations on their way into the log, gathered into entries.
 * Threading: event-loop thread only. */
#pragma once

#include "namenode/raft/consensus.h"
#include "namenode/state/operation.pb-c.h"

typedef struct Batcher Batcher;

/* The outcome is valid during the call. It holds only a status if the log refused the operation. */
typedef void (*BatcherDone)(void *data, const Ash__Outcome *outcome);

Batcher *batcher_new(Consensus *consensus);

/* For when leadership has ended. Operations that are still out get no callback. */
void batcher_free(Batcher *batcher);

/* Stamps the operation with the time and copies it into the next entry. `done` is never called
 * before this returns. False if the operation is too large for any entry. */
bool batcher_add(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data);

/* The same for a request that has taken effect before, and so must not be told that it failed. A
 * full log delays it. */
bool batcher_add_replay(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data);

/* The same for the NameNode's own operations, which must fit. A full log delays them, in order,
 * instead of refusing them. `done` may be NULL. */
void batcher_insist(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data);

/* Whether batcher_propose() has something to do that the log has not just put off. */
bool batcher_has_news(const Batcher *batcher);

/* Proposes what has been added. Returns whether the log is full. */
bool batcher_propose(Batcher *batcher, uint64_t now_ms);

/* The log is full: refuses what waits with ENOSPC, except what is insisted on. */
void batcher_refuse(Batcher *batcher);

/* `cookie` is what consensus passed to `apply`. Report each operation's outcome in turn, then the
 * end of the entry. */
void batcher_operation_applied(void *cookie, size_t position, const Ash__Outcome *outcome);
void batcher_entry_applied(Batcher *batcher, void *cookie);
