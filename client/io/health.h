/* health.h - what a client has seen of one DataNode, and what follows from that.
 * Plain values and functions of time: no I/O, no locks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PENALTY_FIRST_MS 5000
#define PENALTY_MAX_MS 60000

typedef struct {
    uint64_t until_ms;
    uint64_t length_ms;
} Penalty;

/* Reads give up on a node much sooner than writes do, so they keep a penalty of their own: one
 * slow read must not cost new blocks a replica. */
typedef struct {
    uint32_t id;
    bool same_host;
    Penalty suspect;   /* new blocks avoid it */
    Penalty shunned;   /* reads try it last */
    uint64_t usual_ms; /* a moving average of its answers to reads */
} NodeHealth;

/* Start a penalty, twice as long as the one before if that is recent. Returns false while one
 * is running, which it does not lengthen. */
bool penalty_impose(Penalty *penalty, uint64_t now_ms);
bool penalty_runs(const Penalty *penalty, uint64_t now_ms);

void health_answered(NodeHealth *health, uint64_t elapsed_ms);

/* Reorder the replicas of a location, of which the NameNode calls the first `live` alive, into the
 * order in which to read them: this host, the others as given, the penalised, those not alive. */
void health_rank(NodeHealth *replicas, size_t count, size_t live, uint64_t now_ms);

/* How long a read waits for this node before it moves on, in the given pass over the replicas. */
uint64_t health_read_patience_ms(const NodeHealth *health, unsigned pass, uint64_t io_timeout_ms);

/* How long a write waits for progress, after so many recent timeouts. */
uint64_t health_write_patience_ms(unsigned timeouts, uint64_t io_timeout_ms);

/* The pause before trying again, after so many failures in a row. */
uint64_t health_backoff_ms(unsigned failures);
