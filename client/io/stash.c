#include "client/io/stash.h"

struct Stash {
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

Stash *stash_new(void)
{
    Stash *stash = g_new0(Stash, 1);

    stash->windows = g_hash_table_new(window_hash, window_equal);
    return stash;
}

static void drop(Stash *stash, Unit *unit)
{
    g_hash_table_remove(stash->windows, unit);
    g_queue_unlink(&stash->units, &unit->link);
    stash->bytes -= buffers_capacity(unit->length);
    source_unref(unit->source);
    g_bytes_unref(unit->bytes);
    g_free(unit);
}

void stash_free(Stash *stash)
{
    while (stash->units.head != NULL) {
        drop(stash, stash->units.head->data);
    }
    g_hash_table_unref(stash->windows);
    g_free(stash);
}

static Unit *in_window(Stash *stash, uint64_t block, uint64_t offset)
{
    const Unit key = {.block = block, .offset = offset};

    return g_hash_table_lookup(stash->windows, &key);
}

Unit *stash_find(Stash *stash, uint64_t block, uint64_t offset, size_t length)
{
    Unit *unit = in_window(stash, block, offset);

    if (unit == NULL) {
        return NULL;
    }
    /* Where its source begins or ends inside a chunk, the DataNode has blanked the rest. */
    const Source *source = unit->source;
    uint64_t start = MAX(unit->offset, source->offset);
    uint64_t end = MIN(unit->offset + unit->length, source->offset + source->length);
    return offset >= start && offset + length <= end ? unit : NULL;
}

/* Evicting what a reader is about to want would have it fetched twice. */
static Unit *choose_victim(const Stash *stash, uint64_t now_ms)
{
    for (GList *item = stash->units.head; item != NULL; item = item->next) {
        Unit *unit = item->data;

        if (unit->state == UNIT_READY &&
            (unit->consumed > 0 || now_ms >= unit->used_ms + STASH_KEEP_MS)) {
            return unit;
        }
    }
    return NULL;
}

Unit *stash_add(Stash *stash, Source *source, uint64_t offset, size_t length, uint64_t now_ms)
{
    Unit *unit = in_window(stash, source->block, offset);

    if (unit != NULL) {
        uint64_t start = MAX(offset, source->offset);
        uint64_t end = MIN(offset + length, source->offset + source->length);

        if (unit->state == UNIT_FETCHING || stash_find(stash, source->block, start, end - start)) {
            return NULL;
        }
        drop(stash, unit);
    }
    while (stash->units.length >= STASH_MAX_UNITS ||
           stash->bytes + buffers_capacity(length) > STASH_MAX_BYTES) {
        Unit *victim = choose_victim(stash, now_ms);

        if (victim == NULL) {
            return NULL;
        }
        drop(stash, victim);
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
    g_hash_table_add(stash->windows, unit);
    g_queue_push_tail_link(&stash->units, &unit->link);
    stash->bytes += buffers_capacity(length);
    return unit;
}

size_t stash_claim(Stash *stash, Unit **units, size_t capacity)
{
    size_t count = 0;

    for (GList *item = stash->units.head; item != NULL && count < capacity; item = item->next) {
        Unit *unit = item->data;

        if (unit->state == UNIT_QUEUED && (count == 0 || unit->block == units[0]->block)) {
            unit->state = UNIT_FETCHING;
            units[count++] = unit;
        }
    }
    return count;
}

static void touch(Stash *stash, Unit *unit, uint64_t now_ms)
{
    unit->used_ms = now_ms;
    g_queue_unlink(&stash->units, &unit->link);
    g_queue_push_tail_link(&stash->units, &unit->link);
}

void stash_fill(Stash *stash, Unit *unit, GBytes *bytes, uint64_t now_ms)
{
    if (bytes == NULL) {
        drop(stash, unit);
        return;
    }
    unit->bytes = bytes;
    unit->state = UNIT_READY;
    touch(stash, unit, now_ms);
}

GBytes *stash_read(Stash *stash, Unit *unit, uint64_t offset, size_t length, uint64_t now_ms)
{
    GBytes *part = g_bytes_new_from_bytes(unit->bytes, offset - unit->offset, length);

    unit->consumed += length;
    if (unit->consumed >= unit->length) {
        drop(stash, unit);
    } else {
        touch(stash, unit, now_ms);
    }
    return part;
}

void stash_expire(Stash *stash, uint64_t now_ms)
{
    for (GList *item = stash->units.head; item != NULL;) {
        Unit *unit = item->data;

        item = item->next;
        if (unit->state != UNIT_FETCHING && now_ms >= unit->used_ms + STASH_IDLE_MS) {
            drop(stash, unit);
        }
    }
}
