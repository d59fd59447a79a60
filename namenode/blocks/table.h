/* table.h - the blocks, their replicas and the DataNodes, as part of the state machine.
 *
 * A block's id is the epoch of the leadership that made it, then a sequence number. The highest
 * number of each epoch is kept for ever, which tells garbage from blocks of an unknown history.
 *
 * Every change happens between block_table_begin() and block_table_finish(), and depends on nothing
 * but the store and its arguments. Threading: the store's thread. */
#pragma once

#include "common/settings.h"
#include "namenode/blocks/block.pb-c.h"
#include "namenode/state/store.h"
#include "proto/cluster.pb-c.h"
#include "proto/identity.h"
#include "proto/namenode.pb-c.h"

/* Twice the most that can be wanted, for stale, corrupt and surplus ones. */
#define BLOCK_MAX_REPLICAS (2 * SETTINGS_MAX_REPLICATION)

typedef struct BlockTable BlockTable;

BlockTable *block_table_open(Store *store);
void block_table_close(BlockTable *table);

/* ---- For the state machine. */

typedef struct {
    uint64_t client;
    const char *identity; /* A client id alone could be taken up by another once it has expired. */
} BlockOwner;

/* Call these round every operation. Finishing deletes the sealed blocks that nothing refers to any
 * more, so within an operation references may be dropped and added in any order. */
void block_table_begin(BlockTable *table, uint64_t index);
void block_table_finish(BlockTable *table);

void block_table_start_epoch(BlockTable *table, uint32_t epoch);

/* Opens a block with the allocation's nodes and limit, and sets its `block`. Returns 0, -EINVAL for
 * a bad limit or nodes, or -EOVERFLOW if the epoch has no ids left. */
int block_table_allocate(BlockTable *table, const BlockOwner *owner, Ash__Allocation *allocation);

/* Whether the owner may commit this range. Returns 0, -ASH__STATUS__STATUS_SEALED, or -EINVAL if
 * the range is empty or passes the block's limit. */
int block_table_check_commit(BlockTable *table, const BlockOwner *owner, uint64_t block_id,
                             uint64_t offset, uint64_t length);

/* Whether a Swap may point at this range: it lies in a block that compaction has built. */
bool block_table_check_swap(BlockTable *table, uint64_t block_id, uint64_t offset, uint64_t length);

/* Counts a file's reference to a checked or already referenced range, and raises an open block's
 * committed length to cover it. `replication` is the file's, with 0 for the cluster's setting. */
void block_table_reference(BlockTable *table, uint64_t block_id, uint64_t offset, uint64_t length,
                           uint32_t replication);

/* Takes back that many bytes of references, in pieces of any size. To change a file's replication,
 * release its extents under the old one and reference them under the new. */
void block_table_release(BlockTable *table, uint64_t block_id, uint64_t length,
                         uint32_t replication);

/* Does nothing unless the block is open and this client's. */
void block_table_seal(BlockTable *table, uint64_t client, uint64_t block_id);
void block_table_seal_session(BlockTable *table, uint64_t client);

void block_table_apply(BlockTable *table, const Ash__BlockOperation *operation);

/* ---- For the leader. */

enum block_state {
    BLOCK_OPEN,
    BLOCK_SEALED,
    BLOCK_BUILDING,
};

typedef struct {
    uint32_t node;
    bool corrupt;
} BlockReplica;

/* A plain value. */
typedef struct {
    uint64_t id;
    enum block_state state;
    uint64_t limit_bytes;
    uint64_t length; /* Committed, in whole chunks. */
    /* The entry that last changed its length or replicas. A report from before it proves nothing.
     */
    uint64_t changed_index;
    uint64_t client;
    uint64_t identity_digest;
    /* Bytes referred to, by the replication of the files. Shared bytes count once for each file. */
    uint64_t referenced[SETTINGS_MAX_REPLICATION + 1];
    BlockReplica replicas[BLOCK_MAX_REPLICAS];
    size_t replica_count;
} Block;

uint64_t block_live_bytes(const Block *block);

/* The highest replication among its files; 0 if it has none. */
uint32_t block_wanted(const Block *block, uint32_t cluster_replication);

/* NULL if the node has none. */
const BlockReplica *block_replica(const Block *block, uint32_t node);

/* Whether a change puts the block on compaction's list. Either may be NULL, as for an observer. */
bool block_needs_review(const Block *before, const Block *after);

bool block_table_get(BlockTable *table, uint64_t block_id, Block *block);

/* The lowest id above `after`, or 0: of any block, of those on a node, and of those that were
 * sealed or have lost references since compaction last looked at them. */
uint64_t block_table_next(BlockTable *table, uint64_t after);
uint64_t block_table_next_on_node(BlockTable *table, uint32_t node, uint64_t after);
uint64_t block_table_next_to_review(BlockTable *table, uint64_t after);

/* The ids of the open blocks, as uint64_t. The caller unrefs it. */
GArray *block_table_open_blocks(BlockTable *table);

/* Blocks that hold committed bytes. */
uint64_t block_table_count(BlockTable *table);
uint64_t block_table_count_on_node(BlockTable *table, uint32_t node);

/* Node ids run from 1 to the count. Free the record with ash__enrol_node__free_unpacked(). It is
 * NULL only if the store has failed. */
uint32_t block_table_node_count(BlockTable *table);
Ash__EnrolNode *block_table_node(BlockTable *table, uint32_t node);

uint32_t block_table_epoch(BlockTable *table);

/* Of the last entry applied since the table was opened. */
uint64_t block_table_index(const BlockTable *table);

/* Whether this log gave out the id, and whether it has been through the position. */
bool block_table_issued(BlockTable *table, uint64_t block_id);
bool block_table_has_reached(BlockTable *table, const Ash__Position *position);

/* Why deletion is halted, for the caller to free; NULL if it is not. */
char *block_table_halt_reason(BlockTable *table);

/* Told of changes as they are applied, in the middle of an operation: it may only read the table.
 */
typedef struct {
    void *context;
    /* `before` is NULL for a new block, and `after` for one that is deleted. */
    void (*block_changed)(void *context, const Block *before, const Block *after);
    /* The table no longer lists this replica, and the node should delete it. */
    void (*replica_discarded)(void *context, const Block *block, uint32_t node);
    void (*node_enrolled)(void *context, uint32_t node, const Ash__EnrolNode *record);
} BlockObserver;

/* There is one at most. NULL removes it. */
void block_table_observe(BlockTable *table, const BlockObserver *observer);
