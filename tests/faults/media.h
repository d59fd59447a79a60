/* media.h - files and folders in memory that know which of their changes have been synced.
 *
 * They promise no more than POSIX does. Syncing a file does not sync its name, nor syncing a folder
 * its files. A sector is written whole or not at all, and a rename is atomic.
 * Ownership: nodes are counted references. Threading: one thread. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    GByteArray *bytes; /* Of a file. */
    GHashTable *names; /* Of a folder: name to Node. */
} Contents;

typedef struct {
    mode_t mode;
    Contents visible;
    Contents durable;
    GQueue unsynced; /* The changes that lead from `durable` to `visible`. */
} Node;

Node *node_new(mode_t mode);
Node *node_ref(Node *node);
void node_unref(void *node);

void node_write(Node *file, size_t offset, const void *bytes, size_t size);
void node_resize(Node *file, size_t size);

/* In one step, removes the name `from` and gives `child` the name `to`. Either may be NULL. */
void node_rename(Node *folder, const char *from, const char *to, Node *child);

void node_sync(Node *node);

/* Leaves every node as a power cut might. Returns how many changes were lost or torn. */
unsigned media_cut_power(uint32_t seed);
