/* folder.h - the files in one data folder.
 *
 *     ashlar.folder                  whose it is (common/datadir.h)
 *     position, scrub                records (record.h)
 *     2a/9c41d2e70000002a.block      a replica (proto/replica.h), filed under its id modulo 64
 *     2a/9c41d2e70000002a.7.part     a copy that is not yet whole; deleted at start
 *
 * Threading: any thread. Everything but the naming blocks. */
#pragma once

#include "common/datadir.h"
#include "datanode/space.h"
#include "proto/replica.h"

/* A path from the data folder. */
typedef struct {
    char text[64];
} FileName;

FileName folder_replica_name(uint64_t block_id);
FileName folder_part_name(uint64_t block_id, uint64_t serial);

/* A replica whose header is unreadable has length 0, so the NameNode has it replaced. */
typedef void (*FolderFound)(void *data, uint64_t block_id, uint64_t length_bytes);

/* Makes the subfolders, deletes unfinished copies, and names every replica. Returns 0 or -errno. */
int folder_scan(const DataDir *dir, FolderFound found, void *data, GError **error);

/* Makes the name of that block's file durable. Returns 0 or -errno. */
int folder_sync_name(const DataDir *dir, uint64_t block_id);

/* Checks that the folder is still there, and fills in the disk's figures. Returns 0 or -errno. */
int folder_measure(const DataDir *dir, Space *space);
