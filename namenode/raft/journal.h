/* journal.h - the log's entries on disk, in segments (segment.h).
 *
 * Records are only ever appended. One whose index is already in the log replaces that entry and all
 * after it, so every change costs one write and one sync. A segment that a checkpoint has made
 * needless is renamed to be the next, so a log of steady length allocates no space.
 *
 * Memory holds each entry's term and place; its data is read back when wanted.
 * Failures are recorded in the Disk, which the journal borrows. */
#pragma once

#include "namenode/raft/segment.h"

typedef struct Journal Journal;

struct journal_entry {
    uint64_t term;
    uint64_t segment_number;
    uint32_t offset;
    uint32_t size;
    enum record_kind kind;
};

bool journal_create(Disk *disk, size_t segment_bytes);

/* Drops a torn last batch, and makes the rest durable. Returns NULL if anything earlier is damaged.
 * New segments will have segment_bytes. */
Journal *journal_open(Disk *disk, uint64_t member_id, size_t segment_bytes);
void journal_free(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_free)

/* An empty log has last == first - 1. */
uint64_t journal_first(const Journal *journal);
uint64_t journal_last(const Journal *journal);

/* NULL if the log does not hold it. Valid until the journal changes. */
const struct journal_entry *journal_entry(const Journal *journal, uint64_t index);

/* The data of an entry that the log holds, or NULL on failure. */
GBytes *journal_read(Journal *journal, uint64_t index);

/* Whether records of this many bytes in all are sure to fit. False if the disk is full. */
bool journal_reserve(Journal *journal, size_t bytes);

/* `index` is at most last + 1. Running out of room is a failure here, so reserve first. */
bool journal_append(Journal *journal, uint64_t index, uint64_t term, enum record_kind kind,
                    const void *data, size_t size);

/* Durably discards every entry; the next will be index + 1. */
bool journal_reset(Journal *journal, uint64_t index);

bool journal_is_synced(const Journal *journal);
bool journal_sync(Journal *journal);

/* Entries up to `index` may go. The last keep_segments stay all the same, while there is space. */
void journal_release(Journal *journal, uint64_t index, unsigned keep_segments);

/* Trimming, and preparing the next segment, happen a short step at a time. */
bool journal_has_chore(const Journal *journal);
void journal_do_chore(Journal *journal);
