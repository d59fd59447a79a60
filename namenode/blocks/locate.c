/* locate.c - where a reply's extents can be read, and the tokens that allow it.
 * A listing of small files that were written together costs one lookup and one signature. */
#include "common/units.h"
#include "namenode/blocks/manager_private.h"

#include <stdlib.h>

/* A trusted caller may read anything, and one read across a gap this wide beats two. */
#define TRUSTED_GAP_BYTES (256 * KIB)

/* How good a replica is to read, best first. Corrupt ones are still offered, since the reader
 * checks each chunk and may need one that only they have right. */
enum standing {
    STANDING_USABLE,
    STANDING_LIVE,
    STANDING_CORRUPT,
    STANDING_STALE,
    STANDING_DEAD,
};

typedef struct {
    const DataNode *home; /* The node on its host, or NULL. */
    uint64_t seed;        /* Spreads readers over equally good replicas. */
    uint64_t clock_ms;
    bool copying;
} Reader;

typedef struct {
    uint64_t rank;
    uint32_t node;
} Ranked;

static enum standing standing_of(const DataNode *node, bool corrupt)
{
    if (node->health != NODE_LIVE) {
        return node->health == NODE_STALE ? STANDING_STALE : STANDING_DEAD;
    }
    if (corrupt) {
        return STANDING_CORRUPT;
    }
    return node->link != 0 ? STANDING_USABLE : STANDING_LIVE;
}

static uint64_t distance(const Reader *reader, const DataNode *node)
{
    if (reader->copying && !transfer_has_room(node)) {
        return 4;
    }
    if (!reader->home || node->rack != reader->home->rack) {
        return 3;
    }
    if (node == reader->home) {
        return 0;
    }
    return node->ip != 0 && node->ip == reader->home->ip ? 1 : 2;
}

static uint32_t scatter(uint64_t value)
{
    static const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    value *= golden_ratio;
    return (uint32_t)(((value ^ value >> 32) * golden_ratio) >> 32);
}

static int compare_ranked(const void *left, const void *right)
{
    const Ranked *a = left;
    const Ranked *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static void order_replicas(BlockManager *manager, const Block *block, const Reader *reader,
                           Arena *arena, Ash__Location *location)
{
    Ranked ranked[BLOCK_MAX_REPLICAS];

    for (size_t i = 0; i < block->replica_count; i++) {
        const DataNode *node = nodes_get(manager, block->replicas[i].node);
        uint64_t standing = standing_of(node, block->replicas[i].corrupt);
        uint32_t spread = scatter((block->id + reader->seed) ^ (uint64_t)scatter(node->id) << 16);
        ranked[i] = (Ranked){standing << 40 | distance(reader, node) << 32 | spread, node->id};
        location->live += standing <= STANDING_LIVE;
    }
    qsort(ranked, block->replica_count, sizeof *ranked, compare_ranked);
    location->n_nodes = block->replica_count;
    location->nodes = arena_array(arena, uint32_t, block->replica_count);
    for (size_t i = 0; i < block->replica_count; i++) {
        location->nodes[i] = ranked[i].node;
    }
}

static ProtobufCBinaryData sign(BlockManager *manager, const TokenGrant *grant, uint64_t clock_ms,
                                Arena *arena)
{
    ProtobufCBinaryData token = {TOKEN_BYTES, arena_alloc(arena, TOKEN_BYTES)};
    token_sign(manager->token_key, grant, clock_ms, TOKEN_LIFETIME_MS, token.data);
    return token;
}

static Ash__Location *make_location(BlockManager *manager, const Block *block, uint64_t offset,
                                    uint64_t end, const Reader *reader, Arena *arena)
{
    Ash__Location *location = arena_message(arena, &ash__location__descriptor);
    TokenGrant grant = {TOKEN_READ, block->id, offset, end - offset};

    location->block = block->id;
    location->offset = grant.offset;
    location->length = grant.length;
    location->token = sign(manager, &grant, reader->clock_ms, arena);
    order_replicas(manager, block, reader, arena, location);
    return location;
}

/* Appends to a repeated field of nodes those that are not marked, and marks them. */
static void name_nodes(BlockManager *manager, const uint32_t *ids, size_t id_count, Arena *arena,
                       Ash__Node ***nodes, size_t *node_count)
{
    for (size_t i = 0; i < id_count; i++) {
        DataNode *node = nodes_get(manager, ids[i]);
        if (node && node->mark != manager->mark) {
            node->mark = manager->mark;
            *nodes = arena_grow(arena, *nodes, *node_count, sizeof **nodes);
            (*nodes)[(*node_count)++] = node_describe(node, arena);
        }
    }
}

static int compare_extents(const void *left, const void *right)
{
    const Ash__Extent *a = *(Ash__Extent *const *)left;
    const Ash__Extent *b = *(Ash__Extent *const *)right;
    if (a->block != b->block) {
        return a->block < b->block ? -1 : 1;
    }
    return (a->block_offset > b->block_offset) - (a->block_offset < b->block_offset);
}

/* Every extent of the reply, by block and offset in it. */
static Ash__Extent **sort_extents(const Ash__Reply *reply, Arena *arena, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < reply->n_maps; i++) {
        *count += reply->maps[i]->n_extents;
    }
    Ash__Extent **extents = arena_array(arena, Ash__Extent *, *count + 1);
    size_t filled = 0;
    for (size_t i = 0; i < reply->n_maps; i++) {
        for (size_t e = 0; e < reply->maps[i]->n_extents; e++) {
            extents[filled++] = reply->maps[i]->extents[e];
        }
    }
    qsort(extents, *count, sizeof *extents, compare_extents);
    return extents;
}

/* A user gets exactly the bytes of its extents: the rest of a chunk may have been cut off,
 * overwritten or left out of a copy before it was let in. */
static void locate_extents(BlockManager *manager, const Reader *reader, bool trusted, Arena *arena,
                           Ash__Reply *reply)
{
    size_t count;
    Ash__Extent **extents = sort_extents(reply, arena, &count);
    uint64_t gap_bytes = trusted ? TRUSTED_GAP_BYTES : 0;
    Block block = {0};

    for (size_t i = 0; i < count;) {
        uint64_t block_id = extents[i]->block;
        uint64_t offset = extents[i]->block_offset;
        uint64_t end = offset;

        for (; i < count && extents[i]->block == block_id &&
               extents[i]->block_offset <= end + gap_bytes;
             i++) {
            end = MAX(end, extents[i]->block_offset + extents[i]->length);
            extents[i]->location = (uint32_t)reply->n_locations;
        }
        if (trusted) {
            offset = chunk_floor(offset);
            end = chunk_ceil(end);
        }
        if (block.id != block_id && !block_table_get(manager->table, block_id, &block)) {
            block = (Block){.id = block_id};
        }
        Ash__Location *location = make_location(manager, &block, offset, end, reader, arena);
        arena_append(arena, reply, locations, location);
        name_nodes(manager, location->nodes, location->n_nodes, arena, &reply->nodes,
                   &reply->n_nodes);
    }
}

void block_manager_locate(BlockManager *manager, const BlockCaller *caller, Arena *arena,
                          Ash__Reply *reply, uint64_t now_ms)
{
    uint64_t clock_ms = manager_token_clock(manager, now_ms);
    Ash__Allocation *allocation = reply->allocation;

    manager->mark++;
    if (reply->n_maps > 0) {
        Reader reader = {
            .home = nodes_home(manager, caller),
            .seed = g_str_hash(caller->name) ^ g_str_hash(caller->ip),
            .clock_ms = clock_ms,
        };
        locate_extents(manager, &reader, caller->trusted, arena, reply);
    }
    if (allocation) {
        TokenGrant grant = {TOKEN_WRITE, allocation->block, 0, allocation->limit_bytes};
        allocation->token = sign(manager, &grant, clock_ms, arena);
        name_nodes(manager, allocation->nodes, allocation->n_nodes, arena, &reply->nodes,
                   &reply->n_nodes);
    }
}

void locate_source(BlockManager *manager, const Block *block, const DataNode *target, Arena *arena,
                   Ash__Copy *copy)
{
    Reader reader = {
        .home = target,
        .seed = g_rand_int(manager->random),
        .clock_ms = manager_token_clock(manager, manager->now_ms),
        .copying = true,
    };
    Ash__Location *location = make_location(manager, block, 0, block->length, &reader, arena);
    if (copy->n_locations == 0) {
        manager->mark++;
    }
    arena_append(arena, copy, locations, location);
    name_nodes(manager, location->nodes, location->n_nodes, arena, &copy->nodes, &copy->n_nodes);
}
