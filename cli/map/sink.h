/* sink.h - where a stage of a task puts its bytes. A task is a chain of sinks on one thread. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* What a sink returns when its command has stopped reading. That is not an error: see head(1). */
#define SINK_CLOSED 1

/* Takes all the bytes, and returns 0, SINK_CLOSED or -errno. */
typedef struct {
    int (*write)(void *data, const uint8_t *bytes, size_t size, GError **error);
    void *data;
} Sink;

static inline int sink_write(Sink sink, const void *bytes, size_t size, GError **error)
{
    return size > 0 ? sink.write(sink.data, bytes, size, error) : 0;
}

/* Large enough to make system calls rare, and small enough to stay in the processor's cache. */
#define SPOOL_BYTES ((size_t)256 << 10)

/* Gathers small writes for a sink. */
typedef struct {
    Sink sink;
    uint64_t flushed_bytes;
    size_t used;
    uint8_t bytes[SPOOL_BYTES];
} Spool;

/* To be freed with g_free(). */
Spool *spool_new(Sink sink);

/* Also fails once a stop is requested, which is what ends a long merge. */
int spool_flush(Spool *spool, GError **error);

int spool_overflow(Spool *spool, const void *bytes, size_t size, GError **error);

static inline int spool_put(Spool *spool, const void *bytes, size_t size, GError **error)
{
    if (size > SPOOL_BYTES - spool->used) {
        return spool_overflow(spool, bytes, size, error);
    }
    memcpy(spool->bytes + spool->used, bytes, size);
    spool->used += size;
    return 0;
}

static inline uint64_t spool_position(const Spool *spool)
{
    return spool->flushed_bytes + spool->used;
}
