/* table.c - the life of a block: opened, committed to, sealed, and deleted with its last reference.
 *
 * Invariants:
 * - Only an open block grows, and only by its owner's commits.
 * - An open block's replicas are those that it was allocated: whatever befalls one seals the block.
 * - Between operations, every sealed block is referred to. */
#include "common/bytes.h"
#include "namenode/blocks/table_private.h"
#include "proto/replica.h"

#include <errno.h>

BlockTable *block_table_open(Store *store)
{
    BlockTable *table = g_new0(BlockTable, 1);
    table->blocks = store_table(store, "blocks");
    table->on_node = store_table(store, "blocks_on_node");
    table->open = store_table(store, "blocks_open");
    table->building = store_table(store, "blocks_building");
    table->review = store_table(store, "blocks_to_review");
    table->epochs = store_table(store, "block_epochs");
    table->nodes = store_table(store, "datanodes");
    table->node_ids = store_table(store, "datanode_ids");
    table->totals = store_table(store, "block_totals");
    table->unreferenced = g_array_new(false, false, sizeof(uint64_t));
    return table;
}

void block_table_close(BlockTable *table)
{
    g_array_unref(table->unreferenced);
    g_free(table);
}

void block_table_observe(BlockTable *table, const BlockObserver *observer)
{
    table->observer = observer ? *observer : (BlockObserver){0};
}

uint64_t block_table_index(const BlockTable *table)
{
    return table->index;
}

void block_table_begin(BlockTable *table, uint64_t index)
{
    table->index = index;
}

static bool is_garbage(const Block *block)
{
    return block->state == BLOCK_SEALED && block_live_bytes(block) == 0;
}

static void discard(BlockTable *table, const Block *block, uint32_t node)
{
    if (table->observer.replica_discarded) {
        table->observer.replica_discarded(table->observer.context, block, node);
    }
}

void block_table_finish(BlockTable *table)
{
    for (size_t i = 0; i < table->unreferenced->len; i++) {
        Block block;
        if (block_table_get(table, g_array_index(table->unreferenced, uint64_t, i), &block) &&
            is_garbage(&block)) {
            table_write(table, &block, NULL);
            for (size_t r = 0; r < block.replica_count; r++) {
                discard(table, &block, block.replicas[r].node);
            }
        }
    }
    g_array_set_size(table->unreferenced, 0);
    table_record_index(table);
}

static void update(BlockTable *table, const Block *before, const Block *after)
{
    table_write(table, before, after);
    if (is_garbage(after)) {
        g_array_append_val(table->unreferenced, after->id);
    }
}

static void seal(BlockTable *table, uint64_t block_id)
{
    Block before;
    if (block_table_get(table, block_id, &before) && before.state != BLOCK_SEALED) {
        Block after = before;
        after.state = BLOCK_SEALED;
        update(table, &before, &after);
    }
}

/* Seals the blocks whose ids follow a prefix in an index. */
static void seal_listed(BlockTable *table, StoreTable *rows, const StoreKey *from,
                        size_t prefix_numbers)
{
    g_autoptr(StoreScan) scan = store_scan(rows, from, prefix_numbers);
    for (StoreRow row; store_scan_next(scan, &row);) {
        seal(table, store_key_number(row.key, prefix_numbers));
    }
}

void block_table_seal(BlockTable *table, uint64_t client, uint64_t block_id)
{
    if (store_get(table->open, STORE_KEY(client, block_id), NULL)) {
        seal(table, block_id);
    }
}

void block_table_seal_session(BlockTable *table, uint64_t client)
{
    seal_listed(table, table->open, STORE_KEY(client), 1);
}

void block_table_start_epoch(BlockTable *table, uint32_t epoch)
{
    table_record_epoch(table, epoch);
    /* Only the leader that began a compaction knew how to finish it. */
    seal_listed(table, table->building, STORE_KEY(0), 0);
}

static uint64_t digest_identity(const char *identity)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t digest[32];
    gsize size = sizeof digest;

    g_checksum_update(checksum, (const guchar *)identity, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return bytes_get_u64(digest);
}

static bool is_block_size(uint64_t bytes)
{
    return bytes > 0 && bytes <= SETTINGS_MAX_BLOCK_BYTES && bytes % CHUNK_BYTES == 0;
}

static bool is_node(BlockTable *table, uint32_t node)
{
    return node > 0 && node <= block_table_node_count(table);
}

static int create(BlockTable *table, Block *block)
{
    block->id = table_issue_id(table);
    if (block->id == 0) {
        return -EOVERFLOW;
    }
    block->changed_index = table->index;
    table_write(table, NULL, block);
    return 0;
}

int block_table_allocate(BlockTable *table, const BlockOwner *owner, Ash__Allocation *allocation)
{
    if (!is_block_size(allocation->limit_bytes) || allocation->n_nodes == 0 ||
        allocation->n_nodes > SETTINGS_MAX_REPLICATION) {
        return -EINVAL;
    }
    Block block = {
        .state = BLOCK_OPEN,
        .limit_bytes = allocation->limit_bytes,
        .client = owner->client,
        .identity_digest = digest_identity(owner->identity),
    };
    for (size_t i = 0; i < allocation->n_nodes; i++) {
        if (!is_node(table, allocation->nodes[i]) || block_replica(&block, allocation->nodes[i])) {
            return -EINVAL;
        }
        block.replicas[block.replica_count++].node = allocation->nodes[i];
    }
    int status = create(table, &block);
    allocation->block = block.id;
    return status;
}

static bool lies_within(uint64_t offset, uint64_t length, uint64_t end)
{
    return length > 0 && length <= end && offset <= end - length;
}

int block_table_check_commit(BlockTable *table, const BlockOwner *owner, uint64_t block_id,
                             uint64_t offset, uint64_t length)
{
    Block block;
    if (!block_table_get(table, block_id, &block) || block.client != owner->client ||
        block.identity_digest != digest_identity(owner->identity)) {
        return -ASH__STATUS__STATUS_SEALED;
    }
    if (!lies_within(offset, length, block.limit_bytes)) {
        return -EINVAL;
    }
    if (block.state != BLOCK_OPEN && !lies_within(offset, length, block.length)) {
        return -ASH__STATUS__STATUS_SEALED;
    }
    return 0;
}

bool block_table_check_swap(BlockTable *table, uint64_t block_id, uint64_t offset, uint64_t length)
{
    Block block;
    return block_table_get(table, block_id, &block) && block.state == BLOCK_BUILDING &&
           block.replica_count > 0 && lies_within(offset, length, block.length);
}

void block_table_reference(BlockTable *table, uint64_t block_id, uint64_t offset, uint64_t length,
                           uint32_t replication)
{
    Block before;
    if (replication > SETTINGS_MAX_REPLICATION || !block_table_get(table, block_id, &before)) {
        store_damaged(table->blocks);
        return;
    }
    Block after = before;
    after.referenced[replication] += length;
    if (after.state == BLOCK_OPEN && offset + length > after.length) {
        after.length = chunk_ceil(offset + length);
        after.changed_index = table->index;
    }
    update(table, &before, &after);
}

void block_table_release(BlockTable *table, uint64_t block_id, uint64_t length,
                         uint32_t replication)
{
    Block before;
    if (replication > SETTINGS_MAX_REPLICATION || !block_table_get(table, block_id, &before) ||
        before.referenced[replication] < length) {
        store_damaged(table->blocks);
        return;
    }
    Block after = before;
    after.referenced[replication] -= length;
    update(table, &before, &after);
}

/* Those on one node, or on any if it is 0. */
static void seal_open(BlockTable *table, uint32_t node)
{
    g_autoptr(GArray) open = block_table_open_blocks(table);
    for (size_t i = 0; i < open->len; i++) {
        uint64_t block_id = g_array_index(open, uint64_t, i);
        if (node == 0 || store_get(table->on_node, STORE_KEY(node, block_id), NULL)) {
            seal(table, block_id);
        }
    }
}

static void enrol(BlockTable *table, const Ash__EnrolNode *record)
{
    if (!identity_name_is_valid(record->name)) {
        return;
    }
    bool restarted;
    uint32_t node = table_record_node(table, record, &restarted);
    if (table->observer.node_enrolled) {
        table->observer.node_enrolled(table->observer.context, node, record);
    }
    if (restarted) {
        /* This fixes their lengths before the node reports, so that the report can be judged. */
        seal_open(table, node);
    }
}

static bool keeps_good_replicas(const Block *block, const Ash__ReplicaChange *change)
{
    for (size_t i = 0; i < change->n_keep; i++) {
        const BlockReplica *kept = block_replica(block, change->keep[i]);
        if (!kept || kept->corrupt) {
            return false;
        }
    }
    return true;
}

static bool list_replica(Block *block, uint32_t node, bool corrupt)
{
    const BlockReplica *listed = block_replica(block, node);
    if (listed) {
        block->replicas[listed - block->replicas].corrupt = corrupt;
        return true;
    }
    if (block->state == BLOCK_OPEN || block->replica_count == BLOCK_MAX_REPLICAS) {
        return false;
    }
    block->replicas[block->replica_count++] = (BlockReplica){.node = node, .corrupt = corrupt};
    return true;
}

static bool unlist_replica(Block *block, uint32_t node)
{
    const BlockReplica *listed = block_replica(block, node);
    if (listed) {
        block->replicas[listed - block->replicas] = block->replicas[--block->replica_count];
    }
    return listed != NULL;
}

static bool edit_replicas(Block *block, const Ash__ReplicaChange *change)
{
    switch (change->kind) {
    case ASH__REPLICA_CHANGE__KIND__GOOD:
        return block->state != BLOCK_OPEN && list_replica(block, change->node, false);
    case ASH__REPLICA_CHANGE__KIND__CORRUPT:
        return list_replica(block, change->node, true);
    case ASH__REPLICA_CHANGE__KIND__LOST:
    case ASH__REPLICA_CHANGE__KIND__DISCARD:
        return unlist_replica(block, change->node);
    default:
        return false;
    }
}

static void change_replica(BlockTable *table, const Ash__ReplicaChange *change)
{
    Block before;
    if (!is_node(table, change->node)) {
        return;
    }
    if (!block_table_get(table, change->block, &before)) {
        /* The block went while news of this replica was in the log. */
        if (change->kind != ASH__REPLICA_CHANGE__KIND__LOST &&
            block_table_issued(table, change->block)) {
            discard(table, &(Block){.id = change->block}, change->node);
        }
        return;
    }
    Block after = before;
    if (!keeps_good_replicas(&before, change) || !edit_replicas(&after, change)) {
        return;
    }
    if (change->kind != ASH__REPLICA_CHANGE__KIND__GOOD) {
        after.state = BLOCK_SEALED;
    }
    after.changed_index = table->index;
    update(table, &before, &after);
    if (change->kind == ASH__REPLICA_CHANGE__KIND__DISCARD) {
        discard(table, &after, change->node);
    }
}

static void mark_reviewed(BlockTable *table, const Ash__BlockReviewed *reviewed)
{
    Block block;
    if (block_table_get(table, reviewed->block, &block) &&
        block_live_bytes(&block) == reviewed->live_bytes) {
        store_delete(table->review, STORE_KEY(block.id));
    }
}

void block_table_apply(BlockTable *table, const Ash__BlockOperation *operation)
{
    if (operation->halt[0] != '\0') {
        table_halt(table, operation->halt);
    }
    if (operation->enrol) {
        enrol(table, operation->enrol);
    }
    for (size_t i = 0; i < operation->n_replicas; i++) {
        change_replica(table, operation->replicas[i]);
    }
    for (size_t i = 0; i < operation->n_seal; i++) {
        seal(table, operation->seal[i]);
    }
    if (operation->build && is_block_size(operation->build->length)) {
        create(table, &(Block){.state = BLOCK_BUILDING, .length = operation->build->length});
    }
    for (size_t i = 0; i < operation->n_reviewed; i++) {
        mark_reviewed(table, operation->reviewed[i]);
    }
    if (operation->recovery) {
        table_recover(table, operation->recovery);
        /* Their writers may have sealed them in the other history, and will not do so again. */
        seal_open(table, 0);
    }
}
