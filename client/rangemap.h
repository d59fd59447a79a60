/* rangemap.h - what lies at each range of a file: a place in some object, a hole, or unknown.
 * Threading: the caller's lock. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define RANGE_END UINT64_MAX

typedef struct {
    uint64_t start;
    uint64_t end;
    void *object; /* NULL for a hole. */
    uint64_t object_offset;
} Range;

/* How a map holds its objects. */
typedef struct {
    void *(*ref)(void *object);
    void (*unref)(void *object);
} RangeObjects;

/* A sorted array, since its users keep it to a few thousand ranges. Zeroed, it is empty. */
typedef struct {
    GArray *ranges;
    const RangeObjects *objects; /* NULL if they outlive the map. */
} RangeMap;

void rangemap_clear(RangeMap *map);
size_t rangemap_count(const RangeMap *map);
const Range *rangemap_at(const RangeMap *map, size_t index);

/* Replaces what was there, and joins a range before it that it continues. */
void rangemap_set(RangeMap *map, Range range);

/* Makes start to end unknown. */
void rangemap_remove(RangeMap *map, uint64_t start, uint64_t end);

/* Describes the bytes from found->start, lowering found->end to where the answer changes.
 * Returns false if they are unknown. The object is borrowed. */
bool rangemap_find(const RangeMap *map, Range *found);
