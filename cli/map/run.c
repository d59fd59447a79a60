#include "cli/map/run.h"

#include "common/bytes.h"
#include "common/error.h"

#define HEADER_BYTES 10
#define READ_BYTES ((size_t)128 << 10)

int run_append(Run *run, Spool *spool, const Record *record, GError **error)
{
    uint8_t header[HEADER_BYTES];

    if (run->length == 0) {
        run->offset = spool_position(spool);
    }
    run->length += sizeof header + record->length + 1;
    run->longest_line = MAX(run->longest_line, record->length);
    bytes_put_u32(header, record->length);
    bytes_put_u32(header + 4, record->count);
    bytes_put_u16(header + 8, record->partition);
    return spool_put(spool, header, sizeof header, error)
               ?: spool_put(spool, record->line, (size_t)record->length + 1, error);
}

size_t run_reader_bytes(const Run *run)
{
    return MIN(run->length, MAX(READ_BYTES, (size_t)run->longest_line + HEADER_BYTES + 1));
}

void run_reader_init(RunReader *reader, const Run *run)
{
    *reader = (RunReader){.rest = *run, .capacity = run_reader_bytes(run)};
    reader->buffer = g_malloc(reader->capacity);
}

void run_reader_clear(RunReader *reader)
{
    g_clear_pointer(&reader->buffer, g_free);
}

static int refill(RunReader *reader, size_t needed, GError **error)
{
    Run *rest = &reader->rest;
    size_t kept = reader->end - reader->start;
    size_t size = MIN(reader->capacity - kept, rest->length);

    if (kept + size < needed) {
        return error_set(error, EBADMSG, "a file of sorted lines is damaged");
    }
    memmove(reader->buffer, reader->buffer + reader->start, kept);
    reader->start = 0;
    reader->end = kept + size;
    rest->offset += size;
    rest->length -= size;
    return rest->read(rest->file, reader->buffer + kept, size, rest->offset - size, error);
}

static int require(RunReader *reader, size_t needed, GError **error)
{
    return reader->end - reader->start >= needed ? 0 : refill(reader, needed, error);
}

int run_reader_next(RunReader *reader, GError **error)
{
    reader->ended = reader->start == reader->end && reader->rest.length == 0;
    int result = reader->ended ? 0 : require(reader, HEADER_BYTES, error);
    if (reader->ended || result < 0) {
        return result;
    }
    uint32_t length = bytes_get_u32(reader->buffer + reader->start);
    size_t size = (size_t)length + HEADER_BYTES + 1;

    result = require(reader, size, error);
    if (result == 0) {
        const uint8_t *header = reader->buffer + reader->start;
        const uint8_t *line = header + HEADER_BYTES;

        reader->record = (Record){line, length, record_key_length(line, length),
                                  bytes_get_u32(header + 4), bytes_get_u16(header + 8)};
        reader->key_prefix = record_prefix(line, reader->record.key_length);
        reader->start += size;
    }
    return result;
}
