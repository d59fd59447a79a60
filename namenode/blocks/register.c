/* register.c - a DataNode's registration and heartbeats.
 *
 * A registration goes through the log before it is welcomed. That gives a new node its id, and
 * settles the lengths of a restarted node's open blocks before it reports them. */
#include "common/log.h"
#include "namenode/blocks/manager_private.h"
#include "proto/frame.h"

#include <string.h>

#define RACK_MAX_BYTES 255

typedef struct {
    BlockRequest request; /* Its link is 0 once that has closed. */
    char *name;
    char *ip;
    uint64_t instance;
    Ash__Position seen;
    Ash__Usage *usage;
    DataNode *node; /* Set once it has been applied. */
} Registration;

static void registration_free(gpointer pointer)
{
    Registration *registration = pointer;
    if (registration->usage) {
        ash__usage__free_unpacked(registration->usage, NULL);
    }
    g_free(registration->ip);
    g_free(registration->name);
    g_free(registration);
}

void register_drop_waiting(BlockManager *manager)
{
    g_queue_clear_full(&manager->registrations, registration_free);
}

static Ash__Usage *copy_usage(const Ash__Usage *usage)
{
    g_autoptr(GBytes) packed = frame_pack(&usage->base);
    return ash__usage__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
}

static void take_usage(BlockManager *manager, DataNode *node, Ash__Usage *usage)
{
    if (node->usage) {
        /* It may have been too full for some block until now. */
        if (usage->largest_free_bytes > node->usage->largest_free_bytes &&
            node->usage->largest_free_bytes < manager->settings.block_size_bytes) {
            census_wake_parked(manager);
        }
        ash__usage__free_unpacked(node->usage, NULL);
    }
    node->usage = usage;
}

static void welcome(BlockManager *manager, DataNode *node, const BlockRequest *request, bool first)
{
    /* The position tells the node that it has had every command up to there. */
    outbox_command(manager, node, NULL);

    g_autofree char *settings = first ? settings_to_text(&manager->settings) : g_strdup("");
    StoreBytes key = state_token_key(manager->state);
    Ash__Welcome message = ASH__WELCOME__INIT;
    message.node = node->id;
    message.position = outbox_position(manager, node);
    message.now_ms = manager_token_clock(manager, manager->now_ms);
    message.token_key = (ProtobufCBinaryData){key.size, (uint8_t *)key.data};
    message.settings = settings;
    message.send_report = first || (node->wants_report && node->reported && !manager->safe_mode);
    if (message.send_report) {
        node->wants_report = false;
        node->reported = false;
    }
    manager->hooks.reply(manager->hooks.context, request, 0, &message.base);
}

static bool has_registered(BlockManager *manager, uint64_t link)
{
    for (GList *item = manager->registrations.head; item; item = item->next) {
        if (((Registration *)item->data)->request.link == link) {
            return true;
        }
    }
    return g_hash_table_contains(manager->by_link, &link);
}

static bool has_twin(BlockManager *manager, const char *name, uint64_t instance)
{
    for (GList *item = manager->registrations.head; item; item = item->next) {
        const Registration *other = item->data;
        if (other->request.link != 0 && other->instance != instance &&
            strcmp(other->name, name) == 0) {
            return true;
        }
    }
    const DataNode *node = g_hash_table_lookup(manager->by_name, name);
    return node && node_is_usable(node) && node->instance != instance;
}

/* Refuses the request unless it is acceptable. */
static bool admit(BlockManager *manager, const BlockRequest *request, const BlockCaller *caller,
                  const Ash__Register *message, Address *address)
{
    g_autoptr(GError) error = NULL;

    if (address_parse(message->address, DATANODE_PORT, address, &error) < 0) {
        manager_refuse(manager, request, EINVAL, "%s", error->message);
    } else if (strlen(message->rack) > RACK_MAX_BYTES ||
               !g_utf8_validate(message->rack, -1, NULL)) {
        manager_refuse(manager, request, EINVAL, "a rack's name is at most %d bytes of UTF-8",
                       RACK_MAX_BYTES);
    } else if (!message->usage || !identity_name_is_valid(caller->name)) {
        manager_refuse(manager, request, EINVAL, "a registration needs a valid name and a usage");
    } else if (has_registered(manager, request->link)) {
        manager_refuse(manager, request, EPROTO, "this connection has registered already");
    } else if (has_twin(manager, caller->name, message->instance)) {
        manager_refuse(manager, request, EEXIST,
                       "another DataNode named %s is running; stop it, or enroll this one under a "
                       "name of its own",
                       caller->name);
    } else {
        return true;
    }
    return false;
}

void block_manager_register(BlockManager *manager, const BlockRequest *request,
                            const BlockCaller *caller, const Ash__Register *message,
                            uint64_t now_ms)
{
    Address address;

    manager_advance(manager, now_ms);
    if (!admit(manager, request, caller, message, &address)) {
        return;
    }
    const Ash__Position *seen = message->seen;
    if (seen && seen->term > 0) {
        recovery_check_position(manager, caller->name, seen);
    }

    Registration *registration = g_new(Registration, 1);
    *registration = (Registration){
        .request = *request,
        .name = g_strdup(caller->name),
        /* Nodes that share a machine may all connect from one address, and listen on their own. */
        .ip = g_strdup(g_hostname_is_ip_address(address.host) ? address.host : caller->ip),
        .instance = message->instance,
        .usage = copy_usage(message->usage),
    };
    ash__position__init(&registration->seen);
    if (seen) {
        registration->seen.epoch = seen->epoch;
        registration->seen.term = seen->term;
        registration->seen.index = seen->index;
    }
    g_queue_push_tail(&manager->registrations, registration);

    g_autofree char *address_text = address_to_text(&address);
    Ash__EnrolNode enrol = ASH__ENROL_NODE__INIT;
    enrol.name = registration->name;
    enrol.address = address_text;
    enrol.rack = message->rack;
    enrol.instance = message->instance;
    Ash__BlockOperation operation = ASH__BLOCK_OPERATION__INIT;
    operation.enrol = &enrol;
    outbox_propose_block(manager, &operation);
}

void register_applied(BlockManager *manager, DataNode *node)
{
    for (GList *item = manager->registrations.head; item; item = item->next) {
        Registration *registration = item->data;
        if (!registration->node && strcmp(registration->name, node->name) == 0) {
            registration->node = node;
            return;
        }
    }
}

static void connect_node(BlockManager *manager, Registration *registration)
{
    DataNode *node = registration->node;

    if (node->link != 0) {
        nodes_disconnect(manager, node);
    }
    node->link = registration->request.link;
    node->instance = registration->instance;
    node->seen = registration->seen;
    g_hash_table_insert(manager->by_link, &node->link, node);
    nodes_set_ip(manager, node, registration->ip);
    take_usage(manager, node, g_steal_pointer(&registration->usage));
    nodes_heard(manager, node);
    log_info("%s has registered from %s", node->name, node->address);
    welcome(manager, node, &registration->request, true);
}

void register_welcome_applied(BlockManager *manager)
{
    Registration *registration;
    while ((registration = g_queue_peek_head(&manager->registrations)) && registration->node) {
        g_queue_pop_head(&manager->registrations);
        if (registration->request.link != 0) {
            connect_node(manager, registration);
        }
        registration_free(registration);
    }
}

void block_manager_link_closed(BlockManager *manager, uint64_t link)
{
    for (GList *item = manager->registrations.head; item; item = item->next) {
        Registration *registration = item->data;
        if (registration->request.link == link) {
            registration->request.link = 0;
        }
    }
    DataNode *node = g_hash_table_lookup(manager->by_link, &link);
    if (node) {
        log_info("%s has disconnected", node->name);
        nodes_disconnect(manager, node);
    }
}

void block_manager_heartbeat(BlockManager *manager, const BlockRequest *request,
                             const Ash__Heartbeat *message, uint64_t now_ms)
{
    manager_advance(manager, now_ms);
    DataNode *node = nodes_sender(manager, request);
    if (!node) {
        return;
    }
    if (message->usage) {
        take_usage(manager, node, copy_usage(message->usage));
    }
    /* One message does not say which of its news came first. Bad news goes last, so that doubt
     * costs a needless copy at worst. */
    for (size_t i = 0; i < message->n_copied; i++) {
        transfer_finished(manager, node, message->copied[i]);
    }
    for (size_t i = 0; i < message->n_written; i++) {
        report_finished_replica(manager, node, message->written[i]->block,
                                message->written[i]->length);
    }
    for (size_t i = 0; i < message->n_verified; i++) {
        verify_judge(manager, node, message->verified[i]);
    }
    for (size_t i = 0; i < message->n_suspect; i++) {
        Block block;
        if (block_table_get(manager->table, message->suspect[i], &block)) {
            verify_good_replicas(manager, &block);
        }
    }
    for (size_t i = 0; i < message->n_lost; i++) {
        outbox_change(manager, ASH__REPLICA_CHANGE__KIND__LOST, message->lost[i], node);
    }
    welcome(manager, node, request, false);
}
