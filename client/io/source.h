/* source.h - the inside of a Source, which reader.h keeps opaque. */
#pragma once

#include "client/io/reader.h"
#include "proto/token.h"

struct Source {
    uint64_t block;
    uint64_t offset;
    uint64_t length;
    uint8_t token[TOKEN_BYTES];
    uint8_t node_count;
    uint8_t live;
    uint32_t nodes[];
};

/* Fill in up to SETTINGS_MAX_REPLICATION replicas, in the order in which to read them. Returns how
 * many. */
size_t source_rank(const Source *source, Pool *pool, NodeHealth *replicas);
