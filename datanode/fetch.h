/* fetch.h - reads checked chunks from other replicas, for one copy.
 * Reads are sent ahead to each location's first working node. Chunks that it lacks or has wrong
 * are then asked of the others, so a block that is damaged everywhere, but in different places,
 * still comes out whole. Threading: one thread, which it blocks. */
#pragma once

#include "datanode/parts.h"

/* So that a link with a millisecond of delay stays busy. */
#define FETCH_WINDOW 8

typedef struct Fetcher Fetcher;

/* `copy` names the nodes and the locations, and must outlive the fetcher. */
Fetcher *fetcher_new(const Parts *parts, const Ash__Copy *copy);
void fetcher_free(Fetcher *fetcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fetcher, fetcher_free)

/* Asks for whole chunks, PAYLOAD_BEST_DATA_BYTES at most. Up to FETCH_WINDOW may be untaken. */
void fetcher_ask(Fetcher *fetcher, size_t location, uint64_t offset, size_t length);

/* The oldest that was asked for, valid until the next take; NULL if no node has some chunk. */
const uint8_t *fetcher_take(Fetcher *fetcher, GError **error);
