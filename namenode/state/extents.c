#include "namenode/state/extents.h"

#include "namenode/state/varint.h"

/* A file is worth rewriting when it has this many extents, and they average under this size. */
#define FRAGMENTED_EXTENTS 64
#define FRAGMENTED_AVERAGE_BYTES (128 << 10)

static uint64_t end_of(const StateExtent *extent)
{
    return extent->offset + extent->length;
}

static bool decode(State *state, uint64_t ino, uint64_t offset, StoreBytes value,
                   StateExtent *extent)
{
    uint64_t columns[3];

    if (!varint_unpack(&value, columns, G_N_ELEMENTS(columns)) || columns[0] == 0) {
        store_damaged(state->extents);
        return false;
    }
    *extent = (StateExtent){ino, offset, columns[0], columns[1], columns[2]};
    return true;
}

static bool decode_row(State *state, StoreRow row, StateExtent *extent)
{
    return decode(state, store_key_number(row.key, 0), store_key_number(row.key, 1), row.value,
                  extent);
}

/* The first extent that starts at or after `offset`. */
static bool find_from(State *state, uint64_t ino, uint64_t offset, StateExtent *extent)
{
    StoreRow row;

    return store_first(state->extents, STORE_KEY(ino, offset), 1, &row) &&
           decode_row(state, row, extent);
}

/* The last extent that starts before `offset`. */
static bool find_before(State *state, uint64_t ino, uint64_t offset, StateExtent *extent)
{
    StoreRow row;

    return offset > 0 && store_before(state->extents, STORE_KEY(ino, offset), 1, &row) &&
           decode_row(state, row, extent);
}

/* Where to look for the extents of a range: at `start`, unless one reaches across it. */
static uint64_t first_offset(State *state, uint64_t ino, uint64_t start)
{
    StateExtent before;

    return find_before(state, ino, start, &before) && end_of(&before) > start ? before.offset
                                                                              : start;
}

/* The extent must overlap the range. */
static StateExtent clip(StateExtent extent, uint64_t start, uint64_t end)
{
    start = MAX(start, extent.offset);
    end = MIN(end, end_of(&extent));
    extent.block_offset += start - extent.offset;
    extent.offset = start;
    extent.length = end - start;
    return extent;
}

static void put_rows(State *state, Inode *inode, StateExtent extent)
{
    const uint64_t columns[] = {extent.length, extent.block, extent.block_offset};
    uint8_t value[G_N_ELEMENTS(columns) * VARINT_MAX_BYTES];
    size_t size = varint_pack(columns, G_N_ELEMENTS(columns), value);

    store_put(state->extents, STORE_KEY(inode->ino, extent.offset), value, size);
    store_put(state->references,
              STORE_KEY(extent.block, extent.block_offset, inode->ino, extent.offset), NULL, 0);
    inode->extent_count++;
    inode->stored_bytes += extent.length;
}

static void delete_rows(State *state, Inode *inode, StateExtent extent)
{
    store_delete(state->extents, STORE_KEY(inode->ino, extent.offset));
    store_delete(state->references,
                 STORE_KEY(extent.block, extent.block_offset, inode->ino, extent.offset));
    inode->extent_count--;
    inode->stored_bytes -= extent.length;
}

static void note_fragmentation(State *state, Inode *inode)
{
    bool fragmented = inode->extent_count >= FRAGMENTED_EXTENTS &&
                      inode->stored_bytes / inode->extent_count < FRAGMENTED_AVERAGE_BYTES;
    if (fragmented && !inode->fragmented) {
        store_put(state->fragmented, STORE_KEY(inode->ino), NULL, 0);
    } else if (!fragmented && inode->fragmented) {
        store_delete(state->fragmented, STORE_KEY(inode->ino));
    }
    inode->fragmented = fragmented;
}

/* Removes the part of the extent that lies in the range. */
static void cut(State *state, Inode *inode, StateExtent extent, uint64_t start, uint64_t end)
{
    block_table_release(state->blocks, extent.block, clip(extent, start, end).length,
                        inode->replication);
    delete_rows(state, inode, extent);
    if (extent.offset < start) {
        put_rows(state, inode, clip(extent, 0, start));
    }
    if (end_of(&extent) > end) {
        put_rows(state, inode, clip(extent, end, UINT64_MAX));
    }
    note_fragmentation(state, inode);
}

size_t extents_read(State *state, uint64_t ino, uint64_t start, uint64_t end, StateExtent *extents,
                    size_t limit)
{
    if (start >= end) {
        return 0;
    }
    g_autoptr(StoreScan) scan =
        store_scan(state->extents, STORE_KEY(ino, first_offset(state, ino, start)), 1);
    size_t count = 0;
    StoreRow row;
    StateExtent extent;

    while (count < limit && store_scan_next(scan, &row) && decode_row(state, row, &extent) &&
           extent.offset < end) {
        extents[count++] = clip(extent, start, end);
    }
    return count;
}

void extents_punch(State *state, Inode *inode, uint64_t start, uint64_t end)
{
    if (inode->extent_count == 0 || start >= end) {
        return;
    }
    uint64_t offset = first_offset(state, inode->ino, start);
    StateExtent extent;

    while (find_from(state, inode->ino, offset, &extent) && extent.offset < end) {
        cut(state, inode, extent, start, end);
        offset = end_of(&extent);
    }
}

static bool continues(const StateExtent *first, const StateExtent *second)
{
    return end_of(first) == second->offset && first->block == second->block &&
           first->block_offset + first->length == second->block_offset;
}

/* Takes the neighbours that continue the extent out of the map, and into it. */
static StateExtent absorb_neighbours(State *state, Inode *inode, StateExtent extent)
{
    StateExtent other;

    if (find_before(state, inode->ino, extent.offset, &other) && continues(&other, &extent)) {
        delete_rows(state, inode, other);
        other.length += extent.length;
        extent = other;
    }
    if (find_from(state, inode->ino, end_of(&extent), &other) && continues(&extent, &other)) {
        delete_rows(state, inode, other);
        extent.length += other.length;
    }
    return extent;
}

void extents_lay(State *state, Inode *inode, StateExtent extent)
{
    block_table_reference(state->blocks, extent.block, extent.block_offset, extent.length,
                          inode->replication);
    extents_punch(state, inode, extent.offset, end_of(&extent));
    if (inode->extent_count > 0) {
        extent = absorb_neighbours(state, inode, extent);
    }
    put_rows(state, inode, extent);
    note_fragmentation(state, inode);
}

size_t extents_drop_some(State *state, Inode *inode, uint64_t start, size_t limit)
{
    uint64_t offset = first_offset(state, inode->ino, start);
    size_t count = 0;
    StateExtent extent;

    for (; count < limit && find_from(state, inode->ino, offset, &extent); count++) {
        cut(state, inode, extent, start, UINT64_MAX);
        offset = end_of(&extent);
    }
    return count;
}

void extents_drop_tail(Apply *apply, Inode *inode)
{
    apply->work_left -= extents_drop_some(apply->state, inode, inode->size, apply->work_left);
    if (apply->work_left == 0) {
        store_put(apply->state->tails, STORE_KEY(inode->ino), NULL, 0);
    }
}

void extents_drop_tails(Apply *apply)
{
    State *state = apply->state;
    StoreRow row;

    while (apply->work_left > 0 && store_first(state->tails, STORE_KEY(0), 0, &row)) {
        uint64_t ino = store_key_number(row.key, 0);
        Inode inode;

        apply->work_left--;
        arena_reset(state->scratch);
        store_delete(state->tails, STORE_KEY(ino));
        if (inode_load(state, ino, &inode) == 0) {
            extents_drop_tail(apply, &inode);
            inode_save(apply, &inode);
        }
    }
}

bool state_has_tails(State *state)
{
    return store_count(state->tails) > 0;
}

void extents_set_replication(State *state, Inode *inode, uint32_t replication)
{
    if (inode->extent_count > 0 && replication != inode->replication) {
        g_autoptr(StoreScan) scan = store_scan(state->extents, STORE_KEY(inode->ino), 1);
        StateExtent extent;

        for (StoreRow row; store_scan_next(scan, &row) && decode_row(state, row, &extent);) {
            block_table_reference(state->blocks, extent.block, extent.block_offset, extent.length,
                                  replication);
            block_table_release(state->blocks, extent.block, extent.length, inode->replication);
        }
    }
    inode->replication = replication;
}

size_t state_file_extents(State *state, uint64_t ino, const StateExtent *after,
                          StateExtent *extents, size_t limit)
{
    return extents_read(state, ino, after ? end_of(after) : 0, UINT64_MAX, extents, limit);
}

static bool follow_reference(State *state, StoreBytes key, StateExtent *extent)
{
    uint64_t ino = store_key_number(key, 2);
    uint64_t offset = store_key_number(key, 3);
    StoreBytes value;

    if (!store_get(state->extents, STORE_KEY(ino, offset), &value)) {
        store_damaged(state->extents);
        return false;
    }
    return decode(state, ino, offset, value, extent);
}

size_t state_block_extents(State *state, uint64_t block, const StateExtent *after,
                           StateExtent *extents, size_t limit)
{
    const StoreKey *from =
        after ? STORE_KEY(block, after->block_offset, after->ino, after->offset + 1)
              : STORE_KEY(block);
    g_autoptr(StoreScan) scan = store_scan(state->references, from, 1);
    size_t count = 0;
    StoreRow row;

    while (count < limit && store_scan_next(scan, &row) &&
           follow_reference(state, row.key, &extents[count])) {
        count++;
    }
    return count;
}

uint64_t state_next_fragmented(State *state, uint64_t after_ino)
{
    StoreRow row;

    if (after_ino == UINT64_MAX ||
        !store_first(state->fragmented, STORE_KEY(after_ino + 1), 0, &row)) {
        return 0;
    }
    return store_key_number(row.key, 0);
}
