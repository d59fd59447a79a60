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
void place_close(Place *place);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Place, place_close)

/* A text attribute of a local path, or NULL with errno set. The caller frees it. */
char *place_read_attribute(const char *path, const char *name);
