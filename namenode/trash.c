#include "namenode/trash.h"

#include "common/clock.h"
#include "namenode/session.h"

/* How many orphans one search reads, and so how many one purge names. */
#define PAGE 256

struct Trash {
    Leader *leader;
    bool purging;
    /* Searches resume after a whole page of orphans that are still open, so that those cannot hide
     * the rest for ever. */
    bool skipping;
    StateOrphan skip_to;
};

Trash *trash_new(Leader *leader)
{
    Trash *trash = g_new0(Trash, 1);

    trash->leader = leader;
    return trash;
}

void trash_free(Trash *trash)
{
    g_free(trash);
}

static void finish_purge(void *data, const Ash__Outcome *outcome)
{
    Trash *trash = data;

    trash->purging = false;
    leader_recall(trash->leader, 0, outcome);
    trash_tick(trash);
}

static void log_purge(Trash *trash, uint64_t *inodes, size_t count)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    Ash__Purge purge = ASH__PURGE__INIT;

    purge.inodes = inodes;
    purge.n_inodes = count;
    operation.kind_case = ASH__OPERATION__KIND_PURGE;
    operation.purge = &purge;
    trash->purging = true;
    batcher_insist(trash->leader->batcher, &operation, finish_purge, trash);
}

/* Purges orphans of at least this age, until they hold `enough_bytes`. The same operation
 * finishes truncations. Returns whether it found anything, or soon may: the clients have yet to say
 * that they closed an orphan, or there are more to look at. */
static bool purge_oldest(Trash *trash, uint64_t age_ms, uint64_t enough_bytes)
{
    Leader *leader = trash->leader;
    StateOrphan orphans[PAGE];
    uint64_t inodes[PAGE];

    if (!block_manager_may_delete(leader->blocks)) {
        return false;
    }
    size_t found =
        state_orphans(leader->state, trash->skipping ? &trash->skip_to : NULL, orphans, PAGE);
    uint64_t seen_index = sessions_seen_index(leader);
    uint64_t wall_ms = clock_wall_ms();
    uint64_t bytes = 0;
    size_t chosen = 0;
    size_t open = 0;
    bool unconfirmed = false;

    for (size_t i = 0; i < found && bytes < enough_bytes; i++) {
        const StateOrphan *orphan = &orphans[i];
        bool old = age_ms == 0 || orphan->time_ms + age_ms <= wall_ms;
        if (!orphan->purging && !old) {
            continue;
        }
        if (!orphan->purging && orphan->index > seen_index) {
            unconfirmed = true;
        } else if (!orphan->purging && sessions_have_open(leader, orphan->ino)) {
            open++;
        } else {
            inodes[chosen++] = orphan->ino;
            bytes += orphan->stored_bytes;
        }
    }
    if (chosen > 0 || state_has_tails(leader->state)) {
        log_purge(trash, inodes, chosen);
        return true;
    }
    trash->skipping = open == PAGE;
    if (trash->skipping) {
        trash->skip_to = orphans[PAGE - 1];
    }
    return unconfirmed || trash->skipping;
}

void trash_tick(Trash *trash)
{
    const Leader *leader = trash->leader;
    bool needs_room = leader->storage->room != ROOM_AMPLE;

    if (!trash->purging) {
        purge_oldest(trash, needs_room ? 0 : leader->config->settings.trash_ms, UINT64_MAX);
    }
}

bool trash_make_room(Trash *trash)
{
    return trash->purging ||
           purge_oldest(trash, 0, trash->leader->config->settings.block_size_bytes);
}
