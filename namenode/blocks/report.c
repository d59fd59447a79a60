/* report.c - comparing what a node holds with what the table says that it holds.
 *
 * A page was listed some time before it is read. It decides only for blocks that have not changed
 * since its as_of_index. Where a block has, and the two differ, the node is asked about that one
 * replica: a commit may have lengthened it, a copy made it, or a removal been on its way. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"

#define PAGE_MAX_REPLICAS 1024
#define PAGES_MAX_WAITING 64

/* What is left of a page: to find the blocks that it lacks. A wiped node's one page lacks all. */
typedef struct {
    BlockRequest request;
    uint64_t after;
    uint64_t last;
    uint64_t as_of_index;
    size_t next; /* The first id above `after`. */
    size_t count;
    uint64_t ids[];
} Page;

static void judge_unknown(BlockManager *manager, DataNode *node, const Ash__Replica *replica)
{
    if (block_table_issued(manager->table, replica->block)) {
        outbox_remove(manager, node, replica->block, replica->length);
    } else {
        recovery_note_foreign_block(manager, node->name, replica->block);
    }
}

static void mark_short(BlockManager *manager, DataNode *node, const Block *block, uint64_t length)
{
    log_warning("%s has only %" G_GUINT64_FORMAT " of the %" G_GUINT64_FORMAT
                " bytes of block " BLOCK_ID_FORMAT,
                node->name, length, block->length, block->id);
    outbox_change(manager, ASH__REPLICA_CHANGE__KIND__CORRUPT, block->id, node);
}

static void judge_present(BlockManager *manager, DataNode *node, const Ash__Replica *replica,
                          uint64_t as_of_index)
{
    Block block;
    if (!block_table_get(manager->table, replica->block, &block)) {
        judge_unknown(manager, node, replica);
        return;
    }
    const BlockReplica *listed = block_replica(&block, node->id);
    bool whole = replica->length >= block.length;
    if (listed ? whole || listed->corrupt : block.state != BLOCK_SEALED) {
        return;
    }
    if (block.changed_index > as_of_index) {
        /* One that is being written is judged when its writer finishes. */
        if (!replica->writing) {
            verify_ask(manager, node, &block);
        }
    } else if (whole) {
        outbox_change(manager, ASH__REPLICA_CHANGE__KIND__GOOD, block.id, node);
    } else {
        mark_short(manager, node, &block, replica->length);
    }
}

void report_finished_replica(BlockManager *manager, DataNode *node, uint64_t block_id,
                             uint64_t length)
{
    Ash__Replica replica = ASH__REPLICA__INIT;
    replica.block = block_id;
    replica.length = length;

    /* Its length is final, so it can be judged however the block has grown since. If the table does
     * not list it, though, its removal may be on the way. */
    Block block;
    bool listed = block_table_get(manager->table, block_id, &block) &&
                  block_replica(&block, node->id) != NULL;
    judge_present(manager, node, &replica, listed ? UINT64_MAX : 0);
}

static void judge_absent(BlockManager *manager, DataNode *node, uint64_t block_id,
                         uint64_t as_of_index)
{
    Block block;
    /* A replica comes into being with its first write, which an empty block may not have had. */
    if (!block_table_get(manager->table, block_id, &block) || block.length == 0) {
        return;
    }
    if (block.changed_index > as_of_index) {
        verify_ask(manager, node, &block);
    } else {
        outbox_change(manager, ASH__REPLICA_CHANGE__KIND__LOST, block_id, node);
    }
}

/* Returns whether the page is done. */
static bool find_absent(BlockManager *manager, DataNode *node, Page *page, size_t *budget)
{
    for (; *budget > 0; --*budget) {
        uint64_t id = block_table_next_on_node(manager->table, node->id, page->after);
        if (id == 0 || id > page->last) {
            return true;
        }
        page->after = id;
        while (page->next < page->count && page->ids[page->next] < id) {
            page->next++;
        }
        if (page->next == page->count || page->ids[page->next] != id) {
            judge_absent(manager, node, id, page->as_of_index);
        }
    }
    return false;
}

bool report_step(BlockManager *manager)
{
    size_t budget = SCAN_STEP_BLOCKS;
    DataNode *node;

    while ((node = g_queue_peek_head(&manager->reporting)) &&
           find_absent(manager, node, g_queue_peek_head(&node->pages), &budget)) {
        g_autofree Page *page = g_queue_pop_head(&node->pages);
        if (g_queue_is_empty(&node->pages)) {
            g_queue_pop_head(&manager->reporting);
        }
        if (page->last == UINT64_MAX) {
            node->reported = true;
            nodes_check_safe_mode(manager);
            census_wake_parked(manager);
        }
        manager->hooks.reply(manager->hooks.context, &page->request, 0, NULL);
    }
    return node != NULL;
}

void report_abandon(BlockManager *manager, DataNode *node)
{
    g_queue_remove(&manager->reporting, node);
    g_queue_clear_full(&node->pages, g_free);
    node->reported = false;
    node->next_first = 0;
}

static bool is_well_formed(const DataNode *node, const Ash__BlockReport *message)
{
    if ((message->first > 1 && message->first != node->next_first) ||
        message->first > message->last || message->n_replicas > PAGE_MAX_REPLICAS) {
        return false;
    }
    for (size_t i = 0; i < message->n_replicas; i++) {
        uint64_t id = message->replicas[i]->block;
        if (id < message->first || id > message->last ||
            (i > 0 && id <= message->replicas[i - 1]->block)) {
            return false;
        }
    }
    return true;
}

void block_manager_report(BlockManager *manager, const BlockRequest *request,
                          const Ash__BlockReport *message, uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    DataNode *node = nodes_sender(manager, request);
    if (!node) {
        return;
    }
    if (!is_well_formed(node, message) || node->pages.length == PAGES_MAX_WAITING) {
        manager_refuse(manager, request, EINVAL,
                       "a report's pages follow one another, at most %d unanswered, each with at "
                       "most %d replicas in the order of their ids",
                       PAGES_MAX_WAITING, PAGE_MAX_REPLICAS);
        return;
    }
    node->next_first = message->last + 1;

    Page *page = g_malloc(sizeof *page + message->n_replicas * sizeof *page->ids);
    *page = (Page){
        .request = *request,
        .after = MAX(message->first, 1) - 1,
        .last = message->last,
        /* During a halt, a node counts in the entries of another history. */
        .as_of_index = manager->halt_reason ? 0 : message->as_of_index,
        .count = message->n_replicas,
    };
    for (size_t i = 0; i < message->n_replicas; i++) {
        page->ids[i] = message->replicas[i]->block;
        judge_present(manager, node, message->replicas[i], page->as_of_index);
    }
    if (g_queue_is_empty(&node->pages)) {
        g_queue_push_tail(&manager->reporting, node);
    }
    g_queue_push_tail(&node->pages, page);
}
