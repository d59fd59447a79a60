/* manager.c - the manager's life, its clock, and the tick that drives its parts. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"

/* A gap this long between calls means that the NameNode stood still, not that the nodes did. */
#define PAUSE_MS 2000

#define BACKOFF_FIRST_MS UINT64_C(500)
#define BACKOFF_MAX_DOUBLINGS 7u

/* Adds to, or with a sign of -1 takes from, what each of its nodes has promised the block. */
static void count_promise(BlockManager *manager, const Block *block, int sign)
{
    if (!block || block->state != BLOCK_OPEN) {
        return;
    }
    for (size_t i = 0; i < block->replica_count; i++) {
        nodes_get(manager, block->replicas[i].node)->promised_bytes +=
            sign * (int64_t)(block->limit_bytes - block->length);
    }
}

static void on_block_changed(void *context, const Block *before, const Block *after)
{
    BlockManager *manager = context;
    count_promise(manager, before, -1);
    count_promise(manager, after, 1);
    census_block_changed(manager, before, after);
    compaction_block_changed(manager, before, after);
}

static void on_replica_discarded(void *context, const Block *block, uint32_t id)
{
    DataNode *node = nodes_get(context, id);
    verify_cancel(node, block->id);
    outbox_remove(context, node, block->id, block->length);
}

static void on_node_enrolled(void *context, uint32_t id, const Ash__EnrolNode *record)
{
    nodes_enrolled(context, id, record);
    register_applied(context, nodes_get(context, id));
}

static void count_open_blocks(BlockManager *manager)
{
    g_autoptr(GArray) open = block_table_open_blocks(manager->table);
    for (size_t i = 0; i < open->len; i++) {
        Block block;
        if (block_table_get(manager->table, g_array_index(open, uint64_t, i), &block)) {
            count_promise(manager, &block, 1);
        }
    }
}

static TokenKey *load_token_key(State *state)
{
    /* The key can be absent only if the store has failed, and then nothing is sent. */
    static const uint8_t unused[TOKEN_SECRET_BYTES];
    StoreBytes secret = state_token_key(state);
    g_assert(secret.size == TOKEN_SECRET_BYTES || store_check(state_store(state), NULL) < 0);
    return token_key_new(secret.size == TOKEN_SECRET_BYTES ? secret.data : unused);
}

BlockManager *block_manager_new(State *state, const Settings *settings, const BlockHooks *hooks,
                                const BlockLeadership *leadership, uint64_t now_ms)
{
    BlockManager *manager = g_new(BlockManager, 1);
    *manager = (BlockManager){
        .state = state,
        .table = state_blocks(state),
        .settings = *settings,
        .hooks = *hooks,
        .term = leadership->term,
        .random = g_rand_new_with_seed(leadership->seed),
        .token_key = load_token_key(state),
        .now_ms = now_ms,
        .started_ms = now_ms,
        .started_token_ms = leadership->token_clock_ms,
        .safe_mode = true,
        .halt_reason = block_table_halt_reason(state_blocks(state)),
        .foreign_epochs = g_hash_table_new(NULL, NULL),
        .highest_term = leadership->term,
        .batch_arena = arena_new(),
        .census = census_new(),
        .compaction = compaction_new(now_ms),
    };
    if (manager->halt_reason) {
        log_error("deletion is halted: %s", manager->halt_reason);
    }
    nodes_load(manager);
    count_open_blocks(manager);
    census_scan_all(manager);

    BlockObserver observer = {manager, on_block_changed, on_replica_discarded, on_node_enrolled};
    block_table_observe(manager->table, &observer);
    return manager;
}

void block_manager_free(BlockManager *manager)
{
    block_table_observe(manager->table, NULL);
    register_drop_waiting(manager);
    verify_drop_waiters(manager);
    nodes_unload(manager);
    compaction_free(manager->compaction);
    census_free(manager->census);
    arena_free(manager->batch_arena);
    token_key_free(manager->token_key);
    g_rand_free(manager->random);
    g_hash_table_unref(manager->foreign_epochs);
    g_free(manager->halt_reason);
    g_free(manager);
}

void manager_advance(BlockManager *manager, uint64_t now_ms)
{
    uint64_t gap_ms = now_ms > manager->now_ms ? now_ms - manager->now_ms : 0;

    manager->now_ms += gap_ms;
    if (gap_ms >= PAUSE_MS) {
        nodes_excuse_silence(manager, gap_ms);
    }
    if (manager->now_ms >= manager->next_health_ms) {
        nodes_check_health(manager);
    }
}

bool block_manager_tick(BlockManager *manager, uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    if (manager->now_ms >= manager->next_chores_ms) {
        manager->next_chores_ms = manager->now_ms + BLOCK_TICK_MS;
        manager->verdicts_changed = true;
        manager->census->changed = true;
        transfer_expire(manager);
        verify_remind(manager);
    }
    register_welcome_applied(manager);
    verify_answer_waiters(manager);

    bool more = report_step(manager);
    more |= census_step(manager);
    more |= repair_step(manager);
    more |= compaction_step(manager);
    outbox_flush(manager);
    return more;
}

uint64_t manager_token_clock(const BlockManager *manager, uint64_t now_ms)
{
    return manager->started_token_ms + (now_ms - manager->started_ms);
}

uint64_t manager_backoff_ms(unsigned failures)
{
    return BACKOFF_FIRST_MS << MIN(failures - 1, BACKOFF_MAX_DOUBLINGS);
}

void manager_refuse(BlockManager *manager, const BlockRequest *request, int status,
                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    Ash__Failure failure = ASH__FAILURE__INIT;
    failure.text = text;
    manager->hooks.reply(manager->hooks.context, request, status, &failure.base);
}
