#include "datanode/gate.h"

#include "common/clock.h"
#include "common/error.h"

struct Gate {
    GMutex lock;
    GCond welcomed;
    Terms terms;
    TokenKey *key;
    uint64_t clock_lead_ms; /* The NameNode's clock less ours, modulo 2^64. */
};

Gate *gate_new(const Settings *settings)
{
    Gate *gate = g_new0(Gate, 1);

    g_mutex_init(&gate->lock);
    g_cond_init(&gate->welcomed);
    gate_set_settings(gate, settings);
    return gate;
}

void gate_free(Gate *gate)
{
    g_clear_pointer(&gate->key, token_key_free);
    g_cond_clear(&gate->welcomed);
    g_mutex_clear(&gate->lock);
    g_free(gate);
}

void gate_set_settings(Gate *gate, const Settings *settings)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);

    gate->terms.wire = settings->wire;
    gate->terms.heartbeat_ms = settings->heartbeat_ms;
    gate->terms.stale_after_ms = settings->stale_after_ms;
    gate->terms.io_timeout_ms = settings->io_timeout_ms;
}

int gate_welcome(Gate *gate, const Ash__Welcome *welcome, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);

    if (welcome->token_key.len == TOKEN_SECRET_BYTES) {
        g_clear_pointer(&gate->key, token_key_free);
        gate->key = token_key_new(welcome->token_key.data);
    }
    gate->terms.node_id = welcome->node;
    gate->clock_lead_ms = welcome->now_ms - now_ms;
    g_cond_broadcast(&gate->welcomed);
    return gate->key ? 0 : -EPROTO;
}

Terms gate_terms(Gate *gate)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);

    return gate->terms;
}

void gate_wait(Gate *gate, uint64_t deadline_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);

    while (!gate->key && clock_cond_wait(&gate->welcomed, &gate->lock, deadline_ms)) {
    }
}

int gate_check(Gate *gate, ProtobufCBinaryData token, const TokenGrant *wanted, uint64_t now_ms,
               GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);

    if (!gate->key) {
        return error_set(error, EAGAIN, "this DataNode has not yet heard from a NameNode");
    }
    int status =
        token_verify(gate->key, token.data, token.len, wanted, now_ms + gate->clock_lead_ms);
    return status < 0 ? error_set_errno(error, -status, "the token is refused") : 0;
}
