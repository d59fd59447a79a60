/* sink.h - the connections over which one block is written: one to the head of a chain, or one to
 * each replica.
 * Errors: -errno, and the Fault is filled in. After one, the sink is only to be freed.
 * Threading: one thread at a time, except for sink_watch(). */
#pragma once

#include "client/io/pool.h"
#include "proto/namenode.pb-c.h"

#include <poll.h>

#define SINK_MAX_WATCHED SETTINGS_MAX_REPLICATION

typedef struct Sink Sink;

typedef struct {
    int code;      /* a positive errno */
    uint32_t node; /* to blame; 0 if it could be any of a chain */
    bool hung_up;  /* a connection ended, which a node that merely restarted also causes */
    char text[200];
} Fault;

/* What every replica has confirmed. */
typedef struct {
    uint64_t synced_bytes;
    uint64_t room_end; /* the length that the block can reach */
    bool awaited;      /* some answer is still to come */
} Progress;

typedef struct {
    const struct iovec *parts; /* whole chunks each */
    size_t part_count;
    bool sync;
    bool finish;
} Shipment;

/* How a block is to be written. */
typedef struct {
    uint32_t replication;
    bool chain;
    bool pack;
    uint64_t least_bytes; /* the room without which it is of no use */
    uint64_t owed_bytes;  /* accepted already, and with no block to go to */
    uint64_t patience_ms; /* no step waits for a node for longer */
} Order;

/* Create the replicas and wait until they exist. Returns NULL on a fault. */
Sink *sink_open(Pool *pool, const Ash__Allocation *allocation, const Order *order, Fault *fault);

/* Connections go back to the pool if the block was finished and every answer has come. */
void sink_free(Sink *sink);

/* Append, without waiting for an answer. */
int sink_send(Sink *sink, const Shipment *shipment, Fault *fault);

/* Take the answers that arrive by the deadline. Those that are merely late are no fault. */
int sink_collect(Sink *sink, uint64_t deadline_ms, Fault *fault);

Progress sink_progress(const Sink *sink);

/* Fill up to SINK_MAX_WATCHED entries that poll for an answer or a hang-up. Returns how many. */
size_t sink_watch(const Sink *sink, struct pollfd *watched);
