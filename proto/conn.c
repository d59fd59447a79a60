/* The socket never blocks: each transfer is tried first, and poll() waits only if it would have
 * blocked. Senders take turns, a whole frame each. Breaking the connection shuts the socket down,
 * which is what wakes the threads in poll(); the descriptor itself lives until conn_free(). */
#include "proto/conn.h"

#include "common/error.h"
#include "common/files.h"
#include "proto/queue.h"
#include "proto/tls.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Where raw data may follow a header, whatever is read along with the header costs a copy. This
 * is enough for a small frame to arrive in one read. */
#define RAW_HEAD_READ_BYTES (20u << 10)
/* A read ends at a descriptor, and the next one is made only when its frames have been taken. */
#define MAX_WAITING_FDS 4
#define SKIP_BYTES (16u << 10)

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} FdControl;

struct Conn {
    int fd;
    bool is_unix;
    Address peer_address;
    Tls *tls;

    /* The receiving thread's own. */
    bool raw_data;
    int waiting_fds[MAX_WAITING_FDS];
    size_t waiting_fd_count;

    GMutex lock;
    GCond turn_free;
    bool sending;
    unsigned waiting_senders;
    char *failure_text; /* Set once, before `failure`. */
    atomic_int failure; /* 0 or -errno. */
};

/* Records the first failure, and returns that. `text` may be NULL. */
static int break_connection(Conn *conn, int result, const char *text)
{
    if (result == -EPIPE || result == -ECONNRESET) {
        result = -ECONNRESET;
        text = "the peer closed the connection";
    }
    g_mutex_lock(&conn->lock);
    if (conn->failure == 0) {
        conn->failure_text = g_strdup(text != NULL ? text : g_strerror(-result));
        conn->failure = result;
        shutdown(conn->fd, SHUT_RDWR);
        g_cond_broadcast(&conn->turn_free);
    }
    g_mutex_unlock(&conn->lock);
    return conn->failure;
}

static Conn *conn_new(int fd, Tls *tls, const Address *peer_address)
{
    Conn *conn = g_new0(Conn, 1);

    conn->fd = fd;
    conn->tls = tls;
    conn->is_unix = peer_address == NULL;
    conn->peer_address = conn->is_unix ? (Address){.host = "local"} : *peer_address;
    g_mutex_init(&conn->lock);
    g_cond_init(&conn->turn_free);
    if (conn->is_unix) {
        tls_set_local(tls);
        tls_allow_raw(tls, true);
    }
    return conn;
}

void conn_free(Conn *conn)
{
    if (conn == NULL) {
        return;
    }
    for (size_t i = 0; i < conn->waiting_fd_count; i++) {
        files_close(&conn->waiting_fds[i]);
    }
    close(conn->fd);
    tls_free(conn->tls);
    g_cond_clear(&conn->turn_free);
    g_mutex_clear(&conn->lock);
    g_free(conn->failure_text);
    g_free(conn);
}

void conn_shutdown(Conn *conn)
{
    break_connection(conn, -ESHUTDOWN, "the connection was closed at this end");
}

const Identity *conn_peer(const Conn *conn)
{
    return tls_peer(conn->tls);
}

const Address *conn_peer_address(const Conn *conn)
{
    return &conn->peer_address;
}

bool conn_is_unix(const Conn *conn)
{
    return conn->is_unix;
}

int conn_fd(const Conn *conn)
{
    return conn->fd;
}

const char *conn_failure(Conn *conn)
{
    return conn->failure != 0 ? conn->failure_text : NULL;
}

void conn_allow_raw(Conn *conn, bool allow)
{
    tls_allow_raw(conn->tls, allow);
}

/* One frame on its way out. */
typedef struct {
    uint64_t deadline_ms;
    int fd;    /* To pass with the next byte sent, or -1. */
    bool more; /* More follows at once, so TCP need not send a short packet. */
} Outgoing;

/* Returns how many bytes the kernel took, which is at least one, or -errno. */
static ssize_t write_some(Conn *conn, Outgoing *outgoing, struct iovec *parts, int count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    FdControl control = {.bytes = {0}};

    if (outgoing->fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &outgoing->fd, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    for (;;) {
        ssize_t sent = sendmsg(conn->fd, &message, MSG_NOSIGNAL | (outgoing->more ? MSG_MORE : 0));
        if (sent >= 0) {
            outgoing->fd = -1;
            return sent;
        }
        int result =
            errno == EAGAIN ? socket_wait(conn->fd, POLLOUT, outgoing->deadline_ms) : -errno;
        if (result < 0) {
            return result;
        }
    }
}

/* Writes the TLS output, then any raw data, in as few system calls as the socket allows. */
static int flush(Conn *conn, Outgoing *outgoing, const struct iovec *raw, int raw_count)
{
    IovCursor cursor = {.parts = raw, .count = raw_count};
    struct iovec window[IOV_MAX];

    files_iov_advance(&cursor, 0);
    for (;;) {
        size_t queued;

        window[0].iov_base = (void *)tls_output(conn->tls, &queued);
        window[0].iov_len = queued;
        if (queued == 0 && cursor.count == 0) {
            return 0;
        }
        int count = 1 + files_iov_peek(&cursor, window + 1, IOV_MAX - 1);
        ssize_t sent = write_some(conn, outgoing, window, count);
        if (sent < 0) {
            return (int)sent;
        }
        queued = MIN(queued, (size_t)sent);
        tls_output_sent(conn->tls, queued);
        files_iov_advance(&cursor, sent - queued);
    }
}

/* Encrypts a burst at a time, so that the bytes are still in the cache when the kernel copies
 * them and the peer can start early. The last burst is left for the caller to flush. */
static int encrypt_data(Conn *conn, Outgoing *outgoing, const struct iovec *data, int count)
{
    IovCursor cursor = {.parts = data, .count = count};
    struct iovec piece = {0};
    size_t burst_bytes = 0;
    int result = 0;

    while (result == 0 && files_iov_advance(&cursor, piece.iov_len) > 0) {
        if (burst_bytes == QUEUE_BURST_BYTES) {
            burst_bytes = 0;
            result = flush(conn, outgoing, NULL, 0);
        }
        files_iov_peek(&cursor, &piece, 1);
        piece.iov_len = MIN(piece.iov_len, QUEUE_BURST_BYTES - burst_bytes);
        burst_bytes += piece.iov_len;
        if (result == 0) {
            result = tls_send_data(conn->tls, piece.iov_base, piece.iov_len);
        }
    }
    return result;
}

static int send_frame(Conn *conn, const Frame *frame, const ProtobufCMessage *message,
                      const struct iovec *data, int count, uint64_t deadline_ms)
{
    Outgoing outgoing = {.deadline_ms = deadline_ms,
                         .fd = frame->flags & FRAME_DESCRIPTOR ? frame->fd : -1};
    bool raw = frame->flags & FRAME_RAW;

    g_assert(outgoing.fd < 0 || conn->is_unix);
    int result = tls_send_head(conn->tls, frame, message, files_iov_bytes(data, count));
    if (result == 0 && !raw) {
        result = encrypt_data(conn, &outgoing, data, count);
    }
    if (result == 0) {
        result = tls_send_end(conn->tls);
    }
    return result < 0 ? result : flush(conn, &outgoing, data, raw ? count : 0);
}

static int send_file_range(Conn *conn, int fd, off_t offset, size_t size, uint64_t deadline_ms)
{
    off_t end = offset + (off_t)size;
    int result = 0;

    while (result == 0 && offset < end) {
        ssize_t sent = sendfile(conn->fd, fd, &offset, end - offset);

        if (sent == 0) {
            result = -EIO;
        } else if (sent < 0) {
            result = errno == EAGAIN ? socket_wait(conn->fd, POLLOUT, deadline_ms) : -errno;
        }
    }
    return result;
}

static int send_file_frame(Conn *conn, const Frame *frame, int fd, off_t offset, size_t size,
                           const struct iovec *trailer, uint64_t deadline_ms)
{
    Outgoing outgoing = {.deadline_ms = deadline_ms, .fd = -1, .more = size > 0};
    int trailer_count = trailer != NULL;
    int result;

    g_assert((frame->flags & (FRAME_RAW | FRAME_DESCRIPTOR)) == FRAME_RAW);
    size_t data_bytes = size + files_iov_bytes(trailer, trailer_count);
    if ((result = tls_send_head(conn->tls, frame, NULL, data_bytes)) < 0 ||
        (result = tls_send_end(conn->tls)) < 0 || (result = flush(conn, &outgoing, NULL, 0)) < 0 ||
        (result = send_file_range(conn, fd, offset, size, deadline_ms)) < 0) {
        return result;
    }
    outgoing.more = false;
    return flush(conn, &outgoing, trailer, trailer_count);
}

/* Returns 0 if the caller may send, and must then call end_turn(); otherwise the failure. */
static int take_turn(Conn *conn, uint64_t deadline_ms)
{
    g_mutex_lock(&conn->lock);
    conn->waiting_senders++;
    while (conn->sending && conn->failure == 0 &&
           clock_cond_wait(&conn->turn_free, &conn->lock, deadline_ms)) {
    }
    conn->waiting_senders--;
    bool taken = !conn->sending && conn->failure == 0;
    conn->sending |= taken;
    g_mutex_unlock(&conn->lock);
    return taken ? 0 : break_connection(conn, -ETIMEDOUT, NULL);
}

/* Takes the outcome of the send, and returns what its caller should see. */
static int end_turn(Conn *conn, int result)
{
    if (result < 0 && result != -EMSGSIZE) {
        result = break_connection(conn, result, NULL);
    }
    g_mutex_lock(&conn->lock);
    conn->sending = false;
    /* GLib makes a system call to signal even when nobody waits. */
    if (conn->waiting_senders > 0) {
        g_cond_signal(&conn->turn_free);
    }
    g_mutex_unlock(&conn->lock);
    return result;
}

int conn_send(Conn *conn, const Frame *frame, const ProtobufCMessage *message,
              const struct iovec *data, int data_count, uint64_t deadline_ms)
{
    int result = take_turn(conn, deadline_ms);

    if (result < 0) {
        return result;
    }
    return end_turn(conn, send_frame(conn, frame, message, data, data_count, deadline_ms));
}

int conn_send_file(Conn *conn, const Frame *frame, int fd, off_t offset, size_t size,
                   const struct iovec *trailer, uint64_t deadline_ms)
{
    int result = take_turn(conn, deadline_ms);

    if (result < 0) {
        return result;
    }
    return end_turn(conn, send_file_frame(conn, frame, fd, offset, size, trailer, deadline_ms));
}

/* A descriptor that this process had no room for is kept as -1, so that later ones stay in step. */
static int keep_descriptor(Conn *conn, const struct msghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    int fd = -1;

    if (control != NULL) {
        memcpy(&fd, CMSG_DATA(control), sizeof fd);
    } else if (!(message->msg_flags & MSG_CTRUNC)) {
        return 0;
    }
    if (conn->waiting_fd_count == MAX_WAITING_FDS) {
        files_close(&fd);
        return break_connection(conn, -EPROTO, "the peer sent descriptors without frames");
    }
    conn->waiting_fds[conn->waiting_fd_count++] = fd;
    return 0;
}

static int take_descriptor(Conn *conn, Frame *frame)
{
    if (conn->waiting_fd_count == 0) {
        return break_connection(conn, -EPROTO, "malformed frame: its descriptor is missing");
    }
    frame->fd = conn->waiting_fds[0];
    memmove(conn->waiting_fds, conn->waiting_fds + 1, --conn->waiting_fd_count * sizeof(int));
    return 0;
}

/* Returns the bytes read, 0 if none are ready, or -errno with the connection broken. */
static ssize_t read_ready(Conn *conn, struct iovec *parts, int count)
{
    FdControl control;
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = count,
        .msg_control = &control,
        /* Without the padding, which would hold a second descriptor. */
        .msg_controllen = conn->is_unix ? CMSG_LEN(sizeof(int)) : 0,
    };

    ssize_t size = recvmsg(conn->fd, &message, MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    if (size <= 0) {
        return break_connection(conn, size == 0 ? -ECONNRESET : -errno, NULL);
    }
    int result = keep_descriptor(conn, &message);
    return result < 0 ? result : size;
}

/* Adds up to `limit` bytes to the TLS input. It holds no buffer while it waits. */
static int read_input(Conn *conn, size_t limit, uint64_t deadline_ms)
{
    for (;;) {
        struct iovec space;

        space.iov_base = tls_input_space(conn->tls, &space.iov_len);
        space.iov_len = MIN(space.iov_len, limit);
        ssize_t size = read_ready(conn, &space, 1);
        tls_input_added(conn->tls, MAX(size, 0));
        int result = size == 0 ? socket_wait(conn->fd, POLLIN, deadline_ms) : (int)MIN(size, 0);
        if (size > 0 || result < 0) {
            return result;
        }
    }
}

/* What a departed peer sent last often says why it went, so that failure does not stop reads. */
static int receive_failure(Conn *conn)
{
    int failure = conn->failure;

    return failure == -ECONNRESET ? 0 : failure;
}

/* One step of receiving data. Returns the bytes stored, perhaps 0, or -errno. */
static ssize_t receive_some_data(Conn *conn, const IovCursor *cursor, uint64_t deadline_ms)
{
    g_autoptr(GError) error = NULL;
    struct iovec window[IOV_MAX];

    files_iov_peek(cursor, window, 1);
    ssize_t size = tls_receive_data(conn->tls, window->iov_base, window->iov_len, &error);
    if (size != 0) {
        return size < 0 ? break_connection(conn, (int)size, error->message) : size;
    }
    if (!conn->raw_data) {
        return read_input(conn, SIZE_MAX, deadline_ms);
    }
    size = read_ready(conn, window, files_iov_peek(cursor, window, IOV_MAX));
    tls_data_bypassed(conn->tls, MAX(size, 0));
    return size == 0 ? socket_wait(conn->fd, POLLIN, deadline_ms) : size;
}

/* A timeout leaves the connection usable, with the data partly taken. */
static int receive_data(Conn *conn, const struct iovec *parts, int count, uint64_t deadline_ms)
{
    IovCursor cursor = {.parts = parts, .count = count};
    ssize_t size = receive_failure(conn);

    while (size >= 0 && files_iov_advance(&cursor, size) > 0) {
        size = receive_some_data(conn, &cursor, deadline_ms);
    }
    return (int)MIN(size, 0);
}

int conn_receive_datav(Conn *conn, const struct iovec *parts, int count, uint64_t deadline_ms)
{
    if (files_iov_bytes(parts, count) > tls_data_left(conn->tls)) {
        return break_connection(conn, -EPROTO, "malformed frame: it has less data than expected");
    }
    int result = receive_data(conn, parts, count, deadline_ms);
    return result < 0 ? break_connection(conn, result, NULL) : 0;
}

int conn_receive_data(Conn *conn, void *buffer, size_t size, uint64_t deadline_ms)
{
    return conn_receive_datav(conn, &(struct iovec){buffer, size}, 1, deadline_ms);
}

static int skip_data(Conn *conn, uint64_t deadline_ms)
{
    uint8_t discarded[SKIP_BYTES];
    int result = receive_failure(conn);

    for (size_t left; result == 0 && (left = tls_data_left(conn->tls)) > 0;) {
        struct iovec part = {discarded, MIN(left, sizeof discarded)};
        result = receive_data(conn, &part, 1, deadline_ms);
    }
    return result;
}

int conn_receive(Conn *conn, Frame *frame, uint64_t deadline_ms)
{
    g_autoptr(GError) error = NULL;
    int result = skip_data(conn, deadline_ms);

    while (result == 0 && (result = tls_receive_head(conn->tls, frame, &error)) == 0) {
        size_t limit = tls_raw_allowed(conn->tls) ? RAW_HEAD_READ_BYTES : SIZE_MAX;
        result = read_input(conn, limit, deadline_ms);
    }
    if (result == -ETIMEDOUT && conn->failure == 0) {
        return result;
    }
    if (result < 0) {
        return break_connection(conn, result, error != NULL ? error->message : NULL);
    }
    conn->raw_data = frame->flags & FRAME_RAW;
    return frame->flags & FRAME_DESCRIPTOR ? take_descriptor(conn, frame) : 0;
}

bool conn_has_input(Conn *conn)
{
    return tls_input_pending(conn->tls) || poll(&(struct pollfd){conn->fd, POLLIN, 0}, 1, 0) > 0;
}

int conn_handshake(Conn *conn, uint64_t deadline_ms, GError **error)
{
    Outgoing outgoing = {.deadline_ms = deadline_ms, .fd = -1};
    g_autoptr(GError) refusal = NULL;
    int result = 0;

    while (result == 0) {
        int progress = tls_handshake(conn->tls, &refusal);

        /* Also after a refusal: the output then tells the peer why. */
        result = flush(conn, &outgoing, NULL, 0);
        if (progress < 0) {
            result = break_connection(conn, progress, refusal->message);
        } else if (result == 0 && progress > 0) {
            return 0;
        } else if (result == 0) {
            result = read_input(conn, SIZE_MAX, deadline_ms);
        }
    }
    result = break_connection(conn, result,
                              result == -ETIMEDOUT ? "no answer to the TLS handshake" : NULL);
    return error_set(error, -result, "%s", conn_failure(conn));
}

int conn_accept(int listen_fd, const Config *config, Conn **conn)
{
    struct sockaddr_storage peer = {0};
    Address address;

    int fd = socket_accept(listen_fd, &peer);
    if (fd < 0) {
        return fd;
    }
    address_from_socket(&peer, &address);
    *conn = conn_new(fd, tls_new_server(config), peer.ss_family == AF_UNIX ? NULL : &address);
    return 0;
}

/* `fd` is the outcome of connecting. `address` is NULL for a Unix socket. */
static Conn *greet(const Config *config, int fd, const Address *address, const char *expected_name,
                   uint64_t deadline_ms, GError **error)
{
    if (fd < 0) {
        return NULL;
    }
    g_autoptr(Conn) conn = conn_new(fd, tls_new_client(config, expected_name), address);
    return conn_handshake(conn, deadline_ms, error) < 0 ? NULL : g_steal_pointer(&conn);
}

Conn *conn_connect(const Config *config, const Address *address, const char *expected_name,
                   const char *local_host, uint64_t deadline_ms, GError **error)
{
    int fd = socket_connect(address, local_host, deadline_ms, error);
    Conn *conn = greet(config, fd, address, expected_name, deadline_ms, error);

    if (conn == NULL) {
        g_autofree char *text = address_to_text(address);
        g_prefix_error(error, "cannot connect to %s: ", text);
    }
    return conn;
}

Conn *conn_connect_unix(const Config *config, const char *name, const char *expected_name,
                        uint64_t deadline_ms, GError **error)
{
    int fd = socket_connect_unix(name, error);
    Conn *conn = greet(config, fd, NULL, expected_name, deadline_ms, error);

    if (conn == NULL) {
        g_prefix_error(error, "cannot connect to @%s: ", name);
    }
    return conn;
}
