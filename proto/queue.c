#include "proto/queue.h"

#include <glib.h>

/* A burst, with room for a record that was held back and for the overhead of encryption. */
#define POOLED_BYTES (QUEUE_BURST_BYTES + (32u << 10))
#define POOL_CAPACITY 32

static struct {
    GMutex lock;
    uint8_t *buffers[POOL_CAPACITY];
    size_t count;
} pool;

static uint8_t *pool_take(void)
{
    g_mutex_lock(&pool.lock);
    uint8_t *buffer = pool.count > 0 ? pool.buffers[--pool.count] : NULL;
    g_mutex_unlock(&pool.lock);
    return buffer != NULL ? buffer : g_malloc(POOLED_BYTES);
}

void queue_clear(ByteQueue *queue)
{
    if (queue->capacity == POOLED_BYTES) {
        g_mutex_lock(&pool.lock);
        if (pool.count < POOL_CAPACITY) {
            pool.buffers[pool.count++] = g_steal_pointer(&queue->bytes);
        }
        g_mutex_unlock(&pool.lock);
    }
    g_free(queue->bytes);
    *queue = (ByteQueue){0};
}

uint8_t *queue_reserve(ByteQueue *queue, size_t size)
{
    size_t length = queue_length(queue);

    if (queue->bytes == NULL) {
        *queue = (ByteQueue){.bytes = pool_take(), .capacity = POOLED_BYTES};
    }
    if (size > queue->capacity - queue->end) {
        memmove(queue->bytes, queue->bytes + queue->start, length);
        queue->start = 0;
        queue->end = length;
        /* Leaving as much free as is used keeps the moves above linear in the bytes queued. */
        if (2 * length + size > queue->capacity) {
            queue->capacity = 2 * length + size;
            queue->bytes = g_realloc(queue->bytes, queue->capacity);
        }
    }
    return queue->bytes + queue->end;
}

void queue_commit(ByteQueue *queue, size_t size)
{
    g_assert(size <= queue->capacity - queue->end);
    queue->end += size;
    queue_drop(queue, 0);
}

void queue_append(ByteQueue *queue, const void *bytes, size_t size)
{
    if (size > 0) {
        memcpy(queue_reserve(queue, size), bytes, size);
        queue_commit(queue, size);
    }
}

void queue_drop(ByteQueue *queue, size_t size)
{
    g_assert(size <= queue_length(queue));
    queue->start += size;
    if (queue->start == queue->end) {
        queue_clear(queue);
    }
}

size_t queue_take(ByteQueue *queue, void *buffer, size_t size)
{
    size = MIN(size, queue_length(queue));
    if (size > 0) {
        memcpy(buffer, queue->bytes + queue->start, size);
        queue_drop(queue, size);
    }
    return size;
}
