/* tables.h - what the state machine's modules share. Each describes its tables in its own header.
 */
#pragma once

#include "namenode/blocks/table.h"
#include "namenode/state/state.h"

typedef struct {
    int64_t seconds;
    uint32_t nanos;
} Timestamp;

struct State {
    Store *store;
    BlockTable *blocks;
    StoreTable *cluster;
    StoreTable *inodes;
    StoreTable *ranges;
    StoreTable *retired;
    StoreTable *names;
    StoreTable *links;
    StoreTable *extents;
    StoreTable *references;
    StoreTable *fragmented;
    StoreTable *tails;
    StoreTable *xattrs;
    StoreTable *orphans;
    StoreTable *sessions;
    StoreTable *outcomes;
    StoreTable *locks;
    StoreTable *lockers;

    /* Working memory. None of it carries meaning from one operation to the next. */
    Arena *scratch;      /* Emptied before each change. */
    GHashTable *touched; /* The outcome's inodes, by number. */
};

/* One operation being applied. */
typedef struct {
    State *state;
    Arena *arena;
    Ash__Outcome *outcome;
    uint64_t index;
    uint64_t time_ms;
    BlockOwner session;
    const Ash__Actor *actor;
    Timestamp change_time; /* Of the change in hand. */
    size_t work_left;      /* How many more extents it may clone, cut off or purge. */
} Apply;
