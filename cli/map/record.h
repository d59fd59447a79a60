/* record.h - a line on its way through a sort.
 *
 * The key is what precedes the first tab, or else the whole line. Records are ordered by partition,
 * then key, then the rest of the line, all as unsigned bytes. Ordering the rest too makes a job's
 * output the same on every engine and at every size of memory.
 *
 * One record stands for any number of equal lines, so a word count sorts each word about once. */
#pragma once

#include "cli/map/sink.h"

#define RECORD_MAX_PARTITIONS 10000

typedef struct {
    const uint8_t *line; /* A newline follows it in memory. */
    uint32_t length;
    uint32_t key_length;
    uint32_t count;
    uint16_t partition;
} Record;

/* The record lasts until `put` returns. Returns as a Sink does. */
typedef struct {
    int (*put)(void *data, const Record *record, GError **error);
    void *data;
} RecordSink;

/* Gives `sink` some records in order. */
typedef int (*RecordSource)(void *data, RecordSink sink, GError **error);

static inline uint32_t record_key_length(const uint8_t *line, uint32_t length)
{
    const uint8_t *tab = memchr(line, '\t', length);

    return tab != NULL ? (uint32_t)(tab - line) : length;
}

/* As Hadoop's default partitioner, so that a key lands in the part that it would there. */
uint16_t record_partition(const uint8_t *key, size_t length, uint32_t partitions);

int record_compare(const Record *a, const Record *b);

/* The first seven bytes, and then the length up to 8, as a number that orders as the bytes do.
 * Equal numbers mean equal strings, unless their low byte is PREFIX_CONTINUES. */
#define PREFIX_BYTES 7
#define PREFIX_CONTINUES 8

static inline uint64_t record_prefix(const uint8_t *bytes, size_t length)
{
    uint64_t word = 0;

    if (length > PREFIX_BYTES) {
        memcpy(&word, bytes, sizeof word);
        return (GUINT64_FROM_BE(word) & ~(uint64_t)UINT8_MAX) | PREFIX_CONTINUES;
    }
    for (size_t i = 0; i < length; i++) {
        word |= (uint64_t)bytes[i] << 8 * (PREFIX_BYTES - i);
    }
    return word | length;
}

/* Writes the lines that the source's records stand for. */
int record_write_lines(RecordSource source, void *data, Sink sink, GError **error);
