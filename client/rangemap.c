#include "client/rangemap.h"

size_t rangemap_count(const RangeMap *map)
{
    return map->ranges != NULL ? map->ranges->len : 0;
}

static Range *range_at(const RangeMap *map, size_t index)
{
    return &g_array_index(map->ranges, Range, index);
}

const Range *rangemap_at(const RangeMap *map, size_t index)
{
    return range_at(map, index);
}

static void insert(RangeMap *map, size_t index, Range range)
{
    if (map->ranges == NULL) {
        map->ranges = g_array_sized_new(false, false, sizeof(Range), 1);
    }
    if (map->objects != NULL && range.object != NULL) {
        map->objects->ref(range.object);
    }
    g_array_insert_val(map->ranges, (unsigned)index, range);
}

static void delete(RangeMap *map, size_t first, size_t end)
{
    for (size_t i = first; i < end && map->objects != NULL; i++) {
        g_clear_pointer(&range_at(map, i)->object, map->objects->unref);
    }
    if (first < end) {
        g_array_remove_range(map->ranges, (unsigned)first, (unsigned)(end - first));
    }
}

void rangemap_clear(RangeMap *map)
{
    delete (map, 0, rangemap_count(map));
    g_clear_pointer(&map->ranges, g_array_unref);
}

/* The first range that ends after the offset. */
static size_t search(const RangeMap *map, uint64_t offset)
{
    size_t low = 0;
    size_t high = rangemap_count(map);

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (range_at(map, middle)->end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static Range from(Range range, uint64_t start)
{
    range.object_offset += start - range.start;
    range.start = start;
    return range;
}

void rangemap_remove(RangeMap *map, uint64_t start, uint64_t end)
{
    size_t first = search(map, start);

    if (start >= end || first == rangemap_count(map)) {
        return;
    }
    Range straddling = *range_at(map, first);
    if (straddling.start < start) {
        range_at(map, first++)->end = start;
        if (straddling.end > end) {
            insert(map, first, from(straddling, end));
            return;
        }
    }
    size_t last = search(map, end);
    if (last < rangemap_count(map) && range_at(map, last)->start < end) {
        *range_at(map, last) = from(*range_at(map, last), end);
    }
    delete (map, first, last);
}

void rangemap_set(RangeMap *map, Range range)
{
    if (range.start >= range.end) {
        return;
    }
    rangemap_remove(map, range.start, range.end);

    size_t index = search(map, range.start);
    Range *before = index > 0 ? range_at(map, index - 1) : NULL;
    if (before != NULL && before->end == range.start && before->object == range.object &&
        (range.object == NULL || from(*before, range.start).object_offset == range.object_offset)) {
        before->end = range.end;
    } else {
        insert(map, index, range);
    }
}

bool rangemap_find(const RangeMap *map, Range *found)
{
    size_t index = search(map, found->start);

    if (index == rangemap_count(map)) {
        return false;
    }
    const Range *range = range_at(map, index);
    if (range->start > found->start) {
        found->end = MIN(found->end, range->start);
        return false;
    }
    uint64_t end = MIN(found->end, range->end);
    *found = from(*range, found->start);
    found->end = end;
    return true;
}
