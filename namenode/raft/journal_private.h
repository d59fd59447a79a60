/* journal_private.h - the state that journal_load.c recovers and journal.c maintains. */
#pragma once

#include "namenode/raft/journal.h"

struct Journal {
    Disk *disk;
    uint64_t member_id;
    size_t segment_bytes;

    GArray *segments; /* struct segment, numbered consecutively; spares follow the current one */
    unsigned current;
    size_t synced_offset; /* in the current segment, where `unsynced` goes */
    GByteArray *unsynced;
    uint64_t next_serial;
    uint64_t batch;

    GArray *entries; /* struct journal_entry, from index `first` */
    uint64_t first;

    uint64_t released_index;
    unsigned keep_segments;
    DiskFile building;
    size_t built_bytes;
    bool disk_full; /* the last attempt to build a segment found no space */
};

static inline struct segment *journal_segment(const Journal *journal, unsigned position)
{
    return &g_array_index(journal->segments, struct segment, position);
}

/* Takes account of a record at `offset` in the current segment. */
void journal_note(Journal *journal, const struct record *record, size_t offset);

bool journal_load(Journal *journal);
