#include "common/files.h"
#include "common/units.h"
#include "datanode/folder.h"
#include "proto/replica.h"
#include "tests/unit/datanode_rig.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <fcntl.h>

#define BLOCK UINT64_C(0x500000001)
#define BLOCK_BYTES (3 * MIB)

static uint8_t *contents;

/* A start for the first node, of a chain of that many. */
static Ash__Write start_of(Rig *rig, uint64_t block, size_t nodes)
{
    Ash__Write write = ASH__WRITE__INIT;

    write.block = block;
    write.start = arena_message(rig->arena, &ash__write_start__descriptor);
    write.start->token = rig_token(rig, TOKEN_WRITE, block, BLOCK_BYTES);
    for (size_t i = 1; i < nodes; i++) {
        arena_append(rig->arena, write.start, forward, &rig->nodes[i].node);
    }
    return write;
}

/* The request's id is its end offset. Leaves *write ready for the next packet. */
static void send_packet(Rig *rig, Conn *conn, Ash__Write *write, size_t size, bool spoil)
{
    uint8_t *crcs = arena_alloc(rig->arena, chunk_crc_bytes(size) + 1);
    struct iovec payload[] = {{contents + write->offset, size}, {crcs, chunk_crc_bytes(size)}};
    Frame frame = {.op = ASH__OP__OP_WRITE,
                   .flags = dialer_data_flags(rig->dialer, conn),
                   .id = write->offset + size};

    chunk_checksum(contents + write->offset, size, crcs);
    crcs[0] ^= spoil;
    assert_int_equal(conn_send(conn, &frame, &write->base, payload, 2, RIG_DEADLINE), 0);
    write->start = NULL;
    write->offset += size;
}

static Ash__WriteReply *expect_answer(Rig *rig, Conn *conn, uint64_t id)
{
    Frame reply;

    assert_int_equal(conn_receive(conn, &reply, RIG_DEADLINE), 0);
    assert_int_equal(reply.status, 0);
    assert_int_equal(reply.id, id);
    return rig_unpack(rig, &reply, &ash__write_reply__descriptor);
}

static void expect_blame(Rig *rig, Conn *conn, int code, uint32_t node_id)
{
    Frame reply;

    assert_int_equal(conn_receive(conn, &reply, RIG_DEADLINE), 0);
    assert_int_equal(reply.status, code);
    const Ash__Failure *failure = rig_unpack(rig, &reply, &ash__failure__descriptor);
    assert_int_equal(failure->failed_node, node_id);
    assert_int_equal(conn_receive(conn, &reply, RIG_DEADLINE), -ECONNRESET);
}

static void write_whole(Rig *rig, uint64_t block, size_t nodes)
{
    Conn *conn = rig_connect(rig, 0);
    Ash__Write write = start_of(rig, block, nodes);

    send_packet(rig, conn, &write, 0, false);
    assert_int_equal(expect_answer(rig, conn, 0)->room_bytes, BLOCK_BYTES);
    while (write.offset < BLOCK_BYTES) {
        write.sync = write.finish = write.offset + PAYLOAD_BEST_DATA_BYTES == BLOCK_BYTES;
        send_packet(rig, conn, &write, PAYLOAD_BEST_DATA_BYTES, false);
    }
    assert_int_equal(expect_answer(rig, conn, BLOCK_BYTES)->synced_bytes, BLOCK_BYTES);
    dialer_release(rig->dialer, conn);
}

static int ask_read(Conn *conn, uint64_t block, uint64_t offset, size_t size,
                    ProtobufCBinaryData token)
{
    Ash__Read read = ASH__READ__INIT;
    Frame frame = {.op = ASH__OP__OP_READ};

    read.block = block;
    read.offset = offset;
    read.length = size;
    read.token = token;
    assert_int_equal(conn_send(conn, &frame, &read.base, NULL, 0, RIG_DEADLINE), 0);
    assert_int_equal(conn_receive(conn, &frame, RIG_DEADLINE), 0);
    return frame.status;
}

static void expect_bytes(Rig *rig, size_t index, uint64_t block, const uint8_t *bytes, size_t size)
{
    g_autoptr(Conn) conn = rig_connect(rig, index);
    g_autofree uint8_t *payload = g_malloc(payload_bytes(size));

    assert_int_equal(ask_read(conn, block, 0, size, rig_token(rig, TOKEN_READ, block, size)), 0);
    assert_int_equal(conn_receive_data(conn, payload, payload_bytes(size), RIG_DEADLINE), 0);
    assert_int_equal(chunk_good_bytes(payload, size, payload + size), size);
    assert_int_equal(memcmp(payload, bytes, size), 0);
}

static void blocks_reach_every_node_and_outlast_a_restart(void **state)
{
    Rig *rig = *state;

    write_whole(rig, BLOCK, RIG_NODES);
    rig_stop(rig, 1);
    rig_start(rig, 1);
    assert_int_equal(rig->nodes[1].report->n_replicas, 1);
    assert_int_equal(rig->nodes[1].report->replicas[0]->length, BLOCK_BYTES);

    /* The first node must notice that its idle connection to the second is dead. */
    write_whole(rig, BLOCK + 1, RIG_NODES);
    for (size_t i = 0; i < RIG_NODES; i++) {
        expect_bytes(rig, i, BLOCK, contents, BLOCK_BYTES);
        expect_bytes(rig, i, BLOCK + 1, contents, BLOCK_BYTES);
    }
}

static void pipelined_syncs_are_each_answered_and_readable_at_once(void **state)
{
    Rig *rig = *state;
    g_autoptr(Conn) conn = rig_connect(rig, 0);
    Ash__Write write = start_of(rig, BLOCK, RIG_NODES);
    const size_t size = 100 * CHUNK_BYTES;

    write.sync = true;
    while (write.offset < size) {
        send_packet(rig, conn, &write, CHUNK_BYTES, false);
    }
    for (uint64_t end = CHUNK_BYTES; end <= size; end += CHUNK_BYTES) {
        assert_in_range(expect_answer(rig, conn, end)->synced_bytes, end, size);
    }
    expect_bytes(rig, 2, BLOCK, contents, size);
}

static void idle_writer_hears_which_node_has_gone(void **state)
{
    Rig *rig = *state;
    g_autoptr(Conn) conn = rig_connect(rig, 0);
    Ash__Write write = start_of(rig, BLOCK, RIG_NODES);

    send_packet(rig, conn, &write, CHUNK_BYTES, false);
    expect_answer(rig, conn, CHUNK_BYTES);
    rig_stop(rig, 2);
    expect_blame(rig, conn, ECONNRESET, 3);
}

static void silent_node_is_blamed_by_the_one_before_it(void **state)
{
    Rig *rig = *state;
    g_autoptr(Conn) conn = rig_connect(rig, 0);
    g_auto(Fd) silent = conn_listen(&(Address){.host = "127.0.0.1"}, NULL);
    Ash__Write write = start_of(rig, BLOCK, RIG_NODES);
    Address address;

    conn_listen_address(silent, &address);
    rig->nodes[2].node.address = arena_printf(rig->arena, "127.0.0.1:%u", address.port);
    write.start->patience_ms = 6000;
    send_packet(rig, conn, &write, 0, false);
    expect_blame(rig, conn, ETIMEDOUT, 3);
}

static void packet_with_a_wrong_checksum_is_never_acknowledged(void **state)
{
    Rig *rig = *state;
    g_autoptr(Conn) conn = rig_connect(rig, 0);
    Ash__Write write = start_of(rig, BLOCK, RIG_NODES);

    write.sync = true;
    send_packet(rig, conn, &write, CHUNK_BYTES, true);
    expect_blame(rig, conn, EBADMSG, 3);
}

static void refuse_write(Rig *rig, Ash__Write write, size_t size, int code)
{
    g_autoptr(Conn) conn = rig_connect(rig, 0);

    send_packet(rig, conn, &write, size, false);
    expect_blame(rig, conn, code, 1);
}

static void replica_is_written_once_and_within_its_token(void **state)
{
    Rig *rig = *state;
    Ash__Write write = start_of(rig, BLOCK, 1);

    write.start->token = rig_token(rig, TOKEN_READ, BLOCK, BLOCK_BYTES);
    refuse_write(rig, write, 0, EACCES);
    write.start->token = rig_token(rig, TOKEN_WRITE, BLOCK + 1, BLOCK_BYTES);
    refuse_write(rig, write, 0, EACCES);
    write.start->token = rig_token(rig, TOKEN_WRITE, BLOCK, CHUNK_BYTES);
    refuse_write(rig, write, 2 * CHUNK_BYTES, EFBIG);
    refuse_write(rig, write, CHUNK_BYTES, EEXIST);
    write.start = NULL;
    refuse_write(rig, write, CHUNK_BYTES, EPROTO);
}

static void refused_reads_leave_the_connection_usable(void **state)
{
    Rig *rig = *state;
    g_autoptr(Conn) conn = rig_connect(rig, 0);
    ProtobufCBinaryData wide = rig_token(rig, TOKEN_READ, BLOCK, GIB);
    ProtobufCBinaryData narrow = rig_token(rig, TOKEN_READ, BLOCK, CHUNK_BYTES);

    assert_int_equal(ask_read(conn, BLOCK, 0, CHUNK_BYTES, wide), ENOENT);
    write_whole(rig, BLOCK, 1);
    assert_int_equal(ask_read(conn, BLOCK, CHUNK_BYTES, CHUNK_BYTES, narrow), EACCES);
    assert_int_equal(ask_read(conn, BLOCK, BLOCK_BYTES, CHUNK_BYTES, wide), ERANGE);
    assert_int_equal(ask_read(conn, BLOCK, 1, CHUNK_BYTES, wide), EINVAL);
    assert_int_equal(ask_read(conn, BLOCK, 0, 8 * MIB, wide), EINVAL);
    assert_int_equal(ask_read(conn, BLOCK, 0, 0, narrow), 0);
    assert_int_equal(ask_read(conn, BLOCK, 0, CHUNK_BYTES, narrow), 0);
}

static Frame ask_descriptor(Rig *rig, const Config *config)
{
    g_autoptr(Dialer) dialer = dialer_new(config, WIRE_TLS, NULL);
    g_autoptr(Conn) conn = dialer_connect(dialer, &rig->nodes[0].node, RIG_DEADLINE, NULL);
    Ash__OpenReplica request = ASH__OPEN_REPLICA__INIT;
    Frame frame = {.op = ASH__OP__OP_OPEN_REPLICA};

    request.block = BLOCK;
    request.token = rig_token(rig, TOKEN_READ, BLOCK, CHUNK_BYTES);
    assert_int_equal(conn_send(conn, &frame, &request.base, NULL, 0, RIG_DEADLINE), 0);
    assert_int_equal(conn_receive(conn, &frame, RIG_DEADLINE), 0);
    return frame;
}

static void only_a_trusted_identity_is_passed_a_descriptor(void **state)
{
    Rig *rig = *state;
    const Identity ann = {.name = "ann", .role = ROLE_USER, .uid = 7, .gids = {7}, .gid_count = 1};
    g_autoptr(Config) user = fixture_enroll(rig->scratch, "cluster", &ann);
    uint8_t data[CHUNK_BYTES];
    uint8_t crc[CHUNK_CRC_BYTES];
    ReplicaHeader header;

    write_whole(rig, BLOCK, 1);
    assert_int_equal(ask_descriptor(rig, user).status, EPERM);

    g_auto(Fd) fd = ask_descriptor(rig, rig->namenode).fd;
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    assert_int_equal(replica_read_header(fd, BLOCK, &header), 0);
    assert_int_equal(replica_read(fd, &header, MIB, sizeof data, data, crc), 0);
    assert_memory_equal(data, contents + MIB, sizeof data);
}

static void damage(Rig *rig, size_t index, uint64_t offset)
{
    g_autofree char *path =
        g_build_filename(rig->nodes[index].data_path, folder_replica_name(BLOCK).text, NULL);
    g_auto(Fd) fd = open(path, O_WRONLY);
    uint64_t position = replica_data_position(&(ReplicaHeader){BLOCK, BLOCK_BYTES}, offset);

    assert_int_equal(files_pwrite(fd, "damage", 6, (off_t)position), 0);
}

/* With no ranges yet, and one location: BLOCK, on every node. */
static Ash__Copy *new_copy(Rig *rig, uint64_t block)
{
    Ash__Copy *copy = arena_message(rig->arena, &ash__copy__descriptor);
    Ash__Location *location = arena_message(rig->arena, &ash__location__descriptor);

    copy->block = block;
    location->block = BLOCK;
    location->length = BLOCK_BYTES;
    location->token = rig_token(rig, TOKEN_READ, BLOCK, BLOCK_BYTES);
    for (size_t i = 0; i < RIG_NODES; i++) {
        arena_append(rig->arena, location, nodes, rig->nodes[i].node.id);
        arena_append(rig->arena, copy, nodes, &rig->nodes[i].node);
    }
    arena_append(rig->arena, copy, locations, location);
    return copy;
}

static void add_range(Rig *rig, Ash__Copy *copy, uint64_t offset, uint64_t length, bool pad)
{
    Ash__CopyRange *range = arena_message(rig->arena, &ash__copy_range__descriptor);

    range->offset = offset;
    range->length = length;
    range->pad = pad;
    arena_append(rig->arena, copy, ranges, range);
}

static Ash__CopyResult *order_copy(Rig *rig, size_t index, Ash__Copy *copy)
{
    Ash__Commands commands = ASH__COMMANDS__INIT;

    arena_append(rig->arena, &commands, copies, copy);
    rig_command(rig, index, &commands);
    return rig_await_outcome(rig, index)->copied[0];
}

static uint64_t order_verify(Rig *rig, size_t index)
{
    Ash__Commands commands = ASH__COMMANDS__INIT;

    arena_append(rig->arena, &commands, verify, BLOCK);
    rig_command(rig, index, &commands);
    return rig_await_outcome(rig, index)->verified[0]->good_bytes;
}

static void repair_takes_each_chunk_from_a_node_that_has_it_right(void **state)
{
    Rig *rig = *state;
    Ash__Copy *copy = new_copy(rig, BLOCK);

    write_whole(rig, BLOCK, RIG_NODES);
    for (size_t i = 0; i < RIG_NODES; i++) {
        damage(rig, i, MIB + i * CHUNK_BYTES);
        damage(rig, i, MIB + (i + 1) % RIG_NODES * CHUNK_BYTES);
    }
    assert_int_equal(order_verify(rig, 1), MIB + CHUNK_BYTES);
    add_range(rig, copy, 0, BLOCK_BYTES, false);
    assert_int_equal(order_copy(rig, 1, copy)->status, 0);
    expect_bytes(rig, 1, BLOCK, contents, BLOCK_BYTES);

    for (size_t i = 0; i < RIG_NODES; i++) {
        damage(rig, i, 2 * MIB);
    }
    assert_int_equal(order_copy(rig, 1, copy)->status, EBADMSG);
    assert_int_equal(order_verify(rig, 1), 2 * MIB);
}

static void compaction_joins_and_pads_ranges_past_a_dead_source(void **state)
{
    Rig *rig = *state;
    Ash__Copy *copy = new_copy(rig, BLOCK + 1);
    const size_t size = MIB + 2 * CHUNK_BYTES;
    g_autofree uint8_t *joined = g_malloc0(size);

    write_whole(rig, BLOCK, 2);
    rig_stop(rig, 0);
    add_range(rig, copy, 4000, 200, false);
    add_range(rig, copy, 9, 11, true);
    add_range(rig, copy, MIB + 1, MIB + 5, false);
    memcpy(joined, contents + 4000, 200);
    memcpy(joined + 200, contents + 9, 11);
    memcpy(joined + CHUNK_BYTES, contents + MIB + 1, MIB + 5);
    assert_int_equal(order_copy(rig, 2, copy)->length, size);
    expect_bytes(rig, 2, BLOCK + 1, joined, size);

    add_range(rig, copy, BLOCK_BYTES, 1, false);
    assert_int_equal(order_copy(rig, 2, copy)->status, EINVAL);
}

static void older_term_cannot_remove_even_after_a_restart(void **state)
{
    Rig *rig = *state;
    Ash__Commands removal = ASH__COMMANDS__INIT;

    write_whole(rig, BLOCK, 1);
    rig_stop(rig, 0);
    rig->term--;
    rig_start(rig, 0);
    assert_int_equal(rig->nodes[0].registered->seen->term, rig->term + 1);

    arena_append(rig->arena, &removal, remove, BLOCK);
    rig_command(rig, 0, &removal);
    rig->term++;
    assert_int_equal(order_verify(rig, 0), BLOCK_BYTES);
    rig_command(rig, 0, &removal);
    assert_int_equal(order_verify(rig, 0), 0);

    rig_stop(rig, 0);
    rig_start(rig, 0);
    assert_int_equal(rig->nodes[0].report->n_replicas, 0);
}

#define rig_test(test, route)                                                                      \
    {                                                                                              \
        #test " " #route, test, rig_setup, rig_teardown, &(enum rig_route)                         \
        {                                                                                          \
            route                                                                                  \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(blocks_reach_every_node_and_outlast_a_restart, RIG_SAME_HOST),
        rig_test(blocks_reach_every_node_and_outlast_a_restart, RIG_TLS),
        rig_test(blocks_reach_every_node_and_outlast_a_restart, RIG_PLAIN),
        rig_test(pipelined_syncs_are_each_answered_and_readable_at_once, RIG_SAME_HOST),
        rig_test(pipelined_syncs_are_each_answered_and_readable_at_once, RIG_TLS),
        rig_test(idle_writer_hears_which_node_has_gone, RIG_SAME_HOST),
        rig_test(idle_writer_hears_which_node_has_gone, RIG_TLS),
        rig_test(silent_node_is_blamed_by_the_one_before_it, RIG_TLS),
        rig_test(packet_with_a_wrong_checksum_is_never_acknowledged, RIG_PLAIN),
        rig_test(replica_is_written_once_and_within_its_token, RIG_TLS),
        rig_test(refused_reads_leave_the_connection_usable, RIG_SAME_HOST),
        rig_test(refused_reads_leave_the_connection_usable, RIG_TLS),
        rig_test(only_a_trusted_identity_is_passed_a_descriptor, RIG_SAME_HOST),
        rig_test(repair_takes_each_chunk_from_a_node_that_has_it_right, RIG_SAME_HOST),
        rig_test(compaction_joins_and_pads_ranges_past_a_dead_source, RIG_TLS),
        rig_test(older_term_cannot_remove_even_after_a_restart, RIG_SAME_HOST),
    };
    contents = fixture_pattern(BLOCK_BYTES);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    g_free(contents);
    return failures;
}
