#include "cli/map/sink.h"

#include "cli/stop.h"

Spool *spool_new(Sink sink)
{
    Spool *spool = g_new(Spool, 1);

    spool->sink = sink;
    spool->flushed_bytes = 0;
    spool->used = 0;
    return spool;
}

int spool_flush(Spool *spool, GError **error)
{
    size_t size = spool->used;

    spool->flushed_bytes += size;
    spool->used = 0;
    return stop_check(error) ?: sink_write(spool->sink, spool->bytes, size, error);
}

int spool_overflow(Spool *spool, const void *bytes, size_t size, GError **error)
{
    int result = spool_flush(spool, error);

    if (result != 0 || size <= SPOOL_BYTES) {
        return result ?: spool_put(spool, bytes, size, error);
    }
    spool->flushed_bytes += size;
    return sink_write(spool->sink, bytes, size, error);
}
