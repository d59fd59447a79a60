/* handles.h - open descriptors of replicas on this host. A descriptor keeps a deleted replica's
 * space, so they are few and short-lived. Threading: any thread. */
#pragma once

#include "proto/replica.h"

#define HANDLES_MAX 64
#define HANDLE_IDLE_MS 2000

typedef struct Handles Handles;

typedef struct {
    int fd;
    ReplicaHeader header;
    uint32_t node;
    uint64_t used_ms; /* private */
} Handle;

Handles *handles_new(void);
void handles_free(Handles *handles);

/* A new reference, or NULL. */
Handle *handles_find(Handles *handles, uint64_t block, uint32_t node, uint64_t now_ms);

/* Takes the descriptor, and returns a new reference. */
Handle *handles_add(Handles *handles, int fd, const ReplicaHeader *header, uint32_t node,
                    uint64_t now_ms);

/* Open it afresh next time: a bad replica is replaced by another file. */
void handles_forget(Handles *handles, uint64_t block, uint32_t node);

void handles_expire(Handles *handles, uint64_t now_ms);

void handle_unref(Handle *handle);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Handle, handle_unref)
