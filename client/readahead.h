/* readahead.h - decides, from one handle's reads, what to fetch before it is asked for. */
#pragma once

#include <stdint.h>

#define READAHEAD_MAX_BYTES (UINT64_C(16) << 20)

/* Zeroed for a new handle. */
typedef struct {
    uint64_t next;      /* The furthest end of the present run of reads. */
    uint64_t run_bytes; /* How much that run has read. */
    uint64_t fetched;   /* How far it has been fetched. */
} Readahead;

/* Notes a read. Returns how many bytes to fetch now from *start, which is usually none. */
uint64_t readahead_note(Readahead *state, uint64_t offset, uint64_t length, uint64_t *start);
