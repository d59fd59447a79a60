/* health.h - what a client has seen of one DataNode, and what follows from that.
 * Plain values and functions of time: no I/O, no locks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SUSPECT_FIRST_MS 5000
#define SUSPECT_MAX_MS 60000

typedef struct {
    uint32_t id;
    bool same_host;
    uint32_t strikes; /* failures since it last answered */
    uint64_t failed_ms;
    uint64_t suspect_until_ms;
    uint64_t usual_ms; /* a moving average of its answers to reads */
} NodeHealth;

/* Each failure in a row doubles the suspicion; those within one suspicion count as one. */
void health_failed(NodeHealth *health, uint64_t now_ms);
void health_answered(NodeHealth *health, uint64_t elapsed_ms);
bool health_is_suspect(const NodeHealth *health, uint64_t now_ms);

/* Reorder the replicas of a location, of which the NameNode calls the first `live` alive, into the
 * order in which to read them: this host, the others as given, those not alive, then suspects. */
void health_rank(NodeHealth *replicas, size_t count, size_t live, uint64_t now_ms);

/* How long a read waits for this node before it moves on, in the given pass over the replicas. */
uint64_t health_read_patience_ms(const NodeHealth *health, unsigned pass, uint64_t io_timeout_ms);

/* How long a write waits for progress, after so many timeouts in a row. */
uint64_t health_write_patience_ms(unsigned timeouts, uint64_t io_timeout_ms);

/* The pause before trying again, after so many failures in a row. */
uint64_t health_backoff_ms(unsigned failures);
