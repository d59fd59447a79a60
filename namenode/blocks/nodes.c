/* nodes.c - the DataNodes as this leader sees them: live, stale or dead, and connected or not.
 *
 * Silence counts from the start of the leadership, so a new leader gives every node its full time.
 * Safe mode lasts until each node has reported or gone stale, since any of them may yet show that
 * this metadata is old. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"

static void node_free(gpointer pointer)
{
    DataNode *node = pointer;
    g_queue_clear_full(&node->incoming, g_free);
    g_queue_clear_full(&node->pages, g_free);
    g_hash_table_unref(node->checks);
    g_array_unref(node->to_verify);
    g_array_unref(node->to_remove);
    if (node->usage) {
        ash__usage__free_unpacked(node->usage, NULL);
    }
    g_free(node->address);
    g_free(node->name);
    g_free(node);
}

static DataNode *add_node(BlockManager *manager, const char *name)
{
    DataNode *node = g_new(DataNode, 1);
    *node = (DataNode){
        .id = manager->nodes->len + 1,
        .name = g_strdup(name),
        .heard_ms = manager->now_ms,
        .to_remove = g_array_new(false, false, sizeof(uint64_t)),
        .to_verify = g_array_new(false, false, sizeof(uint64_t)),
        .checks = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
    };
    g_ptr_array_add(manager->nodes, node);
    g_hash_table_insert(manager->by_name, node->name, node);
    return node;
}

void nodes_set_ip(BlockManager *manager, DataNode *node, const char *ip)
{
    if (g_hash_table_lookup(manager->by_ip, GUINT_TO_POINTER(node->ip)) == node) {
        g_hash_table_remove(manager->by_ip, GUINT_TO_POINTER(node->ip));
    }
    node->ip = g_quark_from_string(ip);
    g_hash_table_insert(manager->by_ip, GUINT_TO_POINTER(node->ip), node);
}

void nodes_enrolled(BlockManager *manager, uint32_t id, const Ash__EnrolNode *record)
{
    DataNode *node = nodes_get(manager, id);
    GQuark rack = g_quark_from_string(record->rack);

    if (!node) {
        node = add_node(manager, record->name);
        manager->next_health_ms = 0;
    } else if (node->rack != rack) {
        census_scan_node(manager, node);
        manager->next_health_ms = 0;
    }
    node->rack = rack;
    g_free(node->address);
    node->address = g_strdup(record->address);
}

void nodes_load(BlockManager *manager)
{
    manager->nodes = g_ptr_array_new_with_free_func(node_free);
    manager->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    manager->by_ip = g_hash_table_new(NULL, NULL);
    manager->by_link = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (uint32_t id = 1; id <= block_table_node_count(manager->table); id++) {
        Ash__EnrolNode *record = block_table_node(manager->table, id);
        if (!record) {
            break;
        }
        nodes_enrolled(manager, id, record);
        ash__enrol_node__free_unpacked(record, NULL);
    }
    nodes_check_health(manager);
}

void nodes_unload(BlockManager *manager)
{
    g_queue_clear(&manager->reporting);
    g_hash_table_unref(manager->by_link);
    g_hash_table_unref(manager->by_ip);
    g_hash_table_unref(manager->by_name);
    g_ptr_array_unref(manager->nodes);
}

static void set_health(BlockManager *manager, DataNode *node, enum node_health health)
{
    if (node->health == health) {
        return;
    }
    node->health = health;
    log_event(health == NODE_LIVE ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s is %s", node->name,
              node_health_name(health));
    census_scan_node(manager, node);
    if (health == NODE_LIVE) {
        census_wake_parked(manager);
    } else {
        transfer_abandon(manager, node);
        manager->verdicts_changed = true;
    }
}

const char *node_health_name(enum node_health health)
{
    static const char *const names[] = {
        [NODE_LIVE] = "live", [NODE_STALE] = "stale", [NODE_DEAD] = "dead"};
    return names[health];
}

static void check_racks(BlockManager *manager)
{
    const DataNode *first = NULL;
    bool several = false;

    for (size_t i = 0; i < manager->nodes->len && !several; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        if (node->health != NODE_DEAD) {
            first = first ? first : node;
            several = node->rack != first->rack;
        }
    }
    if (several && !manager->several_racks) {
        census_scan_all(manager);
    }
    manager->several_racks = several;
}

void nodes_check_health(BlockManager *manager)
{
    manager->next_health_ms = UINT64_MAX;
    for (size_t i = 0; i < manager->nodes->len; i++) {
        DataNode *node = manager->nodes->pdata[i];
        uint64_t stale_ms = node->heard_ms + manager->settings.stale_after_ms;
        uint64_t dead_ms = node->heard_ms + manager->settings.dead_after_ms;

        if (manager->now_ms >= dead_ms) {
            set_health(manager, node, NODE_DEAD);
        } else if (manager->now_ms >= stale_ms) {
            set_health(manager, node, NODE_STALE);
            manager->next_health_ms = MIN(manager->next_health_ms, dead_ms);
        } else {
            set_health(manager, node, NODE_LIVE);
            manager->next_health_ms = MIN(manager->next_health_ms, MIN(stale_ms, dead_ms));
        }
    }
    check_racks(manager);
    nodes_check_safe_mode(manager);
}

void nodes_check_safe_mode(BlockManager *manager)
{
    if (!manager->safe_mode) {
        return;
    }
    for (size_t i = 0; i < manager->nodes->len; i++) {
        const DataNode *node = manager->nodes->pdata[i];
        if (node->health == NODE_LIVE && !node->reported) {
            return;
        }
    }
    log_info("left safe mode");
    manager->safe_mode = false;
    manager->has_commands = true;
    manager->census->changed = true;
}

void nodes_excuse_silence(BlockManager *manager, uint64_t pause_ms)
{
    for (size_t i = 0; i < manager->nodes->len; i++) {
        DataNode *node = manager->nodes->pdata[i];
        node->heard_ms += pause_ms;
    }
}

void nodes_heard(BlockManager *manager, DataNode *node)
{
    node->heard_ms = manager->now_ms;
    if (node->health != NODE_LIVE) {
        nodes_check_health(manager);
    }
}

/* Whatever it was asked and has not done, its next report brings to light. */
void nodes_disconnect(BlockManager *manager, DataNode *node)
{
    g_hash_table_remove(manager->by_link, &node->link);
    node->link = 0;
    g_array_set_size(node->to_remove, 0);
    report_abandon(manager, node);
    verify_abandon(manager, node);
    transfer_abandon(manager, node);
}

DataNode *nodes_sender(BlockManager *manager, const BlockRequest *request)
{
    DataNode *node = g_hash_table_lookup(manager->by_link, &request->link);
    if (!node) {
        manager_refuse(manager, request, EPROTO, "no DataNode is registered on this connection");
        return NULL;
    }
    nodes_heard(manager, node);
    return node;
}

DataNode *nodes_home(BlockManager *manager, const BlockCaller *caller)
{
    DataNode *node = g_hash_table_lookup(manager->by_name, caller->name);
    if (node) {
        return node;
    }
    return g_hash_table_lookup(manager->by_ip, GUINT_TO_POINTER(g_quark_try_string(caller->ip)));
}

Ash__Node *node_describe(const DataNode *node, Arena *arena)
{
    Ash__Node *described = arena_message(arena, &ash__node__descriptor);
    described->id = node->id;
    described->name = arena_string(arena, node->name);
    described->address = arena_string(arena, node->address);
    described->rack = arena_string(arena, g_quark_to_string(node->rack));
    return described;
}
