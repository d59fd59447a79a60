/* session.h - clients' sessions, and the outcomes that make their requests apply once.
 *
 *   sessions  client       -> varints: floor, retained bytes; then the identity
 *   outcomes  (client, id) -> a packed Outcome
 *
 * Invariant: a request that was applied is in `outcomes` or below its session's floor. */
#pragma once

#include "namenode/state/tables.h"

#define SESSION_IDENTITY_MAX_BYTES 255

/* What a client that never acknowledges can make the store keep; then its oldest outcomes go. */
#define SESSION_RETAINED_MAX_BYTES (16 << 20)

typedef struct {
    uint64_t client;
    uint64_t floor; /* No request with a lower id is applied any more. */
    uint64_t retained_bytes;
    char identity[SESSION_IDENTITY_MAX_BYTES + 1];
} Session;

/* Returns 0, -EINVAL or -EACCES. */
int session_open(State *state, const Ash__OpenSession *request);

/* Seals its blocks, frees its locks and forgets it. */
void session_close(State *state, uint64_t client);

bool session_load(State *state, uint64_t client, Session *session);

/* The outcome that this request had, in the arena; NULL if none is kept. */
Ash__Outcome *session_recall(State *state, uint64_t client, uint64_t id, Arena *arena);

/* Keeps the outcome, and forgets those that the request says were answered. */
void session_remember(State *state, Session *session, const Ash__ClientRequest *request,
                      const Ash__Outcome *outcome);
