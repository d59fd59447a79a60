#include "namenode/state/orphan.h"

#include "namenode/state/extents.h"
#include "namenode/state/locks.h"
#include "namenode/state/varint.h"
#include "namenode/state/xattr.h"

void orphan_make(Apply *apply, Inode *inode, ProtobufCBinaryData name)
{
    uint8_t row[VARINT_MAX_BYTES + STATE_NAME_MAX_BYTES];
    size_t size = varint_pack(&apply->time_ms, 1, row);

    memcpy(row + size, name.data, name.len);
    store_put(apply->state->orphans, STORE_KEY(apply->index, inode->ino), row, size + name.len);
    inode->nlink = 0;
    inode->orphan_index = apply->index;
    inode_save_changed(apply, inode)->orphaned = true;
}

bool orphan_is_unnamed(State *state, const Inode *inode)
{
    uint64_t time_ms;
    StoreRow row;

    return inode->nlink == 0 &&
           store_first(state->orphans, STORE_KEY(inode->orphan_index, inode->ino), 2, &row) &&
           varint_unpack(&row.value, &time_ms, 1) && row.value.size == 0;
}

void orphan_adopt(State *state, Inode *inode)
{
    store_delete(state->orphans, STORE_KEY(inode->orphan_index, inode->ino));
    inode->orphan_index = 0;
}

static void purge_one(Apply *apply, uint64_t ino)
{
    State *state = apply->state;
    Inode inode;

    arena_reset(state->scratch);
    if ((inode_load(state, ino, &inode) < 0 && !inode.purging) || inode.nlink > 0) {
        return;
    }
    apply->work_left -= extents_drop_some(state, &inode, 0, apply->work_left);
    if (inode.extent_count > 0) {
        if (apply->work_left > 0) {
            store_damaged(state->extents);
        }
        inode.purging = true;
        inode_save(apply, &inode);
        return;
    }
    size_t rows = 1 + xattr_drop_all(state, &inode) + locks_drop_inode(state, ino);
    apply->work_left -= MIN(apply->work_left, rows);
    store_delete(state->orphans, STORE_KEY(inode.orphan_index, ino));
    inode_delete(apply, &inode);
}

void orphan_purge(Apply *apply, const Ash__Purge *purge)
{
    for (size_t i = 0; i < purge->n_inodes && apply->work_left > 0; i++) {
        purge_one(apply, purge->inodes[i]);
    }
    extents_drop_tails(apply);
}

static bool describe(State *state, StoreRow row, StateOrphan *orphan)
{
    Inode inode;

    orphan->index = store_key_number(row.key, 0);
    orphan->ino = store_key_number(row.key, 1);
    if (!varint_unpack(&row.value, &orphan->time_ms, 1) ||
        (inode_peek(state, orphan->ino, &inode) < 0 && !inode.purging)) {
        store_damaged(state->orphans);
        return false;
    }
    orphan->parent = inode.parent;
    orphan->stored_bytes = inode.stored_bytes;
    orphan->purging = inode.purging;
    return true;
}

size_t state_orphans(State *state, const StateOrphan *after, StateOrphan *orphans, size_t limit)
{
    const StoreKey *from = after ? STORE_KEY(after->index, after->ino + 1) : STORE_KEY(0);
    g_autoptr(StoreScan) scan = store_scan(state->orphans, from, 0);
    size_t count = 0;
    StoreRow row;

    while (count < limit && store_scan_next(scan, &row) && describe(state, row, &orphans[count])) {
        count++;
    }
    return count;
}
