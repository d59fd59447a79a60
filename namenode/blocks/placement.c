/* placement.c - which nodes get a block.
 *
 * Nodes are chosen one at a time, at random among those that rank best, weighted by free space:
 * the writer's host, then another rack, then a second node of that rack. So a write crosses between
 * racks once, and no rack holds every replica. */
#include "common/units.h"
#include "namenode/blocks/manager_private.h"

/* A node with less is full: a smaller block would cost more in allocations than it holds. */
#define BLOCK_LEAST_BYTES (64 * KIB)

/* Most open blocks are never filled, so promises lower a node's weight by this factor at most, and
 * never rule it out. A writer learns of the real room from the nodes. */
#define PROMISE_MAX_FACTOR 8

/* A new leader waits this long for nodes to register before it settles for fewer replicas. */
#define REGISTRATION_GRACE_MS 1000

/* Each outweighs all those below it. */
enum merit {
    MERIT_POSITION = 1 << 0, /* The writer's host, or the preferred rack. */
    MERIT_AMPLE = 1 << 1,
    MERIT_IDLE = 1 << 2,
    MERIT_RACK_RULE = 1 << 3,
    MERIT_NOT_SHUNNED = 1 << 4,
};

uint64_t placement_room(const DataNode *node, bool use_reserve)
{
    if (!node->usage) {
        return 0;
    }
    return node->usage->largest_free_bytes + (use_reserve ? node->usage->reserve_bytes : 0);
}

static double weight_of(const DataNode *node)
{
    double free_bytes = (double)node->usage->free_bytes + 1;
    return MAX(free_bytes - (double)node->promised_bytes, free_bytes / PROMISE_MAX_FACTOR);
}

size_t placement_count_in_rack(const Choice *choice, GQuark rack)
{
    size_t count = 0;
    for (size_t i = 0; i < choice->count; i++) {
        count += choice->nodes[i]->rack == rack;
    }
    return count;
}

bool placement_has(const Choice *choice, const DataNode *node)
{
    for (size_t i = 0; i < choice->count; i++) {
        if (choice->nodes[i] == node) {
            return true;
        }
    }
    return false;
}

bool placement_in_one_rack(const Choice *choice)
{
    return choice->count > 0 &&
           placement_count_in_rack(choice, choice->nodes[0]->rack) == choice->count;
}

static bool is_well_placed(const Choice *choice, const DataNode *node)
{
    switch (choice->count) {
    case 0:
        return choice->home && node->ip == choice->home->ip;
    case 2:
        return node->rack == choice->nodes[1]->rack;
    default:
        return placement_count_in_rack(choice, node->rack) == 0;
    }
}

static int merit_of(const Choice *choice, const DataNode *node, bool in_one_rack)
{
    int merit = 0;
    merit |= node != choice->shunned ? MERIT_NOT_SHUNNED : 0;
    merit |= in_one_rack && node->rack != choice->nodes[0]->rack ? MERIT_RACK_RULE : 0;
    merit |= choice->for_copy && transfer_has_room(node) ? MERIT_IDLE : 0;
    merit |= placement_room(node, false) >= choice->ample_bytes ? MERIT_AMPLE : 0;
    merit |= is_well_placed(choice, node) ? MERIT_POSITION : 0;
    return merit;
}

static bool is_eligible(const BlockManager *manager, const Choice *choice, const DataNode *node)
{
    if (!node_is_usable(node) || placement_room(node, choice->use_reserve) < choice->least_bytes ||
        (choice->skip_marked && node->mark == manager->mark) || placement_has(choice, node)) {
        return false;
    }
    /* Until it has reported, it may hold the very block, or be about to delete it. */
    return !choice->for_copy || node->reported;
}

DataNode *placement_choose(BlockManager *manager, Choice *choice)
{
    bool in_one_rack = placement_in_one_rack(choice);
    DataNode *best = NULL;
    int best_merit = 0;
    double total_weight = 0;

    for (size_t i = 0; i < manager->nodes->len; i++) {
        DataNode *node = manager->nodes->pdata[i];
        int merit = is_eligible(manager, choice, node) ? merit_of(choice, node, in_one_rack) : -1;
        if (merit < best_merit) {
            continue;
        }
        if (merit > best_merit) {
            best_merit = merit;
            total_weight = 0;
        }
        double weight = weight_of(node);
        total_weight += weight;
        if (g_rand_double(manager->random) * total_weight <= weight) {
            best = node;
        }
    }
    if (best) {
        choice->nodes[choice->count++] = best;
    }
    return best;
}

void placement_choose_many(BlockManager *manager, Choice *choice, size_t wanted)
{
    choice->count = 0;
    while (choice->count < wanted && placement_choose(manager, choice)) {
    }
}

/* On a very small node this is less than its room: once half of a block has died, the rest must fit
 * in the reserve, or a full cluster could not compact it. */
static uint64_t largest_block(const DataNode *node)
{
    uint64_t room = placement_room(node, false);
    uint64_t compactable = 2 * node->usage->reserve_bytes;
    return compactable >= BLOCK_LEAST_BYTES ? MIN(room, compactable) : room;
}

/* Why the other nodes could not be chosen. */
typedef struct {
    size_t full;
    size_t unheard;
    size_t away; /* Not dead, and not known to be full. */
} Obstacles;

static Obstacles find_obstacles(const BlockManager *manager, uint64_t least_bytes)
{
    Obstacles obstacles = {0};
    for (size_t i = 0; i < manager->nodes->len; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        bool full = node->usage && placement_room(node, false) < least_bytes;
        if (node_is_usable(node)) {
            obstacles.full += full;
        } else if (node->health != NODE_DEAD && !full) {
            obstacles.away++;
            obstacles.unheard += !node->usage;
        }
    }
    return obstacles;
}

/* Sets about freeing space, and returns whether some is on its way. */
static bool make_room(BlockManager *manager)
{
    if (manager->halt_reason) {
        return false;
    }
    if (manager->safe_mode) {
        return true; /* It ends by itself, and nothing can be freed before. */
    }
    bool compacting = compaction_make_room(manager);
    bool purging = manager->hooks.purge_trash(manager->hooks.context);
    return compacting || purging || manager->now_ms < manager->freeing_until_ms;
}

/* Whether a write should go ahead on fewer nodes than it asked for. */
static int judge_shortfall(BlockManager *manager, const Choice *choice, size_t least)
{
    size_t found = choice->count;
    Obstacles obstacles = find_obstacles(manager, choice->least_bytes);
    bool room_is_coming = obstacles.full > 0 && make_room(manager);

    if (obstacles.unheard > 0 && manager->now_ms < manager->started_ms + REGISTRATION_GRACE_MS) {
        return -ASH__STATUS__STATUS_NO_NODES;
    }
    if (found >= least) {
        return 0;
    }
    if (room_is_coming || found + obstacles.full < least || found + obstacles.away >= least) {
        return -ASH__STATUS__STATUS_NO_NODES;
    }
    return -ENOSPC;
}

int block_manager_place(BlockManager *manager, const BlockCaller *caller,
                        const Ash__Allocate *request, Arena *arena, Ash__Allocation **placement,
                        uint64_t now_ms)
{
    const Settings *settings = &manager->settings;
    if (request->replication > SETTINGS_MAX_REPLICATION) {
        return -EINVAL;
    }
    size_t wanted = request->replication > 0 ? request->replication : settings->replication;
    size_t least = MIN(wanted, settings->min_replication);

    manager_advance(manager, now_ms);
    manager->mark++;
    for (size_t i = 0; i < request->n_avoid; i++) {
        DataNode *avoided = nodes_get(manager, request->avoid[i]);
        if (avoided) {
            avoided->mark = manager->mark;
        }
    }
    Choice choice = {
        .least_bytes = CLAMP(request->least_bytes, BLOCK_LEAST_BYTES, settings->block_size_bytes),
        .ample_bytes = settings->block_size_bytes,
        .home = nodes_home(manager, caller),
        .skip_marked = true,
    };
    placement_choose_many(manager, &choice, wanted);
    if (choice.count < least) {
        choice.skip_marked = false;
        placement_choose_many(manager, &choice, wanted);
    }
    int status = choice.count < wanted ? judge_shortfall(manager, &choice, least) : 0;
    if (status == -ENOSPC && request->owed_bytes > 0) {
        choice.least_bytes = chunk_ceil(MIN(request->owed_bytes, settings->block_size_bytes));
        choice.use_reserve = true;
        placement_choose_many(manager, &choice, wanted);
        status = choice.count < least ? -ENOSPC : 0;
    }
    if (status < 0) {
        return status;
    }

    Ash__Allocation *allocation = arena_message(arena, &ash__allocation__descriptor);
    allocation->degraded = choice.count < wanted;
    uint64_t limit_bytes = settings->block_size_bytes;
    for (size_t i = 0; i < choice.count; i++) {
        arena_append(arena, allocation, nodes, choice.nodes[i]->id);
        limit_bytes = MIN(limit_bytes, largest_block(choice.nodes[i]));
    }
    allocation->limit_bytes = choice.use_reserve ? choice.least_bytes : chunk_floor(limit_bytes);
    *placement = allocation;
    return 0;
}
