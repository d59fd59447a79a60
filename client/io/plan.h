/* plan.h - the writer's decisions: where a piece goes, when to sync, and when a block ends.
 * Plain values and functions of time: no I/O, no locks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PLAN_PACK_IDLE_MS 10000
#define PLAN_STREAM_IDLE_MS 30000 /* longer, since a pause would cut a file's block short */
#define PLAN_DEGRADED_MS 10000    /* a pack that lacks a replica lasts this long */
#define PLAN_QUIET_MS 1000        /* after this, replicas must show that they are still there */
#define PLAN_FLOW_BYTES (256u << 10)

/* One block that is being written. The lengths count from its start. */
typedef struct {
    uint64_t room_end; /* what its limit and its nodes allow */
    uint64_t sent_bytes;
    uint64_t wanted_bytes; /* somebody waits for this much to be durable */
    uint64_t synced_bytes;
    uint64_t opened_ms;
    uint64_t traffic_ms; /* the last send or answer */
    bool degraded;
    bool awaited; /* an answer is outstanding */
    bool doubted; /* it vouches for nothing until it has answered again */
} BlockView;

/* The pack or stream that feeds it. */
typedef struct {
    bool is_pack;
    bool closed;
    uint64_t used_ms;
    uint64_t queued_bytes;  /* submitted and not yet sent, with padding */
    unsigned queued_wanted; /* how many of those pieces somebody waits for */
    uint64_t head_bytes;    /* the first of them; 0 if there is none */
    bool head_cuts;
} LaneView;

/* What the block can still take. A NULL block can take nothing. */
uint64_t plan_room(const BlockView *block);

/* Whether the first queued piece, if any, may go in this block. */
bool plan_head_fits(const LaneView *lane, const BlockView *block);

/* Whether to send queued pieces now, rather than let them wait for a sync to travel with. */
bool plan_sends(const LaneView *lane, const BlockView *block);

/* Whether to ask for a sync now. One is outstanding at a time, so all who come meanwhile share
 * the next. */
bool plan_syncs(const BlockView *block);

/* Whether the lane has no more use for any block. */
bool plan_rests(const LaneView *lane, uint64_t now_ms);

/* Whether to finish the block that the lane is filling. */
bool plan_finishes(const LaneView *lane, const BlockView *block, uint64_t now_ms);

/* Whether to open the following block before it is needed. */
bool plan_opens_ahead(const LaneView *lane, const BlockView *block, uint64_t block_size_bytes);

/* The room that one block must have before a write of `bytes` is accepted, given the bytes in
 * pieces not yet submitted. A whole block is proof enough that the cluster is not short of space.
 */
uint64_t plan_demand(const LaneView *lane, uint64_t filling_bytes, uint64_t bytes,
                     uint64_t block_size_bytes);
