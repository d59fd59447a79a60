/* lease_private.h - the lease table's records, shared by lease.c and recall.c. */
#pragma once

#include "namenode/recall.h"
#include "proto/arena.h"

#define QUIET_SLOTS 8192

typedef struct Recall Recall;

/* A client's own change has taken `ino` from under its watch, and it may not have the reply yet. */
typedef struct {
    uint64_t request_id;
    uint64_t ino;
} Move;

typedef struct {
    uint64_t client;
    uint64_t lapses_ms;
    GHashTable *watches;   /* Set of Lease. */
    GHashTable *exclusive; /* Set of Lease. */
    GQueue recalls;        /* Unanswered, oldest first. */
    GQueue moves;          /* Move, oldest first. */
    Recall *draft;         /* In the notice that is being filled. */
} Holder;

/* Exists only while one of its fields says something. */
typedef struct {
    uint64_t ino;
    GSList *watchers;   /* Holder. */
    GSList *movers;     /* The Holder of each Move of this inode. */
    GSList *unanswered; /* Each Recall that tells a client to forget this inode. */
    Holder *writer;     /* Has the exclusive lease. */
    Recall *handover;   /* Asks the writer to give it up. */
    Notice *announcer;  /* Holds the reply that tells the writer of its lease. */
    uint64_t changer;   /* Whose changes are in the log; 0 if several clients'. */
    unsigned changes;
    bool awaited;  /* A parked request needs it. */
    bool reserved; /* A parked ACQUIRE waits only for the log, and is next. */
} Lease;

/* No client but `keeper` (0: none at all) has been allowed to cache `ino` since it was last
 * recalled. Without this, each file made in /a would recall /a from everyone who watches the root.
 * A slot can be overwritten at any time: that only costs a needless recall. */
typedef struct {
    uint64_t ino;
    uint64_t keeper;
} Quiet;

struct LeaseTable {
    LeaseLimits limits;
    LeaseHooks hooks;
    GHashTable *holders;  /* By client. */
    GHashTable *leases;   /* By inode. */
    GHashTable *notices;  /* Set of those that wait for answers. */
    GHashTable *expected; /* Set of client ids. */
    uint64_t grace_ends_ms;
    uint64_t last_recall_id;
    GQueue parked;
    GPtrArray *awaited; /* Each Lease that is. */
    bool retry_due;
    Quiet quiet[QUIET_SLOTS];
};

static inline Quiet *quiet_slot(LeaseTable *table, uint64_t ino)
{
    return &table->quiet[ino % QUIET_SLOTS];
}

static inline Holder *holder_find(const LeaseTable *table, uint64_t client)
{
    return g_hash_table_lookup(table->holders, &client);
}

static inline Lease *lease_find(const LeaseTable *table, uint64_t ino)
{
    return g_hash_table_lookup(table->leases, &ino);
}

/* lease.c */
Lease *lease_obtain(LeaseTable *table, uint64_t ino);
void lease_free_if_idle(LeaseTable *table, Lease *lease);
void lease_drop_exclusive(LeaseTable *table, Lease *lease);

/* recall.c */
void recall_exclusive(LeaseTable *table, Lease *lease, uint64_t now_ms);
bool recall_is_overdue(const Holder *holder, uint64_t now_ms);

/* Counts the recall as answered, and frees it. */
void recall_finish(LeaseTable *table, Recall *recall);

/* Frees it and tells nobody. */
void recall_free(Recall *recall);
