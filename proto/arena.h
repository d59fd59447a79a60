/* arena.h - memory for one request or reply, freed all at once.
 * Allocation never fails. Threading: one thread at a time. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Frees everything allocated so far, and keeps the arena. */
void arena_reset(Arena *arena);

/* Zeroed, and aligned for any type. */
void *arena_alloc(Arena *arena, size_t size);
#define arena_array(arena, Type, count) ((Type *)arena_alloc(arena, sizeof(Type) * (count)))

/* An initialised message: `Ash__Foo *foo = arena_message(arena, &ash__foo__descriptor)`. */
void *arena_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* Copies. */
ProtobufCBinaryData arena_bytes(Arena *arena, const void *bytes, size_t size);
char *arena_string(Arena *arena, const char *text);
char *arena_printf(Arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Appends to a repeated field that only this macro has filled:
 * `arena_append(arena, reply, entries, entry)`. */
#define arena_append(arena, message, field, value)                                                 \
    do {                                                                                           \
        (message)->field =                                                                         \
            arena_grow(arena, (message)->field, (message)->n_##field, sizeof *(message)->field);   \
        (message)->field[(message)->n_##field] = (value);                                          \
        (message)->n_##field++;                                                                    \
    } while (0)

/* An array with the same `count` items and room for one more. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t item_bytes);

/* For unpacking into the arena. Such a message needs no free_unpacked(). */
ProtobufCAllocator *arena_allocator(Arena *arena);
