/* fuzz_wire.c - what arrives on a connection: TLS records, and the frames inside them.
 *
 * The input's parts are sent in order. A part's first byte says whether the rest is encrypted or
 * goes to the socket as it is, and how finely the socket cuts it up. That of the first part also
 * says how the receiver is set up. */
#include "proto/handshake.h"
#include "proto/tls.h"
#include "proto/types.pb-c.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fixture.h"

#include <openssl/ssl.h>

enum {
    AS_IT_IS = 1 << 0,
    IN_SMALL_READS = 1 << 1,
    NEW_KEY_FIRST = 1 << 2,
    NO_HANDSHAKE = 1 << 3,
    RAW_ALLOWED = 1 << 4,
    STREAMED = 1 << 5,
    SMALL_READ_BYTES = 7,
};

static Config *config;

/* The sender is bare OpenSSL, since a Tls sends only well-formed frames. */
static SSL *sender_new(void)
{
    SSL *sender = SSL_new(config->tls);

    SSL_set_bio(sender, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    handshake_set_local(sender, false);
    SSL_set_connect_state(sender);
    SSL_do_handshake(sender);
    return sender;
}

static bool carry(SSL *sender, Tls *receiver, size_t max_bytes)
{
    size_t room;
    uint8_t *space = tls_input_space(receiver, &room);
    int size = BIO_read(SSL_get_wbio(sender), space, (int)MIN(room, max_bytes));

    tls_input_added(receiver, MAX(size, 0));
    return size > 0;
}

static void shake_hands(SSL *sender, Tls *receiver)
{
    carry(sender, receiver, SIZE_MAX);
    assert_int_equal(tls_handshake(receiver, NULL), 0);
    g_autoptr(GBytes) answer = tls_take_output(receiver);
    BIO_write(SSL_get_rbio(sender), g_bytes_get_data(answer, NULL), (int)g_bytes_get_size(answer));
    assert_int_equal(SSL_do_handshake(sender), 1);
}

static void check_frame(const Frame *frame, bool raw_allowed)
{
    g_assert(frame->message_bytes <= FRAME_MAX_MESSAGE_BYTES);
    g_assert(frame->data_bytes <= FRAME_MAX_DATA_BYTES);
    g_assert(raw_allowed || !(frame->flags & FRAME_RAW));
    g_free(g_memdup2(frame->message, frame->message_bytes));
    g_free(g_memdup2(frame->data, frame->data ? frame->data_bytes : 0));
}

/* Takes all that has arrived. Returns false once the connection has failed. */
static bool receive(Tls *receiver, unsigned setup)
{
    g_autoptr(GError) error = NULL;
    ssize_t result;

    do {
        uint8_t data[100];
        Frame frame;
        if ((setup & STREAMED) && tls_data_left(receiver) > 0) {
            result = tls_receive_data(receiver, data, sizeof data, &error);
        } else if ((result = (setup & STREAMED ? tls_receive_head : tls_receive)(receiver, &frame,
                                                                                 &error)) > 0) {
            g_assert(!(setup & NO_HANDSHAKE));
            check_frame(&frame, setup & RAW_ALLOWED);
        }
    } while (result > 0);
    g_assert((result < 0) == (error != NULL));
    return result == 0;
}

void fuzz_one(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) parts = fuzz_split(data, size);
    g_autoptr(Tls) receiver = tls_new_server(config);
    SSL *sender = sender_new();
    unsigned setup = size > 2 ? data[2] : NO_HANDSHAKE;
    bool alive = true;

    tls_allow_raw(receiver, setup & RAW_ALLOWED);
    if (setup & NO_HANDSHAKE) {
        (void)BIO_reset(SSL_get_wbio(sender));
    } else {
        shake_hands(sender, receiver);
    }
    for (unsigned i = 0; i < parts->len && alive; i++) {
        const uint8_t *part = g_bytes_get_data(parts->pdata[i], &size);
        if (size < 2) {
            continue;
        }
        if ((part[0] & AS_IT_IS) || (setup & NO_HANDSHAKE)) {
            BIO_write(SSL_get_wbio(sender), part + 1, (int)size - 1);
        } else {
            if (part[0] & NEW_KEY_FIRST) {
                SSL_key_update(sender, SSL_KEY_UPDATE_REQUESTED);
            }
            SSL_write(sender, part + 1, (int)size - 1);
        }
        size_t read_bytes = part[0] & IN_SMALL_READS ? SMALL_READ_BYTES : SIZE_MAX;
        while (alive && carry(sender, receiver, read_bytes)) {
            alive = receive(receiver, setup);
        }
    }
    SSL_free(sender);
}

static void add_part(GPtrArray *parts, uint8_t how, const void *data, size_t size)
{
    GByteArray *part = g_byte_array_append(g_byte_array_new(), &how, 1);

    g_ptr_array_add(parts, g_byte_array_free_to_bytes(g_byte_array_append(part, data, size)));
}

static void seed_frames(uint8_t setup)
{
    static const char body[] = "a message, or data";
    g_autoptr(GPtrArray) parts = fuzz_split(NULL, 0);
    Frame frame = {.op = ASH__OP__OP_WRITE, .message_bytes = sizeof body};
    uint8_t header[FRAME_HEADER_BYTES];

    frame.flags = setup & RAW_ALLOWED ? FRAME_RAW : 0;
    frame.data_bytes = sizeof body;
    for (frame.id = 1; frame.id <= 2; frame.id++) {
        frame_encode_header(&frame, header);
        add_part(parts, setup, header, sizeof header);
        add_part(parts, IN_SMALL_READS, body, sizeof body);
        add_part(parts, setup & RAW_ALLOWED ? AS_IT_IS : NEW_KEY_FIRST, body, sizeof body);
    }
    fuzz_seed_parts(parts);
}

static void seed_handshake(void)
{
    g_autoptr(GPtrArray) parts = fuzz_split(NULL, 0);
    g_autoptr(Tls) client = tls_new_client(config, NULL);
    size_t size;

    tls_handshake(client, NULL);
    const uint8_t *greeting = tls_output(client, &size);
    add_part(parts, NO_HANDSHAKE, greeting, size);
    fuzz_seed_parts(parts);
}

void fuzz_set_up(void)
{
    config = fixture_enroll(fuzz_scratch(), "a", &(Identity){.name = "n1", .role = ROLE_NODE});
    seed_frames(0);
    seed_frames(STREAMED);
    seed_frames(RAW_ALLOWED);
    seed_frames(RAW_ALLOWED | STREAMED);
    seed_handshake();
}
