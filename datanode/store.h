/* store.h - the replicas that this node holds, in all its data folders.
 * The files are the truth; the catalogue in memory is rebuilt from them at each start. Replicas
 * are made through draft.h. Threading: any thread. Only calls that say so block. */
#pragma once

#include "datanode/folder.h"
#include "datanode/news.h"
#include "proto/replica.h"

#define STORE_MAX_FOLDERS 256
#define STORE_PAGE_REPLICAS 1024

typedef struct Store Store;

/* An open replica. Start with REPLICA_FILE_INIT. */
typedef struct {
    int fd; /* Read-only. */
    ReplicaHeader header;
    uint64_t length_bytes;
    bool writing;
    uint64_t serial; /* Tells it from an earlier or a later replica of the same block. */
} ReplicaFile;

#define REPLICA_FILE_INIT {.fd = -1}
void replica_file_close(ReplicaFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReplicaFile, replica_file_close)

/* Blocks. A folder that cannot be used becomes a problem in the usage. Fails, having written
 * nothing, if one is in use or is someone else's; also if none can be used. */
Store *store_open(char *const *paths, const DataDirOwner *owner, const SpacePolicy *policy,
                  GError **error);

/* Blocks until removed files are deleted. Every draft must be gone. */
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

News *store_news(Store *store);
void store_set_policy(Store *store, const SpacePolicy *policy);
Ash__Usage *store_usage(Store *store, Arena *arena);

/* Fills in the page that starts at report->first, and repeats as news any damage known in it. */
void store_list(Store *store, Arena *arena, Ash__BlockReport *report);

/* Blocks, unless *file is that replica already, in which case only its length is brought up to
 * date. Returns 0, -ENOENT, -EBADMSG if its header is damaged, or another -errno. */
int store_open_replica(Store *store, uint64_t block_id, ReplicaFile *file);

/* Tells the NameNode how much of a replica is good. False if that replica is no longer held. */
bool store_judge(Store *store, const ReplicaFile *file, uint64_t good_bytes);

/* Tells the NameNode that a replica it asked about is not here, if that is still so. */
void store_judge_absent(Store *store, uint64_t block_id);

/* Takes effect at once, and ends a write or a copy. The file is deleted in the background. */
void store_remove(Store *store, uint64_t block_id);

/* Folders are numbered from 0. One that has failed keeps its number, and its DataDir is NULL. */
size_t store_folder_count(const Store *store);
const DataDir *store_folder_dir(Store *store, size_t index);
uint64_t store_folder_used_bytes(Store *store, size_t index);

/* Blocks. Measures the free space, and drops the folder if it has vanished. */
void store_folder_probe(Store *store, size_t index);

/* Drops the folder if `status`, from a write to it, means that the disk has failed. */
void store_folder_check(Store *store, size_t index, int status);

/* Moves *block_id to the folder's next finished replica, going round. False if there is none. */
bool store_folder_next(Store *store, size_t index, uint64_t *block_id);
