#include "tests/unit/fake_group.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/crc.h"

enum {
    TICK_MS = 5,
    PATIENCE_MS = 60000,
    COMMAND_MAX_BYTES = 400,
};

static const struct log_geometry geometry = {GROUP_SEGMENT_BYTES, 2};

struct packet {
    int from, to;
    uint64_t due_ms;
    GBytes *bytes;
};

void group_fail(const Group *group, const char *condition, const char *place)
{
    g_printerr("%s: not true at %" PRIu64 " ms: %s\nReplay with ASHLAR_SEED=%u\n", place,
               group->now_ms, condition, group->seed);
    abort();
}

unsigned group_pick(Group *group, unsigned bound)
{
    return (unsigned)g_rand_int_range(group->random, 0, (int)bound);
}

bool group_chance(Group *group, double probability)
{
    return g_rand_double(group->random) < probability;
}

uint64_t node_now(const Node *node)
{
    return node->group->now_ms + node->clock_offset_ms;
}

static int number_of(const char *address)
{
    return address[strlen("nn")] - '0';
}

static void free_packet(void *pointer)
{
    struct packet *packet = pointer;
    g_bytes_unref(packet->bytes);
    g_free(packet);
}

static void on_send(void *context, const char *address, const void *data, size_t size)
{
    Node *node = context;
    Group *group = node->group;
    unsigned copies = 1 + group_chance(group, group->mishap_share);

    if (group->captured) {
        g_ptr_array_add(group->captured, g_bytes_new(data, size));
    }
    for (copies -= group_chance(group, group->mishap_share); copies > 0; copies--) {
        unsigned delay_ms = group_pick(group, group_chance(group, group->mishap_share) ? 3000 : 4);
        struct packet *packet = g_new(struct packet, 1);
        *packet = (struct packet){number_of(node->address), number_of(address),
                                  group->now_ms + delay_ms, g_bytes_new(data, size)};
        g_queue_push_tail(&group->packets, packet);
    }
}

static void on_abandon(void *context, void *cookie)
{
    Node *node = context;
    group_check(node->group, cookie && node->unanswered > 0);
    node->unanswered--;
}

/* A cookie is the checksum of the command, so that it can be matched without being freed. */
static void *cookie_for(const void *data, size_t size)
{
    return GUINT_TO_POINTER(crc32c(data, size) | 1);
}

static void on_apply(void *context, uint64_t index, uint64_t term, const void *data, size_t size,
                     void *cookie)
{
    Node *node = context;
    Group *group = node->group;
    void *known;

    group_check(group, index > node->store.index && node->fetch_from < 0);
    node->store.index = index;
    node->store.hash = node->store.hash * 1000003 + crc32c(data, size) + index * term;
    if (g_hash_table_lookup_extended(group->history, GSIZE_TO_POINTER(index), NULL, &known)) {
        group_check(group, known == GSIZE_TO_POINTER(node->store.hash));
    } else {
        group_check(group, index > group->acknowledged_index);
        g_hash_table_insert(group->history, GSIZE_TO_POINTER(index),
                            GSIZE_TO_POINTER(node->store.hash));
    }
    if (cookie) {
        group_check(group, cookie == cookie_for(data, size) && node->unanswered > 0);
        node->unanswered--;
        group->acknowledged++;
        group->acknowledged_index = MAX(group->acknowledged_index, index);
    }
}

static void on_leadership(void *context, bool leading, uint64_t term G_GNUC_UNUSED)
{
    Node *node = context;
    group_check(node->group, leading != node->leading && node->unanswered == 0);
    node->leading = leading;
}

static void on_fetch(void *context, const char *address, uint64_t min_index)
{
    Node *node = context;
    group_check(node->group, node->fetch_from < 0 && !node->leading);
    node->fetch_from = number_of(address);
    node->fetch_min_index = min_index;
    node->fetch_due_ms = node->group->now_ms + group_pick(node->group, 1000);
}

/* Only an injected fault may stop a node. */
static void check_failure(Node *node, const GError *error)
{
    if (error->code != EIO && !(error->code == ENOSPC && node->disk->full)) {
        group_fail(node->group, error->message, node->address);
    }
}

void node_start(Node *node)
{
    g_autoptr(GError) error = NULL;
    struct consensus_options options = {
        .address = node->address,
        .founders = node->group->founders,
        .position = node->saved_position,
        .seed = g_rand_int(node->group->random),
        .callbacks = {on_send, on_apply, on_abandon, on_leadership, on_fetch},
        .context = node,
    };
    node->store = node->saved_store;
    node->clock_offset_ms = group_pick(node->group, 100000);
    node->consensus =
        boot_open(fake_disk_attach(node->disk), geometry, &options, node_now(node), &error);
    if (!node->consensus) {
        check_failure(node, error);
    }
}

void node_stop(Node *node, bool cut_power)
{
    g_clear_pointer(&node->consensus, consensus_free);
    if (cut_power) {
        fake_disk_cut_power(node->disk, node->group->random);
    }
    node->leading = false;
    node->unanswered = 0;
    node->fetch_from = -1;
}

static void node_erase(Node *node)
{
    node_stop(node, false);
    g_clear_pointer(&node->disk, fake_disk_free);
    g_clear_pointer(&node->saved_position, g_bytes_unref);
    node->saved_store = (struct fake_store){0};
}

void node_wipe(Node *node)
{
    node_erase(node);
    node->disk = fake_disk_new();
    node->id = (uint64_t)g_rand_int(node->group->random) << 1 | 1;
    g_autoptr(Disk) disk = fake_disk_attach(node->disk);
    group_check(node->group, boot_format(disk, node->id, geometry, NULL));
    node_start(node);
}

int node_propose(Node *node)
{
    uint32_t command[COMMAND_MAX_BYTES / 4] = {g_rand_int(node->group->random)};
    size_t size = group_pick(node->group, COMMAND_MAX_BYTES);
    int result = consensus_propose(node->consensus, command, size, cookie_for(command, size),
                                   node_now(node));
    node->unanswered += result == 0;
    return result;
}

void node_checkpoint(Node *node)
{
    g_clear_pointer(&node->saved_position, g_bytes_unref);
    node->saved_position = consensus_position(node->consensus);
    node->saved_store = node->store;
    consensus_checkpointed(node->consensus, node->saved_position, node_now(node));
}

static void finish_fetch(Node *node)
{
    Group *group = node->group;
    const Node *source = &group->nodes[node->fetch_from];

    node->fetch_from = -1;
    if (!source->consensus || !source->saved_position ||
        consensus_position_index(source->saved_position) < node->fetch_min_index) {
        consensus_fetched(node->consensus, NULL, node_now(node));
        return;
    }
    g_clear_pointer(&node->saved_position, g_bytes_unref);
    node->saved_position = g_bytes_ref(source->saved_position);
    node->store = node->saved_store = source->saved_store;
    group->fetches++;
    if (group_chance(group, group->mishap_share)) { /* before the log hears of the new store */
        node_stop(node, true);
    } else {
        consensus_fetched(node->consensus, node->saved_position, node_now(node));
    }
}

static bool is_awake(const Node *node)
{
    return node->consensus && node->group->now_ms >= node->paused_until_ms;
}

static void deliver_packets(Group *group)
{
    for (unsigned count = group->packets.length; count > 0; count--) {
        struct packet *packet = g_queue_pop_head(&group->packets);
        group_check(group, packet->to >= 0 && packet->to < GROUP_NODES);
        Node *node = &group->nodes[packet->to];
        if (packet->due_ms > group->now_ms || group->now_ms < node->paused_until_ms) {
            g_queue_push_tail(&group->packets, packet);
            continue;
        }
        if (node->consensus && !group->cut[packet->from][packet->to]) {
            int result = consensus_receive(node->consensus, g_bytes_get_data(packet->bytes, NULL),
                                           g_bytes_get_size(packet->bytes), node_now(node));
            group_check(group, result == 0);
        }
        free_packet(packet);
    }
}

static void run_node(Node *node)
{
    g_autoptr(GError) error = NULL;

    if (is_awake(node) && node->fetch_from >= 0 && node->group->now_ms >= node->fetch_due_ms) {
        finish_fetch(node);
    }
    if (is_awake(node) && consensus_deadline(node->consensus) <= node_now(node) &&
        !consensus_run(node->consensus, node_now(node), &error)) {
        check_failure(node, error);
        node_stop(node, group_chance(node->group, 0.5));
    }
}

/* Delivery comes last, so that a caller's crash can catch entries that are not yet synced. */
void group_advance(Group *group, uint64_t duration_ms)
{
    for (uint64_t end_ms = group->now_ms + duration_ms; group->now_ms < end_ms;) {
        for (int i = 0; i < GROUP_NODES; i++) {
            run_node(&group->nodes[i]);
        }
        group->now_ms += TICK_MS;
        deliver_packets(group);
    }
}

void group_isolate(Group *group, const Node *node, bool isolated)
{
    for (int other = 0; other < GROUP_NODES; other++) {
        group->cut[number_of(node->address)][other] = isolated;
        group->cut[other][number_of(node->address)] = isolated;
    }
}

Node *group_reader(Group *group)
{
    Node *reader = NULL;

    for (int i = 0; i < GROUP_NODES; i++) {
        Node *node = &group->nodes[i];
        if (is_awake(node) && consensus_can_read(node->consensus, node_now(node))) {
            group_check(group, !reader && node->leading);
            group_check(group, node->store.index >= group->acknowledged_index);
            group->reads++;
            reader = node;
        }
    }
    return reader;
}

static void wait_a_little(Group *group, uint64_t since_ms)
{
    group_check(group, group->now_ms < since_ms + PATIENCE_MS);
    group_advance(group, TICK_MS);
}

Node *group_await_reader(Group *group)
{
    Node *reader;
    for (uint64_t since_ms = group->now_ms; !(reader = group_reader(group));) {
        wait_a_little(group, since_ms);
    }
    return reader;
}

size_t node_settled_members(Node *leader)
{
    struct consensus_member members[CONSENSUS_MEMBERS_MAX];
    size_t count = consensus_members(leader->consensus, node_now(leader), members);

    for (size_t i = 0; i < count; i++) {
        if (!members[i].voter ||
            members[i].id != leader->group->nodes[number_of(members[i].address)].id) {
            return 0;
        }
    }
    bool changing = consensus_add(leader->consensus, leader->address, node_now(leader)) != -EEXIST;
    return changing ? 0 : count;
}

Node *group_await_members(Group *group, size_t count)
{
    for (uint64_t since_ms = group->now_ms;; wait_a_little(group, since_ms)) {
        Node *leader = group_await_reader(group);
        if (node_settled_members(leader) == count) {
            return leader;
        }
    }
}

static bool all_have_applied(Group *group, const Node *leader)
{
    struct consensus_member members[CONSENSUS_MEMBERS_MAX];
    size_t count = consensus_members(leader->consensus, node_now(leader), members);

    for (size_t i = 0; i < count; i++) {
        if (group->nodes[number_of(members[i].address)].store.index < group->acknowledged_index) {
            return false;
        }
    }
    return true;
}

void group_converge(Group *group)
{
    unsigned before = group->acknowledged;

    for (uint64_t since_ms = group->now_ms;; wait_a_little(group, since_ms)) {
        Node *leader = group_await_reader(group);
        if (group->acknowledged == before) {
            node_propose(leader);
        } else if (leader->unanswered == 0 && node_settled_members(leader) > 0 &&
                   all_have_applied(group, leader)) {
            return;
        }
    }
}

Group *group_new(uint32_t seed, unsigned founders)
{
    Group *group = g_new0(Group, 1);
    group->seed = seed;
    group->random = g_rand_new_with_seed(seed);
    group->history = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < GROUP_NODES; i++) {
        Node *node = &group->nodes[i];
        node->group = group;
        g_snprintf(node->address, sizeof node->address, "nn%u:1", i);
        group->founders[i] = i < founders ? node->address : NULL;
    }
    for (unsigned i = 0; i < GROUP_NODES; i++) {
        node_wipe(&group->nodes[i]);
    }
    return group;
}

void group_free(Group *group)
{
    for (int i = 0; i < GROUP_NODES; i++) {
        node_erase(&group->nodes[i]);
    }
    g_queue_clear_full(&group->packets, free_packet);
    g_hash_table_unref(group->history);
    g_rand_free(group->random);
    g_free(group);
}
