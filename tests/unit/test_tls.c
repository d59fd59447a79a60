#include "proto/tls.h"
#include "proto/types.pb-c.h"
#include "tests/unit/fixture.h"

#include <errno.h>

typedef struct {
    void *scratch;
    Config *node;
    Config *user;
    Config *foreign;
} Identities;

static int enroll_all(void **state)
{
    const Identity user = {.name = "ann", .role = ROLE_USER, .uid = 1000, .gid_count = 1};
    const Identity node = {.name = "n1", .role = ROLE_NODE};
    Identities *all = *state = g_new0(Identities, 1);

    assert_int_equal(scratch_setup(&all->scratch), 0);
    all->node = fixture_enroll(all->scratch, "a", &node);
    all->user = fixture_enroll(all->scratch, "a", &user);
    all->foreign = fixture_enroll(all->scratch, "b", &node);
    return 0;
}

static int free_all(void **state)
{
    g_autofree Identities *all = *state;

    config_free(all->node);
    config_free(all->user);
    config_free(all->foreign);
    return scratch_teardown(&all->scratch);
}

static void feed(Tls *to, const void *bytes, size_t size)
{
    size_t room;
    uint8_t *space = tls_input_space(to, &room);

    assert_true(size <= room);
    memcpy(space, bytes, size);
    tls_input_added(to, size);
}

/* Moves up to `limit` bytes, and returns how many. */
static size_t carry(Tls *from, Tls *to, size_t limit)
{
    size_t size;
    const uint8_t *bytes = tls_output(from, &size);

    size = MIN(size, limit);
    if (size > 0) {
        feed(to, bytes, size);
        tls_output_sent(from, size);
    }
    return size;
}

static void shake(Tls *client, Tls *server, GError **client_error, GError **server_error)
{
    int client_result = 0;
    int server_result = 0;

    for (int flight = 0; flight < 2; flight++) {
        client_result = client_result ?: tls_handshake(client, client_error);
        carry(client, server, SIZE_MAX);
        server_result = server_result ?: tls_handshake(server, server_error);
        carry(server, client, SIZE_MAX);
    }
}

static void connect_pair(const Identities *all, Tls **client, Tls **server)
{
    *client = tls_new_client(all->user, "n1");
    *server = tls_new_server(all->node);
    shake(*client, *server, NULL, NULL);
    assert_string_equal(tls_peer(*client)->name, "n1");
    assert_int_equal(tls_peer(*server)->uid, 1000);
}

static void frames_survive_any_split_of_the_stream(void **state)
{
    enum {
        FRAMES = 12,
        STEP_BYTES = 3001
    };
    static const size_t splits[] = {1, 5, 29, 16385, 200000};
    g_autofree uint8_t *pattern = fixture_pattern(FRAMES * STEP_BYTES);
    g_autoptr(Tls) client = NULL;
    g_autoptr(Tls) server = NULL;

    connect_pair(*state, &client, &server);
    tls_allow_raw(server, true);
    for (size_t split = 0; split < G_N_ELEMENTS(splits); split++) {
        size_t received = 0;
        Frame frame;

        for (size_t i = 0; i < FRAMES; i++) {
            frame = (Frame){.id = i, .flags = i % 2 ? FRAME_RAW : 0, .message = pattern};
            frame.message_bytes = i % 7 * STEP_BYTES;
            assert_int_equal(
                tls_send(client, &frame, NULL, &(struct iovec){pattern, i * STEP_BYTES}, 1), 0);
        }
        while (carry(client, server, splits[split]) > 0) {
            for (; tls_receive(server, &frame, NULL) == 1; received++) {
                assert_int_equal(frame.id, received);
                assert_int_equal(frame.message_bytes, received % 7 * STEP_BYTES);
                assert_int_equal(frame.data_bytes, received * STEP_BYTES);
                assert_memory_equal(frame.message, pattern, frame.message_bytes);
                assert_memory_equal(frame.data, pattern, frame.data_bytes);
            }
        }
        assert_int_equal(received, FRAMES);
        assert_false(tls_input_pending(server));
    }
}

static void only_raw_data_is_visible_and_only_if_allowed(void **state)
{
    g_autofree char *long_text = g_strnfill(40000, 'x');
    struct iovec secret = {"secret data", 11};
    Ash__Failure message = ASH__FAILURE__INIT;
    g_autoptr(Tls) client = NULL;
    g_autoptr(Tls) server = NULL;
    GError *error = NULL;
    Frame frame;

    connect_pair(*state, &client, &server);
    message.text = long_text;
    for (int raw = 0; raw <= 1; raw++) {
        frame = (Frame){.flags = raw ? FRAME_RAW : 0};
        assert_int_equal(tls_send(client, &frame, &message.base, &secret, 1), 0);
        g_autoptr(GBytes) wire = tls_take_output(client);
        size_t size;
        const void *bytes = g_bytes_get_data(wire, &size);

        assert_null(memmem(bytes, size, "xxxxxxxx", 8));
        assert_int_equal(memmem(bytes, size, secret.iov_base, secret.iov_len) != NULL, raw);
        feed(server, bytes, size);
        assert_int_equal(tls_receive(server, &frame, &error), raw ? -EPROTO : 1);
    }
    assert_error(error, EPROTO, "wire = plain");
}

static void a_long_connection_changes_its_key(void **state)
{
    g_autoptr(Tls) client = NULL;
    g_autoptr(Tls) server = NULL;
    size_t usual_bytes = 0;
    Frame frame;

    connect_pair(*state, &client, &server);
    for (uint64_t id = 0; id < 1000000; id++) {
        assert_int_equal(tls_send(client, &(Frame){.id = id}, NULL, NULL, 0), 0);
        size_t size = carry(client, server, SIZE_MAX);
        assert_int_equal(tls_receive(server, &frame, NULL), 1);
        assert_int_equal(frame.id, id);
        usual_bytes = usual_bytes ?: size;
        if (size > usual_bytes) {
            return; /* The extra bytes are the KeyUpdate record. */
        }
    }
    fail_msg("no key update");
}

static void another_cluster_is_explained_at_both_ends(void **state)
{
    const Identities *all = *state;
    g_autoptr(Tls) client = tls_new_client(all->foreign, NULL);
    g_autoptr(Tls) server = tls_new_server(all->node);
    GError *client_error = NULL;
    GError *server_error = NULL;

    shake(client, server, &client_error, &server_error);
    assert_error(client_error, EACCES, "another cluster");
    assert_error(server_error, EACCES, "another cluster");
    assert_null(tls_peer(server));
}

static void a_client_accepts_only_the_node_it_wants(void **state)
{
    const Identities *all = *state;
    const struct {
        const Config *server;
        const char *name;
        bool local;
        int code;
        const char *fragment;
    } cases[] = {
        {all->user, NULL, false, EACCES, "not a node"},
        {all->node, "n2", false, EACCES, "is n1, not n2"},
        {all->node, "n1", true, EPROTO, "no application protocol"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Tls) client = tls_new_client(all->user, cases[i].name);
        g_autoptr(Tls) server = tls_new_server(cases[i].server);
        GError *error = NULL;

        if (cases[i].local) {
            tls_set_local(client);
        }
        shake(client, server, &error, NULL);
        assert_error(error, cases[i].code, cases[i].fragment);
        assert_null(tls_peer(client));
    }
}

static void bytes_that_are_not_tls_are_refused(void **state)
{
    const Identities *all = *state;
    g_autoptr(Tls) fresh = tls_new_server(all->node);
    g_autoptr(Tls) client = NULL;
    g_autoptr(Tls) server = NULL;
    const char request[] = "GET / HTTP/1.1\r\n\r\n";
    GError *error = NULL;
    Frame frame;

    connect_pair(all, &client, &server);
    Tls *const ends[] = {fresh, server};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        feed(ends[i], request, sizeof request);
        assert_int_equal(tls_receive(ends[i], &frame, &error), -EPROTO);
        assert_error(error, EPROTO, "TLS 1.3");
    }
}

static void bad_headers_say_what_is_wrong(void **state G_GNUC_UNUSED)
{
    static const struct {
        size_t offset;
        uint8_t value;
        int code;
        const char *fragment;
    } cases[] = {
        {0, 'X', EPROTO, "malformed"},  {4, 2, EPROTONOSUPPORT, "version 2"},
        {5, 0x80, EPROTO, "malformed"}, {11, 0x80, EPROTO, "malformed"},
        {20, 1, EMSGSIZE, "oversized"}, {24, 1, EMSGSIZE, "oversized"},
    };
    const Frame largest = {.op = 513,
                           .id = UINT64_MAX - 1,
                           .message_bytes = FRAME_MAX_MESSAGE_BYTES,
                           .data_bytes = FRAME_MAX_DATA_BYTES};
    uint8_t header[FRAME_HEADER_BYTES];
    GError *error = NULL;
    Frame frame;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        frame_encode_header(&largest, header);
        assert_int_equal(frame_decode_header(header, &frame, NULL), 0);
        assert_true(frame.op == largest.op && frame.id == largest.id);
        header[cases[i].offset] = cases[i].value;
        assert_int_equal(frame_decode_header(header, &frame, &error), -cases[i].code);
        assert_error(error, cases[i].code, cases[i].fragment);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_survive_any_split_of_the_stream),
        cmocka_unit_test(only_raw_data_is_visible_and_only_if_allowed),
        cmocka_unit_test(a_long_connection_changes_its_key),
        cmocka_unit_test(another_cluster_is_explained_at_both_ends),
        cmocka_unit_test(a_client_accepts_only_the_node_it_wants),
        cmocka_unit_test(bytes_that_are_not_tls_are_refused),
        cmocka_unit_test(bad_headers_say_what_is_wrong),
    };

    return cmocka_run_group_tests(tests, enroll_all, free_all);
}
