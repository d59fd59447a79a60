#include "cli/map/record.h"

uint16_t record_partition(const uint8_t *key, size_t length, uint32_t partitions)
{
    uint32_t hash = 1;

    if (partitions == 1) {
        return 0;
    }
    for (size_t i = 0; i < length; i++) {
        hash = 31 * hash + (uint32_t)(int8_t)key[i];
    }
    return (hash & INT32_MAX) % partitions;
}

static int compare_bytes(const uint8_t *a, size_t a_length, const uint8_t *b, size_t b_length)
{
    return memcmp(a, b, MIN(a_length, b_length)) ?: (a_length > b_length) - (a_length < b_length);
}

int record_compare(const Record *a, const Record *b)
{
    return a->partition - b->partition
               ?: compare_bytes(a->line, a->key_length, b->line, b->key_length)
               ?: compare_bytes(a->line + a->key_length, a->length - a->key_length,
                                b->line + b->key_length, b->length - b->key_length);
}

static int put_lines(void *data, const Record *record, GError **error)
{
    Spool *spool = data;
    size_t size = (size_t)record->length + 1;
    int result = 0;

    for (size_t left = record->count; left > 0 && result == 0;) {
        result = spool_put(spool, record->line, size, error);
        left--;
        /* The copies already in the spool are copied in their turn, twice as many each time. */
        for (size_t run = 1; run <= left && result == 0; run *= 2) {
            if (run * size > MIN(spool->used, SPOOL_BYTES - spool->used)) {
                break;
            }
            result = spool_put(spool, spool->bytes + spool->used - run * size, run * size, error);
            left -= run;
        }
    }
    return result;
}

int record_write_lines(RecordSource source, void *data, Sink sink, GError **error)
{
    g_autofree Spool *spool = spool_new(sink);

    return source(data, (RecordSink){put_lines, spool}, error) ?: spool_flush(spool, error);
}
