/* sorter.h - takes a stream of bytes, and gives its lines back as records in order.
 * What does not fit in memory goes to a temporary file. One thread. */
#pragma once

#include "cli/map/record.h"

typedef struct Sorter Sorter;

/* A longer line than max_line_bytes, which is at most a quarter of the memory, is an error. */
Sorter *sorter_new(size_t memory_bytes, size_t max_line_bytes, uint32_t partitions);
void sorter_free(Sorter *sorter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sorter, sorter_free)

/* The last line needs no newline. */
Sink sorter_input(Sorter *sorter);

/* A RecordSource, to be called once. */
int sorter_drain(void *data, RecordSink sink, GError **error);
