/* repair.c - sealing, copying and trimming the blocks that the census has found, worst first.
 *
 * A block has one thing done to it at a time. It is looked at again once that has changed the
 * table, so the next step is decided on what is then true. */
#include "namenode/blocks/manager_private.h"

/* Blocks tried in one step for each urgency. Choosing a node looks at every node. */
#define TRIES_PER_STEP 64

/* The wait after a proposal, in case it turns out to change nothing. */
#define SETTLE_MS 5000

/* Sealing costs a block's writer its uncommitted bytes, so one that is merely short of replicas
 * gets this long to be finished. */
#define OPEN_BLOCK_GRACE_MS 30000

/* A node that owes this many verdicts is not asked for more on account of a trim, so that a
 * reader's suspicion or an operator's check never waits behind a whole disk of them. */
#define TRIM_MAX_CHECKS 16

enum progress {
    PROGRESS_MADE,
    PROGRESS_THROTTLED,
    PROGRESS_IMPOSSIBLE,
};

static enum progress seal(BlockManager *manager, Trouble *trouble)
{
    outbox_seal(manager, trouble->block_id);
    census_postpone(manager, trouble, SETTLE_MS);
    return PROGRESS_MADE;
}

/* Whether a copy could be read now: from a good replica if there is one, else from damaged ones. */
static enum progress check_sources(BlockManager *manager, const Block *block, bool corrupt)
{
    enum progress progress = PROGRESS_IMPOSSIBLE;
    for (size_t i = 0; i < block->replica_count; i++) {
        const DataNode *node = nodes_get(manager, block->replicas[i].node);
        if (node_is_usable(node) && block->replicas[i].corrupt == corrupt) {
            progress = MIN(progress, transfer_has_room(node) ? PROGRESS_MADE : PROGRESS_THROTTLED);
        }
    }
    return progress;
}

/* NULL if no node would do any good. A node with a corrupt replica can be given a new one. */
static DataNode *choose_target(BlockManager *manager, const Trouble *trouble, const Block *block,
                               const Assessment *assessment)
{
    Choice choice = {
        .least_bytes = block->length,
        .for_copy = true,
        .shunned = trouble->failed_target,
        /* While deletion is halted the block may be longer than this metadata knows, so nothing is
         * overwritten. */
        .skip_marked = manager->halt_reason != NULL,
    };
    manager->mark++;
    for (size_t i = 0; i < block->replica_count; i++) {
        DataNode *node = nodes_get(manager, block->replicas[i].node);
        node->mark = manager->mark;
        if (!block->replicas[i].corrupt && node->health != NODE_DEAD) {
            choice.nodes[choice.count++] = node;
        }
    }
    if (assessment->only_for_rack) {
        choice.shunned = NULL;
    }
    DataNode *target = placement_choose(manager, &choice);
    bool is_futile = assessment->only_for_rack && placement_in_one_rack(&choice);
    bool is_crowded = block->replica_count == BLOCK_MAX_REPLICAS;
    return is_futile || is_crowded ? NULL : target;
}

static void start_copy(BlockManager *manager, const Block *block, DataNode *target)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__CopyRange *range = arena_message(arena, &ash__copy_range__descriptor);
    Ash__Copy copy = ASH__COPY__INIT;

    range->length = block->length;
    copy.block = block->id;
    arena_append(arena, &copy, ranges, range);
    locate_source(manager, block, target, arena, &copy);
    transfer_start(manager, target, nodes_get(manager, copy.locations[0]->nodes[0]), &copy,
                   block->length);
}

static enum progress replicate(BlockManager *manager, Trouble *trouble, const Block *block,
                               const Assessment *assessment)
{
    enum progress progress = check_sources(manager, block, assessment->live == 0);
    if (progress != PROGRESS_MADE) {
        return progress;
    }
    DataNode *target = choose_target(manager, trouble, block, assessment);
    if (!target) {
        return PROGRESS_IMPOSSIBLE;
    }
    if (block->state == BLOCK_OPEN) {
        if (trouble->overdue) {
            return seal(manager, trouble);
        }
        trouble->overdue = true;
        census_postpone(manager, trouble, OPEN_BLOCK_GRACE_MS);
        return PROGRESS_MADE;
    }
    if (!transfer_has_room(target)) {
        return PROGRESS_THROTTLED;
    }
    trouble->copying = true;
    census_move(trouble, NULL);
    start_copy(manager, block, target);
    return PROGRESS_MADE;
}

void repair_copy_ended(BlockManager *manager, uint64_t block_id, const DataNode *target, int status)
{
    Trouble *trouble = census_find(manager, block_id);
    if (!trouble) {
        return;
    }
    trouble->copying = false;
    trouble->failures = status == 0 ? 0 : trouble->failures + 1;
    trouble->failed_target = status == 0 ? NULL : target;
    census_postpone(manager, trouble,
                    status == 0 ? SETTLE_MS : manager_backoff_ms(trouble->failures));

    Block block;
    if (trouble->failures == 1 && transfer_blames_source(status) &&
        block_table_get(manager->table, block_id, &block)) {
        verify_good_replicas(manager, &block);
    }
}

/* Drops the holder that is missed least: one that shares its rack, and then the fullest. */
static void drop_one(Choice *holders)
{
    size_t worst = 0;
    bool worst_shares = false;

    for (size_t i = 0; i < holders->count; i++) {
        const DataNode *node = holders->nodes[i];
        bool shares = placement_count_in_rack(holders, node->rack) > 1;
        if (shares > worst_shares ||
            (shares == worst_shares &&
             node->usage->free_bytes < holders->nodes[worst]->usage->free_bytes)) {
            worst = i;
            worst_shares = shares;
        }
    }
    holders->nodes[worst] = holders->nodes[--holders->count];
}

static bool is_confirmed(const DataNode *node)
{
    return node_is_usable(node) && node->reported;
}

/* The replicas that stay are named in each change, so that the loss of one while the change is in
 * the log cancels it. */
static void give_up(BlockManager *manager, const Block *block, const DataNode *node,
                    const Choice *keepers)
{
    /* A dead node cannot be told. If it comes back, its report lists the replica again. */
    Ash__ReplicaChange__Kind kind = node->health == NODE_DEAD ? ASH__REPLICA_CHANGE__KIND__LOST
                                                              : ASH__REPLICA_CHANGE__KIND__DISCARD;
    Ash__ReplicaChange *change = outbox_change(manager, kind, block->id, node);
    for (size_t i = 0; i < keepers->count; i++) {
        arena_append(manager->batch_arena, change, keep, keepers->nodes[i]->id);
    }
}

/* By the rank of its node, which does not depend on the order of the list. */
static uint64_t replica_bit(const Block *block, const DataNode *node)
{
    G_STATIC_ASSERT(BLOCK_MAX_REPLICAS <= 64);
    uint64_t bit = 1;

    for (size_t i = 0; i < block->replica_count; i++) {
        bit <<= block->replicas[i].node < node->id;
    }
    return bit;
}

void repair_replica_is_sound(BlockManager *manager, const Block *block, const DataNode *node)
{
    Trouble *trouble = census_find(manager, block->id);

    if (trouble && census_assess(manager, block).remedy == REMEDY_TRIM) {
        trouble->read_back |= replica_bit(block, node);
        census_review(manager, trouble);
    }
}

/* A replica counts as good on its length alone, though it may have rotted since it was last read.
 * So before a good one is deleted, those that are to stay are read back, one after the other. */
static DataNode *find_unread(const Trouble *trouble, const Block *block, const Choice *keepers)
{
    for (size_t i = 0; i < keepers->count; i++) {
        if (!(trouble->read_back & replica_bit(block, keepers->nodes[i]))) {
            return keepers->nodes[i];
        }
    }
    return NULL;
}

static enum progress read_back(BlockManager *manager, Trouble *trouble, const Block *block,
                               DataNode *node)
{
    if (g_hash_table_size(node->checks) >= TRIM_MAX_CHECKS) {
        return PROGRESS_THROTTLED;
    }
    verify_ask(manager, node, block);
    census_postpone(manager, trouble, SETTLE_MS);
    return PROGRESS_MADE;
}

static enum progress trim(BlockManager *manager, Trouble *trouble, const Block *block,
                          uint32_t wanted)
{
    Choice keepers = {0};
    for (size_t i = 0; i < block->replica_count; i++) {
        DataNode *node = nodes_get(manager, block->replicas[i].node);
        if (!block->replicas[i].corrupt && is_confirmed(node)) {
            keepers.nodes[keepers.count++] = node;
        }
    }
    if (manager->halt_reason || keepers.count < wanted) {
        return PROGRESS_IMPOSSIBLE;
    }
    bool has_surplus = keepers.count > wanted;
    while (keepers.count > wanted) {
        drop_one(&keepers);
    }
    DataNode *unread = has_surplus ? find_unread(trouble, block, &keepers) : NULL;
    if (unread) {
        return read_back(manager, trouble, block, unread);
    }

    enum progress progress = PROGRESS_IMPOSSIBLE;
    for (size_t i = 0; i < block->replica_count; i++) {
        const DataNode *node = nodes_get(manager, block->replicas[i].node);
        bool is_dead = node->health == NODE_DEAD && !block->replicas[i].corrupt;
        if (is_dead || (is_confirmed(node) && !placement_has(&keepers, node))) {
            give_up(manager, block, node, &keepers);
            census_postpone(manager, trouble, SETTLE_MS);
            progress = PROGRESS_MADE;
        }
    }
    return progress;
}

static enum progress treat(BlockManager *manager, Trouble *trouble)
{
    Block block;
    if (!block_table_get(manager->table, trouble->block_id, &block)) {
        return PROGRESS_IMPOSSIBLE;
    }
    Assessment assessment = census_assess(manager, &block);
    switch (assessment.remedy) {
    case REMEDY_SEAL:
        return seal(manager, trouble);
    case REMEDY_COPY:
        return replicate(manager, trouble, &block, &assessment);
    case REMEDY_TRIM:
        return trim(manager, trouble, &block, assessment.wanted);
    default:
        census_review(manager, trouble);
        return PROGRESS_MADE;
    }
}

/* Returns whether the step's bound, rather than the throttle, is what stopped it. */
static bool serve_queue(BlockManager *manager, GQueue *queue)
{
    bool moved = false;
    unsigned waiting = queue->length;

    for (unsigned tries = MIN(waiting, TRIES_PER_STEP); tries > 0; tries--) {
        Trouble *trouble = g_queue_peek_head(queue);
        enum progress progress = treat(manager, trouble);
        if (progress != PROGRESS_MADE) {
            census_move(trouble, progress == PROGRESS_THROTTLED ? queue : &manager->census->parked);
        }
        moved |= progress != PROGRESS_THROTTLED;
    }
    return moved && waiting > TRIES_PER_STEP;
}

bool repair_step(BlockManager *manager)
{
    Census *census = manager->census;
    if (manager->safe_mode || !census->changed) {
        return false;
    }
    census->changed = false;
    for (size_t urgency = 0; urgency < URGENCY_COUNT && !census->changed; urgency++) {
        census->changed = serve_queue(manager, &census->ready[urgency]);
    }
    return census->changed;
}
