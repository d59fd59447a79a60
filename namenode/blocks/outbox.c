/* outbox.c - everything that the manager sends: proposals to the log, and commands to nodes.
 * Every removal passes through here, which is where safe mode and a halt stop it. */
#include "namenode/blocks/manager_private.h"

#define BATCH_MAX_CHANGES 1024

/* Beyond this, a node's garbage is left for another report to find. */
#define REMOVALS_MAX 65536

/* How long a node is given to delete replicas, beyond the wait for its next heartbeat. */
#define REMOVAL_MS 1000

/* A store that has failed finds nothing, which would make every replica look like garbage. */
static bool store_is_sound(BlockManager *manager)
{
    return store_check(state_store(manager->state), NULL) == 0;
}

static void propose(BlockManager *manager, Ash__Operation *operation)
{
    if (store_is_sound(manager)) {
        manager->hooks.propose(manager->hooks.context, operation);
    }
}

static Ash__Operation wrap(Ash__BlockOperation *block)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    operation.kind_case = ASH__OPERATION__KIND_BLOCK;
    operation.block = block;
    return operation;
}

static void flush_batch(BlockManager *manager)
{
    if (manager->batch) {
        Ash__Operation operation = wrap(g_steal_pointer(&manager->batch));
        propose(manager, &operation);
        arena_reset(manager->batch_arena);
    }
}

void outbox_propose(BlockManager *manager, Ash__Operation *operation)
{
    flush_batch(manager);
    propose(manager, operation);
}

void outbox_propose_block(BlockManager *manager, Ash__BlockOperation *block)
{
    Ash__Operation operation = wrap(block);
    outbox_propose(manager, &operation);
}

Ash__BlockOperation *outbox_batch(BlockManager *manager)
{
    const Ash__BlockOperation *batch = manager->batch;
    if (batch && batch->n_replicas + batch->n_seal + batch->n_reviewed >= BATCH_MAX_CHANGES) {
        flush_batch(manager);
    }
    if (!manager->batch) {
        manager->batch = arena_message(manager->batch_arena, &ash__block_operation__descriptor);
    }
    return manager->batch;
}

Ash__ReplicaChange *outbox_change(BlockManager *manager, Ash__ReplicaChange__Kind kind,
                                  uint64_t block_id, const DataNode *node)
{
    Ash__BlockOperation *batch = outbox_batch(manager);
    Ash__ReplicaChange *change =
        arena_message(manager->batch_arena, &ash__replica_change__descriptor);
    change->kind = kind;
    change->block = block_id;
    change->node = node->id;
    arena_append(manager->batch_arena, batch, replicas, change);
    return change;
}

void outbox_seal(BlockManager *manager, uint64_t block_id)
{
    Ash__BlockOperation *batch = outbox_batch(manager);
    arena_append(manager->batch_arena, batch, seal, block_id);
}

void outbox_remove(BlockManager *manager, DataNode *node, uint64_t block_id, uint64_t length)
{
    if (node->link == 0 || manager->halt_reason) {
        return;
    }
    if (node->to_remove->len == REMOVALS_MAX) {
        node->wants_report = true;
        return;
    }
    g_array_append_val(node->to_remove, block_id);
    manager->has_commands = true;
    if (length > 0) {
        manager->freeing_until_ms = manager->now_ms + manager->settings.heartbeat_ms + REMOVAL_MS;
    }
}

Ash__Position *outbox_position(BlockManager *manager, DataNode *node)
{
    /* During a halt a node is told only what it knows. If it learned of this history, it would
     * take the right metadata for old in its turn. */
    if (!manager->halt_reason || node->seen.term == 0) {
        node->seen.epoch = block_table_epoch(manager->table);
        node->seen.term = manager->term;
        node->seen.index = block_table_index(manager->table);
    }
    return &node->seen;
}

void outbox_command(BlockManager *manager, DataNode *node, Ash__Copy *copy)
{
    if (manager->halt_reason) {
        g_array_set_size(node->to_remove, 0);
    }
    Ash__Commands commands = ASH__COMMANDS__INIT;
    commands.n_remove = manager->safe_mode ? 0 : node->to_remove->len;
    commands.remove = (uint64_t *)node->to_remove->data;
    commands.n_copies = copy ? 1 : 0;
    commands.copies = &copy;
    commands.n_verify = node->to_verify->len;
    commands.verify = (uint64_t *)node->to_verify->data;
    if (commands.n_remove + commands.n_copies + commands.n_verify == 0) {
        return;
    }
    commands.position = outbox_position(manager, node);
    if (store_is_sound(manager)) {
        manager->hooks.command(manager->hooks.context, node->link, &commands);
    }
    g_array_set_size(node->to_remove, node->to_remove->len - commands.n_remove);
    g_array_set_size(node->to_verify, 0);
}

void outbox_flush(BlockManager *manager)
{
    flush_batch(manager);
    if (manager->has_commands) {
        manager->has_commands = false;
        for (size_t i = 0; i < manager->nodes->len; i++) {
            outbox_command(manager, manager->nodes->pdata[i], NULL);
        }
    }
}
