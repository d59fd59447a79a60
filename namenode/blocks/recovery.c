/* recovery.c - noticing that the DataNodes have lived through more than this log has, and giving
 * that history up when the operator says so. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"

/* More than this many are given up in several rounds. */
#define FOREIGN_EPOCHS_MAX 65536

G_GNUC_PRINTF(3, 4) static void halt(BlockManager *manager, uint32_t epoch, const char *format, ...)
{
    if (g_hash_table_size(manager->foreign_epochs) < FOREIGN_EPOCHS_MAX) {
        g_hash_table_add(manager->foreign_epochs, GUINT_TO_POINTER(epoch));
    }
    if (manager->halt_reason) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *finding = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    manager->halt_reason = g_strdup_printf(
        "%s, so this metadata is probably older than the data; start the NameNodes "
        "from their newest folders, or give up the newer files with 'ashlar recover'",
        finding);
    log_error("deletion is halted: %s", manager->halt_reason);

    Ash__BlockOperation operation = ASH__BLOCK_OPERATION__INIT;
    operation.halt = manager->halt_reason;
    outbox_propose_block(manager, &operation);
}

void recovery_check_position(BlockManager *manager, const char *node, const Ash__Position *seen)
{
    manager->highest_term = MAX(manager->highest_term, seen->term);
    if (seen->term > manager->term || !block_table_has_reached(manager->table, seen)) {
        halt(manager, seen->epoch,
             "%s has seen log entry %" PRIu64 " of epoch %08x, which the NameNodes do not have",
             node, seen->index, seen->epoch);
    }
}

void recovery_note_foreign_block(BlockManager *manager, const char *node, uint64_t block_id)
{
    halt(manager, block_id >> 32,
         "%s holds block " BLOCK_ID_FORMAT ", which the NameNodes never made", node, block_id);
}

bool block_manager_may_delete(const BlockManager *manager)
{
    return !manager->safe_mode && !manager->halt_reason;
}

int block_manager_plan_recovery(BlockManager *manager, Arena *arena, Ash__BlockOperation *operation,
                                uint64_t *term)
{
    GHashTableIter epochs;

    if (manager->safe_mode) {
        return -EAGAIN;
    }
    if (!manager->halt_reason) {
        return -EALREADY;
    }
    operation->recovery = arena_message(arena, &ash__recovery__descriptor);
    g_hash_table_iter_init(&epochs, manager->foreign_epochs);
    for (void *epoch; g_hash_table_iter_next(&epochs, &epoch, NULL);) {
        arena_append(arena, operation->recovery, epochs, GPOINTER_TO_UINT(epoch));
    }
    *term = manager->highest_term;
    return 0;
}
