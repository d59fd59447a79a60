#include "tests/unit/datanode_rig.h"

#include "common/files.h"
#include "tests/unit/fixture.h"

#include <signal.h>
#include <sys/un.h>

#define NAMENODE_NOW_MS 1000000
#define TOKEN_LIFETIME_MS 3600000

static uint8_t secret[TOKEN_SECRET_BYTES] = {1, 2, 3};

void *rig_unpack(Rig *rig, const Frame *frame, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = frame_unpack(frame, descriptor, arena_allocator(rig->arena));

    assert_non_null(message);
    return message;
}

static Ash__Position *position(Rig *rig)
{
    Ash__Position *position = arena_message(rig->arena, &ash__position__descriptor);

    position->term = rig->term;
    return position;
}

static void *answer_next(Rig *rig, RigNode *node, Ash__Op op,
                         const ProtobufCMessageDescriptor *descriptor)
{
    Ash__Welcome welcome = ASH__WELCOME__INIT;
    Frame frame;

    assert_int_equal(conn_receive(node->uplink, &frame, RIG_DEADLINE), 0);
    assert_int_equal(frame.op, op);
    void *request = rig_unpack(rig, &frame, descriptor);

    welcome.node = node->node.id;
    welcome.position = position(rig);
    welcome.now_ms = NAMENODE_NOW_MS;
    welcome.token_key = (ProtobufCBinaryData){sizeof secret, secret};
    if (op == ASH__OP__OP_REGISTER) {
        welcome.settings = arena_printf(
            rig->arena, "heartbeat = 1m\nstale_after = 10m\ndead_after = 1h\nwire = %s",
            rig->route == RIG_PLAIN ? "plain" : "tls");
    }
    Frame reply = {.op = op, .flags = FRAME_REPLY, .id = frame.id};
    const ProtobufCMessage *message = op == ASH__OP__OP_BLOCK_REPORT ? NULL : &welcome.base;
    assert_int_equal(conn_send(node->uplink, &reply, message, NULL, 0, RIG_DEADLINE), 0);
    return request;
}

void rig_start(Rig *rig, size_t index)
{
    RigNode *node = &rig->nodes[index];
    DataNodeOptions options = {
        .data_paths = (char *[]){node->data_path, NULL}, .listen.host = "127.0.0.1", .rack = "r"};

    node->running = datanode_start(node->config, &options, NULL);
    assert_non_null(node->running);
    assert_int_equal(conn_accept(rig->listen_fd, rig->namenode, &node->uplink), 0);
    assert_int_equal(conn_handshake(node->uplink, RIG_DEADLINE, NULL), 0);
    node->registered = answer_next(rig, node, ASH__OP__OP_REGISTER, &ash__register__descriptor);
    node->report = answer_next(rig, node, ASH__OP__OP_BLOCK_REPORT, &ash__block_report__descriptor);
    node->node.address = node->registered->address;
}

void rig_stop(Rig *rig, size_t index)
{
    g_clear_pointer(&rig->nodes[index].running, datanode_stop);
    g_clear_pointer(&rig->nodes[index].uplink, conn_free);
}

static Config *enroll_node(Rig *rig, const char *name)
{
    Identity identity = {.role = ROLE_NODE, .addresses = {"127.0.0.1"}, .address_count = 1};

    g_strlcpy(identity.name, name, sizeof identity.name);
    return fixture_enroll(rig->scratch, "cluster", &identity);
}

static int hold_socket_name(const Identity *identity)
{
    g_autofree char *name = dialer_socket_name(identity->cluster_id, identity->name);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    memcpy(address.sun_path + 1, name, strlen(name));
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    return fd;
}

static void prepare_node(Rig *rig, size_t index)
{
    RigNode *node = &rig->nodes[index];

    ash__node__init(&node->node);
    node->node.id = index + 1;
    node->node.name = arena_printf(rig->arena, "dn%zu", index + 1);
    node->data_path = arena_printf(rig->arena, "%s/%s", (char *)rig->scratch, node->node.name);
    node->config = enroll_node(rig, node->node.name);
    node->config->settings.namenode_count = 1;
    conn_listen_address(rig->listen_fd, &node->config->settings.namenodes[0]);
    node->squatter_fd =
        rig->route == RIG_SAME_HOST ? -1 : hold_socket_name(&node->config->identity);

    DataDirOwner owner = datanode_owner(node->config);
    assert_int_equal(datadir_format(node->data_path, &owner, NULL), 0);
}

int rig_setup(void **state)
{
    Rig *rig = g_new0(Rig, 1);

    signal(SIGPIPE, SIG_IGN);
    rig->route = *(const enum rig_route *)*state;
    *state = rig;
    assert_int_equal(scratch_setup(&rig->scratch), 0);
    rig->arena = arena_new();
    rig->namenode = enroll_node(rig, "nn1");
    rig->listen_fd = conn_listen(&(Address){.host = "127.0.0.1"}, NULL);
    rig->term = 5;
    rig->key = token_key_new(secret);
    rig->dialer = dialer_new(rig->namenode, rig->route == RIG_PLAIN ? WIRE_PLAIN : WIRE_TLS, NULL);
    for (size_t i = 0; i < RIG_NODES; i++) {
        prepare_node(rig, i);
        rig_start(rig, i);
    }
    return 0;
}

int rig_teardown(void **state)
{
    g_autofree Rig *rig = *state;

    for (size_t i = 0; i < RIG_NODES; i++) {
        rig_stop(rig, i);
        files_close(&rig->nodes[i].squatter_fd);
        config_free(rig->nodes[i].config);
    }
    dialer_free(rig->dialer);
    token_key_free(rig->key);
    files_close(&rig->listen_fd);
    config_free(rig->namenode);
    arena_free(rig->arena);
    return scratch_teardown(&rig->scratch);
}

ProtobufCBinaryData rig_token(Rig *rig, enum token_mode mode, uint64_t block, uint64_t length)
{
    uint8_t token[TOKEN_BYTES];

    token_sign(rig->key, &(TokenGrant){mode, block, 0, length}, NAMENODE_NOW_MS, TOKEN_LIFETIME_MS,
               token);
    return arena_bytes(rig->arena, token, sizeof token);
}

Conn *rig_connect(Rig *rig, size_t index)
{
    Conn *conn = dialer_connect(rig->dialer, &rig->nodes[index].node, RIG_DEADLINE, NULL);

    assert_non_null(conn);
    assert_int_equal(conn_is_unix(conn), rig->route == RIG_SAME_HOST);
    return conn;
}

void rig_command(Rig *rig, size_t index, Ash__Commands *commands)
{
    commands->position = position(rig);
    assert_int_equal(conn_send(rig->nodes[index].uplink, &(Frame){.op = ASH__OP__OP_COMMANDS},
                               &commands->base, NULL, 0, RIG_DEADLINE),
                     0);
}

Ash__Heartbeat *rig_await_outcome(Rig *rig, size_t index)
{
    Ash__Heartbeat *heartbeat;

    do {
        heartbeat = answer_next(rig, &rig->nodes[index], ASH__OP__OP_HEARTBEAT,
                                &ash__heartbeat__descriptor);
    } while (heartbeat->n_copied + heartbeat->n_verified == 0);
    return heartbeat;
}
