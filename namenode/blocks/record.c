/* record.c - a block's row in the store, and the indexes that follow from it.
 *
 *     offset 0  u8   state            3  u32  limit_bytes     11  u64  changed_index
 *            1  u8   replica count    7  u32  length          19  u64  client
 *            2  u8   level count                              27  u64  identity_digest
 *           35  for each replica: u32 node, u8 corrupt
 *               for each replication level in use: u8 level, u64 bytes referred to
 *
 * Little-endian. STORE_FORMAT_VERSION covers this layout. */
#include "common/bytes.h"
#include "namenode/blocks/table_private.h"

#define HEAD_BYTES 35
#define REPLICA_BYTES 5
#define LEVEL_BYTES 9
#define LEVELS (SETTINGS_MAX_REPLICATION + 1)
#define RECORD_MAX_BYTES (HEAD_BYTES + BLOCK_MAX_REPLICAS * REPLICA_BYTES + LEVELS * LEVEL_BYTES)

G_STATIC_ASSERT(SETTINGS_MAX_BLOCK_BYTES <= UINT32_MAX);

uint64_t block_live_bytes(const Block *block)
{
    uint64_t bytes = 0;
    for (size_t level = 0; level < LEVELS; level++) {
        bytes += block->referenced[level];
    }
    return bytes;
}

uint32_t block_wanted(const Block *block, uint32_t cluster_replication)
{
    uint32_t wanted = block->referenced[0] > 0 ? cluster_replication : 0;
    for (uint32_t level = wanted + 1; level < LEVELS; level++) {
        if (block->referenced[level] > 0) {
            wanted = level;
        }
    }
    return wanted;
}

const BlockReplica *block_replica(const Block *block, uint32_t node)
{
    for (size_t i = 0; i < block->replica_count; i++) {
        if (block->replicas[i].node == node) {
            return &block->replicas[i];
        }
    }
    return NULL;
}

static size_t encode(const Block *block, uint8_t record[RECORD_MAX_BYTES])
{
    record[0] = (uint8_t)block->state;
    record[1] = (uint8_t)block->replica_count;
    record[2] = 0;
    bytes_put_u32(record + 3, (uint32_t)block->limit_bytes);
    bytes_put_u32(record + 7, (uint32_t)block->length);
    bytes_put_u64(record + 11, block->changed_index);
    bytes_put_u64(record + 19, block->client);
    bytes_put_u64(record + 27, block->identity_digest);

    uint8_t *at = record + HEAD_BYTES;
    for (size_t i = 0; i < block->replica_count; i++, at += REPLICA_BYTES) {
        bytes_put_u32(at, block->replicas[i].node);
        at[4] = block->replicas[i].corrupt;
    }
    for (uint8_t level = 0; level < LEVELS; level++) {
        if (block->referenced[level] > 0) {
            at[0] = level;
            bytes_put_u64(at + 1, block->referenced[level]);
            at += LEVEL_BYTES;
            record[2]++;
        }
    }
    return (size_t)(at - record);
}

static bool decode(StoreBytes row, uint64_t node_count, Block *block)
{
    const uint8_t *record = row.data;
    if (row.size < HEAD_BYTES || record[0] > BLOCK_BUILDING || record[1] > BLOCK_MAX_REPLICAS ||
        row.size != HEAD_BYTES + (size_t)(record[1] * REPLICA_BYTES + record[2] * LEVEL_BYTES)) {
        return false;
    }
    block->state = record[0];
    block->replica_count = record[1];
    block->limit_bytes = bytes_get_u32(record + 3);
    block->length = bytes_get_u32(record + 7);
    block->changed_index = bytes_get_u64(record + 11);
    block->client = bytes_get_u64(record + 19);
    block->identity_digest = bytes_get_u64(record + 27);

    const uint8_t *at = record + HEAD_BYTES;
    for (size_t i = 0; i < block->replica_count; i++, at += REPLICA_BYTES) {
        block->replicas[i] = (BlockReplica){.node = bytes_get_u32(at), .corrupt = at[4]};
        if (block->replicas[i].node == 0 || block->replicas[i].node > node_count) {
            return false;
        }
    }
    for (; at < record + row.size; at += LEVEL_BYTES) {
        if (at[0] >= LEVELS) {
            return false;
        }
        block->referenced[at[0]] = bytes_get_u64(at + 1);
    }
    return true;
}

bool block_table_get(BlockTable *table, uint64_t block_id, Block *block)
{
    StoreBytes row;
    if (!store_get(table->blocks, STORE_KEY(block_id), &row)) {
        return false;
    }
    *block = (Block){.id = block_id};
    if (!decode(row, block_table_node_count(table), block)) {
        store_damaged(table->blocks);
        return false;
    }
    return true;
}

static void set_member(StoreTable *rows, const StoreKey *key, bool member)
{
    if (member) {
        store_put(rows, key, "", 0);
    } else {
        store_delete(rows, key);
    }
}

static void count(BlockTable *table, const StoreKey *key, bool up)
{
    uint64_t total = store_get_number(table->totals, key);
    store_put_number(table->totals, key, up ? total + 1 : total - 1);
}

/* Lists, or unlists, the replicas that `block` has and `other` lacks. */
static void index_replicas(BlockTable *table, const Block *block, const Block *other, bool member)
{
    for (size_t i = 0; block && i < block->replica_count; i++) {
        uint32_t node = block->replicas[i].node;
        if (!other || !block_replica(other, node)) {
            set_member(table->on_node, STORE_KEY(node, block->id), member);
            count(table, STORE_KEY(TOTAL_ON_NODE, node), member);
        }
    }
}

static bool is(const Block *block, enum block_state state)
{
    return block && block->state == state;
}

static bool holds_data(const Block *block)
{
    return block && block->state != BLOCK_BUILDING && block->length > 0;
}

static void index_state(BlockTable *table, const Block *before, const Block *after)
{
    const Block *block = after ? after : before;

    if (is(before, BLOCK_OPEN) != is(after, BLOCK_OPEN)) {
        set_member(table->open, STORE_KEY(block->client, block->id), is(after, BLOCK_OPEN));
    }
    if (is(before, BLOCK_BUILDING) != is(after, BLOCK_BUILDING)) {
        set_member(table->building, STORE_KEY(block->id), is(after, BLOCK_BUILDING));
    }
    if (holds_data(before) != holds_data(after)) {
        count(table, STORE_KEY(TOTAL_BLOCKS), holds_data(after));
    }
    if (!after || block_needs_review(before, after)) {
        set_member(table->review, STORE_KEY(block->id), after != NULL);
    }
}

bool block_needs_review(const Block *before, const Block *after)
{
    return is(after, BLOCK_SEALED) &&
           (!is(before, BLOCK_SEALED) || block_live_bytes(after) < block_live_bytes(before));
}

void table_write(BlockTable *table, const Block *before, const Block *after)
{
    if (after) {
        uint8_t record[RECORD_MAX_BYTES];
        size_t size = encode(after, record);
        store_put(table->blocks, STORE_KEY(after->id), record, size);
    } else {
        store_delete(table->blocks, STORE_KEY(before->id));
    }
    index_replicas(table, before, after, false);
    index_replicas(table, after, before, true);
    index_state(table, before, after);
    if (table->observer.block_changed) {
        table->observer.block_changed(table->observer.context, before, after);
    }
}

uint64_t table_first_id(StoreTable *rows, const StoreKey *from, size_t prefix_numbers)
{
    StoreRow row;
    return store_first(rows, from, prefix_numbers, &row) ? store_key_number(row.key, prefix_numbers)
                                                         : 0;
}

uint64_t block_table_next(BlockTable *table, uint64_t after)
{
    return table_first_id(table->blocks, STORE_KEY(after + 1), 0);
}

uint64_t block_table_next_on_node(BlockTable *table, uint32_t node, uint64_t after)
{
    return table_first_id(table->on_node, STORE_KEY(node, after + 1), 1);
}

uint64_t block_table_next_to_review(BlockTable *table, uint64_t after)
{
    return table_first_id(table->review, STORE_KEY(after + 1), 0);
}

GArray *block_table_open_blocks(BlockTable *table)
{
    GArray *ids = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(StoreScan) scan = store_scan(table->open, STORE_KEY(0), 0);
    for (StoreRow row; store_scan_next(scan, &row);) {
        uint64_t id = store_key_number(row.key, 1);
        g_array_append_val(ids, id);
    }
    return ids;
}

uint64_t block_table_count(BlockTable *table)
{
    return store_get_number(table->totals, STORE_KEY(TOTAL_BLOCKS));
}

uint64_t block_table_count_on_node(BlockTable *table, uint32_t node)
{
    return store_get_number(table->totals, STORE_KEY(TOTAL_ON_NODE, node));
}
