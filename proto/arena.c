#include "proto/arena.h"

#include <stdalign.h>
#include <stddef.h>

#define INLINE_BYTES 2048 /* Most requests need no more, and so cost one malloc. */
#define CHUNK_BYTES (32 << 10)
#define FIRST_ARRAY_ITEMS 4

typedef struct Chunk {
    struct Chunk *next;
    alignas(max_align_t) uint8_t bytes[];
} Chunk;

struct Arena {
    ProtobufCAllocator allocator;
    Chunk *chunks;
    uint8_t *free_start;
    size_t free_bytes;
    alignas(max_align_t) uint8_t inline_bytes[INLINE_BYTES];
};

static uint8_t *add_chunk(Arena *arena, size_t size)
{
    Chunk *chunk = g_malloc(sizeof *chunk + size);

    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

static void *take(void *context, size_t size)
{
    Arena *arena = context;

    g_assert(size <= G_MAXSSIZE);
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (size > arena->free_bytes) {
        if (size > CHUNK_BYTES / 4) {
            return add_chunk(arena, size);
        }
        arena->free_start = add_chunk(arena, CHUNK_BYTES);
        arena->free_bytes = CHUNK_BYTES;
    }
    void *taken = arena->free_start;
    arena->free_start += size;
    arena->free_bytes -= size;
    return taken;
}

static void keep_until_reset(void *context G_GNUC_UNUSED, void *pointer G_GNUC_UNUSED)
{
}

Arena *arena_new(void)
{
    Arena *arena = g_new(Arena, 1);

    arena->allocator = (ProtobufCAllocator){take, keep_until_reset, arena};
    arena->chunks = NULL;
    arena_reset(arena);
    return arena;
}

void arena_reset(Arena *arena)
{
    while (arena->chunks != NULL) {
        Chunk *chunk = arena->chunks;

        arena->chunks = chunk->next;
        g_free(chunk);
    }
    arena->free_start = arena->inline_bytes;
    arena->free_bytes = INLINE_BYTES;
}

void arena_free(Arena *arena)
{
    if (arena != NULL) {
        arena_reset(arena);
        g_free(arena);
    }
}

void *arena_alloc(Arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

void *arena_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = take(arena, descriptor->sizeof_message);

    protobuf_c_message_init(descriptor, message);
    return message;
}

ProtobufCBinaryData arena_bytes(Arena *arena, const void *bytes, size_t size)
{
    if (size == 0) {
        return (ProtobufCBinaryData){0};
    }
    return (ProtobufCBinaryData){size, memcpy(take(arena, size), bytes, size)};
}

char *arena_string(Arena *arena, const char *text)
{
    return (char *)arena_bytes(arena, text, strlen(text) + 1).data;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_string(arena, text);
}

/* The capacity is not stored: it is the count rounded up to a power of two. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t item_bytes)
{
    if (count == 0) {
        return take(arena, FIRST_ARRAY_ITEMS * item_bytes);
    }
    if (count < FIRST_ARRAY_ITEMS || (count & (count - 1)) != 0) {
        return items;
    }
    return memcpy(take(arena, 2 * count * item_bytes), items, count * item_bytes);
}

ProtobufCAllocator *arena_allocator(Arena *arena)
{
    return &arena->allocator;
}
