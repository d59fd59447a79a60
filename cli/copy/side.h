/* side.h - the calls that a copy makes, on local files or in a cluster.
 * They return 0 (or a count) or -errno, block, and may be made from any thread. */
#pragma once

#include "client/ashlar.h"

#include <glib.h>

typedef struct Side Side;

/* A name, which need not exist. Local calls go by its path, the cluster's by inode numbers. */
typedef struct {
    const Side *side;
    Ashlar *fs;
    uint64_t parent;
    char *path; /* As the user knows it. */
    char *name;
    struct stat stat; /* Filled in by whatever finds or makes it. */
} Node;

typedef struct {
    const Node *node;
    union {
        int fd;
        AshlarFile *file;
    };
} OpenNode;

/* `status` is NULL if the entry has vanished or cannot be examined. Return false to stop. */
typedef bool (*SideEntryFunc)(void *data, const char *name, const struct stat *status);

struct Side {
    int (*find)(Node *node); /* Does not follow a symbolic link. */
    int (*list)(const Node *dir, SideEntryFunc visit, void *data);
    int (*make)(Node *node, mode_t mode, dev_t device, const char *target);
    int (*read_link)(const Node *node, char **target);
    int (*link)(const Node *existing, const Node *node);
    int (*unlink)(const Node *node);
    int (*rename)(const Node *from, const Node *to);
    /* `fields` are ASHLAR_SET_*; the ids go together, as do the times. */
    int (*set)(const Node *node, unsigned fields, const struct stat *values);
    ssize_t (*get_xattr)(const Node *node, const char *name, void *value, size_t size);
    int (*set_xattr)(const Node *node, const char *name, const char *value);

    /* O_CREAT makes a new file with mode 0600. */
    int (*open)(Node *node, int flags, OpenNode *opened);
    ssize_t (*read)(const OpenNode *opened, void *buffer, size_t size, uint64_t offset);
    int (*write)(const OpenNode *opened, const void *bytes, size_t size, uint64_t offset);
    int (*sync_file)(const OpenNode *opened);
    int (*close)(const OpenNode *opened);

    /* Makes durable all that was done in this folder or below it. */
    int (*sync)(const Node *dir);
};

extern const Side side_local;
extern const Side side_cluster;

/* The node of that name in a folder, or in the folder of another node. */
Node *node_child(const Node *dir, const char *name);
Node *node_sibling(const Node *node, const char *name);
Node *node_copy(const Node *node);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

bool node_is_same(const Node *a, const Node *b);
