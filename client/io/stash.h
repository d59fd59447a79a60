/* stash.h - ranges of blocks that are fetched before they are asked for.
 * A unit lies within one aligned window of BUFFER_BYTES, and a window has at most one unit.
 * Threading: the reader's lock guards a Stash and its units. Nothing here blocks. */
#pragma once

#include "client/io/buffers.h"
#include "client/io/source.h"

#define STASH_MAX_BYTES (64u << 20)
#define STASH_MAX_UNITS 512
#define STASH_KEEP_MS 1000 /* a unit that is still unread is not evicted sooner */
#define STASH_IDLE_MS 5000

typedef struct Stash Stash;

enum unit_state {
    UNIT_QUEUED,
    UNIT_FETCHING, /* it belongs to the fetching thread, and stays until that calls stash_fill() */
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

Stash *stash_new(void);
void stash_free(Stash *stash);

/* The unit that holds all of a range within one window, or NULL. */
Unit *stash_find(Stash *stash, uint64_t block, uint64_t offset, size_t length);

/* Queue a range within one window. NULL if it is there already, or nothing can make way for it. */
Unit *stash_add(Stash *stash, Source *source, uint64_t offset, size_t length, uint64_t now_ms);

/* Start fetching the oldest queued unit and up to capacity - 1 more of its block. Returns how many.
 */
size_t stash_claim(Stash *stash, Unit **units, size_t capacity);

/* End a fetch, taking `bytes`. With NULL the unit is dropped. */
void stash_fill(Stash *stash, Unit *unit, GBytes *bytes, uint64_t now_ms);

/* Part of a ready unit. One that has been read through is dropped, so that its buffer is used again
 * while it is warm. */
GBytes *stash_read(Stash *stash, Unit *unit, uint64_t offset, size_t length, uint64_t now_ms);

void stash_expire(Stash *stash, uint64_t now_ms);
