/* buffers.h - memory for block data. Large buffers are recycled, because faulting in fresh pages
 * costs more than filling them. Threading: any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define BUFFER_BYTES (1u << 20)

typedef struct Buffers Buffers;

Buffers *buffers_new(void);
void buffers_free(Buffers *buffers);

/* The memory that a request for `size` bytes, at most BUFFER_BYTES, takes and may use: whole
 * chunks, in steps that double. */
size_t buffers_capacity(size_t size);

uint8_t *buffers_take(Buffers *buffers, size_t size);

/* `size` is any with the same capacity as when it was taken. */
void buffers_give(Buffers *buffers, uint8_t *memory, size_t size);

/* Return to the system the buffers that nobody has needed since the last call. */
void buffers_trim(Buffers *buffers);
