/* block_rig.c - the leader's surroundings: its log, its clock and its hooks. */
#include "tests/unit/block_rig.h"

#include "proto/frame.h"

#include <glib/gstdio.h>

#define SETTLE_MAX_ROUNDS 10000

static const uint8_t secret[TOKEN_SECRET_BYTES] = {1, 2, 3};

static void *keep(Rig *rig, const ProtobufCMessage *message)
{
    g_autoptr(GBytes) packed = frame_pack(message);
    return protobuf_c_message_unpack(message->descriptor, arena_allocator(rig->arena),
                                     g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
}

static RigNode *node_on(Rig *rig, uint64_t link)
{
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        if (rig->nodes[id].link == link) {
            return &rig->nodes[id];
        }
    }
    return NULL;
}

static void on_propose(void *context, Ash__Operation *operation)
{
    Rig *rig = context;
    g_queue_push_tail(&rig->log, keep(rig, &operation->base));
}

static void on_reply(void *context, const BlockRequest *request, int status,
                     const ProtobufCMessage *message)
{
    Rig *rig = context;
    if (message && message->descriptor == &ash__welcome__descriptor) {
        const Ash__Welcome *welcome = (const Ash__Welcome *)message;
        RigNode *node = node_on(rig, request->link);
        assert_int_equal(welcome->node, node->id);
        assert_int_equal(welcome->now_ms, rig->now_ms);
        node->seen = *welcome->position;
        node->owes_report |= welcome->send_report;
    } else if (request->id == 0) {
        assert_int_equal(status, 0);
    }
    if (request->id != 0) {
        rig->status = status;
        rig->reply = message ? keep(rig, message) : NULL;
    }
}

static void on_command(void *context, uint64_t link, const Ash__Commands *commands)
{
    Rig *rig = context;
    RigNode *node = node_on(rig, link);

    assert_non_null(node);
    for (size_t i = 0; i < commands->n_remove; i++) {
        Block block;
        assert_false(block_table_get(state_blocks(rig->state), commands->remove[i], &block) &&
                     block_replica(&block, node->id));
    }
    node->copies_ordered += commands->n_copies;
    g_queue_push_tail(&node->inbox, keep(rig, &commands->base));
}

static bool on_purge_trash(void *context)
{
    Rig *rig = context;
    rig->purges_asked++;
    return rig->has_trash;
}

Ash__Outcome *rig_apply(Rig *rig, const Ash__Operation *operation)
{
    Ash__Outcome *outcome = state_apply(rig->state, operation, ++rig->index, rig->arena);
    assert_int_equal(store_check(state_store(rig->state), NULL), 0);
    return outcome;
}

static void start_leader(Rig *rig)
{
    g_autofree char *path = g_build_filename(rig->folder, "store", NULL);
    rig->state = state_open(path, NULL);
    assert_non_null(rig->state);

    g_autoptr(GBytes) position = store_position(state_store(rig->state));
    rig->index = position ? *(const uint64_t *)g_bytes_get_data(position, NULL) : 0;

    Ash__Leadership leadership = ASH__LEADERSHIP__INIT;
    leadership.epoch = (uint32_t)++rig->term * 0x9e3779b9u;
    leadership.token_key = (ProtobufCBinaryData){sizeof secret, (uint8_t *)secret};
    Ash__Operation operation = ASH__OPERATION__INIT;
    operation.kind_case = ASH__OPERATION__KIND_LEADERSHIP;
    operation.leadership = &leadership;
    rig_apply(rig, &operation);

    Ash__OpenSession session = ASH__OPEN_SESSION__INIT;
    session.client = RIG_CLIENT;
    session.identity = "writer";
    operation.kind_case = ASH__OPERATION__KIND_OPEN_SESSION;
    operation.open_session = &session;
    rig_apply(rig, &operation);

    BlockHooks hooks = {rig, on_propose, on_reply, on_command, on_purge_trash};
    BlockLeadership terms = {.term = rig->term, .token_clock_ms = rig->now_ms, .seed = 1};
    rig->manager = block_manager_new(rig->state, &rig->settings, &hooks, &terms, rig->now_ms);
}

static void stop_leader(Rig *rig)
{
    g_clear_pointer(&rig->manager, block_manager_free);
    g_clear_pointer(&rig->state, state_close);
    g_queue_clear(&rig->log);
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        rig->nodes[id].link = 0;
        g_queue_clear(&rig->nodes[id].inbox);
    }
}

void rig_new_leader(Rig *rig, bool checkpoint)
{
    if (checkpoint) {
        g_autoptr(GBytes) position = g_bytes_new(&rig->index, sizeof rig->index);
        assert_int_equal(store_checkpoint(state_store(rig->state), position, NULL), 0);
    }
    stop_leader(rig);
    start_leader(rig);
}

void rig_fail_over(Rig *rig)
{
    bool was_connected[RIG_MAX_NODES + 1];
    for (uint32_t id = 0; id <= RIG_MAX_NODES; id++) {
        was_connected[id] = rig->nodes[id].link != 0;
    }
    rig_new_leader(rig, true);
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        if (was_connected[id]) {
            rig_register(rig, &rig->nodes[id]);
        }
    }
    rig_settle(rig);
}

int rig_setup(void **state)
{
    g_setenv("ASHLAR_LOG", "error", false);
    Rig *rig = g_new0(Rig, 1);
    rig->folder = g_dir_make_tmp("ashlar-blocks-XXXXXX", NULL);
    rig->arena = arena_new();
    rig->key = token_key_new(secret);
    rig->now_ms = 1000000;
    settings_init(&rig->settings);
    rig->settings.block_size_bytes = MIB;

    g_autofree char *path = g_build_filename(rig->folder, "store", NULL);
    assert_int_equal(store_format(path, NULL), 0);
    start_leader(rig);
    *state = rig;
    return 0;
}

int rig_teardown(void **state)
{
    g_autofree Rig *rig = *state;
    g_autofree char *folder = rig->folder;
    g_autofree char *store = g_build_filename(folder, "store", NULL);
    g_autofree char *lock = g_strconcat(store, "-lock", NULL);

    stop_leader(rig);
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        rig_node_clear(&rig->nodes[id]);
    }
    token_key_free(rig->key);
    arena_free(rig->arena);
    return g_remove(store) || g_remove(lock) || g_rmdir(folder);
}

void rig_settle(Rig *rig)
{
    for (unsigned round = 0; round < SETTLE_MAX_ROUNDS; round++) {
        bool busy = block_manager_tick(rig->manager, rig->now_ms);
        for (uint32_t id = 1; id <= rig->node_count; id++) {
            busy |= rig_node_work(rig, &rig->nodes[id]);
        }
        while (!rig->holds_log && rig->log.head) {
            rig_apply(rig, g_queue_pop_head(&rig->log));
            busy = true;
        }
        if (!busy) {
            return;
        }
    }
    fail_msg("the cluster never comes to rest");
}

void rig_run(Rig *rig, uint64_t duration_ms)
{
    for (uint64_t end_ms = rig->now_ms + duration_ms; rig->now_ms < end_ms;) {
        rig->now_ms += BLOCK_TICK_MS;
        for (uint32_t id = 1; id <= rig->node_count && rig->now_ms % 1000 == 0; id++) {
            rig_heartbeat(rig, &rig->nodes[id], NULL);
        }
        rig_settle(rig);
    }
}

const BlockRequest *rig_request(Rig *rig, uint64_t link, Ash__Op op)
{
    BlockRequest *request = arena_array(rig->arena, BlockRequest, 1);
    *request = (BlockRequest){.link = link, .id = ++rig->serial, .op = op};
    rig->status = RIG_NO_REPLY;
    return request;
}

Ash__ClusterStatus *rig_status(Rig *rig)
{
    Ash__ClusterStatus *status = arena_message(rig->arena, &ash__cluster_status__descriptor);
    block_manager_status(rig->manager, rig->arena, status, rig->now_ms);
    return status;
}

bool rig_exists(Rig *rig, uint64_t block_id)
{
    Block block;
    return block_table_get(state_blocks(rig->state), block_id, &block);
}

Block rig_block(Rig *rig, uint64_t block_id)
{
    Block block;
    assert_true(block_table_get(state_blocks(rig->state), block_id, &block));
    return block;
}
