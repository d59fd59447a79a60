/* parts.h - what all of a DataNode's threads share. Each part is safe for any thread. */
#pragma once

#include "datanode/gate.h"
#include "datanode/history.h"
#include "datanode/store.h"
#include "proto/dialer.h"

typedef struct {
    _Atomic uint64_t local_bytes;
    _Atomic uint64_t remote_bytes;
} ReadCounts;

typedef struct {
    const Config *config;
    Store *store;
    History *history;
    Gate *gate;
    Dialer *dialer;
    ReadCounts *reads;
    int stop_fd; /* Readable once the node is stopping. */
} Parts;

/* Sleeps for up to timeout_ms, which may be 0. Returns whether the node is stopping. */
bool parts_stopping(const Parts *parts, int timeout_ms);

/* The node's own `capacity` setting, if it has one, comes before the cluster's. */
SpacePolicy parts_space_policy(const Config *config, const Settings *cluster);

/* Waits for input on the connection or on other_fd, or for the deadline. Returns whether other_fd
 * has some. */
bool parts_await_input(Conn *conn, int other_fd, uint64_t deadline_ms);
