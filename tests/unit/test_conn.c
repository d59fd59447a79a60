#include "common/files.h"
#include "proto/conn.h"
#include "proto/types.pb-c.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define SENDERS 4
#define FRAMES_EACH 40
#define NEVER DEADLINE_NEVER

typedef struct {
    void *scratch;
    Config *config;
    uint8_t *pattern;
    int listen_fd;
    Address address;
    Conn *client;
    Conn *server;
} Link;

static gpointer accept_one(gpointer data)
{
    Link *link = data;
    int result = conn_accept(link->listen_fd, link->config, &link->server);

    return GINT_TO_POINTER(result < 0 ? result : conn_handshake(link->server, NEVER, NULL));
}

static Link *link_new(void **state)
{
    Link *link = *state = g_new0(Link, 1);

    assert_int_equal(scratch_setup(&link->scratch), 0);
    link->config = fixture_enroll(link->scratch, "a", &(Identity){.name = "n1", .role = ROLE_NODE});
    link->pattern = fixture_pattern(FRAME_MAX_DATA_BYTES);
    return link;
}

static int listening(void **state)
{
    Link *link = link_new(state);

    link->listen_fd = conn_listen(&(Address){.host = "127.0.0.1"}, NULL);
    conn_listen_address(link->listen_fd, &link->address);
    return link->listen_fd < 0;
}

static int over_tcp(void **state)
{
    assert_int_equal(listening(state), 0);
    Link *link = *state;
    GThread *thread = g_thread_new("accept", accept_one, link);

    link->client = conn_connect(link->config, &link->address, "n1", "127.0.0.9", NEVER, NULL);
    assert_non_null(link->client);
    assert_null(g_thread_join(thread));
    assert_string_equal(conn_peer_address(link->server)->host, "127.0.0.9");
    return 0;
}

static int over_unix(void **state)
{
    Link *link = link_new(state);
    const char *name = link->config->identity.cluster_id;

    link->listen_fd = conn_listen_unix(name, NULL);
    GThread *thread = g_thread_new("accept", accept_one, link);
    link->client = conn_connect_unix(link->config, name, "n1", NEVER, NULL);
    assert_non_null(link->client);
    assert_null(g_thread_join(thread));
    return 0;
}

static int teardown(void **state)
{
    g_autofree Link *link = *state;

    conn_free(link->client);
    conn_free(link->server);
    files_close(&link->listen_fd);
    config_free(link->config);
    g_free(link->pattern);
    return scratch_teardown(&link->scratch);
}

static size_t size_of_frame(uint64_t id)
{
    static const size_t sizes[] = {
        0, 1, 4096, 16356, 16384, 16385, 262144, 1000001, FRAME_MAX_DATA_BYTES};

    return sizes[id % G_N_ELEMENTS(sizes)];
}

static gpointer send_frames(gpointer data)
{
    Link *link = data;
    int result = 0;

    for (uint64_t id = 0; id < FRAMES_EACH && result == 0; id++) {
        Ash__Failure message = ASH__FAILURE__INIT;
        Frame frame = {.id = id, .flags = id % 2 ? FRAME_RAW : 0};
        size_t size = size_of_frame(id);
        struct iovec parts[] = {
            {link->pattern, size / 3}, {NULL, 0}, {link->pattern + size / 3, size - size / 3}};

        message.block = id;
        result = conn_send(link->client, &frame, &message.base, parts, 3, NEVER);
    }
    return GINT_TO_POINTER(result);
}

/* Answers each frame, and leaves the second half of every fifth one unread. */
static gpointer check_frames(gpointer data)
{
    g_autofree uint8_t *buffer = g_malloc(FRAME_MAX_DATA_BYTES);
    Link *link = data;
    Frame frame;

    for (int i = 0; i < SENDERS * FRAMES_EACH; i++) {
        g_assert_cmpint(conn_receive(link->server, &frame, NEVER), ==, 0);
        Ash__Failure *message = frame_unpack(&frame, &ash__failure__descriptor, NULL);
        g_assert_cmpuint(message->block, ==, frame.id);
        ash__failure__free_unpacked(message, NULL);
        g_assert_cmpuint(frame.data_bytes, ==, size_of_frame(frame.id));

        size_t size = i % 5 == 0 ? frame.data_bytes / 2 : frame.data_bytes;
        struct iovec parts[] = {{buffer, size / 2}, {buffer + size / 2, size - size / 2}};
        g_assert_cmpint(conn_receive_datav(link->server, parts, 2, NEVER), ==, 0);
        g_assert_cmpmem(buffer, size, link->pattern, size);
        g_assert_cmpint(conn_send(link->server, &(Frame){.id = i}, NULL, NULL, 0, NEVER), ==, 0);
    }
    return NULL;
}

static void frames_of_many_senders_arrive_whole(void **state)
{
    GThread *threads[SENDERS + 1];
    Link *link = *state;
    Frame reply;

    conn_allow_raw(link->server, true);
    for (int i = 0; i <= SENDERS; i++) {
        threads[i] = g_thread_new("test", i < SENDERS ? send_frames : check_frames, link);
    }
    for (int i = 0; i < SENDERS * FRAMES_EACH; i++) {
        assert_int_equal(conn_receive(link->client, &reply, NEVER), 0);
        assert_int_equal(reply.id, i);
    }
    for (int i = 0; i <= SENDERS; i++) {
        assert_null(g_thread_join(threads[i]));
    }
}

static void descriptors_stay_with_their_frames(void **state)
{
    Link *link = *state;
    Frame frame;

    for (int id = 0; id < 12; id++) {
        g_auto(Fd) fd = memfd_create("test", 0);
        frame = (Frame){.flags = id % 3 ? FRAME_DESCRIPTOR : 0, .fd = fd};
        assert_int_equal(ftruncate(fd, id), 0);
        assert_int_equal(conn_send(link->server, &frame, NULL, NULL, 0, NEVER), 0);
    }
    for (int id = 0; id < 12; id++) {
        assert_int_equal(conn_receive(link->client, &frame, NEVER), 0);
        assert_int_equal(lseek(frame.fd, 0, SEEK_END), id % 3 ? id : -1);
        files_close(&frame.fd);
    }
}

static void a_file_range_is_sent_with_its_trailer(void **state)
{
    Link *link = *state;
    g_auto(Fd) fd = memfd_create("test", 0);
    struct iovec trailer = {link->pattern + 9000, 10};
    Frame frame = {.flags = FRAME_RAW};
    uint8_t buffer[8010];

    conn_allow_raw(link->client, true);
    assert_int_equal(files_write(fd, link->pattern, 9000), 0);
    assert_int_equal(conn_send_file(link->server, &frame, fd, 1000, 8000, &trailer, NEVER), 0);
    assert_int_equal(conn_receive(link->client, &frame, NEVER), 0);
    assert_int_equal(conn_receive_data(link->client, buffer, frame.data_bytes, NEVER), 0);
    assert_memory_equal(buffer, link->pattern + 1000, sizeof buffer);
    assert_int_equal(conn_send_file(link->server, &frame, fd, 8000, 2000, NULL, NEVER), -EIO);
}

static void waiting_and_oversized_sends_lose_nothing(void **state)
{
    Link *link = *state;
    struct iovec too_much = {link->pattern, FRAME_MAX_DATA_BYTES + 1};
    Frame frame = {.id = 7};

    assert_false(conn_has_input(link->client));
    assert_int_equal(conn_receive(link->client, &frame, clock_deadline(1)), -ETIMEDOUT);
    assert_int_equal(conn_send(link->server, &frame, NULL, &too_much, 1, NEVER), -EMSGSIZE);
    assert_int_equal(conn_send(link->server, &frame, NULL, NULL, 0, NEVER), 0);
    assert_int_equal(conn_send(link->server, &frame, NULL, NULL, 0, NEVER), 0);
    assert_int_equal(conn_receive(link->client, &frame, NEVER), 0);
    assert_true(conn_has_input(link->client));
    assert_int_equal(conn_receive(link->client, &frame, 0), 0);
    assert_int_equal(frame.id, 7);
    assert_false(conn_has_input(link->client));
    assert_null(conn_failure(link->client));
}

static void a_peer_that_does_not_read_times_out(void **state)
{
    Link *link = *state;
    struct iovec data = {link->pattern, FRAME_MAX_DATA_BYTES};
    Frame frame = {0};

    assert_int_equal(conn_send(link->client, &frame, NULL, &data, 1, 0), -ETIMEDOUT);
    assert_int_equal(conn_receive(link->client, &frame, NEVER), -ETIMEDOUT);
    assert_non_null(conn_failure(link->client));
}

static gpointer receive_one(gpointer conn)
{
    return GINT_TO_POINTER(conn_receive(conn, &(Frame){0}, NEVER));
}

static void shutdown_wakes_every_call(void **state)
{
    Link *link = *state;
    GThread *threads[] = {
        g_thread_new("receive", receive_one, link->client),
        g_thread_new("send", send_frames, link),
        g_thread_new("send", send_frames, link),
    };

    assert_int_equal(conn_receive(link->server, &(Frame){0}, NEVER), 0);
    conn_shutdown(link->client);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        assert_int_equal(GPOINTER_TO_INT(g_thread_join(threads[i])), -ESHUTDOWN);
    }
}

static void last_words_outlive_a_failed_send(void **state)
{
    Link *link = *state;
    Frame frame = {.status = ENOSPC};

    assert_int_equal(conn_send(link->server, &frame, NULL, NULL, 0, NEVER), 0);
    g_clear_pointer(&link->server, conn_free);
    assert_int_equal(GPOINTER_TO_INT(send_frames(link)), -ECONNRESET);
    assert_int_equal(conn_receive(link->client, &frame, NEVER), 0);
    assert_int_equal(frame.status, ENOSPC);
    assert_int_equal(conn_receive(link->client, &frame, NEVER), -ECONNRESET);
}

static void reading_past_the_data_is_refused(void **state)
{
    Link *link = *state;
    uint8_t buffer[2];

    assert_int_equal(
        conn_send(link->server, &(Frame){0}, NULL, &(struct iovec){link->pattern, 1}, 1, NEVER), 0);
    assert_int_equal(conn_receive(link->client, &(Frame){0}, NEVER), 0);
    assert_int_equal(conn_receive_data(link->client, buffer, 2, NEVER), -EPROTO);
}

static void failures_to_listen_and_connect_name_the_address(void **state)
{
    Link *link = *state;
    g_autofree char *text = address_to_text(&link->address);
    GError *error = NULL;

    assert_int_equal(conn_listen(&link->address, &error), -EADDRINUSE);
    assert_error(error, EADDRINUSE, text);
    assert_null(conn_connect(link->config, &link->address, NULL, NULL, clock_deadline(20), &error));
    assert_error(error, ETIMEDOUT, text);
    shutdown(link->listen_fd, SHUT_RDWR);
    assert_int_equal(GPOINTER_TO_INT(accept_one(link)), -ESHUTDOWN);
    assert_null(conn_connect(link->config, &link->address, NULL, NULL, NEVER, &error));
    assert_error(error, ECONNREFUSED, text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(frames_of_many_senders_arrive_whole, over_tcp, teardown),
        cmocka_unit_test_setup_teardown(frames_of_many_senders_arrive_whole, over_unix, teardown),
        cmocka_unit_test_setup_teardown(descriptors_stay_with_their_frames, over_unix, teardown),
        cmocka_unit_test_setup_teardown(a_file_range_is_sent_with_its_trailer, over_tcp, teardown),
        cmocka_unit_test_setup_teardown(waiting_and_oversized_sends_lose_nothing, over_unix,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_peer_that_does_not_read_times_out, over_unix, teardown),
        cmocka_unit_test_setup_teardown(shutdown_wakes_every_call, over_tcp, teardown),
        cmocka_unit_test_setup_teardown(last_words_outlive_a_failed_send, over_tcp, teardown),
        cmocka_unit_test_setup_teardown(reading_past_the_data_is_refused, over_tcp, teardown),
        cmocka_unit_test_setup_teardown(failures_to_listen_and_connect_name_the_address, listening,
                                        teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
