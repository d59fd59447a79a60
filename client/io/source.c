#include "client/io/source.h"

Source *source_new(const Ash__Location *location)
{
    size_t count = MIN(location->n_nodes, SETTINGS_MAX_REPLICATION);
    Source *source = g_atomic_rc_box_alloc0(sizeof(Source) + count * sizeof(uint32_t));

    source->block = location->block;
    source->offset = location->offset;
    source->length = location->length;
    source->node_count = (uint8_t)count;
    source->live = (uint8_t)MIN(location->live, count);
    for (size_t i = 0; i < count; i++) {
        source->nodes[i] = location->nodes[i];
    }
    if (location->token.len == TOKEN_BYTES) {
        memcpy(source->token, location->token.data, TOKEN_BYTES);
    }
    return source;
}

Source *source_ref(Source *source)
{
    return g_atomic_rc_box_acquire(source);
}

void source_unref(Source *source)
{
    g_atomic_rc_box_release(source);
}

size_t source_rank(const Source *source, Pool *pool, NodeHealth *replicas)
{
    for (size_t i = 0; i < source->node_count; i++) {
        replicas[i] = pool_health(pool, source->nodes[i]);
    }
    health_rank(replicas, source->node_count, source->live, clock_now_ms());
    return source->node_count;
}
