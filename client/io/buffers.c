#include "client/io/buffers.h"

#include "proto/replica.h"

#include <errno.h>
#include <sys/mman.h>

#define SMALL_MAX_BYTES (64u << 10) /* malloc recycles these well enough */
#define IDLE_MAX 64

struct Buffers {
    GMutex lock;
    uint8_t *idle[IDLE_MAX]; /* a stack, so that the warmest is used first */
    size_t idle_count;
    size_t unneeded; /* the least that idle_count has been since the last trim */
};

Buffers *buffers_new(void)
{
    Buffers *buffers = g_new0(Buffers, 1);

    g_mutex_init(&buffers->lock);
    return buffers;
}

void buffers_free(Buffers *buffers)
{
    buffers->unneeded = buffers->idle_count;
    buffers_trim(buffers);
    g_mutex_clear(&buffers->lock);
    g_free(buffers);
}

size_t buffers_capacity(size_t size)
{
    g_assert(size <= BUFFER_BYTES);
    if (size > SMALL_MAX_BYTES) {
        return BUFFER_BYTES;
    }
    return (size_t)1 << g_bit_storage(MAX(size, CHUNK_BYTES) - 1);
}

uint8_t *buffers_take(Buffers *buffers, size_t size)
{
    if (size <= SMALL_MAX_BYTES) {
        return g_malloc(buffers_capacity(size));
    }
    g_mutex_lock(&buffers->lock);
    uint8_t *memory = buffers->idle_count > 0 ? buffers->idle[--buffers->idle_count] : NULL;
    buffers->unneeded = MIN(buffers->unneeded, buffers->idle_count);
    g_mutex_unlock(&buffers->lock);

    /* Mapped, because malloc would keep what buffers_trim() lets go of. */
    if (memory == NULL) {
        memory =
            mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (memory == MAP_FAILED) {
        g_error("cannot allocate a buffer: %s", g_strerror(errno));
    }
    return memory;
}

void buffers_give(Buffers *buffers, uint8_t *memory, size_t size)
{
    if (size <= SMALL_MAX_BYTES) {
        g_free(memory);
        return;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&buffers->lock);

    if (buffers->idle_count < IDLE_MAX) {
        buffers->idle[buffers->idle_count++] = memory;
    } else {
        munmap(memory, BUFFER_BYTES);
    }
}

void buffers_trim(Buffers *buffers)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&buffers->lock);

    for (size_t i = 0; i < buffers->unneeded; i++) {
        munmap(buffers->idle[--buffers->idle_count], BUFFER_BYTES);
    }
    buffers->unneeded = buffers->idle_count;
}
