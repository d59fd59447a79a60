/* queue.h - bytes on their way to or from a socket.
 * An empty queue holds no memory: its buffer goes back to a small shared pool, so that an idle
 * connection is small and a busy one never waits for fresh pages.
 * Threading: one thread at a time for each queue. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* How much to move in one system call. */
#define QUEUE_BURST_BYTES (256u << 10)

/* All zeros is an empty queue. The waiting bytes are bytes[start..end). */
typedef struct {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
} ByteQueue;

static inline size_t queue_length(const ByteQueue *queue)
{
    return queue->end - queue->start;
}

/* Room for at least `size` more bytes; queue_commit() says how many were put there. */
uint8_t *queue_reserve(ByteQueue *queue, size_t size);
void queue_commit(ByteQueue *queue, size_t size);

void queue_append(ByteQueue *queue, const void *bytes, size_t size);

/* Moves up to `size` bytes into the buffer, and returns how many. */
size_t queue_take(ByteQueue *queue, void *buffer, size_t size);

void queue_drop(ByteQueue *queue, size_t size);
void queue_clear(ByteQueue *queue);
