#include "client/batch.h"

#include "client/wire.h"
#include "common/units.h"

/* While a file streams in, this much is committed at a time, which bounds what must be kept. */
#define RIPE_BYTES (16 * MIB)
/* A batch that is frozen for its age ends in a part-filled piece. Freezing a little earlier, at the
 * end of a piece, keeps a slow stream's blocks in step with the file. */
#define RIPE_MS 400
#define MAX_RANGES 4096

Batch *batch_new(Inode *inode)
{
    Batch *batch = g_new0(Batch, 1);

    batch->inode = inode;
    batch->keep_bytes = RANGE_END;
    batch->pieces = g_ptr_array_new_with_free_func((GDestroyNotify)piece_unref);
    batch->link.data = batch;
    return batch;
}

void batch_free(Batch *batch)
{
    rangemap_clear(&batch->ranges);
    g_ptr_array_unref(batch->pieces);
    meta_clear(&batch->meta);
    g_free(batch->name);
    g_free(batch);
}

void batch_note_fields(Batch *batch, uint32_t fields)
{
    batch->chose_times |= (fields & (ASH__FIELD__FIELD_ATIME | ASH__FIELD__FIELD_MTIME)) &&
                          !(fields & ASH__FIELD__FIELD_TIMES_ARE_NOW);
    batch->fields |= fields;
    if (batch->chose_times) {
        batch->fields &= ~(uint32_t)ASH__FIELD__FIELD_TIMES_ARE_NOW;
    }
}

/* A whole piece written in order shows a large file, which gets blocks of its own. */
static void submit(Batch *batch, Writer *writer, uint64_t block_size_bytes)
{
    Piece *piece = g_steal_pointer(&batch->filling);
    Outlet *outlet = g_steal_pointer(&batch->outlet);
    bool continues = outlet->stream != NULL && outlet->end == batch->filling_offset;

    if (!batch->filling_in_order || (!continues && piece_length(piece) < PIECE_MAX_BYTES)) {
        writer_pack(writer, piece);
        return;
    }
    if (outlet->stream == NULL) {
        outlet->stream = stream_new(writer, batch->inode->meta.replication);
    }
    outlet->end = batch->filling_offset + piece_length(piece);
    stream_put(outlet->stream, piece, batch->filling_offset % block_size_bytes == 0);
}

static bool overwrite_in_place(Batch *batch, uint64_t offset, const uint8_t *bytes, size_t size)
{
    Range old = {offset, offset + size, NULL, 0};

    if (batch->filling == NULL || !rangemap_find(&batch->ranges, &old) ||
        old.object != batch->filling || old.end != offset + size) {
        return false;
    }
    memcpy(piece_data(batch->filling) + old.object_offset, bytes, size);
    return true;
}

size_t batch_write(Batch *batch, Writer *writer, Outlet *outlet, uint64_t block_size_bytes,
                   uint64_t offset, const uint8_t *bytes, size_t size)
{
    batch->has_data = true;
    if (overwrite_in_place(batch, offset, bytes, size)) {
        return size;
    }
    if (batch->filling == NULL) {
        batch->filling = piece_new(writer, batch->inode->meta.replication);
        batch->filling_offset = offset;
        batch->filling_in_order = true;
        g_ptr_array_add(batch->pieces, batch->filling);
    }
    batch->outlet = outlet;

    size_t filled = piece_length(batch->filling);
    size_t room = PIECE_MAX_BYTES - filled;
    batch->filling_in_order &= offset == batch->filling_offset + filled;
    if (batch->filling_in_order) {
        /* Pieces then end where blocks do. */
        room = MIN(room, PIECE_MAX_BYTES - offset % PIECE_MAX_BYTES);
    }
    size = MIN(size, room);
    memcpy(piece_extend(batch->filling, size), bytes, size);
    rangemap_set(&batch->ranges, (Range){offset, offset + size, batch->filling, filled});
    batch->bytes += size;
    if (size == room) {
        submit(batch, writer, block_size_bytes);
    }
    return size;
}

void batch_punch(Batch *batch, uint64_t start, uint64_t end)
{
    batch->has_data = true;
    rangemap_set(&batch->ranges, (Range){.start = start, .end = end});
}

void batch_truncate(Batch *batch, uint64_t size)
{
    batch->has_data = true;
    batch->keep_bytes = MIN(batch->keep_bytes, size);
    rangemap_remove(&batch->ranges, size, RANGE_END);
}

bool batch_is_ripe(const Batch *batch, uint64_t now_ms)
{
    if (rangemap_count(&batch->ranges) >= MAX_RANGES) {
        return true;
    }
    return batch->filling == NULL && batch->bytes > 0 &&
           (batch->bytes >= RIPE_BYTES || now_ms - batch->since_ms >= RIPE_MS);
}

void batch_freeze(Batch *batch, Writer *writer, uint64_t block_size_bytes)
{
    if (batch->filling != NULL) {
        submit(batch, writer, block_size_bytes);
    }
    meta_copy(&batch->meta, &batch->inode->meta);
    batch->frozen = true;
}

bool batch_find(const Batch *batch, Range *found)
{
    if (rangemap_find(&batch->ranges, found)) {
        return true;
    }
    if (found->start < batch->keep_bytes) {
        found->end = MIN(found->end, batch->keep_bytes);
        return false;
    }
    found->object = NULL;
    return true;
}

static Ash__DataChange *data_to_wire(const Batch *batch, Arena *arena)
{
    Ash__DataChange *data = arena_message(arena, &ash__data_change__descriptor);
    Ash__Extent *last = NULL;

    data->base_version = batch->base_version;
    data->keep_bytes = MIN(batch->keep_bytes, batch->meta.size);
    data->size = batch->meta.size;
    for (size_t i = 0; i < rangemap_count(&batch->ranges); i++) {
        const Range *range = rangemap_at(&batch->ranges, i);
        uint64_t block = 0;
        uint64_t block_offset = 0;

        if (range->object != NULL) {
            piece_place(range->object, &block, &block_offset);
            block_offset += range->object_offset;
        }
        if (last == NULL || last->offset + last->length != range->start || last->block != block ||
            last->block_offset + last->length != block_offset) {
            last = arena_message(arena, &ash__extent__descriptor);
            last->offset = range->start;
            last->block = block;
            last->block_offset = block_offset;
            arena_append(arena, data, extents, last);
        }
        last->length += range->end - range->start;
    }
    return data;
}

Ash__Change *batch_to_wire(const Batch *batch, Arena *arena)
{
    const Meta *meta = &batch->meta;

    if (batch->kind == BATCH_UNLINK) {
        Ash__Change *removal =
            wire_unlink(arena, batch->dir->ino, batch->name, S_ISDIR(meta->mode), meta->ctime);

        /* If the lease has lapsed, the name may hold another client's work by now. */
        removal->unlink->ino = batch->inode->ino;
        removal->unlink->checks_version = !batch->insists;
        removal->unlink->version = batch->base_version;
        return removal;
    }
    Ash__Change *change =
        batch->kind == BATCH_CREATE
            ? wire_create(arena, batch->inode->ino, meta, batch->dir->ino, batch->name)
            : wire_commit(arena, batch->inode->ino, meta, batch->fields);
    if (batch->has_data) {
        change->commit->data = data_to_wire(batch, arena);
    }
    return change;
}

void batch_retire(const Batch *batch)
{
    Inode *inode = batch->inode;

    if (!batch->has_data) {
        return;
    }
    inode->version = batch->base_version + 1;
    g_clear_pointer(&inode->xattrs, g_hash_table_unref); /* A write removes capabilities. */
    rangemap_set(&inode->extents,
                 (Range){.start = MIN(batch->keep_bytes, batch->meta.size), .end = RANGE_END});
    for (size_t i = 0; i < rangemap_count(&batch->ranges); i++) {
        const Range *range = rangemap_at(&batch->ranges, i);

        rangemap_remove(&inode->extents, range->start, range->end);
    }
}
