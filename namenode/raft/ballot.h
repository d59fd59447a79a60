/* ballot.h - who this member is, and how it last voted.
 *
 * The file `ballot` holds the same label twice, a page apart, with the four fields below as its
 * body (u64 each). A save overwrites and syncs the first copy, then the second. So it needs no free
 * space, a crash tears at most one copy, and damage to one never brings back an older vote. */
#pragma once

#include "namenode/raft/disk.h"

struct ballot {
    uint64_t id;
    uint64_t group; /* the id of the group's first founder; 0 until this member is in one */
    uint64_t term;
    uint64_t voted_for;
};

bool ballot_create(Disk *disk, uint64_t id);

/* The caller closes `file`, whatever the result. */
bool ballot_open(Disk *disk, DiskFile *file, struct ballot *ballot);

bool ballot_save(Disk *disk, const DiskFile *file, const struct ballot *ballot);
