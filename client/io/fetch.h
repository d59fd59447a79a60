/* fetch.h - checked chunks from a block's replicas. Ranges are whole chunks, at most BUFFER_BYTES.
 * Threading: any thread. The fetches block. */
#pragma once

#include "client/io/stash.h"

typedef struct Fetcher Fetcher;

Fetcher *fetcher_new(Session *session, Pool *pool);

/* The bytes that it gave out must be gone. */
void fetcher_free(Fetcher *fetcher);

/* Let go of what has been idle. Call it every second or so. */
void fetcher_tidy(Fetcher *fetcher);

/* Whether the best replica's descriptor is open already. Does not block. */
bool fetcher_has_handle(Fetcher *fetcher, const Source *source);

/* Tries every replica as reader_get() describes, and returns as it does. */
int fetch_range(Fetcher *fetcher, const Source *source, uint64_t offset, size_t length,
                const Wait *wait, GBytes **bytes);

/* Takes each unit in turn. `bytes` is its own, or NULL if that unit was not fetched. */
typedef void (*FetchDone)(void *data, Unit *unit, GBytes *bytes);

/* One pipelined try at the best replica, for units of one block. A replica on this host is only
 * told to read ahead. */
void fetch_units(Fetcher *fetcher, Unit *const *units, size_t count, const Wait *wait,
                 FetchDone done, void *data);
