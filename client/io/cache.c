#include "client/io/cache.h"

struct Cache {
    GHashTable *windows; /* a set of units */
    GQueue units;        /* the least recently used first */
    size_t bytes;
};

static guint window_hash(const void *key)
{
    const Unit *unit = key;

    return g_int64_hash(&unit->block) * 1031 + (guint)(unit->offset / BUFFER_BYTES);
}

static gboolean window_equal(const void *first, const void *second)
{
    const Unit *a = first;
    const Unit *b = second;

    return a->block == b->block && a->offset / BUFFER_BYTES == b->offset / BUFFER_BYTES;
}

Cache *cache_new(void)
{
    Cache *cache = g_new0(Cache, 1);

    cache->windows = g_hash_table_new(window_hash, window_equal);
    return cache;
}

static void drop(Cache *cache, Unit *unit)
{
    g_hash_table_remove(cache->windows, unit);
    g_queue_unlink(&cache->units, &unit->link);
    cache->bytes -= buffers_capacity(unit->length);
    source_unref(unit->source);
    g_bytes_unref(unit->bytes);
    g_free(unit);
}

void cache_free(Cache *cache)
{
    while (cache->units.head != NULL) {
        drop(cache, cache->units.head->data);
    }
    g_hash_table_unref(cache->windows);
    g_free(cache);
}

static Unit *in_window(Cache *cache, uint64_t block, uint64_t offset)
{
    const Unit key = {.block = block, .offset = offset};

    return g_hash_table_lookup(cache->windows, &key);
}

Unit *cache_find(Cache *cache, uint64_t block, uint64_t offset, size_t length)
{
    Unit *unit = in_window(cache, block, offset);

    if (unit == NULL || offset < unit->offset || offset + length > unit->offset + unit->length) {
        return NULL;
    }
    return unit;
}

/* Evicting what a reader is about to want would have it fetched twice. */
static Unit *choose_victim(const Cache *cache, uint64_t now_ms)
{
    for (GList *item = cache->units.head; item != NULL; item = item->next) {
        Unit *unit = item->data;

        if (unit->state == UNIT_READY &&
            (unit->consumed > 0 || now_ms >= unit->used_ms + CACHE_KEEP_MS)) {
            return unit;
        }
    }
    return NULL;
}

Unit *cache_add(Cache *cache, Source *source, uint64_t offset, size_t length, uint64_t now_ms)
{
    Unit *unit = in_window(cache, source->block, offset);

    if (unit != NULL) {
        if (unit->state == UNIT_FETCHING || cache_find(cache, source->block, offset, length)) {
            return NULL;
        }
        drop(cache, unit);
    }
    while (cache->units.length >= CACHE_MAX_UNITS ||
           cache->bytes + buffers_capacity(length) > CACHE_MAX_BYTES) {
        Unit *victim = choose_victim(cache, now_ms);

        if (victim == NULL) {
            return NULL;
        }
        drop(cache, victim);
    }
    unit = g_new(Unit, 1);
    *unit = (Unit){
        .block = source->block,
        .offset = offset,
        .length = length,
        .source = source_ref(source),
        .used_ms = now_ms,
        .link.data = unit,
    };
    g_hash_table_add(cache->windows, unit);
    g_queue_push_tail_link(&cache->units, &unit->link);
    cache->bytes += buffers_capacity(length);
    return unit;
}

size_t cache_claim(Cache *cache, Unit **units, size_t capacity)
{
    size_t count = 0;

    for (GList *item = cache->units.head; item != NULL && count < capacity; item = item->next) {
        Unit *unit = item->data;

        if (unit->state == UNIT_QUEUED && (count == 0 || unit->block == units[0]->block)) {
            unit->state = UNIT_FETCHING;
            units[count++] = unit;
        }
    }
    return count;
}

static void touch(Cache *cache, Unit *unit, uint64_t now_ms)
{
    unit->used_ms = now_ms;
    g_queue_unlink(&cache->units, &unit->link);
    g_queue_push_tail_link(&cache->units, &unit->link);
}

void cache_fill(Cache *cache, Unit *unit, GBytes *bytes, uint64_t now_ms)
{
    if (bytes == NULL) {
        drop(cache, unit);
        return;
    }
    unit->bytes = bytes;
    unit->state = UNIT_READY;
    touch(cache, unit, now_ms);
}

GBytes *cache_read(Cache *cache, Unit *unit, uint64_t offset, size_t length, uint64_t now_ms)
{
    GBytes *part = g_bytes_new_from_bytes(unit->bytes, offset - unit->offset, length);

    unit->consumed += length;
    if (unit->consumed >= unit->length) {
        drop(cache, unit);
    } else {
        touch(cache, unit, now_ms);
    }
    return part;
}

void cache_expire(Cache *cache, uint64_t now_ms)
{
    for (GList *item = cache->units.head; item != NULL;) {
        Unit *unit = item->data;

        item = item->next;
        if (unit->state != UNIT_FETCHING && now_ms >= unit->used_ms + CACHE_IDLE_MS) {
            drop(cache, unit);
        }
    }
}
