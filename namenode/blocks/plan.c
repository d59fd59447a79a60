/* plan.c - choosing the bytes that compaction rewrites. */
#include "namenode/blocks/plan.h"

#include "common/units.h"

#define PAGE_EXTENTS 2048

/* These keep a Copy well within a frame. One block's extents always move together, so that those
 * that are shared stay shared; a block with more than this is left as it is. */
#define PLAN_ENOUGH_MOVES 32768
#define PLAN_ENOUGH_SOURCES 1024
#define BLOCK_MAX_EXTENTS 131072

/* A stretch of this many short extents in a row is rewritten. That leaves a file fewer than
 * STRETCH_LEAST_EXTENTS extents for each SHORT_EXTENT_BYTES, holes and open blocks aside. */
#define SHORT_EXTENT_BYTES (256 * KIB)
#define STRETCH_LEAST_EXTENTS 8

Plan *plan_new(void)
{
    Plan *plan = g_new0(Plan, 1);
    plan->sources = g_array_new(false, false, sizeof(uint64_t));
    plan->ranges = g_array_new(false, false, sizeof(PlanRange));
    plan->moves = g_array_new(false, false, sizeof(Ash__Move));
    return plan;
}

void plan_free(Plan *plan)
{
    g_array_unref(plan->moves);
    g_array_unref(plan->ranges);
    g_array_unref(plan->sources);
    g_free(plan);
}

static int compare_descending(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

/* All that are wanted, unless the cluster has too few nodes left for any block to have them. */
static uint32_t replicas_for(const BlockManager *manager, uint32_t wanted)
{
    uint32_t nodes = 0;
    for (size_t i = 0; i < manager->nodes->len && nodes < wanted; i++) {
        nodes += ((const DataNode *)manager->nodes->pdata[i])->health != NODE_DEAD;
    }
    return MAX(nodes, MIN(wanted, manager->settings.min_replication));
}

/* The largest block that so many nodes can take. */
static uint64_t room_for(const BlockManager *manager, uint32_t replicas, bool use_reserve)
{
    g_autoptr(GArray) rooms = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < manager->nodes->len; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        if (node_is_usable(node) && node->reported) {
            uint64_t room = placement_room(node, use_reserve);
            g_array_append_val(rooms, room);
        }
    }
    g_array_sort(rooms, compare_descending);
    uint64_t room = rooms->len >= replicas ? g_array_index(rooms, uint64_t, replicas - 1) : 0;
    return chunk_floor(MIN(room, manager->settings.block_size_bytes));
}

/* Whether `bytes` more can join the plan, whose terms they set if it is empty. */
static enum plan_result admit(BlockManager *manager, Plan *plan, uint32_t wanted, bool use_reserve,
                              uint64_t bytes)
{
    uint32_t replicas = replicas_for(manager, wanted);

    if (plan->replicas > 0) {
        bool fits = replicas == plan->replicas && plan->length + bytes <= plan->room_bytes &&
                    plan->moves->len < PLAN_ENOUGH_MOVES &&
                    plan->sources->len < PLAN_ENOUGH_SOURCES;
        return fits ? PLAN_ADDED : PLAN_FULL;
    }
    plan->room_bytes = room_for(manager, replicas, use_reserve);
    if (bytes > plan->room_bytes) {
        return PLAN_NOT_NOW;
    }
    plan->replicas = replicas;
    plan->use_reserve = use_reserve;
    return PLAN_ADDED;
}

static uint32_t source_of(Plan *plan, uint64_t block_id)
{
    for (uint32_t i = plan->sources->len; i > 0; i--) {
        if (g_array_index(plan->sources, uint64_t, i - 1) == block_id) {
            return i - 1;
        }
    }
    g_array_append_val(plan->sources, block_id);
    return plan->sources->len - 1;
}

static void add_range(Plan *plan, uint64_t block_id, uint64_t offset, uint64_t length, bool pad)
{
    PlanRange range = {source_of(plan, block_id), offset, length, pad};
    g_array_append_val(plan->ranges, range);
    plan->length = pad ? chunk_ceil(plan->length + length) : plan->length + length;
}

static void add_move(Plan *plan, const StateExtent *extent, uint64_t to_offset)
{
    Ash__Move move = ASH__MOVE__INIT;
    move.ino = extent->ino;
    move.offset = extent->offset;
    move.length = extent->length;
    move.from_block = extent->block;
    move.from_offset = extent->block_offset;
    move.to_offset = to_offset;
    g_array_append_val(plan->moves, move);
}

static bool is_readable(const BlockManager *manager, const Block *block)
{
    return block->state == BLOCK_SEALED && census_assess(manager, block).live > 0;
}

/* Gathers a block's extents, and returns the size of the chunks that they touch. It gives up, and
 * returns the block's length, once it is clear that the block is to stay. */
static uint64_t gather(BlockManager *manager, const Block *block, GArray *extents)
{
    uint64_t live_bytes = 0;
    uint64_t end = 0;
    g_autofree StateExtent *page = g_new(StateExtent, PAGE_EXTENTS);

    for (size_t count = PAGE_EXTENTS; count == PAGE_EXTENTS;) {
        const StateExtent *after = extents->len > 0 ? &page[PAGE_EXTENTS - 1] : NULL;
        count = state_block_extents(manager->state, block->id, after, page, PAGE_EXTENTS);
        g_array_append_vals(extents, page, count);
        for (size_t i = 0; i < count; i++) {
            uint64_t start = MAX(end, chunk_floor(page[i].block_offset));
            end = MAX(end, chunk_ceil(page[i].block_offset + page[i].length));
            live_bytes += end - start;
        }
        if (live_bytes * 2 > block->length || extents->len > BLOCK_MAX_EXTENTS) {
            return block->length;
        }
    }
    return live_bytes;
}

/* Copies each run of live chunks as it is, so that extents that overlap still do. */
static void add_runs(Plan *plan, const StateExtent *extents, size_t count)
{
    for (size_t i = 0; i < count;) {
        uint64_t start = chunk_floor(extents[i].block_offset);
        uint64_t end = start;
        for (; i < count && chunk_floor(extents[i].block_offset) <= end; i++) {
            end = MAX(end, chunk_ceil(extents[i].block_offset + extents[i].length));
            add_move(plan, &extents[i], plan->length + extents[i].block_offset - start);
        }
        add_range(plan, extents[0].block, start, end - start, true);
    }
}

enum plan_result plan_add_block(BlockManager *manager, Plan *plan, const Block *block,
                                int64_t *budget)
{
    g_autoptr(GArray) extents = g_array_new(false, false, sizeof(StateExtent));
    uint64_t live_bytes = gather(manager, block, extents);

    *budget -= extents->len;
    if (live_bytes == 0 || live_bytes * 2 > block->length) {
        return PLAN_NO_GAIN;
    }
    if (!is_readable(manager, block)) {
        return PLAN_NOT_NOW;
    }
    /* This frees more than it takes, so it may borrow the reserve. */
    enum plan_result result =
        admit(manager, plan, block_wanted(block, manager->settings.replication), true, live_bytes);
    if (result == PLAN_ADDED) {
        add_runs(plan, (const StateExtent *)extents->data, extents->len);
    }
    return result;
}

/* The number of extents, from the first, that are short, can be read, and leave no hole, up to the
 * size of a block. */
static size_t measure_stretch(BlockManager *manager, const StateExtent *extents, size_t count,
                              uint64_t *bytes)
{
    size_t taken = 0;
    for (*bytes = 0; taken < count; taken++) {
        const StateExtent *extent = &extents[taken];
        Block block;
        if (extent->length >= SHORT_EXTENT_BYTES || extent->offset != extents[0].offset + *bytes ||
            *bytes + extent->length > manager->settings.block_size_bytes ||
            !block_table_get(manager->table, extent->block, &block) ||
            !is_readable(manager, &block)) {
            break;
        }
        *bytes += extent->length;
    }
    return taken;
}

static void add_stretch(Plan *plan, const StateExtent *extents, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add_move(plan, &extents[i], plan->length);
        add_range(plan, extents[i].block, extents[i].block_offset, extents[i].length,
                  i == count - 1);
    }
}

bool plan_add_fragments(BlockManager *manager, Plan *plan, StateExtent *cursor, int64_t *budget)
{
    g_autofree StateExtent *page = g_new(StateExtent, PAGE_EXTENTS);
    StateInode inode;

    /* Nobody is going to read what is in the trash. */
    if (!state_inode(manager->state, cursor->ino, &inode) || inode.nlink == 0) {
        cursor->ino = 0;
        return true;
    }
    uint32_t wanted = inode.replication > 0 ? inode.replication : manager->settings.replication;
    size_t count = state_file_extents(manager->state, cursor->ino,
                                      cursor->length > 0 ? cursor : NULL, page, PAGE_EXTENTS);
    *budget -= (int64_t)count;

    for (size_t i = 0; i < count;) {
        uint64_t bytes;
        size_t taken = measure_stretch(manager, page + i, count - i, &bytes);
        if (taken >= STRETCH_LEAST_EXTENTS) {
            enum plan_result result = admit(manager, plan, wanted, false, chunk_ceil(bytes));
            if (result == PLAN_FULL) {
                return false;
            }
            if (result == PLAN_ADDED) {
                add_stretch(plan, page + i, taken);
            }
        }
        i += MAX(taken, 1);
        *cursor = page[i - 1];
    }
    if (count < PAGE_EXTENTS) {
        cursor->ino = 0;
    }
    return true;
}
