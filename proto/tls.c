/* OpenSSL reads from `input` and writes to `output` through a BIO of our own. Its read-ahead is
 * off, so it takes exactly one record at a time and never swallows the raw data that may follow
 * one. A sender ends a record before raw data; otherwise records are filled across the header,
 * message and data, so that a small frame is one record.
 *
 * `lock` guards only the SSL object. The receiving side owns `input` and the sending side owns
 * `output`, which holds because OpenSSL is allowed to touch only the queue of the side that called
 * it. The price is that the alert for a corrupt record is never sent. */
#include "proto/tls.h"

#include "common/error.h"
#include "common/files.h"
#include "proto/handshake.h"
#include "proto/queue.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdatomic.h>

#define RECORD_BYTES SSL3_RT_MAX_PLAIN_LENGTH
/* RFC 8446 section 5.5 allows one AES-GCM key about 24 million full records. */
#define RECORDS_PER_KEY (1u << 18)
#define KEPT_BODY_BYTES 4096

enum activity {
    HANDSHAKING,
    READING,
    WRITING,
};

enum part {
    PART_HEADER,
    PART_MESSAGE,
    PART_DATA,
};

typedef struct {
    ByteQueue input;
    bool starved; /* OpenSSL's last call stopped for want of input. */
    enum part part;
    size_t filled; /* Bytes of that part received so far. */
    uint8_t header[FRAME_HEADER_BYTES];
    Frame frame;
    uint8_t *body; /* The message and, for tls_receive(), the data after it. */
    size_t body_capacity;
} Receiver;

typedef struct {
    ByteQueue output;
    uint8_t *record; /* Plain text that waits for its record to fill; NULL between frames. */
    size_t record_bytes;
    bool raw;
    size_t records_under_key;
} Sender;

struct Tls {
    GMutex lock;
    SSL *ssl;
    enum activity activity;
    bool established;
    atomic_bool raw_allowed;
    char *expected_name;
    Identity peer;
    Receiver receiver;
    Sender sender;
};

static int bio_read(BIO *bio, char *buffer, size_t size, size_t *taken)
{
    Tls *tls = BIO_get_data(bio);

    BIO_clear_retry_flags(bio);
    *taken = 0;
    if (tls->activity == WRITING) {
        return 0;
    }
    *taken = queue_take(&tls->receiver.input, buffer, size);
    if (*taken == 0) {
        tls->receiver.starved = true;
        BIO_set_retry_read(bio);
    }
    return *taken > 0;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *written)
{
    Tls *tls = BIO_get_data(bio);

    if (tls->activity != READING) {
        queue_append(&tls->sender.output, bytes, size);
    }
    *written = size;
    return 1;
}

static long bio_control(BIO *bio G_GNUC_UNUSED, int command, long number G_GNUC_UNUSED,
                        void *pointer G_GNUC_UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static gpointer make_bio_method(gpointer unused G_GNUC_UNUSED)
{
    BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "ashlar");

    BIO_meth_set_read_ex(method, bio_read);
    BIO_meth_set_write_ex(method, bio_write);
    BIO_meth_set_ctrl(method, bio_control);
    return method;
}

static Tls *tls_new(const Config *config)
{
    static GOnce method = G_ONCE_INIT;
    BIO *bio = BIO_new(g_once(&method, make_bio_method, NULL));
    Tls *tls = g_new0(Tls, 1);

    g_mutex_init(&tls->lock);
    tls->ssl = SSL_new(config->tls);
    if (bio == NULL || tls->ssl == NULL) {
        g_error("OpenSSL is out of memory");
    }
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    handshake_set_local(tls->ssl, false);
    return tls;
}

Tls *tls_new_client(const Config *config, const char *expected_name)
{
    Tls *tls = tls_new(config);

    tls->expected_name = g_strdup(expected_name);
    SSL_set_connect_state(tls->ssl);
    return tls;
}

Tls *tls_new_server(const Config *config)
{
    Tls *tls = tls_new(config);

    SSL_set_accept_state(tls->ssl);
    return tls;
}

void tls_free(Tls *tls)
{
    if (tls == NULL) {
        return;
    }
    SSL_free(tls->ssl);
    queue_clear(&tls->receiver.input);
    queue_clear(&tls->sender.output);
    g_free(tls->receiver.body);
    g_free(tls->sender.record);
    g_free(tls->expected_name);
    g_mutex_clear(&tls->lock);
    g_free(tls);
}

void tls_set_local(Tls *tls)
{
    handshake_set_local(tls->ssl, true);
}

void tls_allow_raw(Tls *tls, bool allow)
{
    tls->raw_allowed = allow;
}

bool tls_raw_allowed(const Tls *tls)
{
    return tls->raw_allowed;
}

int tls_handshake(Tls *tls, GError **error)
{
    if (tls->established) {
        return 1;
    }
    tls->receiver.starved = false;
    if (SSL_do_handshake(tls->ssl) != 1) {
        return tls->receiver.starved ? 0 : handshake_explain_failure(tls->ssl, error);
    }
    int result = handshake_check_peer(tls->ssl, tls->expected_name, &tls->peer, error);
    tls->established = result == 0;
    return tls->established ? 1 : result;
}

const Identity *tls_peer(const Tls *tls)
{
    return tls->established ? &tls->peer : NULL;
}

uint8_t *tls_input_space(Tls *tls, size_t *size)
{
    *size = QUEUE_BURST_BYTES;
    return queue_reserve(&tls->receiver.input, *size);
}

void tls_input_added(Tls *tls, size_t size)
{
    queue_commit(&tls->receiver.input, size);
}

static bool has_decrypted_bytes(Tls *tls)
{
    g_mutex_lock(&tls->lock);
    bool has_bytes = SSL_pending(tls->ssl) > 0;
    g_mutex_unlock(&tls->lock);
    return has_bytes;
}

bool tls_input_pending(Tls *tls)
{
    return queue_length(&tls->receiver.input) > 0 || has_decrypted_bytes(tls);
}

/* Returns the bytes decrypted, which are fewer than `size` only if input ran out, or -errno. */
static ssize_t decrypt(Tls *tls, uint8_t *buffer, size_t size, GError **error)
{
    ssize_t total = 0;

    g_mutex_lock(&tls->lock);
    tls->activity = READING;
    tls->receiver.starved = false;
    while ((size_t)total < size &&
           (queue_length(&tls->receiver.input) > 0 || SSL_pending(tls->ssl) > 0)) {
        size_t taken;

        if (!SSL_read_ex(tls->ssl, buffer + total, size - total, &taken)) {
            total = tls->receiver.starved ? total : handshake_explain_failure(tls->ssl, error);
            break;
        }
        total += taken;
    }
    g_mutex_unlock(&tls->lock);
    return total;
}

static void begin_part(Receiver *receiver, enum part part)
{
    receiver->part = part;
    receiver->filled = 0;
}

/* Returns 1 once the part is whole, 0 if it needs input, or -errno. */
static int fill_part(Tls *tls, uint8_t *part, size_t size, GError **error)
{
    Receiver *receiver = &tls->receiver;

    if (receiver->filled < size) {
        ssize_t taken = decrypt(tls, part + receiver->filled, size - receiver->filled, error);
        if (taken < 0) {
            return (int)taken;
        }
        receiver->filled += taken;
    }
    return receiver->filled == size;
}

static int receive_header(Tls *tls, bool hold_data, GError **error)
{
    Receiver *receiver = &tls->receiver;
    Frame *frame = &receiver->frame;

    if (receiver->body_capacity > KEPT_BODY_BYTES) {
        g_clear_pointer(&receiver->body, g_free);
        receiver->body_capacity = 0;
    }
    int result = fill_part(tls, receiver->header, FRAME_HEADER_BYTES, error);
    if (result <= 0 || (result = frame_decode_header(receiver->header, frame, error)) < 0) {
        return result;
    }
    if ((frame->flags & FRAME_RAW) && !tls->raw_allowed) {
        return error_set(error, EPROTO, "the peer sent unencrypted data, which needs wire = plain");
    }
    /* One spare byte, so that an empty message has an address too. */
    size_t needed = 1 + frame->message_bytes + (hold_data ? frame->data_bytes : 0);
    if (needed > receiver->body_capacity) {
        g_free(receiver->body);
        receiver->body = g_malloc(needed);
        receiver->body_capacity = needed;
    }
    frame->message = receiver->body;
    begin_part(receiver, PART_MESSAGE);
    return 1;
}

/* Returns 1 once the receiver stands in a frame's data, 0 if it needs input, or -errno. */
static int reach_data(Tls *tls, bool hold_data, GError **error)
{
    Receiver *receiver = &tls->receiver;
    const Frame *frame = &receiver->frame;
    int result = tls_handshake(tls, error);

    if (result > 0 && receiver->part == PART_DATA && receiver->filled == frame->data_bytes) {
        begin_part(receiver, PART_HEADER);
    }
    if (result > 0 && receiver->part == PART_HEADER) {
        result = receive_header(tls, hold_data, error);
    }
    if (result <= 0 || receiver->part == PART_DATA) {
        return result;
    }
    result = fill_part(tls, receiver->body, frame->message_bytes, error);
    if (result <= 0) {
        return result;
    }
    if ((frame->flags & FRAME_RAW) && has_decrypted_bytes(tls)) {
        return error_set(error, EPROTO, "malformed frame: raw data begins inside a TLS record");
    }
    begin_part(receiver, PART_DATA);
    return 1;
}

int tls_receive_head(Tls *tls, Frame *frame, GError **error)
{
    g_assert(tls_data_left(tls) == 0);
    int result = reach_data(tls, false, error);
    if (result > 0) {
        *frame = tls->receiver.frame;
    }
    return result;
}

size_t tls_data_left(const Tls *tls)
{
    const Receiver *receiver = &tls->receiver;

    return receiver->part == PART_DATA ? receiver->frame.data_bytes - receiver->filled : 0;
}

ssize_t tls_receive_data(Tls *tls, void *buffer, size_t size, GError **error)
{
    Receiver *receiver = &tls->receiver;

    size = MIN(size, tls_data_left(tls));
    ssize_t taken = receiver->frame.flags & FRAME_RAW
                        ? (ssize_t)queue_take(&receiver->input, buffer, size)
                        : decrypt(tls, buffer, size, error);
    receiver->filled += MAX(taken, 0);
    return taken;
}

void tls_data_bypassed(Tls *tls, size_t size)
{
    g_assert(size <= tls_data_left(tls));
    tls->receiver.filled += size;
}

int tls_receive(Tls *tls, Frame *frame, GError **error)
{
    Receiver *receiver = &tls->receiver;

    int result = reach_data(tls, true, error);
    if (result <= 0) {
        return result;
    }
    uint8_t *data = receiver->body + receiver->frame.message_bytes;
    if (tls_data_left(tls) > 0) {
        ssize_t taken = tls_receive_data(tls, data + receiver->filled, SIZE_MAX, error);
        if (tls_data_left(tls) > 0) {
            return (int)MIN(taken, 0);
        }
    }
    *frame = receiver->frame;
    frame->data = data;
    return 1;
}

static int encrypt_records(Tls *tls, const uint8_t *bytes, size_t size)
{
    Sender *sender = &tls->sender;
    size_t written;

    g_mutex_lock(&tls->lock);
    tls->activity = WRITING;
    if (sender->records_under_key >= RECORDS_PER_KEY &&
        SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) {
        sender->records_under_key = 0;
    }
    sender->records_under_key += (size + RECORD_BYTES - 1) / RECORD_BYTES;
    bool succeeded = SSL_write_ex(tls->ssl, bytes, size, &written);
    g_mutex_unlock(&tls->lock);
    if (!succeeded) {
        ERR_clear_error();
    }
    return succeeded ? 0 : -EPROTO;
}

static int end_record(Tls *tls)
{
    size_t size = tls->sender.record_bytes;

    tls->sender.record_bytes = 0;
    return size > 0 ? encrypt_records(tls, tls->sender.record, size) : 0;
}

/* Whole records are encrypted from where they lie; only the ends are gathered. */
static int add_plain_text(Tls *tls, const uint8_t *bytes, size_t size)
{
    Sender *sender = &tls->sender;
    int result = 0;

    while (size > 0 && result == 0) {
        size_t step;

        if (sender->record_bytes == 0 && size >= RECORD_BYTES) {
            step = size - size % RECORD_BYTES;
            result = encrypt_records(tls, bytes, step);
        } else {
            step = MIN(size, RECORD_BYTES - sender->record_bytes);
            memcpy(sender->record + sender->record_bytes, bytes, step);
            sender->record_bytes += step;
            result = sender->record_bytes == RECORD_BYTES ? end_record(tls) : 0;
        }
        bytes += step;
        size -= step;
    }
    return result;
}

static int add_message(Tls *tls, const ProtobufCMessage *message, size_t size)
{
    Sender *sender = &tls->sender;

    if (size < RECORD_BYTES - sender->record_bytes) {
        sender->record_bytes +=
            protobuf_c_message_pack(message, sender->record + sender->record_bytes);
        return 0;
    }
    g_autofree uint8_t *packed = g_malloc(size);
    return add_plain_text(tls, packed, protobuf_c_message_pack(message, packed));
}

int tls_send_head(Tls *tls, const Frame *frame, const ProtobufCMessage *message, size_t data_bytes)
{
    size_t message_bytes =
        message != NULL ? protobuf_c_message_get_packed_size(message) : frame->message_bytes;
    Sender *sender = &tls->sender;
    Frame head = *frame;

    g_assert(tls->established);
    if (message_bytes > FRAME_MAX_MESSAGE_BYTES || data_bytes > FRAME_MAX_DATA_BYTES) {
        return -EMSGSIZE;
    }
    head.message_bytes = message_bytes;
    head.data_bytes = data_bytes;
    if (data_bytes == 0) {
        head.flags &= ~FRAME_RAW;
    }
    sender->raw = head.flags & FRAME_RAW;
    sender->record = g_realloc(sender->record, RECORD_BYTES);
    frame_encode_header(&head, sender->record);
    sender->record_bytes = FRAME_HEADER_BYTES;

    int result = message != NULL ? add_message(tls, message, message_bytes)
                                 : add_plain_text(tls, frame->message, message_bytes);
    return result == 0 && sender->raw ? end_record(tls) : result;
}

int tls_send_data(Tls *tls, const void *bytes, size_t size)
{
    if (!tls->sender.raw) {
        return add_plain_text(tls, bytes, size);
    }
    queue_append(&tls->sender.output, bytes, size);
    return 0;
}

int tls_send_end(Tls *tls)
{
    int result = end_record(tls);

    g_clear_pointer(&tls->sender.record, g_free);
    return result;
}

int tls_send(Tls *tls, const Frame *frame, const ProtobufCMessage *message,
             const struct iovec *data, int data_count)
{
    int result = tls_send_head(tls, frame, message, files_iov_bytes(data, data_count));

    for (int i = 0; i < data_count && result == 0; i++) {
        result = tls_send_data(tls, data[i].iov_base, data[i].iov_len);
    }
    return result < 0 ? result : tls_send_end(tls);
}

const uint8_t *tls_output(Tls *tls, size_t *size)
{
    const ByteQueue *output = &tls->sender.output;

    *size = queue_length(output);
    return *size > 0 ? output->bytes + output->start : NULL;
}

void tls_output_sent(Tls *tls, size_t size)
{
    queue_drop(&tls->sender.output, size);
}

GBytes *tls_take_output(Tls *tls)
{
    size_t size;
    const uint8_t *bytes = tls_output(tls, &size);
    GBytes *taken = size > 0 ? g_bytes_new(bytes, size) : NULL;

    tls_output_sent(tls, size);
    return taken;
}
