/* place.h - what a PATH operand names: a path inside a mount, or :/a/cluster/path. Blocks. */
#pragma once

#include "client/ashlar.h"
#include "proto/pki.h"

typedef struct {
    Config *config;
    Ashlar *fs;
    AshlarAttr attr;
} Place;

/* Whoever holds a trusted identity sees everything. A user's identity stays itself regardless. */
extern const AshlarCaller place_caller;

bool place_is_cluster_path(const char *operand);

/* Connects to the operand's cluster and finds the file. Unless config_option names a configuration
 * folder, a path inside a mount uses the mount's. */
Place *place_open(const char *operand, const char *config_option, GError **error);

/* The same, for many small changes: they are durable only after ashlar_sync_dir(). */
Place *place_open_write_behind(const char *operand, const char *config_option, GError **error);

void place_close(Place *place);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Place, place_close)

/* Finds a further operand, which must be in the same cluster. A symbolic link at the end of a
 * cluster path is followed only if `follow` says so. `error` must not be NULL. */
int place_find(Place *place, const char *operand, bool follow, AshlarAttr *attr, GError **error);

/* Whether an existing operand is in some cluster. */
bool place_is_in_cluster(const char *operand);

/* Finds the folder that is to hold the operand, making it and its parents as place_user(). */
int place_make_parent(Place *place, const char *operand, uint64_t *dir, GError **error);

/* ashlar_splits() of an operand, as place_user(). */
int place_splits(Place *place, const char *operand, bool whole_files, AshlarSplitFunc visit,
                 void *data, GError **error);

/* This process with its umask, for what a command reads and makes. Call it first on the main
 * thread. */
const AshlarCaller *place_user(void);

/* The folder above an operand, and its name there ("/" for a root). The caller frees them. */
char *place_parent(const char *operand);
char *place_name(const char *operand);

/* A text attribute of a local path, or NULL with errno set. The caller frees it. */
char *place_read_attribute(const char *path, const char *name);
