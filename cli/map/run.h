/* run.h - sorted records in a file. Each is, little-endian:
 *
 *     u32 length, u32 count, u16 partition, the line, a newline
 *
 * Runs last only as long as their job, whose Spec carries the version. One thread. */
#pragma once

#include "cli/map/record.h"

#include <stdbool.h>

/* Reads exactly `size` bytes. */
typedef int (*RunRead)(void *file, uint8_t *buffer, size_t size, uint64_t offset, GError **error);

typedef struct {
    RunRead read;
    void *file;
    uint64_t offset;
    uint64_t length;
    uint32_t longest_line;
} Run;

/* Adds a record at the spool's position, which is the end of the run. */
int run_append(Run *run, Spool *spool, const Record *record, GError **error);

typedef struct {
    Record record;
    uint64_t key_prefix;
    bool ended;

    Run rest; /* What is not in the buffer yet. */
    uint8_t *buffer;
    size_t capacity;
    size_t start;
    size_t end;
} RunReader;

/* The memory that a reader of this run takes. */
size_t run_reader_bytes(const Run *run);

void run_reader_init(RunReader *reader, const Run *run);
void run_reader_clear(RunReader *reader);

/* Moves to the next record, or sets `ended`. */
int run_reader_next(RunReader *reader, GError **error);
