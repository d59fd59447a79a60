/* shuffle.h - carries sorted lines from map tasks to reduce tasks through the cluster, where they
 * outlive the host that made them.
 *
 * A map task's file is a run (run.h) for each partition, and then for each, little-endian:
 *
 *     u64 offset, u64 length, u32 length of its longest line */
#pragma once

#include "cli/map/record.h"
#include "cli/map/stage.h"

int shuffle_write(RecordSource source, void *data, uint32_t partitions, Sink file, GError **error);

/* Writes the lines of one partition of all the map tasks, in order. */
int shuffle_read(const Stage *stage, uint32_t partition, Sink sink, GError **error);
