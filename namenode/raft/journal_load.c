/* journal_load.c - recovers the journal from its segments.
 *
 * The log ends at the first record that is missing or bad. A crash can leave any part of the last
 * batch, so whole records may lie beyond that end. But a batch is written only once the one before
 * is synced: a record of a later batch proves that the gap was durable once, and is damage.
 * Damage within the very last batch cannot be told from a crash. */
#include "namenode/raft/journal_private.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/crc.h"

struct place {
    unsigned segment;
    size_t offset;
};

struct loader {
    Journal *journal;
    size_t batch_offset; /* where the last batch starts, in the current segment */
    GArray *torn;        /* struct place: headers beyond the end */
};

static int compare_numbers(const void *a, const void *b)
{
    const struct segment *left = a, *right = b;
    return (left->number > right->number) - (left->number < right->number);
}

static bool open_segments(Journal *journal)
{
    Disk *disk = journal->disk;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (!disk_check(disk, disk->ops->list(disk, names), "list", "the folder")) {
        return false;
    }
    for (unsigned i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        guint64 number;
        if (g_str_has_prefix(name, SEGMENT_PREFIX) &&
            g_ascii_string_to_unsigned(name + strlen(SEGMENT_PREFIX), 10, 1, INT64_MAX, &number,
                                       NULL)) {
            struct segment segment = {
                .file.handle = -1, .member_id = journal->member_id, .number = number};
            g_array_append_val(journal->segments, segment);
        }
    }
    if (journal->segments->len == 0) {
        return disk_fail(disk, ENOENT, "every segment is missing");
    }
    g_array_sort(journal->segments, compare_numbers);
    for (unsigned i = 0; i < journal->segments->len; i++) {
        uint64_t expected = journal_segment(journal, 0)->number + i;
        if (journal_segment(journal, i)->number != expected) {
            return disk_fail(disk, ENOENT, "segment %" PRIu64 " is missing", expected);
        }
        if (!segment_open(disk, journal_segment(journal, i))) {
            return false;
        }
    }
    return true;
}

/* Before the first record of a trimmed log, next_serial is 0 and any record may come. */
static bool continues_log(const Journal *journal, const struct record *record)
{
    return journal->next_serial == 0 ||
           (record->serial == journal->next_serial &&
            (record->kind == RECORD_RESET || record->index <= journal_last(journal) + 1));
}

static bool fail_damaged(const Journal *journal)
{
    return disk_fail(journal->disk, EBADMSG,
                     "%s is damaged after byte %zu, and later entries depend on it; restore this "
                     "NameNode's folder, or format it anew if the others of its group are well",
                     journal_segment(journal, journal->current)->file.name, journal->synced_offset);
}

/* Returns the offset at which the good records end. */
static size_t load_records(struct loader *loader, unsigned position, const uint8_t *bytes)
{
    Journal *journal = loader->journal;
    const struct segment *segment = journal_segment(journal, position);
    size_t offset = LABEL_BYTES;
    struct record record;

    while (offset + RECORD_HEADER_BYTES <= segment->size_bytes &&
           record_decode(segment, offset, bytes + offset, &record) &&
           continues_log(journal, &record) &&
           record.data_crc == crc32c(bytes + offset + RECORD_HEADER_BYTES, record.size)) {
        if (record.serial == record.batch) {
            loader->batch_offset = offset;
        }
        journal->current = position;
        journal_note(journal, &record, offset);
        offset += record_bytes(record.size);
        journal->synced_offset = offset;
    }
    return offset;
}

static bool load_segment(struct loader *loader, unsigned position)
{
    Journal *journal = loader->journal;
    const struct segment *segment = journal_segment(journal, position);
    g_autofree uint8_t *bytes = g_malloc(segment->size_bytes);
    if (!disk_read(journal->disk, &segment->file, bytes, segment->size_bytes, 0)) {
        return false;
    }
    struct place place = {position, load_records(loader, position, bytes)};
    if (journal->next_serial == 0) {
        return fail_damaged(journal);
    }
    for (; place.offset + RECORD_HEADER_BYTES <= segment->size_bytes;
         place.offset += RECORD_ALIGN_BYTES) {
        struct record record;
        if (!record_decode(segment, place.offset, bytes + place.offset, &record)) {
            continue;
        }
        if (record.batch > journal->next_serial) {
            return fail_damaged(journal);
        }
        g_array_append_val(loader->torn, place);
    }
    return true;
}

/* Left in place, these could later pass for the records that follow a new batch. */
static bool erase_torn_headers(const struct loader *loader)
{
    static const uint8_t zeros[RECORD_HEADER_BYTES];
    Disk *disk = loader->journal->disk;
    const DiskFile *file = NULL;

    for (unsigned i = 0; i < loader->torn->len; i++) {
        const struct place *place = &g_array_index(loader->torn, struct place, i);
        file = &journal_segment(loader->journal, place->segment)->file; /* one batch, one file */
        disk_write(disk, file, zeros, sizeof zeros, place->offset);
    }
    return !file || disk_sync(disk, file);
}

/* The last batch may be only in the page cache, and after a failed sync even marked clean there. */
static bool rewrite_last_batch(const struct loader *loader)
{
    const Journal *journal = loader->journal;
    const DiskFile *file = &journal_segment(journal, journal->current)->file;
    size_t size = journal->synced_offset - loader->batch_offset;
    g_autofree uint8_t *bytes = g_malloc(size);

    return size == 0 || (disk_read(journal->disk, file, bytes, size, loader->batch_offset) &&
                         disk_write(journal->disk, file, bytes, size, loader->batch_offset) &&
                         disk_sync(journal->disk, file));
}

bool journal_load(Journal *journal)
{
    g_autoptr(GArray) torn = g_array_new(false, false, sizeof(struct place));
    struct loader loader = {.journal = journal, .batch_offset = LABEL_BYTES, .torn = torn};

    if (!open_segments(journal)) {
        return false;
    }
    journal->next_serial = journal_segment(journal, 0)->number == 1 ? 1 : 0;
    for (unsigned i = 0; i < journal->segments->len; i++) {
        if (!load_segment(&loader, i)) {
            return false;
        }
    }
    return erase_torn_headers(&loader) && rewrite_last_batch(&loader);
}
