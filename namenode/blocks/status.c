/* status.c - the figures that operators and statfs see. */
#include "namenode/blocks/manager_private.h"

static Ash__Usage *describe_usage(const Ash__Usage *usage, Arena *arena)
{
    Ash__Usage *copy = arena_message(arena, &ash__usage__descriptor);
    if (usage) {
        copy->capacity_bytes = usage->capacity_bytes;
        copy->used_bytes = usage->used_bytes;
        copy->free_bytes = usage->free_bytes;
        copy->largest_free_bytes = usage->largest_free_bytes;
        copy->reserve_bytes = usage->reserve_bytes;
        copy->local_read_bytes = usage->local_read_bytes;
        copy->remote_read_bytes = usage->remote_read_bytes;
        for (size_t i = 0; i < usage->n_problems; i++) {
            arena_append(arena, copy, problems, arena_string(arena, usage->problems[i]));
        }
    }
    return copy;
}

void block_manager_status(BlockManager *manager, Arena *arena, Ash__ClusterStatus *status,
                          uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    census_step(manager);

    status->safe_mode = manager->safe_mode;
    status->deletion_halted = manager->halt_reason != NULL;
    if (manager->halt_reason) {
        status->halt_reason = arena_string(arena, manager->halt_reason);
    }
    status->blocks = block_table_count(manager->table);
    status->under_replicated = manager->census->under_replicated;
    status->missing = manager->census->missing;

    for (size_t i = 0; i < manager->nodes->len; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        Ash__DataNodeStatus *row = arena_message(arena, &ash__data_node_status__descriptor);
        row->node = node_describe(node, arena);
        row->state = arena_string(arena, node_health_name(node->health));
        row->usage = describe_usage(node->usage, arena);
        row->replicas = block_table_count_on_node(manager->table, node->id);
        row->silent_ms = manager->now_ms - node->heard_ms;
        arena_append(arena, status, datanodes, row);
    }
}

void block_manager_space(BlockManager *manager, Ash__Space *space, uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    space->capacity_bytes = 0;
    space->free_bytes = 0;
    for (size_t i = 0; i < manager->nodes->len; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        if (node->health == NODE_LIVE && node->usage) {
            space->capacity_bytes += node->usage->capacity_bytes;
            space->free_bytes += node->usage->free_bytes;
        }
    }
}
