/* verify.c - having replicas read back, and what follows from the verdicts.
 *
 * Only a node's own verdict marks its replica corrupt; a reader's word merely prompts one. Only a
 * new copy clears the mark, since a disk that has once given wrong bytes is not to be trusted. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"

#define CHECKS_MAX_PER_NODE 65536
#define HEALTH_MAX_BLOCKS 1024
#define HEALTH_MAX_WAITERS 64

typedef struct {
    uint64_t block_id;
    uint64_t length; /* Committed when it was asked for. An open block may grow meanwhile. */
} Check;

/* A replica that a BLOCK_HEALTH request wants a verdict on. */
typedef struct {
    size_t block; /* Its place in the request. */
    const DataNode *node;
    bool judged;
    bool bad;
} Question;

typedef struct {
    BlockRequest request;
    uint64_t deadline_ms;
    GArray *questions;
    size_t count;
    uint64_t blocks[];
} Waiter;

void verify_ask(BlockManager *manager, DataNode *node, const Block *block)
{
    if (node->link == 0 || g_hash_table_contains(node->checks, &block->id)) {
        return;
    }
    if (g_hash_table_size(node->checks) == CHECKS_MAX_PER_NODE) {
        node->wants_report = true;
        return;
    }
    Check *check = g_new(Check, 1);
    *check = (Check){.block_id = block->id, .length = block->length};
    g_hash_table_insert(node->checks, &check->block_id, check);
    g_array_append_val(node->to_verify, block->id);
    manager->has_commands = true;
}

static void verify_others(BlockManager *manager, const Block *block, const DataNode *except)
{
    for (size_t i = 0; i < block->replica_count && block->length > 0; i++) {
        DataNode *node = nodes_get(manager, block->replicas[i].node);
        if (!block->replicas[i].corrupt && node != except) {
            verify_ask(manager, node, block);
        }
    }
}

void verify_good_replicas(BlockManager *manager, const Block *block)
{
    verify_others(manager, block, NULL);
}

void verify_cancel(DataNode *node, uint64_t block_id)
{
    g_hash_table_remove(node->checks, &block_id);
}

void verify_abandon(BlockManager *manager, DataNode *node)
{
    g_hash_table_remove_all(node->checks);
    g_array_set_size(node->to_verify, 0);
    manager->verdicts_changed = true;
}

/* A node gives no verdict if it cannot open the replica, say for want of descriptors. */
void verify_remind(BlockManager *manager)
{
    for (size_t i = 0; i < manager->nodes->len; i++) {
        DataNode *node = manager->nodes->pdata[i];
        GHashTableIter owed;
        gpointer block_id;

        if (g_hash_table_size(node->checks) > 0 &&
            manager->now_ms - node->checked_ms < manager->settings.io_timeout_ms) {
            continue;
        }
        node->checked_ms = manager->now_ms;
        g_hash_table_iter_init(&owed, node->checks);
        while (g_hash_table_iter_next(&owed, &block_id, NULL)) {
            g_array_append_vals(node->to_verify, block_id, 1);
            manager->has_commands = true;
        }
    }
}

void block_manager_suspect(BlockManager *manager, const Ash__BadReplica *replica, uint64_t now_ms)
{
    Block block;

    manager_advance(manager, now_ms);
    if (block_table_get(manager->table, replica->block, &block) && block.length > 0) {
        const BlockReplica *listed = block_replica(&block, replica->node);
        if (listed && !listed->corrupt) {
            verify_ask(manager, nodes_get(manager, listed->node), &block);
        }
    }
}

static void tell_waiters(BlockManager *manager, const DataNode *node, uint64_t block_id, bool bad)
{
    for (GList *item = manager->health_waiters.head; item; item = item->next) {
        Waiter *waiter = item->data;
        for (size_t i = 0; i < waiter->questions->len; i++) {
            Question *question = &g_array_index(waiter->questions, Question, i);
            if (question->node == node && waiter->blocks[question->block] == block_id) {
                question->judged = true;
                question->bad |= bad;
            }
        }
    }
    manager->verdicts_changed = true;
}

/* Returns whether the replica is bad. `check` is NULL if the node came across damage by itself. */
static bool act_on_verdict(BlockManager *manager, DataNode *node, const Block *block,
                           const Check *check, uint64_t good_bytes)
{
    const BlockReplica *listed = block_replica(block, node->id);

    if (good_bytes < (check ? check->length : block->length)) {
        if (listed ? !listed->corrupt : good_bytes > 0) {
            log_warning("%s has a damaged replica of block " BLOCK_ID_FORMAT
                        ", from byte %" G_GUINT64_FORMAT,
                        node->name, block->id, good_bytes);
            outbox_change(manager, ASH__REPLICA_CHANGE__KIND__CORRUPT, block->id, node);
            /* The others now matter more, and a copy reads only one of them. */
            verify_others(manager, block, node);
        }
        return true;
    }
    if (!check && block->state == BLOCK_OPEN) {
        /* The damage lies past the committed length, which must not reach it. */
        outbox_seal(manager, block->id);
    } else if (check && !listed && block->state == BLOCK_SEALED && good_bytes >= block->length) {
        outbox_change(manager, ASH__REPLICA_CHANGE__KIND__GOOD, block->id, node);
    } else if (check && listed) {
        repair_replica_is_sound(manager, block, node);
    }
    return false;
}

void verify_judge(BlockManager *manager, DataNode *node, const Ash__Verdict *verdict)
{
    const Check *check = g_hash_table_lookup(node->checks, &verdict->block);
    Block block;
    bool bad = false;

    if (block_table_get(manager->table, verdict->block, &block)) {
        bad = act_on_verdict(manager, node, &block, check, verdict->good_bytes);
    }
    g_hash_table_remove(node->checks, &verdict->block);
    node->checked_ms = manager->now_ms;
    tell_waiters(manager, node, verdict->block, bad);
    manager->census->changed = true; /* A trim may be waiting for the node to have time. */
}

static void waiter_free(gpointer pointer)
{
    Waiter *waiter = pointer;
    g_array_unref(waiter->questions);
    g_free(waiter);
}

void verify_drop_waiters(BlockManager *manager)
{
    g_queue_clear_full(&manager->health_waiters, waiter_free);
}

/* The questions are this block's. Their verdicts count although the log may not have them yet. */
static void describe(BlockManager *manager, const Question *questions, size_t count,
                     Ash__BlockHealth *health)
{
    Block block;
    if (!block_table_get(manager->table, health->block, &block)) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const BlockReplica *listed = block_replica(&block, questions[i].node->id);
        if (listed && questions[i].bad) {
            block.replicas[listed - block.replicas].corrupt = true;
        }
        health->unverified += listed && !questions[i].judged;
    }
    Assessment assessment = census_assess(manager, &block);
    health->wanted = assessment.wanted;
    health->live = assessment.live;
    health->corrupt = assessment.corrupt;
}

static void answer(BlockManager *manager, const Waiter *waiter)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__BlockHealthReply reply = ASH__BLOCK_HEALTH_REPLY__INIT;
    const Question *questions = (const Question *)waiter->questions->data;
    size_t end = 0;

    for (size_t i = 0; i < waiter->count; i++) {
        size_t start = end;
        while (end < waiter->questions->len && questions[end].block == i) {
            end++;
        }
        Ash__BlockHealth *health = arena_message(arena, &ash__block_health__descriptor);
        health->block = waiter->blocks[i];
        describe(manager, questions + start, end - start, health);
        arena_append(arena, &reply, blocks, health);
    }
    manager->hooks.reply(manager->hooks.context, &waiter->request, 0, &reply.base);
}

static bool awaits_verdicts(const Waiter *waiter)
{
    for (size_t i = 0; i < waiter->questions->len; i++) {
        const Question *question = &g_array_index(waiter->questions, Question, i);
        if (!question->judged && question->node->health == NODE_LIVE &&
            g_hash_table_contains(question->node->checks, &waiter->blocks[question->block])) {
            return true;
        }
    }
    return false;
}

void verify_answer_waiters(BlockManager *manager)
{
    if (!manager->verdicts_changed) {
        return;
    }
    manager->verdicts_changed = false;
    for (size_t left = manager->health_waiters.length; left > 0; left--) {
        Waiter *waiter = g_queue_pop_head(&manager->health_waiters);
        if (manager->now_ms < waiter->deadline_ms && awaits_verdicts(waiter)) {
            g_queue_push_tail(&manager->health_waiters, waiter);
        } else {
            answer(manager, waiter);
            waiter_free(waiter);
        }
    }
}

static void ask_about(BlockManager *manager, Waiter *waiter, size_t place)
{
    Block block;
    if (!block_table_get(manager->table, waiter->blocks[place], &block) || block.length == 0) {
        return;
    }
    for (size_t i = 0; i < block.replica_count; i++) {
        DataNode *node = nodes_get(manager, block.replicas[i].node);
        if (!block.replicas[i].corrupt && node->health == NODE_LIVE) {
            Question question = {.block = place, .node = node};
            g_array_append_val(waiter->questions, question);
            verify_ask(manager, node, &block);
        }
    }
}

void block_manager_block_health(BlockManager *manager, const BlockRequest *request,
                                const Ash__BlockHealthRequest *message, uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    if (message->n_blocks > HEALTH_MAX_BLOCKS) {
        manager_refuse(manager, request, EINVAL, "ask about at most %d blocks at a time",
                       HEALTH_MAX_BLOCKS);
        return;
    }
    if (manager->health_waiters.length >= HEALTH_MAX_WAITERS && message->verify) {
        manager_refuse(manager, request, EBUSY, "%d verifications are running; try again later",
                       HEALTH_MAX_WAITERS);
        return;
    }
    Waiter *waiter = g_malloc(sizeof *waiter + message->n_blocks * sizeof *waiter->blocks);
    *waiter = (Waiter){
        .request = *request,
        .deadline_ms = manager->now_ms + manager->settings.io_timeout_ms,
        .questions = g_array_sized_new(false, false, sizeof(Question), 1),
        .count = message->n_blocks,
    };
    for (size_t i = 0; i < waiter->count; i++) {
        waiter->blocks[i] = message->blocks[i];
        if (message->verify) {
            ask_about(manager, waiter, i);
        }
    }
    g_queue_push_tail(&manager->health_waiters, waiter);
    manager->verdicts_changed = true;
}
