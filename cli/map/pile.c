/* Lines grow up from the start of one allocation, and their entries down from its end. A small
 * hash table finds lines that were added before; it may forget some, which only costs room.
 *
 * The sort is a radix sort of the entries, in place, most significant byte first. An entry holds
 * the next few bytes of its line, so lines are visited only when entries tie on all of those. */
#include "cli/map/pile.h"

#include "common/bytes.h"

#define MAX_SLOTS ((size_t)1 << 18)
#define PROBES 4
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define FEW_ENTRIES 32 /* Below this, insertion beats counting. */
#define TOP_SHIFT 56
#define BUCKETS 256

typedef struct {
    uint32_t count;
    uint32_t length;
    uint32_t key_length;
    uint8_t bytes[];
} Line;

typedef struct {
    uint64_t prefix;
    uint32_t line; /* Its place in the memory. */
    uint16_t partition;
} Entry;

typedef struct {
    uint32_t hash; /* Odd, or 0 if the slot is free. */
    uint32_t line;
} Slot;

struct Pile {
    uint32_t partitions;
    uint8_t *memory;
    size_t used;
    Entry *first;
    Entry *end;
    Slot *slots;
    size_t slot_count; /* A power of two. */
};

/* Which bytes of their lines some entries' prefixes hold. All bytes before those are equal. */
typedef struct {
    enum {
        IN_PARTITION,
        IN_KEY,
        IN_REST
    } field;
    uint32_t offset;
} Depth;

Pile *pile_new(size_t memory_bytes, uint32_t partitions)
{
    Pile *pile = g_new0(Pile, 1);

    pile->partitions = partitions;
    pile->slot_count = MAX_SLOTS;
    while (pile->slot_count * sizeof(Slot) > memory_bytes / 8) {
        pile->slot_count /= 2;
    }
    pile->slots = g_new0(Slot, pile->slot_count);

    size_t capacity = (memory_bytes - pile->slot_count * sizeof(Slot)) / sizeof(Entry);
    Entry *memory = g_new(Entry, capacity);
    pile->memory = (uint8_t *)memory;
    pile->first = pile->end = memory + capacity;
    return pile;
}

void pile_free(Pile *pile)
{
    g_free(pile->memory);
    g_free(pile->slots);
    g_free(pile);
}

static Line *line_at(const Pile *pile, uint32_t place)
{
    return (Line *)(pile->memory + place);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * HASH_MULTIPLIER;
    return hash ^ hash >> 32;
}

/* The last word may overlap the one before, which spares a loop over single bytes. */
static uint64_t hash_line(const uint8_t *bytes, size_t length)
{
    uint64_t hash = length * HASH_MULTIPLIER;

    if (length >= 8) {
        for (size_t at = 0; at + 8 < length; at += 8) {
            hash = mix(hash, bytes_get_u64(bytes + at));
        }
        return mix(hash, bytes_get_u64(bytes + length - 8));
    }
    if (length >= 4) {
        return mix(hash, (uint64_t)bytes_get_u32(bytes) << 32 | bytes_get_u32(bytes + length - 4));
    }
    return length == 0 ? 0 : mix(hash, bytes[0] << 16 | bytes[length / 2] << 8 | bytes[length - 1]);
}

static bool store(Pile *pile, const uint8_t *bytes, size_t length)
{
    size_t size = (sizeof(Line) + length + _Alignof(Line)) & ~(_Alignof(Line) - 1);

    if (size + sizeof(Entry) > (size_t)((uint8_t *)pile->first - pile->memory) - pile->used) {
        return false;
    }
    Line *line = line_at(pile, pile->used);
    *line = (Line){1, length, record_key_length(bytes, length)};
    memcpy(line->bytes, bytes, length);
    line->bytes[length] = '\n';

    uint16_t partition = record_partition(bytes, line->key_length, pile->partitions);
    *--pile->first = (Entry){partition, pile->used, partition};
    pile->used += size;
    return true;
}

bool pile_add(Pile *pile, const uint8_t *line, size_t length)
{
    uint64_t hash = hash_line(line, length);
    Slot wanted = {(uint32_t)(hash >> 32) | 1, pile->used};
    Slot *slot = NULL;

    for (size_t i = 0; i < PROBES; i++) {
        slot = &pile->slots[(hash ^ i) & (pile->slot_count - 1)];
        if (slot->hash == 0) {
            break;
        }
        Line *known = line_at(pile, slot->line);
        if (slot->hash == wanted.hash && known->length == length && known->count < UINT32_MAX &&
            memcmp(known->bytes, line, length) == 0) {
            known->count++;
            return true;
        }
    }
    if (!store(pile, line, length)) {
        return false;
    }
    *slot = wanted;
    return true;
}

static Record record_of(const Pile *pile, const Entry *entry)
{
    const Line *line = line_at(pile, entry->line);

    return (Record){line->bytes, line->length, line->key_length, line->count, entry->partition};
}

static int compare_entries(const Entry *a, const Entry *b, const Pile *pile)
{
    if (a->prefix != b->prefix) {
        return a->prefix < b->prefix ? -1 : 1;
    }
    Record first = record_of(pile, a);
    Record second = record_of(pile, b);
    return record_compare(&first, &second);
}

static void sort_few(const Pile *pile, Entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        Entry entry = entries[i];
        size_t at = i;

        for (; at > 0 && compare_entries(&entry, &entries[at - 1], pile) < 0; at--) {
            entries[at] = entries[at - 1];
        }
        entries[at] = entry;
    }
}

/* Moves entries whose prefixes tie on to their next ones. False if the lines have no more. */
static bool deepen(const Pile *pile, Entry *entries, size_t count, Depth *depth)
{
    if (depth->field != IN_PARTITION && (uint8_t)entries->prefix == PREFIX_CONTINUES) {
        depth->offset += PREFIX_BYTES;
    } else if (depth->field != IN_REST) {
        depth->field++;
        depth->offset = 0;
    } else {
        return false;
    }
    for (Entry *entry = entries; entry < entries + count; entry++) {
        const Line *line = line_at(pile, entry->line);
        uint32_t start = depth->offset + (depth->field == IN_KEY ? 0 : line->key_length);
        uint32_t end = depth->field == IN_KEY ? line->key_length : line->length;

        entry->prefix = record_prefix(line->bytes + start, end - start);
    }
    return true;
}

/* Groups the entries by one byte of their prefixes, and says where each group ends. */
static void distribute(Entry *entries, size_t count, int shift, uint32_t ends[BUCKETS])
{
    uint32_t next[BUCKETS];
    uint32_t total = 0;

    memset(ends, 0, sizeof next);
    for (size_t i = 0; i < count; i++) {
        ends[(uint8_t)(entries[i].prefix >> shift)]++;
    }
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        next[bucket] = total;
        ends[bucket] = total += ends[bucket];
    }
    /* Each swap puts one entry in its place. Not following the entry that it displaces lets the
     * processor wait for several cache misses at once. */
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        while (next[bucket] < ends[bucket]) {
            for (uint32_t i = next[bucket]; i < ends[bucket]; i++) {
                Entry entry = entries[i];
                Entry *home = &entries[next[(uint8_t)(entry.prefix >> shift)]++];

                entries[i] = *home;
                *home = entry;
            }
        }
    }
}

static uint64_t differing_bits(const Entry *entries, size_t count)
{
    uint64_t bits = 0;

    for (size_t i = 1; i < count; i++) {
        bits |= entries[i].prefix ^ entries->prefix;
    }
    return bits;
}

/* The largest group is sorted by the loop, so each recursion at least halves the count. */
static void sort(const Pile *pile, Entry *entries, size_t count, Depth depth)
{
    uint32_t ends[BUCKETS];

    while (count >= FEW_ENTRIES) {
        uint64_t bits = differing_bits(entries, count);
        if (bits == 0) {
            count = deepen(pile, entries, count, &depth) ? count : 0;
            continue;
        }
        distribute(entries, count, TOP_SHIFT - __builtin_clzll(bits) / 8 * 8, ends);

        Entry *all = entries;
        count = 0;
        for (uint32_t bucket = 0, start = 0; bucket < BUCKETS; start = ends[bucket++]) {
            size_t size = ends[bucket] - start;

            if (size > count) {
                sort(pile, entries, count, depth);
                entries = all + start;
                count = size;
            } else if (size > 1) {
                sort(pile, all + start, size, depth);
            }
        }
    }
    sort_few(pile, entries, count);
}

int pile_drain(void *data, RecordSink sink, GError **error)
{
    const ptrdiff_t ahead = 8;
    Pile *pile = data;
    int result = 0;

    sort(pile, pile->first, pile->end - pile->first, (Depth){IN_PARTITION, 0});
    for (const Entry *entry = pile->first; entry < pile->end && result == 0; entry++) {
        Record record = record_of(pile, entry);

        if (pile->end - entry > ahead) {
            __builtin_prefetch(line_at(pile, entry[ahead].line));
        }
        result = sink.put(sink.data, &record, error);
    }
    pile->used = 0;
    pile->first = pile->end;
    memset(pile->slots, 0, pile->slot_count * sizeof(Slot));
    return result;
}
