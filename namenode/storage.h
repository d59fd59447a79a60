/* storage.h - a NameNode's data folder: the log, and the state that is built from it.
 *
 *     ashlar.folder   whose folder it is (common/datadir.h)
 *     log/            raft/consensus.h
 *     store           state/store.h: the state as of the last checkpoint
 *     store.new       a peer's store, while it is being fetched
 *
 * Threading: event-loop thread only. Everything here may block on the disk. */
#pragma once

#include "common/datadir.h"
#include "namenode/raft/consensus.h"
#include "namenode/state/state.h"

/* The store keeps a reserve on its disk, so that it can go on deleting when the disk is full. */
enum storage_room {
    ROOM_AMPLE,
    ROOM_LOW,  /* Clients accept no more writes, but may commit those that they have accepted. */
    ROOM_NONE, /* What is left is for deleting. */
};

/* Read-only for callers. `state` and `consensus` are replaced by the calls that say so. */
typedef struct {
    const DataDir *dir;
    char *log_path;
    char *store_path;
    char *fetched_path;
    struct consensus_options options;
    State *state;
    Consensus *consensus;
    uint64_t checkpoint_index;
    uint64_t checkpoint_due_ms;
    enum storage_room room;
    bool cramped; /* The store's file cannot grow. */
    uint64_t full_until_ms;
    uint64_t full_free_bytes; /* What was left when the disk was last found full. */
} Storage;

int storage_format(const char *path, const DataDirOwner *owner, GError **error);

/* The folder and what the options point to must outlive the storage. Their position is ignored. */
Storage *storage_open(const DataDir *dir, const struct consensus_options *options, GError **error);
void storage_close(Storage *storage);

/* Tops the reserve up, and sets `room`. Call it after applying entries. */
void storage_keep_reserve(Storage *storage);

/* Whether so much has changed, or for so long, that it is time for a checkpoint. */
bool storage_checkpoint_is_due(Storage *storage, uint64_t now_ms);

/* Does nothing if nothing has changed, or while the disk is known to be full. See storage_check().
 */
void storage_checkpoint(Storage *storage, uint64_t now_ms);

/* Returns 0, -ENOSPC if storage_reopen() is needed, or a failure that is final. */
int storage_check(const Storage *storage, GError **error);

/* Replaces `state` and `consensus`, starting over from the last checkpoint. Failure is final. */
int storage_reopen(Storage *storage, GError **error);

/* Whether the file at fetched_path is a store that has reached `min_index`. */
int storage_verify_fetched(const Storage *storage, uint64_t min_index, GError **error);

/* Replaces `state` with that file, and tells consensus. Failure is final. */
int storage_install_fetched(Storage *storage, GError **error);

/* Deletes whatever was fetched, and tells consensus. */
void storage_discard_fetched(Storage *storage);
