/* compaction.c - when to look for blocks and files worth rewriting, and how fast to go.
 *
 * A pass goes over the fragmented files, and then over the blocks that have been sealed or have
 * lost bytes since they were last looked at. Both lists are in the store, so a new leader carries
 * on. Files come first because rewriting them kills the blocks that they were scattered over.
 * One block is written at a time. A pass is hurried, with no pauses, on request or for room. */
#include "common/units.h"
#include "namenode/blocks/rewrite.h"

/* Long enough for a burst of deletions to end before its blocks are copied. */
#define PASS_INTERVAL_MS 20000

/* Extents looked at in one step. A block or a file counts as some too. */
#define STEP_EXTENTS 4096
#define ITEM_EXTENTS 8

/* Each rewrite is followed by a pause that holds the average below this. */
#define PACE_BYTES_PER_MS (32 * KIB)

/* How long COMPACT waits for the pass to end before it answers that there is work left. */
#define REQUEST_WAIT_MS 2000
#define REQUESTS_MAX 64

enum phase {
    PHASE_IDLE,
    PHASE_FILES,
    PHASE_BLOCKS,
    PHASE_ENDING,
};

typedef struct {
    BlockRequest request;
    uint64_t deadline_ms;
} Asker;

struct Compaction {
    enum phase phase;
    uint64_t after;   /* The last inode or block that the phase has reached. */
    StateExtent file; /* How far it is in that inode; `ino` is 0 when done with it. */
    Plan *plan;
    Rewrite *rewrite;
    uint64_t rewrite_bytes;

    uint64_t next_step_ms;
    uint64_t retry_ms; /* Not even a hurried pass goes on before this. */
    unsigned failures;
    bool hurried;
    bool found_work; /* In this pass. */
    bool has_news;   /* Some block has lost bytes since this pass began. */
    GQueue askers;
};

Compaction *compaction_new(uint64_t now_ms)
{
    Compaction *compaction = g_new(Compaction, 1);
    *compaction = (Compaction){
        .plan = plan_new(),
        .next_step_ms = now_ms + PASS_INTERVAL_MS,
        .has_news = true,
    };
    return compaction;
}

void compaction_free(Compaction *compaction)
{
    g_queue_clear_full(&compaction->askers, g_free);
    g_clear_pointer(&compaction->rewrite, rewrite_free);
    plan_free(compaction->plan);
    g_free(compaction);
}

void compaction_block_changed(BlockManager *manager, const Block *before, const Block *after)
{
    Compaction *compaction = manager->compaction;
    compaction->has_news |= block_needs_review(before, after) && block_live_bytes(after) > 0;
    if (compaction->rewrite) {
        rewrite_block_changed(compaction->rewrite, before, after);
    }
}

bool compaction_copy_ended(BlockManager *manager, uint64_t block_id, int status)
{
    Rewrite *rewrite = manager->compaction->rewrite;
    return rewrite && rewrite_copy_ended(rewrite, block_id, status);
}

static void enter(Compaction *compaction, enum phase phase)
{
    compaction->phase = phase;
    compaction->after = 0;
    compaction->file = (StateExtent){0};
}

static void start_pass(Compaction *compaction)
{
    plan_free(compaction->plan);
    compaction->plan = plan_new();
    compaction->found_work = compaction->rewrite != NULL;
    compaction->has_news = false;
    enter(compaction, PHASE_FILES);
}

static void hurry(Compaction *compaction)
{
    if (!compaction->hurried) {
        compaction->hurried = true;
        start_pass(compaction);
    }
}

bool compaction_make_room(BlockManager *manager)
{
    Compaction *compaction = manager->compaction;
    if (manager->now_ms < compaction->retry_ms || compaction->failures > 1) {
        return false;
    }
    if (compaction->has_news || compaction->phase != PHASE_IDLE) {
        hurry(compaction);
    }
    return compaction->hurried;
}

void block_manager_compact(BlockManager *manager, const BlockRequest *request, uint64_t now_ms)
{
    Compaction *compaction = manager->compaction;

    manager_advance(manager, now_ms);
    if (manager->halt_reason) {
        manager_refuse(manager, request, ECANCELED, "compaction is halted: %s",
                       manager->halt_reason);
    } else if (compaction->askers.length == REQUESTS_MAX) {
        manager_refuse(manager, request, EBUSY, "%d requests to compact are waiting already",
                       REQUESTS_MAX);
    } else {
        Asker asker = {*request, manager->now_ms + REQUEST_WAIT_MS};
        g_queue_push_tail(&compaction->askers, g_memdup2(&asker, sizeof asker));
        hurry(compaction);
    }
}

/* Answers those whose wait ends by `until_ms`. */
static void answer_askers(BlockManager *manager, uint64_t until_ms, bool busy)
{
    GQueue *askers = &manager->compaction->askers;
    Ash__CompactReply reply = ASH__COMPACT_REPLY__INIT;

    reply.busy = busy;
    while (askers->head && ((Asker *)askers->head->data)->deadline_ms <= until_ms) {
        g_autofree Asker *asker = g_queue_pop_head(askers);
        manager->hooks.reply(manager->hooks.context, &asker->request, 0, &reply.base);
    }
}

static void carry_out_plan(BlockManager *manager)
{
    Compaction *compaction = manager->compaction;
    if (compaction->plan->length > 0) {
        compaction->found_work = true;
        compaction->rewrite_bytes = compaction->plan->length;
        compaction->rewrite = rewrite_start(manager, compaction->plan);
        compaction->plan = plan_new();
    }
}

static void look_at_file(BlockManager *manager, int64_t *budget)
{
    Compaction *compaction = manager->compaction;

    if (compaction->file.ino == 0) {
        compaction->after = state_next_fragmented(manager->state, compaction->after);
        compaction->file = (StateExtent){.ino = compaction->after};
    }
    if (compaction->file.ino == 0) {
        carry_out_plan(manager);
        enter(compaction, PHASE_BLOCKS);
    } else if (!plan_add_fragments(manager, compaction->plan, &compaction->file, budget)) {
        carry_out_plan(manager);
    }
}

static void mark_reviewed(BlockManager *manager, const Block *block)
{
    Ash__BlockOperation *batch = outbox_batch(manager);
    Ash__BlockReviewed *reviewed =
        arena_message(manager->batch_arena, &ash__block_reviewed__descriptor);
    reviewed->block = block->id;
    reviewed->live_bytes = block_live_bytes(block);
    arena_append(manager->batch_arena, batch, reviewed, reviewed);
}

static void look_at_block(BlockManager *manager, int64_t *budget)
{
    Compaction *compaction = manager->compaction;
    uint64_t id = block_table_next_to_review(manager->table, compaction->after);
    Block block;

    if (id == 0 || !block_table_get(manager->table, id, &block)) {
        carry_out_plan(manager);
        enter(compaction, PHASE_ENDING);
        return;
    }
    enum plan_result result = plan_add_block(manager, compaction->plan, &block, budget);
    if (result == PLAN_FULL) {
        carry_out_plan(manager);
        return;
    }
    if (result == PLAN_NO_GAIN) {
        mark_reviewed(manager, &block);
    }
    compaction->after = id;
}

static void end_pass(BlockManager *manager)
{
    Compaction *compaction = manager->compaction;

    answer_askers(manager, UINT64_MAX, compaction->found_work);
    if (!compaction->found_work) {
        compaction->failures = 0;
    }
    compaction->hurried = false;
    compaction->next_step_ms = manager->now_ms + PASS_INTERVAL_MS;
    enter(compaction, PHASE_IDLE);
}

/* Returns whether it is still running. */
static bool follow_rewrite(BlockManager *manager)
{
    Compaction *compaction = manager->compaction;
    enum rewrite_result result = rewrite_step(manager, compaction->rewrite);

    if (result == REWRITE_RUNNING) {
        return true;
    }
    g_clear_pointer(&compaction->rewrite, rewrite_free);
    compaction->next_step_ms = manager->now_ms + compaction->rewrite_bytes / PACE_BYTES_PER_MS;
    compaction->has_news = true;
    if (result == REWRITE_FAILED) {
        compaction->retry_ms = manager->now_ms + manager_backoff_ms(++compaction->failures);
    } else {
        compaction->failures = 0;
    }
    return false;
}

bool compaction_step(BlockManager *manager)
{
    Compaction *compaction = manager->compaction;

    answer_askers(manager, manager->now_ms, true);
    if ((compaction->rewrite && follow_rewrite(manager)) || manager->safe_mode ||
        manager->halt_reason || manager->now_ms < compaction->retry_ms ||
        (!compaction->hurried && manager->now_ms < compaction->next_step_ms)) {
        return false;
    }
    compaction->next_step_ms = manager->now_ms + BLOCK_TICK_MS;
    if (compaction->phase == PHASE_IDLE) {
        start_pass(compaction);
    }
    for (int64_t budget = STEP_EXTENTS; budget > 0 && !compaction->rewrite;
         budget -= ITEM_EXTENTS) {
        if (compaction->phase == PHASE_FILES) {
            look_at_file(manager, &budget);
        } else if (compaction->phase == PHASE_BLOCKS) {
            look_at_block(manager, &budget);
        } else {
            end_pass(manager);
            break;
        }
    }
    return compaction->hurried && !compaction->rewrite;
}
