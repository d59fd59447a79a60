/* gate.h - what the NameNode last said: who this node is, the settings, and how to check tokens.
 * It outlasts the connection, so reads and writes go on through a failover. Threading: any. */
#pragma once

#include "common/settings.h"
#include "proto/cluster.pb-c.h"
#include "proto/token.h"

typedef struct Gate Gate;

/* The settings that a DataNode uses. */
typedef struct {
    uint32_t node_id; /* 0 before the first welcome. */
    enum wire wire;
    uint64_t heartbeat_ms;
    uint64_t stale_after_ms;
    uint64_t io_timeout_ms;
} Terms;

Gate *gate_new(const Settings *settings);
void gate_free(Gate *gate);

void gate_set_settings(Gate *gate, const Settings *settings);

/* now_ms is clock_now_ms(). Returns 0, or -EPROTO if the welcome has no proper key. */
int gate_welcome(Gate *gate, const Ash__Welcome *welcome, uint64_t now_ms);

Terms gate_terms(Gate *gate);

/* Blocks until the first welcome or the deadline. */
void gate_wait(Gate *gate, uint64_t deadline_ms);

/* Returns as token_verify() does, or -EAGAIN before the first welcome. */
int gate_check(Gate *gate, ProtobufCBinaryData token, const TokenGrant *wanted, uint64_t now_ms,
               GError **error);
