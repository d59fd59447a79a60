/* plan.h - what one new block of compaction is to hold, and which extents will then point at it.
 *
 * Making a plan only reads the state. A chunk of the new block is either a chunk of an old one,
 * whole, or bytes of one file, so a token for it never uncovers another file's bytes. */
#pragma once

#include "namenode/blocks/manager_private.h"

/* The source's bytes that come next in the new block. */
typedef struct {
    uint32_t source; /* Its place in `sources`. */
    uint64_t offset;
    uint64_t length;
    bool pad;
} PlanRange;

typedef struct {
    uint32_t replicas; /* How many the new block needs; 0 while the plan is empty. */
    bool use_reserve;
    uint64_t room_bytes;
    uint64_t length;
    GArray *sources; /* Block ids. */
    GArray *ranges;  /* PlanRange. */
    GArray *moves;   /* Ash__Move. */
} Plan;

enum plan_result {
    PLAN_ADDED,
    PLAN_NO_GAIN, /* It is good enough as it is. */
    PLAN_NOT_NOW, /* It cannot be read, or no nodes have room for it. */
    PLAN_FULL,    /* It needs a plan of its own, once this one has been carried out. */
};

Plan *plan_new(void);
void plan_free(Plan *plan);

/* Adds what is alive of a sealed block, if most of it is dead. Both functions take the extents that
 * they look at off the budget. */
enum plan_result plan_add_block(BlockManager *manager, Plan *plan, const Block *block,
                                int64_t *budget);

/* Adds the badly fragmented stretches among the file's next extents. `cursor` holds the inode, and
 * the last extent dealt with: one of length 0 at the start. Its `ino` is 0 at the file's end.
 * Returns false if the plan is full. */
bool plan_add_fragments(BlockManager *manager, Plan *plan, StateExtent *cursor, int64_t *budget);
