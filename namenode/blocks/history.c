/* history.c - what this log has known: its leaderships, the ids they gave out, and the DataNodes.
 * Nothing here is ever deleted. It is the evidence that a replica is garbage, rather than data that
 * these NameNodes have never heard of because they were started from old metadata. */
#include "namenode/blocks/table_private.h"
#include "proto/frame.h"

#include <string.h>

enum epoch_fact {
    /* One past its last operation. The next epoch starts later, after consensus's own entries,
     * and a history that was lost may have held operations in their place. */
    EPOCH_END_INDEX = 1,
    EPOCH_SEQUENCE, /* The highest given out. */
};

static uint64_t epoch_fact(BlockTable *table, uint64_t epoch, enum epoch_fact fact)
{
    return store_get_number(table->epochs, STORE_KEY(epoch, fact));
}

uint32_t block_table_epoch(BlockTable *table)
{
    return (uint32_t)store_get_number(table->totals, STORE_KEY(TOTAL_EPOCH));
}

/* An epoch that is drawn twice carries on with its sequence, so ids still never repeat. */
void table_record_epoch(BlockTable *table, uint32_t epoch)
{
    store_put_number(table->totals, STORE_KEY(TOTAL_EPOCH), epoch);
}

void table_record_index(BlockTable *table)
{
    uint32_t epoch = block_table_epoch(table);

    if (epoch_fact(table, epoch, EPOCH_END_INDEX) <= table->index) {
        store_put_number(table->epochs, STORE_KEY(epoch, EPOCH_END_INDEX), table->index + 1);
    }
}

uint64_t table_issue_id(BlockTable *table)
{
    uint64_t epoch = block_table_epoch(table);
    uint64_t sequence = epoch_fact(table, epoch, EPOCH_SEQUENCE) + 1;

    /* The last number stays unused, so that every id has a successor to resume a scan from. */
    if (sequence >= UINT32_MAX) {
        return 0;
    }
    store_put_number(table->epochs, STORE_KEY(epoch, EPOCH_SEQUENCE), sequence);
    return epoch << 32 | sequence;
}

bool block_table_issued(BlockTable *table, uint64_t block_id)
{
    uint64_t sequence = block_id & UINT32_MAX;
    return sequence > 0 && sequence <= epoch_fact(table, block_id >> 32, EPOCH_SEQUENCE);
}

bool block_table_has_reached(BlockTable *table, const Ash__Position *position)
{
    return position->index < epoch_fact(table, position->epoch, EPOCH_END_INDEX);
}

void table_halt(BlockTable *table, const char *reason)
{
    if (!store_get(table->totals, STORE_KEY(TOTAL_HALT_REASON), NULL)) {
        store_put(table->totals, STORE_KEY(TOTAL_HALT_REASON), reason, strlen(reason));
    }
}

/* Every id and every position of an abandoned epoch counts as this log's own. */
void table_recover(BlockTable *table, const Ash__Recovery *recovery)
{
    for (size_t i = 0; i < recovery->n_epochs; i++) {
        uint32_t epoch = recovery->epochs[i];

        if (epoch != block_table_epoch(table)) {
            store_put_number(table->epochs, STORE_KEY(epoch, EPOCH_END_INDEX), UINT64_MAX);
            store_put_number(table->epochs, STORE_KEY(epoch, EPOCH_SEQUENCE), UINT32_MAX);
        }
    }
    store_delete(table->totals, STORE_KEY(TOTAL_HALT_REASON));
}

char *block_table_halt_reason(BlockTable *table)
{
    StoreBytes reason;
    if (!store_get(table->totals, STORE_KEY(TOTAL_HALT_REASON), &reason)) {
        return NULL;
    }
    return g_strndup((const char *)reason.data, reason.size);
}

uint32_t block_table_node_count(BlockTable *table)
{
    return (uint32_t)store_count(table->nodes);
}

Ash__EnrolNode *block_table_node(BlockTable *table, uint32_t node)
{
    StoreBytes row;
    Ash__EnrolNode *record = NULL;
    if (store_get(table->nodes, STORE_KEY(node), &row)) {
        record = ash__enrol_node__unpack(NULL, row.size, row.data);
    }
    if (!record) {
        store_damaged(table->nodes);
    }
    return record;
}

uint32_t table_record_node(BlockTable *table, const Ash__EnrolNode *record, bool *restarted)
{
    StoreKey name = {0};
    store_key_append(&name, record->name, strlen(record->name));

    *restarted = false;
    uint32_t node = (uint32_t)store_get_number(table->node_ids, &name);
    if (node == 0) {
        node = block_table_node_count(table) + 1;
        store_put_number(table->node_ids, &name, node);
    } else {
        Ash__EnrolNode *known = block_table_node(table, node);
        if (known) {
            *restarted = known->instance != record->instance;
            ash__enrol_node__free_unpacked(known, NULL);
        }
    }
    g_autoptr(GBytes) packed = frame_pack(&record->base);
    store_put(table->nodes, STORE_KEY(node), g_bytes_get_data(packed, NULL),
              g_bytes_get_size(packed));
    return node;
}
