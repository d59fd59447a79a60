/* warden.h - a thread for each data folder, which does its routine work: it measures the free
 * space, saves the history, and scrubs. A disk that hangs thus stops only its own warden.
 * The scrub verifies the folder's replicas in order of id, round and round, and keeps its place in
 * the folder so that restarts do not keep it from ever reaching the last ones. */
#pragma once

#include "datanode/parts.h"

#define SCRUB_ROUND_MS (UINT64_C(6) * 24 * 3600 * 1000) /* A week, with a day in hand. */

typedef struct Warden Warden;

Warden *warden_start(const Parts *parts, size_t folder);

/* Waits for the thread, which ends once the node is stopping. */
void warden_free(Warden *warden);

/* The share of a round that belongs to a replica of that length. */
uint64_t scrub_pause_ms(uint64_t length_bytes, uint64_t folder_used_bytes);

/* Verifies the replica after the saved place, and saves the new place. Returns its length. */
uint64_t scrub_next(Store *store, size_t folder);
