#include "client/readahead.h"

#include "common/units.h"

#include <glib.h>

/* A run shorter than this is likely a header or an index, with a seek to follow. */
#define LEAST_RUN_BYTES (256 * KIB)
/* The kernel's own read-ahead reaches several threads at once, and so arrives out of order. */
#define SLACK_BYTES (2 * MIB)
#define GROWTH 4

uint64_t readahead_note(Readahead *state, uint64_t offset, uint64_t length, uint64_t *start)
{
    uint64_t slack = MIN(SLACK_BYTES, GROWTH * state->run_bytes);

    if (offset > state->next + slack || offset + slack < state->next) {
        *state = (Readahead){0};
    }
    state->next = MAX(state->next, offset + length);
    state->run_bytes += length;
    if (state->run_bytes < LEAST_RUN_BYTES) {
        return 0;
    }

    /* Whole MiBs, so that each fetch is worth its round trip. */
    uint64_t end = (state->next + MIN(GROWTH * state->run_bytes, READAHEAD_MAX_BYTES)) / MIB * MIB;
    *start = MAX(state->fetched, state->next);
    state->fetched = MAX(*start, end);
    return state->fetched - *start;
}
