/* block_rig_node.c - DataNodes that keep their replicas in memory. */
#include "tests/unit/block_rig.h"

static int compare_ids(gconstpointer left, gconstpointer right, gpointer unused G_GNUC_UNUSED)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void replica_free(gpointer pointer)
{
    RigReplica *replica = pointer;
    g_byte_array_unref(replica->bytes);
    g_free(replica);
}

RigReplica *rig_replica(RigNode *node, uint64_t block_id)
{
    return g_tree_lookup(node->replicas, &block_id);
}

RigReplica *rig_make_replica(RigNode *node, uint64_t block_id)
{
    RigReplica *replica = g_new(RigReplica, 1);
    *replica = (RigReplica){block_id, g_byte_array_new(), UINT64_MAX};
    g_tree_replace(node->replicas, &replica->id, replica);
    return replica;
}

uint64_t rig_used_bytes(RigNode *node)
{
    uint64_t bytes = 0;
    for (GTreeNode *item = g_tree_node_first(node->replicas); item; item = g_tree_node_next(item)) {
        bytes += ((RigReplica *)g_tree_node_value(item))->bytes->len;
    }
    return bytes;
}

unsigned rig_copies(Rig *rig, uint64_t block_id)
{
    unsigned count = 0;
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        count += rig_replica(&rig->nodes[id], block_id) != NULL;
    }
    return count;
}

RigNode *rig_holder(Rig *rig, uint64_t block_id, size_t place)
{
    Block block = rig_block(rig, block_id);
    assert_true(place < block.replica_count);
    return &rig->nodes[block.replicas[place].node];
}

static Ash__Usage *usage_of(Rig *rig, RigNode *node)
{
    Ash__Usage *usage = arena_message(rig->arena, &ash__usage__descriptor);
    usage->capacity_bytes = node->capacity_bytes;
    usage->used_bytes = rig_used_bytes(node);

    uint64_t room = node->capacity_bytes - MIN(node->capacity_bytes, usage->used_bytes);
    usage->reserve_bytes = MIN(room, node->reserve_bytes);
    usage->free_bytes = usage->largest_free_bytes = room - usage->reserve_bytes;
    return usage;
}

void rig_register(Rig *rig, RigNode *node)
{
    Ash__Register message = ASH__REGISTER__INIT;
    message.address = arena_printf(rig->arena, "127.0.0.%u:7866", 10 + node->id);
    message.rack = (char *)node->rack;
    message.instance = node->instance;
    message.seen = &node->seen;
    message.usage = usage_of(rig, node);

    node->link = ++rig->serial;
    BlockCaller caller = {node->name, "127.0.0.1", true};
    block_manager_register(rig->manager, rig_request(rig, node->link, ASH__OP__OP_REGISTER),
                           &caller, &message, rig->now_ms);
}

void rig_restart(Rig *rig, RigNode *node)
{
    rig_kill(rig, node);
    node->instance = ++rig->serial;
    rig_register(rig, node);
    rig_settle(rig);
}

void rig_add_nodes(Rig *rig, const char *racks)
{
    for (const char *rack = racks; *rack; rack++) {
        RigNode *node = &rig->nodes[++rig->node_count];
        *node = (RigNode){
            .id = rig->node_count,
            .rack = arena_printf(rig->arena, "%c", *rack),
            .capacity_bytes = GIB,
            .replicas = g_tree_new_full(compare_ids, NULL, NULL, replica_free),
            .seen = ASH__POSITION__INIT,
        };
        g_snprintf(node->name, sizeof node->name, "dn%u", node->id);
        rig_restart(rig, node);
    }
}

void rig_kill(Rig *rig, RigNode *node)
{
    if (node->link != 0) {
        block_manager_link_closed(rig->manager, node->link);
    }
    node->link = 0;
    g_queue_clear(&node->inbox);
    g_queue_clear(&node->copies);
}

void rig_node_clear(RigNode *node)
{
    g_queue_clear(&node->copies);
    g_tree_unref(node->replicas);
}

void rig_heartbeat(Rig *rig, RigNode *node, Ash__Heartbeat *news)
{
    Ash__Heartbeat nothing = ASH__HEARTBEAT__INIT;
    Ash__Heartbeat *message = news ? news : &nothing;

    if (node->link != 0 && !node->silent) {
        message->usage = usage_of(rig, node);
        block_manager_heartbeat(rig->manager, &(BlockRequest){.link = node->link}, message,
                                rig->now_ms);
    }
}

Ash__BlockReport *rig_list(Rig *rig, RigNode *node)
{
    Ash__BlockReport *report = arena_message(rig->arena, &ash__block_report__descriptor);
    report->last = UINT64_MAX;
    report->as_of_index = node->seen.index;
    for (GTreeNode *item = g_tree_node_first(node->replicas); item; item = g_tree_node_next(item)) {
        const RigReplica *held = g_tree_node_value(item);
        Ash__Replica *replica = arena_message(rig->arena, &ash__replica__descriptor);
        replica->block = held->id;
        replica->length = held->bytes->len;
        arena_append(rig->arena, report, replicas, replica);
    }
    return report;
}

/* In pages so small that most tests use several. */
void rig_send_report(Rig *rig, RigNode *node, const Ash__BlockReport *report)
{
    size_t page_replicas = MAX(4, report->n_replicas / 16);
    Ash__BlockReport page = *report;

    for (size_t left = report->n_replicas;; left -= page_replicas) {
        page.n_replicas = MIN(left, page_replicas);
        page.last = left > page_replicas ? page.replicas[page_replicas - 1]->block : UINT64_MAX;
        block_manager_report(rig->manager, &(BlockRequest){.link = node->link}, &page, rig->now_ms);
        if (page.last == UINT64_MAX) {
            return;
        }
        page.first = page.last + 1;
        page.replicas += page_replicas;
    }
}

static const uint8_t *read_chunk(Rig *rig, const Ash__Location *location, uint64_t offset)
{
    TokenGrant grant = {TOKEN_READ, location->block, offset, CHUNK_BYTES};
    assert_int_equal(
        token_verify(rig->key, location->token.data, location->token.len, &grant, rig->now_ms), 0);

    for (size_t i = 0; i < location->n_nodes; i++) {
        RigNode *source = &rig->nodes[location->nodes[i]];
        const RigReplica *replica = rig_replica(source, location->block);
        if (source->link != 0 && !source->silent && replica && offset < replica->bytes->len &&
            replica->bad_chunk != offset) {
            return replica->bytes->data + offset;
        }
    }
    return NULL;
}

static int assemble(Rig *rig, const Ash__Copy *copy, GByteArray *bytes)
{
    static const uint8_t zeros[CHUNK_BYTES];

    for (size_t i = 0; i < copy->n_ranges; i++) {
        const Ash__CopyRange *range = copy->ranges[i];
        uint64_t end = range->offset + range->length;
        for (uint64_t at = range->offset; at < end; at = chunk_floor(at) + CHUNK_BYTES) {
            const uint8_t *chunk =
                read_chunk(rig, copy->locations[range->location], chunk_floor(at));
            if (!chunk) {
                return EIO;
            }
            g_byte_array_append(bytes, chunk + at % CHUNK_BYTES,
                                MIN(end, chunk_floor(at) + CHUNK_BYTES) - at);
        }
        if (range->pad || i == copy->n_ranges - 1) {
            g_byte_array_append(bytes, zeros, chunk_ceil(bytes->len) - bytes->len);
        }
    }
    return 0;
}

static Ash__CopyResult *make_copy(Rig *rig, RigNode *node, const Ash__Copy *copy)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    Ash__CopyResult *result = arena_message(rig->arena, &ash__copy_result__descriptor);

    result->block = copy->block;
    result->status = node->copy_error ? node->copy_error : assemble(rig, copy, bytes);
    if (result->status == 0 && rig_used_bytes(node) + bytes->len > node->capacity_bytes) {
        result->status = ENOSPC;
    }
    if (result->status == 0) {
        g_byte_array_append(rig_make_replica(node, copy->block)->bytes, bytes->data, bytes->len);
        result->length = bytes->len;
    }
    return result;
}

static void obey(Rig *rig, RigNode *node, const Ash__Commands *commands, Ash__Heartbeat *news)
{
    node->seen = *commands->position;
    for (size_t i = 0; i < commands->n_remove; i++) {
        g_tree_remove(node->replicas, &commands->remove[i]);
    }
    for (size_t i = 0; i < commands->n_copies; i++) {
        g_queue_push_tail(&node->copies, commands->copies[i]);
    }
    for (size_t i = 0; i < commands->n_verify; i++) {
        const RigReplica *replica = rig_replica(node, commands->verify[i]);
        Ash__Verdict *verdict = arena_message(rig->arena, &ash__verdict__descriptor);
        verdict->block = commands->verify[i];
        arena_append(rig->arena, news, verified, verdict);
        if (replica) {
            verdict->good_bytes = MIN(replica->bad_chunk, replica->bytes->len);
        } else {
            arena_append(rig->arena, news, lost, verdict->block);
        }
    }
}

bool rig_node_work(Rig *rig, RigNode *node)
{
    Ash__Heartbeat news = ASH__HEARTBEAT__INIT;

    if (node->link == 0 || node->silent) {
        return false;
    }
    if (node->owes_report && !node->holds_report) {
        node->owes_report = false;
        rig_send_report(rig, node, rig_list(rig, node));
        return true;
    }
    bool busy = node->inbox.head || (node->copies.head && !node->holds_copies);
    while (node->inbox.head) {
        obey(rig, node, g_queue_pop_head(&node->inbox), &news);
    }
    while (node->copies.head && !node->holds_copies) {
        arena_append(rig->arena, &news, copied,
                     make_copy(rig, node, g_queue_pop_head(&node->copies)));
    }
    if (busy) {
        rig_heartbeat(rig, node, &news);
    }
    return busy;
}
