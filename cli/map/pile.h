/* pile.h - records in a fixed amount of memory, and their sorting. No I/O. One thread. */
#pragma once

#include "cli/map/record.h"

#include <stdbool.h>

typedef struct Pile Pile;

/* memory_bytes is under 4 GiB. Pages are touched only as they are needed. */
Pile *pile_new(size_t memory_bytes, uint32_t partitions);
void pile_free(Pile *pile);

/* Copies a line, given without its newline. False if there is no room; an empty pile has room for
 * a line of half its memory. */
bool pile_add(Pile *pile, const uint8_t *line, size_t length);

/* A RecordSource. It leaves the pile empty. */
int pile_drain(void *data, RecordSink sink, GError **error);
