/* transfer.c - the copies that nodes are making, and how much of each node they may take. */
#include "common/log.h"
#include "common/units.h"
#include "namenode/blocks/manager_private.h"

/* One whole block moving while the next starts: enough to keep a disk busy, and to leave its
 * readers their share. The count bounds the same for small blocks. */
#define MOVING_MAX_BYTES (256 * MIB)
#define MOVING_MAX_COUNT 16

/* A copy that is slower than this, after io_timeout, is given up. */
#define SLOWEST_BYTES_PER_MS KIB

typedef struct {
    uint64_t block_id;
    uint64_t length;
    uint64_t deadline_ms;
    DataNode *source;
} Transfer;

bool transfer_has_room(const DataNode *node)
{
    return node->moving_bytes < MOVING_MAX_BYTES && node->moving_count < MOVING_MAX_COUNT;
}

static void charge(DataNode *node, uint64_t length, bool starting)
{
    if (node) {
        node->moving_bytes = starting ? node->moving_bytes + length : node->moving_bytes - length;
        node->moving_count = starting ? node->moving_count + 1 : node->moving_count - 1;
    }
}

void transfer_start(BlockManager *manager, DataNode *target, DataNode *source, Ash__Copy *copy,
                    uint64_t length)
{
    Transfer *transfer = g_new(Transfer, 1);
    *transfer = (Transfer){
        .block_id = copy->block,
        .length = length,
        .deadline_ms =
            manager->now_ms + manager->settings.io_timeout_ms + length / SLOWEST_BYTES_PER_MS,
        .source = source,
    };
    g_queue_push_tail(&target->incoming, transfer);
    charge(target, length, true);
    charge(source, length, true);
    outbox_command(manager, target, copy);
}

static void end(BlockManager *manager, DataNode *target, GList *item, int status)
{
    g_autofree Transfer *transfer = item->data;
    g_queue_delete_link(&target->incoming, item);
    charge(target, transfer->length, false);
    charge(transfer->source, transfer->length, false);
    manager->census->changed = true;

    Block block;
    if (status == 0) {
        outbox_change(manager, ASH__REPLICA_CHANGE__KIND__GOOD, transfer->block_id, target);
    } else if (block_table_get(manager->table, transfer->block_id, &block)) {
        log_warning("%s could not copy block " BLOCK_ID_FORMAT ": %s", target->name, block.id,
                    g_strerror(status));
    }
    if (!compaction_copy_ended(manager, transfer->block_id, status)) {
        repair_copy_ended(manager, transfer->block_id, target, status);
    }
}

void transfer_finished(BlockManager *manager, DataNode *target, const Ash__CopyResult *result)
{
    for (GList *item = target->incoming.head; item; item = item->next) {
        const Transfer *transfer = item->data;
        if (transfer->block_id == result->block) {
            bool is_short = result->status == 0 && result->length < transfer->length;
            end(manager, target, item, is_short ? EIO : result->status);
            return;
        }
    }
    /* It was given up on, or ordered by an earlier leader. */
    if (result->status == 0) {
        report_finished_replica(manager, target, result->block, result->length);
    }
}

void transfer_abandon(BlockManager *manager, DataNode *target)
{
    while (target->incoming.head) {
        end(manager, target, target->incoming.head, ENOTCONN);
    }
}

void transfer_expire(BlockManager *manager)
{
    for (size_t i = 0; i < manager->nodes->len; i++) {
        DataNode *target = manager->nodes->pdata[i];
        for (GList *item = target->incoming.head, *next; item; item = next) {
            next = item->next;
            if (manager->now_ms >= ((Transfer *)item->data)->deadline_ms) {
                end(manager, target, item, ETIMEDOUT);
            }
        }
    }
}

bool transfer_blames_source(int status)
{
    return status != ENOSPC && status != ENOTCONN && status != ETIMEDOUT;
}
