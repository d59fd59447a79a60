#include "namenode/raft/journal_private.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/crc.h"

enum chore {
    CHORE_NONE,
    CHORE_RECYCLE,
    CHORE_BUILD,
    CHORE_REMOVE,
};

bool journal_create(Disk *disk, size_t segment_bytes)
{
    g_autofree char *name = segment_name(1);
    DiskFile file = {.handle = -1};
    size_t done_bytes = 0;

    while (done_bytes < segment_bytes && !disk->failure) {
        disk_check(disk, segment_build_step(disk, &file, segment_bytes, &done_bytes), "create",
                   name);
    }
    bool created = disk_rename(disk, &file, name);
    disk_close(disk, &file);
    return created;
}

Journal *journal_open(Disk *disk, uint64_t member_id, size_t segment_bytes)
{
    g_autoptr(Journal) journal = g_new(Journal, 1);
    *journal = (Journal){
        .disk = disk,
        .member_id = member_id,
        .segment_bytes = segment_bytes,
        .segments = g_array_new(false, false, sizeof(struct segment)),
        .synced_offset = LABEL_BYTES,
        .unsynced = g_byte_array_new(),
        .entries = g_array_new(false, false, sizeof(struct journal_entry)),
        .first = 1,
        .building.handle = -1,
    };
    return journal_load(journal) ? g_steal_pointer(&journal) : NULL;
}

void journal_free(Journal *journal)
{
    for (unsigned i = 0; i < journal->segments->len; i++) {
        disk_close(journal->disk, &journal_segment(journal, i)->file);
    }
    disk_close(journal->disk, &journal->building);
    g_array_unref(journal->segments);
    g_array_unref(journal->entries);
    g_byte_array_unref(journal->unsynced);
    g_free(journal);
}

uint64_t journal_first(const Journal *journal)
{
    return journal->first;
}

uint64_t journal_last(const Journal *journal)
{
    return journal->first + journal->entries->len - 1;
}

const struct journal_entry *journal_entry(const Journal *journal, uint64_t index)
{
    if (index < journal->first || index > journal_last(journal)) {
        return NULL;
    }
    return &g_array_index(journal->entries, struct journal_entry, index - journal->first);
}

GBytes *journal_read(Journal *journal, uint64_t index)
{
    const struct journal_entry *entry = journal_entry(journal, index);
    g_assert(entry);
    unsigned position = (unsigned)(entry->segment_number - journal_segment(journal, 0)->number);
    const struct segment *segment = journal_segment(journal, position);

    if (position == journal->current && entry->offset >= journal->synced_offset) {
        const uint8_t *header = journal->unsynced->data + (entry->offset - journal->synced_offset);
        return g_bytes_new(header + RECORD_HEADER_BYTES, entry->size);
    }
    size_t size = RECORD_HEADER_BYTES + entry->size;
    g_autofree uint8_t *bytes = g_malloc(size);
    struct record record;
    if (!disk_read(journal->disk, &segment->file, bytes, size, entry->offset) ||
        !record_decode(segment, entry->offset, bytes, &record) ||
        record.data_crc != crc32c(bytes + RECORD_HEADER_BYTES, entry->size)) {
        disk_fail(journal->disk, EBADMSG, "entry %" PRIu64 " in %s is damaged", index,
                  segment->file.name);
        return NULL;
    }
    uint8_t *owned = g_steal_pointer(&bytes);
    return g_bytes_new_with_free_func(owned + RECORD_HEADER_BYTES, entry->size, g_free, owned);
}

/* ---- Segments ---- */

static size_t free_bytes(const Journal *journal)
{
    return journal_segment(journal, journal->current)->size_bytes - journal->synced_offset -
           journal->unsynced->len;
}

static bool has_spare(const Journal *journal)
{
    return journal->current + 1 < journal->segments->len;
}

/* An unsynced record may be all that supersedes entries in the oldest segment, so that must be
 * synced before the segment goes. */
static bool oldest_is_needless(const Journal *journal)
{
    const struct journal_entry *needed =
        journal_entry(journal, MAX(journal->released_index + 1, journal->first));
    return journal->current > 0 && journal_is_synced(journal) &&
           (!needed || needed->segment_number > journal_segment(journal, 0)->number);
}

static struct segment take_oldest(Journal *journal)
{
    struct segment oldest = *journal_segment(journal, 0);
    unsigned count = 0;
    while (count < journal->entries->len &&
           journal_entry(journal, journal->first + count)->segment_number == oldest.number) {
        count++;
    }
    g_array_remove_range(journal->entries, 0, count);
    journal->first += count;
    g_array_remove_index(journal->segments, 0);
    journal->current--;
    return oldest;
}

static void add_spare(Journal *journal, struct segment spare)
{
    spare.number = journal_segment(journal, journal->segments->len - 1)->number + 1;
    g_autofree char *name = segment_name(spare.number);
    disk_rename(journal->disk, &spare.file, name);
    g_array_append_val(journal->segments, spare);
}

static void build_spare_step(Journal *journal)
{
    int result = segment_build_step(journal->disk, &journal->building, journal->segment_bytes,
                                    &journal->built_bytes);
    journal->disk_full = result == -ENOSPC || result == -EDQUOT;
    if (journal->disk_full || !disk_check(journal->disk, result, "create", "a segment") ||
        journal->built_bytes < journal->segment_bytes) {
        return;
    }
    add_spare(journal, (struct segment){.file = journal->building,
                                        .member_id = journal->member_id,
                                        .size_bytes = journal->segment_bytes});
    journal->building.handle = -1;
    journal->built_bytes = 0;
}

static enum chore next_chore(const Journal *journal)
{
    bool needless = oldest_is_needless(journal);

    if (has_spare(journal)) {
        return needless && journal->current > journal->keep_segments ? CHORE_REMOVE : CHORE_NONE;
    }
    if (needless && (journal->current >= journal->keep_segments || journal->disk_full)) {
        return CHORE_RECYCLE;
    }
    /* Waiting gives a checkpoint time to free a segment. A second one is built at once all the
     * same: with two, the log can take turns between them on a full disk. */
    bool wanted = free_bytes(journal) < journal->segment_bytes / 2 || journal->current == 0;
    return wanted && !journal->disk_full ? CHORE_BUILD : CHORE_NONE;
}

bool journal_has_chore(const Journal *journal)
{
    return !journal->disk->failure && next_chore(journal) != CHORE_NONE;
}

void journal_do_chore(Journal *journal)
{
    enum chore chore = journal->disk->failure ? CHORE_NONE : next_chore(journal);

    if (chore == CHORE_RECYCLE) {
        add_spare(journal, take_oldest(journal));
    } else if (chore == CHORE_BUILD) {
        build_spare_step(journal);
    } else if (chore == CHORE_REMOVE) {
        struct segment oldest = take_oldest(journal);
        disk_remove(journal->disk, &oldest.file);
    }
}

void journal_release(Journal *journal, uint64_t index, unsigned keep_segments)
{
    journal->released_index = index;
    journal->keep_segments = keep_segments;
    journal->disk_full = false;
}

bool journal_reserve(Journal *journal, size_t bytes)
{
    if (bytes <= free_bytes(journal)) {
        return !journal->disk->failure;
    }
    while (!has_spare(journal) && !journal->disk->failure) {
        build_spare_step(journal);
        if (journal->disk_full) {
            if (!journal_sync(journal) || !oldest_is_needless(journal)) {
                return false;
            }
            add_spare(journal, take_oldest(journal));
        }
    }
    return !journal->disk->failure &&
           bytes <= journal_segment(journal, journal->current + 1)->size_bytes - LABEL_BYTES;
}

/* ---- Writing ---- */

void journal_note(Journal *journal, const struct record *record, size_t offset)
{
    journal->next_serial = record->serial + 1;
    journal->batch = record->batch;
    if (record->kind == RECORD_RESET) {
        g_array_set_size(journal->entries, 0);
        journal->first = record->index + 1;
        return;
    }
    if (record->index < journal->first || journal->entries->len == 0) {
        journal->first = record->index;
    }
    struct journal_entry entry = {
        .term = record->term,
        .segment_number = journal_segment(journal, journal->current)->number,
        .offset = (uint32_t)offset,
        .size = record->size,
        .kind = record->kind,
    };
    g_array_set_size(journal->entries, (unsigned)(record->index - journal->first));
    g_array_append_val(journal->entries, entry);
}

bool journal_append(Journal *journal, uint64_t index, uint64_t term, enum record_kind kind,
                    const void *data, size_t size)
{
    static const uint8_t padding[RECORD_ALIGN_BYTES];
    size_t bytes = record_bytes(size);

    if (!journal_reserve(journal, bytes)) {
        return disk_check(journal->disk, -ENOSPC, "append", "an entry");
    }
    g_assert(kind == RECORD_RESET || index <= journal_last(journal) + 1);
    if (bytes > free_bytes(journal)) {
        if (!journal_sync(journal)) {
            return false;
        }
        journal->current++;
        journal->synced_offset = LABEL_BYTES;
    }
    struct record record = {
        .data_crc = crc32c(data, size),
        .size = (uint32_t)size,
        .kind = kind,
        .serial = journal->next_serial,
        .batch = journal_is_synced(journal) ? journal->next_serial : journal->batch,
        .index = index,
        .term = term,
    };
    size_t offset = journal->synced_offset + journal->unsynced->len;
    uint8_t header[RECORD_HEADER_BYTES];
    record_encode(journal_segment(journal, journal->current), offset, &record, header);
    g_byte_array_append(journal->unsynced, header, sizeof header);
    g_byte_array_append(journal->unsynced, data, record.size);
    g_byte_array_append(journal->unsynced, padding, (unsigned)(bytes - sizeof header - size));
    journal_note(journal, &record, offset);
    return true;
}

bool journal_reset(Journal *journal, uint64_t index)
{
    return journal_append(journal, index, 0, RECORD_RESET, "", 0) && journal_sync(journal);
}

bool journal_is_synced(const Journal *journal)
{
    return journal->unsynced->len == 0;
}

bool journal_sync(Journal *journal)
{
    const DiskFile *file = &journal_segment(journal, journal->current)->file;
    GByteArray *batch = journal->unsynced;

    if (batch->len > 0 &&
        disk_write(journal->disk, file, batch->data, batch->len, journal->synced_offset) &&
        disk_sync(journal->disk, file)) {
        journal->synced_offset += batch->len;
        g_byte_array_set_size(batch, 0);
    }
    return !journal->disk->failure;
}
