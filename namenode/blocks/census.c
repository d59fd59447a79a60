/* census.c - the blocks that are not as wanted, and the counts that `status` shows.
 *
 * A block is assessed when it changes, and when the health of a node that holds it does. Only a new
 * leader, and the coming of a second rack, look at every block. All scans go a step at a time, so
 * in a large cluster the counts trail the loss of many nodes by some seconds. */
#include "namenode/blocks/manager_private.h"

/* A block's replicas, counted. */
typedef struct {
    uint32_t live;    /* Good, on live nodes. */
    uint32_t present; /* Good, on nodes that are not dead. */
    uint32_t dead;    /* Good, on dead nodes. */
    uint32_t corrupt;
    uint32_t live_corrupt;
    bool several_racks; /* Among those present. */
} Tally;

Census *census_new(void)
{
    Census *census = g_new0(Census, 1);
    census->troubles = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    census->timers = g_sequence_new(NULL);
    return census;
}

void census_free(Census *census)
{
    g_queue_clear(&census->scanning);
    g_sequence_free(census->timers);
    g_hash_table_unref(census->troubles);
    g_free(census);
}

static Tally tally_replicas(const BlockManager *manager, const Block *block)
{
    Tally tally = {0};
    GQuark rack = 0;

    for (size_t i = 0; i < block->replica_count; i++) {
        const DataNode *node = nodes_get(manager, block->replicas[i].node);
        if (block->replicas[i].corrupt) {
            tally.corrupt++;
            tally.live_corrupt += node->health == NODE_LIVE;
        } else if (node->health == NODE_DEAD) {
            tally.dead++;
        } else {
            tally.several_racks |= tally.present > 0 && node->rack != rack;
            rack = node->rack;
            tally.present++;
            tally.live += node->health == NODE_LIVE;
        }
    }
    return tally;
}

Assessment census_assess(const BlockManager *manager, const Block *block)
{
    Tally tally = tally_replicas(manager, block);
    uint32_t wanted = block_wanted(block, manager->settings.replication);
    Assessment result = {.wanted = wanted, .live = tally.live, .corrupt = tally.corrupt};

    /* A stale node is expected back, unless the block could not survive one more loss. */
    bool too_few = tally.present < wanted || tally.live < MIN(wanted, 2);
    bool one_rack = wanted > 1 && manager->several_racks && !tally.several_racks;
    bool untidy = tally.live > wanted || tally.dead > 0 || tally.live_corrupt > 0;

    if (block->state == BLOCK_BUILDING) {
        result.wanted = 0;
    } else if (block->state == BLOCK_OPEN && tally.live < block->replica_count) {
        result.remedy = REMEDY_SEAL;
    } else if (too_few) {
        result.remedy = REMEDY_COPY;
    } else if (block->state == BLOCK_SEALED && tally.live >= wanted && untidy) {
        result.remedy = REMEDY_TRIM;
    } else if (one_rack) {
        result.remedy = REMEDY_COPY;
        result.only_for_rack = true;
    }
    return result;
}

static enum urgency urgency_of(const Assessment *assessment)
{
    if (assessment->remedy == REMEDY_TRIM || assessment->only_for_rack) {
        return URGENCY_TIDYING;
    }
    if (assessment->remedy == REMEDY_SEAL || assessment->live <= 1) {
        return URGENCY_LAST_COPY;
    }
    return assessment->live == 2 ? URGENCY_TWO_COPIES : URGENCY_OTHER_COPY;
}

void census_move(Trouble *trouble, GQueue *queue)
{
    if (trouble->queue) {
        g_queue_unlink(trouble->queue, &trouble->link);
    }
    g_clear_pointer(&trouble->timer, g_sequence_remove);
    trouble->queue = queue;
    if (queue) {
        g_queue_push_tail_link(queue, &trouble->link);
    }
}

static int compare_due(gconstpointer left, gconstpointer right, gpointer unused G_GNUC_UNUSED)
{
    const Trouble *a = left;
    const Trouble *b = right;
    return (a->due_ms > b->due_ms) - (a->due_ms < b->due_ms);
}

void census_postpone(BlockManager *manager, Trouble *trouble, uint64_t delay_ms)
{
    census_move(trouble, NULL);
    trouble->due_ms = manager->now_ms + delay_ms;
    trouble->timer = g_sequence_insert_sorted(manager->census->timers, trouble, compare_due, NULL);
}

Trouble *census_find(BlockManager *manager, uint64_t block_id)
{
    return g_hash_table_lookup(manager->census->troubles, &block_id);
}

static void count(Census *census, Trouble *trouble, bool under_replicated, bool missing)
{
    census->under_replicated += under_replicated - trouble->under_replicated;
    census->missing += missing - trouble->missing;
    trouble->under_replicated = under_replicated;
    trouble->missing = missing;
}

static void forget(Census *census, Trouble *trouble)
{
    count(census, trouble, false, false);
    census_move(trouble, NULL);
    g_hash_table_remove(census->troubles, &trouble->block_id);
}

/* With `keep_waiting`, a block that waits for a time goes on doing so. */
static void file_block(BlockManager *manager, const Block *block, bool keep_waiting)
{
    Census *census = manager->census;
    Assessment assessment = census_assess(manager, block);
    bool under_replicated = assessment.live < assessment.wanted;
    Trouble *trouble = census_find(manager, block->id);

    if (assessment.remedy == REMEDY_NONE && !under_replicated && !(trouble && trouble->copying)) {
        if (trouble) {
            forget(census, trouble);
        }
        return;
    }
    if (!trouble) {
        trouble = g_new(Trouble, 1);
        *trouble = (Trouble){.block_id = block->id, .link.data = trouble};
        g_hash_table_insert(census->troubles, &trouble->block_id, trouble);
    }
    count(census, trouble, under_replicated, under_replicated && assessment.live == 0);
    if (trouble->copying || assessment.remedy == REMEDY_NONE) {
        census_move(trouble, NULL);
    } else if (!(keep_waiting && trouble->timer)) {
        census_move(trouble, &census->ready[urgency_of(&assessment)]);
        census->changed = true;
    }
}

static bool have_same_replicas(const Block *a, const Block *b)
{
    for (size_t i = 0; i < a->replica_count; i++) {
        const BlockReplica *other = block_replica(b, a->replicas[i].node);
        if (!other || other->corrupt != a->replicas[i].corrupt) {
            return false;
        }
    }
    return a->replica_count == b->replica_count;
}

void census_block_changed(BlockManager *manager, const Block *before, const Block *after)
{
    Trouble *trouble = before ? census_find(manager, before->id) : NULL;
    bool is_alike =
        before && after && before->state == after->state && have_same_replicas(before, after);

    if (trouble && !is_alike) {
        trouble->read_back = 0;
    }
    if (after) {
        file_block(manager, after, is_alike);
    } else if (trouble) {
        forget(manager->census, trouble);
    }
}

void census_review(BlockManager *manager, Trouble *trouble)
{
    Block block;
    if (block_table_get(manager->table, trouble->block_id, &block)) {
        file_block(manager, &block, false);
    } else {
        forget(manager->census, trouble);
    }
}

void census_wake_parked(BlockManager *manager)
{
    manager->census->to_wake = manager->census->parked.length;
    manager->census->changed = true;
}

void census_scan_node(BlockManager *manager, DataNode *node)
{
    if (!node->scan.active) {
        g_queue_push_tail(&manager->census->scanning, node);
    }
    node->scan = (Scan){.active = true};
}

void census_scan_all(BlockManager *manager)
{
    manager->census->sweep = (Scan){.active = true};
}

/* Over the node's blocks, or all if it is NULL. Returns whether the scan has ended. */
static bool advance(BlockManager *manager, Scan *scan, const DataNode *node, size_t *budget)
{
    for (; scan->active && *budget > 0; --*budget) {
        Block block;
        scan->after = node ? block_table_next_on_node(manager->table, node->id, scan->after)
                           : block_table_next(manager->table, scan->after);
        scan->active = scan->after != 0 && block_table_get(manager->table, scan->after, &block);
        if (scan->active) {
            file_block(manager, &block, false);
        }
    }
    return !scan->active;
}

static Trouble *next_due(BlockManager *manager)
{
    Census *census = manager->census;

    if (!g_sequence_is_empty(census->timers)) {
        Trouble *trouble = g_sequence_get(g_sequence_get_begin_iter(census->timers));
        if (trouble->due_ms <= manager->now_ms) {
            return trouble;
        }
    }
    census->to_wake = MIN(census->to_wake, census->parked.length);
    if (census->to_wake > 0) {
        census->to_wake--;
        return g_queue_peek_head(&census->parked);
    }
    return NULL;
}

bool census_step(BlockManager *manager)
{
    Census *census = manager->census;
    size_t budget = SCAN_STEP_BLOCKS;

    for (DataNode *node; (node = g_queue_peek_head(&census->scanning)) &&
                         advance(manager, &node->scan, node, &budget);) {
        g_queue_pop_head(&census->scanning);
    }
    for (Trouble *trouble; budget > 0 && (trouble = next_due(manager)); budget--) {
        census_review(manager, trouble);
    }
    advance(manager, &census->sweep, NULL, &budget);
    return budget == 0;
}
