/* rewrite.c - the stages of a rewrite, each of which waits for the log or for the nodes. */
#include "namenode/blocks/rewrite.h"

/* One operation's share of the moves: about ten milliseconds of the loop. */
#define SWAP_MOVES 1024

/* After a failed copy, so many of its sources are read back in search of the cause. */
#define SUSPECTS_MAX 64

enum stage {
    STAGE_CREATING,
    STAGE_COPYING,
    STAGE_SWAPPING,
    STAGE_SEALING,
};

struct Rewrite {
    Plan *plan;
    enum stage stage;
    uint64_t block_id;   /* 0 until the table has made it. */
    int copy_status;     /* The first failure. */
    size_t swapped;      /* Moves proposed. */
    uint64_t swap_index; /* The table's, when the last of them were. */
    enum rewrite_result result;
};

Rewrite *rewrite_start(BlockManager *manager, Plan *plan)
{
    Ash__BuildBlock build = ASH__BUILD_BLOCK__INIT;
    Ash__BlockOperation operation = ASH__BLOCK_OPERATION__INIT;
    build.length = plan->length;
    operation.build = &build;
    outbox_propose_block(manager, &operation);

    Rewrite *rewrite = g_new(Rewrite, 1);
    *rewrite = (Rewrite){.plan = plan, .stage = STAGE_CREATING, .result = REWRITE_FAILED};
    return rewrite;
}

void rewrite_free(Rewrite *rewrite)
{
    plan_free(rewrite->plan);
    g_free(rewrite);
}

void rewrite_block_changed(Rewrite *rewrite, const Block *before, const Block *after)
{
    if (!before && after->state == BLOCK_BUILDING) {
        rewrite->block_id = after->id;
    }
}

bool rewrite_copy_ended(Rewrite *rewrite, uint64_t block_id, int status)
{
    if (block_id != rewrite->block_id) {
        return false;
    }
    if (rewrite->copy_status == 0) {
        rewrite->copy_status = status;
    }
    return true;
}

static void finish(BlockManager *manager, Rewrite *rewrite, enum rewrite_result result)
{
    outbox_seal(manager, rewrite->block_id);
    rewrite->stage = STAGE_SEALING;
    rewrite->result = result;
}

static bool get_source(BlockManager *manager, const Plan *plan, size_t place, Block *block)
{
    return block_table_get(manager->table, g_array_index(plan->sources, uint64_t, place), block);
}

static bool is_outdated(BlockManager *manager, const Plan *plan)
{
    for (size_t i = 0; i < plan->sources->len; i++) {
        Block block;
        if (!get_source(manager, plan, i, &block)) {
            return true;
        }
    }
    return false;
}

static void order_copy(BlockManager *manager, const Rewrite *rewrite, DataNode *target)
{
    const Plan *plan = rewrite->plan;
    g_autoptr(Arena) arena = arena_new();
    Ash__Copy copy = ASH__COPY__INIT;
    Block source;

    copy.block = rewrite->block_id;
    for (size_t i = 0; i < plan->sources->len && get_source(manager, plan, i, &source); i++) {
        locate_source(manager, &source, target, arena, &copy);
    }
    for (size_t i = 0; i < plan->ranges->len; i++) {
        const PlanRange *planned = &g_array_index(plan->ranges, PlanRange, i);
        Ash__CopyRange *range = arena_message(arena, &ash__copy_range__descriptor);
        range->location = planned->source;
        range->offset = planned->offset;
        range->length = planned->length;
        range->pad = planned->pad;
        arena_append(arena, &copy, ranges, range);
    }
    transfer_start(manager, target, NULL, &copy, plan->length);
}

static void start_copies(BlockManager *manager, Rewrite *rewrite)
{
    const Plan *plan = rewrite->plan;
    Choice choice = {
        .least_bytes = plan->length,
        .ample_bytes = plan->length,
        .use_reserve = plan->use_reserve,
        .for_copy = true,
    };
    placement_choose_many(manager, &choice, plan->replicas);

    if (is_outdated(manager, plan)) {
        finish(manager, rewrite, REWRITE_OUTDATED);
    } else if (choice.count < plan->replicas) {
        finish(manager, rewrite, REWRITE_FAILED);
    } else {
        rewrite->stage = STAGE_COPYING;
        for (size_t i = 0; i < choice.count; i++) {
            order_copy(manager, rewrite, choice.nodes[i]);
        }
    }
}

/* A source whose replicas all prove bad is left out of later plans, and so cannot stall them. */
static void give_up(BlockManager *manager, Rewrite *rewrite)
{
    const Plan *plan = rewrite->plan;
    if (is_outdated(manager, plan)) {
        finish(manager, rewrite, REWRITE_OUTDATED);
        return;
    }
    size_t first = (size_t)g_rand_int_range(manager->random, 0, (gint32)plan->sources->len);
    size_t suspects = transfer_blames_source(rewrite->copy_status) ? SUSPECTS_MAX : 0;
    for (size_t i = 0; i < MIN(suspects, plan->sources->len); i++) {
        Block source;
        if (get_source(manager, plan, (first + i) % plan->sources->len, &source)) {
            verify_good_replicas(manager, &source);
        }
    }
    finish(manager, rewrite, REWRITE_FAILED);
}

static void swap_some(BlockManager *manager, Rewrite *rewrite)
{
    GArray *planned = rewrite->plan->moves;
    Ash__Move *moves[SWAP_MOVES];
    Ash__Swap swap = ASH__SWAP__INIT;

    swap.to_block = rewrite->block_id;
    swap.moves = moves;
    while (swap.n_moves < SWAP_MOVES && rewrite->swapped < planned->len) {
        moves[swap.n_moves++] = &g_array_index(planned, Ash__Move, rewrite->swapped++);
    }
    Ash__Operation operation = ASH__OPERATION__INIT;
    operation.kind_case = ASH__OPERATION__KIND_SWAP;
    operation.swap = &swap;
    outbox_propose(manager, &operation);

    rewrite->stage = STAGE_SWAPPING;
    rewrite->swap_index = block_table_index(manager->table);
    if (rewrite->swapped == planned->len) {
        finish(manager, rewrite, REWRITE_DONE);
    }
}

static void advance(BlockManager *manager, Rewrite *rewrite, const Block *block)
{
    uint32_t replicas = rewrite->plan->replicas;
    bool is_copied = block->replica_count == replicas;

    if (manager->halt_reason || (is_copied && census_assess(manager, block).live < replicas)) {
        finish(manager, rewrite, REWRITE_FAILED);
    } else if (rewrite->stage == STAGE_CREATING) {
        start_copies(manager, rewrite);
    } else if (rewrite->copy_status != 0) {
        give_up(manager, rewrite);
    } else if (is_copied && block_table_index(manager->table) > rewrite->swap_index) {
        swap_some(manager, rewrite);
    }
}

enum rewrite_result rewrite_step(BlockManager *manager, Rewrite *rewrite)
{
    Block block;

    if (rewrite->block_id == 0) {
        return REWRITE_RUNNING;
    }
    /* The loss of one of its replicas seals it too. */
    if (!block_table_get(manager->table, rewrite->block_id, &block) ||
        block.state != BLOCK_BUILDING) {
        return rewrite->result;
    }
    if (rewrite->stage != STAGE_SEALING) {
        advance(manager, rewrite, &block);
    }
    return REWRITE_RUNNING;
}
