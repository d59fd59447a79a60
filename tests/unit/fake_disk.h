/* fake_disk.h - a folder in memory that can lose power, fill up, and fail any call. */
#pragma once

#include "namenode/raft/disk.h"

typedef struct {
    GByteArray *cached;  /* what a read sees */
    GByteArray *durable; /* what is sure to survive a power cut */
    size_t dirty_start, dirty_end;
} FakeFile;

typedef struct {
    GHashTable *names;          /* to FakeFile */
    GPtrArray *files;           /* by handle */
    unsigned calls_until_fault; /* the call that takes this from 1 to 0 fails with EIO */
    bool full;                  /* no new file can be made */
    unsigned writes, syncs, open_files;
} FakeDisk;

FakeDisk *fake_disk_new(void);
void fake_disk_free(FakeDisk *fake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeDisk, fake_disk_free)

Disk *fake_disk_attach(FakeDisk *fake);
FakeFile *fake_disk_file(FakeDisk *fake, const char *name);

/* Keeps all, none or random pieces of what was not synced. */
void fake_disk_cut_power(FakeDisk *fake, GRand *random);
