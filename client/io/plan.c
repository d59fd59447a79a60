#include "client/io/plan.h"

#include "client/io/buffers.h"
#include "proto/replica.h"

uint64_t plan_room(const BlockView *block)
{
    if (block == NULL || block->room_end < block->sent_bytes) {
        return 0;
    }
    return block->room_end - block->sent_bytes;
}

bool plan_head_fits(const LaneView *lane, const BlockView *block)
{
    if (lane->head_bytes == 0) {
        return true;
    }
    return lane->head_bytes <= plan_room(block) && !(lane->head_cuts && block->sent_bytes > 0);
}

bool plan_sends(const LaneView *lane, const BlockView *block)
{
    if (lane->head_bytes == 0 || !plan_head_fits(lane, block)) {
        return false;
    }
    return !lane->is_pack || lane->queued_bytes >= PLAN_FLOW_BYTES ||
           (lane->queued_wanted > 0 && !block->awaited);
}

bool plan_syncs(const BlockView *block)
{
    return !block->awaited && (block->doubted || block->wanted_bytes > block->synced_bytes);
}

bool plan_rests(const LaneView *lane, uint64_t now_ms)
{
    uint64_t idle_ms = lane->is_pack ? PLAN_PACK_IDLE_MS : PLAN_STREAM_IDLE_MS;

    return lane->head_bytes == 0 && (lane->closed || now_ms >= lane->used_ms + idle_ms);
}

bool plan_finishes(const LaneView *lane, const BlockView *block, uint64_t now_ms)
{
    if (lane->is_pack && block->degraded && now_ms >= block->opened_ms + PLAN_DEGRADED_MS) {
        return true;
    }
    return plan_room(block) == 0 || !plan_head_fits(lane, block) || plan_rests(lane, now_ms);
}

bool plan_opens_ahead(const LaneView *lane, const BlockView *block, uint64_t block_size_bytes)
{
    /* Where space is short, a second block would be promised the room that this one is using. */
    if (lane->is_pack || lane->closed || block == NULL ||
        block->room_end < chunk_floor(block_size_bytes)) {
        return false;
    }
    return plan_room(block) <= MAX(block_size_bytes / 8, BUFFER_BYTES);
}

uint64_t plan_demand(const LaneView *lane, uint64_t filling_bytes, uint64_t bytes,
                     uint64_t block_size_bytes)
{
    uint64_t write_bytes = chunk_ceil(CLAMP(bytes, 1, block_size_bytes));

    return MIN(lane->queued_bytes + filling_bytes + write_bytes, chunk_floor(block_size_bytes));
}
