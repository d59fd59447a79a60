/* leader.h - everything that a NameNode keeps in memory only while it leads.
 *
 * It is freed whole when the leadership ends, and with it go the connections of its callers: they
 * resend to the next leader, whose retry table says what was applied.
 * Threading: event-loop thread only. */
#pragma once

#include "namenode/batcher.h"
#include "namenode/blocks/manager.h"
#include "namenode/peers.h"
#include "namenode/recall.h"
#include "namenode/storage.h"
#include "proto/namenodes.h"

typedef struct Trash Trash;

typedef struct {
    const Config *config;
    char *settings_text;
    char *namenodes;       /* As in proto/namenodes.h. */
    uint64_t announced_ms; /* Since when callers have been told of all of them. */
    uint64_t term;
    const Storage *storage;
    State *state;
    Consensus *consensus;
    const Peers *peers;
    Batcher *batcher;
    LeaseTable *leases;
    BlockManager *blocks; /* NULL until the Leadership operation is applied. Nothing is served. */
    Trash *trash;

    GHashTable *callers; /* Caller, by number. */
    uint64_t last_caller;
    GQueue backlogged;   /* Callers with calls that wait to start. */
    GQueue calls;        /* All of them. */
    GHashTable *started; /* Set of the sessions' calls, by client and id. */
    GQueue lock_waiters; /* Calls. */

    GHashTable *sessions; /* Session, by client. */
    uint64_t served_ms;   /* A clock that stands still while the process does. */
    uint64_t ticked_ms;
    uint64_t token_clock_ms;  /* As last logged, */
    uint64_t token_logged_ms; /* and when. */
} Leader;

/* The storage keeps its state and consensus for as long as the leader lives. */
Leader *leader_new(const Config *config, const Storage *storage, const Peers *peers, uint64_t term);
void leader_free(Leader *leader);

/* Goes on with whatever waited. Call it after each consensus_run(). Returns whether there is more
 * to do at once. */
bool leader_work(Leader *leader);

/* Call it several times a second. */
void leader_tick(Leader *leader, uint64_t now_ms);

/* Recalls what an operation touched from all but `changer`, which is 0 for the NameNode's own.
 * Returns the notice if answers are awaited. */
Notice *leader_recall(Leader *leader, uint64_t changer, const Ash__Outcome *outcome);
