/* catalog.h - the inside of a Store, shared by store.c and draft.c.
 * Lock order: a folder's names_lock, the store's lock, the news. The store's lock is never held
 * across disk I/O, so a disk that hangs holds up only the threads that use it. */
#pragma once

#include "datanode/store.h"

#define UNDAMAGED UINT64_MAX

typedef struct {
    Store *store;
    DataDir *dir;

    /* Held from making or deleting a replica's name until the catalogue agrees, so that a delayed
     * deletion never hits a newer replica of the same block. */
    GMutex names_lock;

    /* Under the store's lock. */
    Space space;
    size_t writers;
    bool failed;
} Folder;

typedef struct {
    uint64_t block_id;
    uint64_t serial;
    uint64_t length_bytes;
    uint64_t damaged_at;
    Folder *folder;
    bool writing;
} Entry;

struct Store {
    Folder folders[STORE_MAX_FOLDERS];
    size_t folder_count;
    News *news;
    GThreadPool *deleter;

    GMutex lock;
    GTree *entries;     /* Block id to Entry. */
    GHashTable *copies; /* Block id to the Draft of a copy that is still wanted. */
    GPtrArray *problems;
    SpacePolicy policy;
    uint64_t last_serial;
    size_t deletions; /* Waiting or running. */
};

/* A store with no folders. */
Store *catalog_new(const SpacePolicy *policy);

/* Acts on the outcome of a write to the folder, and returns it. */
int catalog_note_status(Folder *folder, int status);

/* Blocks. Measures the folder's disk, and drops the folder if it cannot. */
void catalog_probe(Folder *folder);

/* The rest need the store's lock. */

/* NULL unless that very replica is still held. */
Entry *catalog_find(Store *store, uint64_t block_id, uint64_t serial);

/* The block must have no entry. The caller accounts for the space. */
Entry *catalog_add(Folder *folder, uint64_t block_id, uint64_t serial, uint64_t length_bytes);

/* Frees the entry, and has its file deleted. */
void catalog_discard(Store *store, Entry *entry);

/* Has a file deleted unless the catalogue lists it by then, and gives back its space. */
void catalog_delete_later(Folder *folder, uint64_t block_id, uint64_t footprint_bytes);

/* Takes the folder out of use, and reports its replicas lost. Returns how many there were. */
size_t catalog_forget_folder(Folder *folder);

/* Keeps it for `ashlar status`. */
void catalog_add_problem(Store *store, const char *text);

uint64_t catalog_room(const Folder *folder, enum space_user user);
