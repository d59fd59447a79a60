/* cache.h - ranges of blocks that are fetched before they are asked for.
 * A unit lies within one aligned window of BUFFER_BYTES, and a window has at most one unit.
 * Threading: the reader's lock guards a Cache and its units. Nothing here blocks. */
#pragma once

#include "client/io/buffers.h"
#include "client/io/source.h"

#define CACHE_MAX_BYTES (64u << 20)
#define CACHE_MAX_UNITS 512
#define CACHE_KEEP_MS 1000 /* a unit that is still unread is not evicted sooner */
#define CACHE_IDLE_MS 5000

typedef struct Cache Cache;

enum unit_state {
    UNIT_QUEUED,
    UNIT_FETCHING, /* it belongs to the fetching thread, and stays until that calls cache_fill() */
    UNIT_READY,
};

typedef struct {
    uint64_t block;
    uint64_t offset; /* whole chunks, as is the length */
    size_t length;
    Source *source;
    enum unit_state state;
    GBytes *bytes;
    size_t consumed;
    uint64_t used_ms;
    GList link;
} Unit;

Cache *cache_new(void);
void cache_free(Cache *cache);

/* The unit that holds all of a range within one window, or NULL. */
Unit *cache_find(Cache *cache, uint64_t block, uint64_t offset, size_t length);

/* Queue a range within one window. NULL if it is there already, or nothing can make way for it. */
Unit *cache_add(Cache *cache, Source *source, uint64_t offset, size_t length, uint64_t now_ms);

/* Start fetching the oldest queued unit and up to capacity - 1 more of its block. Returns how many.
 */
size_t cache_claim(Cache *cache, Unit **units, size_t capacity);

/* End a fetch, taking `bytes`. With NULL the unit is dropped. */
void cache_fill(Cache *cache, Unit *unit, GBytes *bytes, uint64_t now_ms);

/* Part of a ready unit. One that has been read through is dropped, so that its buffer is used again
 * while it is warm. */
GBytes *cache_read(Cache *cache, Unit *unit, uint64_t offset, size_t length, uint64_t now_ms);

void cache_expire(Cache *cache, uint64_t now_ms);
