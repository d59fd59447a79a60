/* link.c - libuv's sockets around proto/tls.h. */
#include "namenode/link.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "proto/tls.h"
#include "proto/types.pb-c.h"

#include <netinet/tcp.h>

#define MAX_LINKS 16384
#define LISTEN_BACKLOG 1024
#define HANDSHAKE_MS 10000
#define KEEPALIVE_S 30

/* TCP backs off for minutes across a partition. A fresh connection notices its end at once. */
#define PEER_UNACKNOWLEDGED_MS 3000

/* Reading stops at these. The number of requests is far above what a client's threads can have
 * parked, since its answers to recalls must still get through. */
#define CONGESTED_BYTES (8 * MIB)
#define MAX_REQUESTS 4096
#define MAX_REQUEST_BYTES (32 * MIB)

/* Recalls, and replies to requests that were read already, go on regardless until this. */
#define MAX_OUTPUT_BYTES (128 * MIB)

struct Links {
    uv_loop_t *loop;
    const Config *config;
    uv_tcp_t listener;
    const LinkHandlers *handlers;
    void *owner;
    uint64_t accepted;
    GQueue all;
    GQueue unflushed;
    GQueue paused;
};

struct Link {
    Links *links;
    uint64_t serial;
    GList in_all;
    uv_tcp_t socket;
    Tls *tls;
    const LinkHandlers *handlers;
    void *owner;
    Address address;
    char *label;
    char *failure;
    uint64_t handshake_deadline_ms;
    unsigned requests;
    size_t request_bytes;
    bool outgoing;
    bool resolving;
    bool greeted; /* The label names the peer. */
    bool unflushed;
    bool paused;
    bool closed;
};

typedef struct {
    uv_work_t work;
    Link *link;
    Address address;
    struct sockaddr_storage result;
    GError *error;
} Resolution;

static uv_stream_t *stream_of(const Link *link)
{
    return (uv_stream_t *)&link->socket;
}

static void on_closed(uv_handle_t *handle)
{
    Link *link = handle->data;

    if (link->handlers && link->handlers->closed) {
        link->handlers->closed(link->owner, link, link->failure);
    }
    g_queue_unlink(&link->links->all, &link->in_all);
    tls_free(link->tls);
    g_free(link->label);
    g_free(link->failure);
    g_free(link);
}

static size_t write_at_once(Link *link)
{
    size_t size;
    const uint8_t *output = tls_output(link->tls, &size);
    uv_buf_t buffer = {.base = (char *)output, .len = size};
    int written = size > 0 ? uv_try_write(stream_of(link), &buffer, 1) : 0;

    /* An error comes again from the queued write, or as the end of the input. */
    if (written > 0) {
        tls_output_sent(link->tls, written);
        size -= written;
    }
    return size;
}

void link_close(Link *link)
{
    if (link->closed) {
        return;
    }
    link->closed = true;
    if (link->unflushed) {
        g_queue_remove(&link->links->unflushed, link);
    }
    if (link->paused) {
        g_queue_remove(&link->links->paused, link);
    }
    if (!link->resolving) {
        write_at_once(link);
        uv_close((uv_handle_t *)&link->socket, on_closed);
    }
}

void link_abandon(Link *link)
{
    link_close(link);
    link->handlers = NULL;
}

void link_fail(Link *link, const char *format, ...)
{
    va_list arguments;

    if (link->closed) {
        return;
    }
    va_start(arguments, format);
    link->failure = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!link->outgoing) {
        log_warning("closing the connection from %s: %s", link->label, link->failure);
    }
    link_close(link);
}

/* A caller that goes away is no fault of anyone's. A node that we called is worth a line. */
static void link_broke(Link *link, int uv_error)
{
    if (link->outgoing) {
        link_fail(link, "%s", uv_strerror(uv_error));
    } else {
        link_close(link);
    }
}

static void on_written(uv_write_t *write, int status)
{
    if (status < 0) {
        link_broke(write->handle->data, status);
    }
    g_bytes_unref(write->data);
    g_free(write);
}

void link_flush(Link *link)
{
    if (link->closed || write_at_once(link) == 0) {
        return;
    }
    uv_write_t *write = g_new0(uv_write_t, 1);
    write->data = tls_take_output(link->tls);
    uv_buf_t buffer;
    buffer.base = (char *)g_bytes_get_data(write->data, &buffer.len);
    int status = uv_write(write, stream_of(link), &buffer, 1, on_written);
    if (status < 0) {
        write->handle = stream_of(link);
        on_written(write, status);
    }
}

void links_flush(Links *links)
{
    for (Link *link; (link = g_queue_pop_head(&links->unflushed));) {
        link->unflushed = false;
        link_flush(link);
    }
}

static void flush_later(Link *link)
{
    if (!link->unflushed && !link->closed) {
        link->unflushed = true;
        g_queue_push_tail(&link->links->unflushed, link);
    }
}

static size_t output_bytes(const Link *link)
{
    size_t size;

    tls_output(link->tls, &size);
    return size + uv_stream_get_write_queue_size(stream_of(link));
}

int link_send(Link *link, const Frame *frame, const ProtobufCMessage *message, const void *data,
              size_t data_bytes)
{
    struct iovec part = {.iov_base = (void *)data, .iov_len = data_bytes};

    if (!link_is_ready(link)) {
        return 0;
    }
    int status = tls_send(link->tls, frame, message, &part, data_bytes > 0);
    if (status == -EMSGSIZE) {
        return status;
    }
    if (status < 0) {
        link_fail(link, "cannot encrypt a frame");
    } else if (output_bytes(link) > MAX_OUTPUT_BYTES) {
        link_fail(link, "it does not read what is sent to it");
    }
    flush_later(link);
    return 0;
}

void link_refuse(Link *link, const Frame *request, int status, const char *text)
{
    Frame reply = {.op = request->op, .flags = FRAME_REPLY, .status = status, .id = request->id};
    Ash__Failure failure = ASH__FAILURE__INIT;

    failure.text = (char *)text;
    link_send(link, &reply, &failure.base, NULL, 0);
}

void link_reject(Link *link, const Frame *request, int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    link_refuse(link, request, status, text);
    link_fail(link, "%s", text);
}

bool link_is_congested(const Link *link)
{
    return output_bytes(link) >= CONGESTED_BYTES;
}

static bool must_pause(const Link *link)
{
    return link->requests >= MAX_REQUESTS || link->request_bytes >= MAX_REQUEST_BYTES ||
           link_is_congested(link);
}

static void note_peer(Link *link)
{
    if (!link->greeted && tls_peer(link->tls)) {
        g_autofree char *address = link->label;
        link->label = g_strdup_printf("%s at %s", tls_peer(link->tls)->name, address);
        link->greeted = true;
        if (link->outgoing) {
            link->handlers->ready(link->owner, link);
        }
    }
}

static void deliver_frames(Link *link)
{
    flush_later(link); /* The handshake has output too. */
    while (!link->closed) {
        if (must_pause(link)) {
            link->paused = true;
            g_queue_push_tail(&link->links->paused, link);
            uv_read_stop(stream_of(link));
            return;
        }
        g_autoptr(GError) error = NULL;
        Frame frame;
        int received = tls_receive(link->tls, &frame, &error);
        note_peer(link);
        if (received == 0) {
            return;
        }
        if (received == -ECONNRESET) {
            link_broke(link, UV_EOF);
        } else if (received < 0) {
            link_fail(link, "%s", error->message);
        } else {
            link->handlers->frame(link->owner, link, &frame);
        }
    }
}

static void on_allocate(uv_handle_t *handle, size_t suggested G_GNUC_UNUSED, uv_buf_t *buffer)
{
    Link *link = handle->data;

    buffer->base = (char *)tls_input_space(link->tls, &buffer->len);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer G_GNUC_UNUSED)
{
    Link *link = stream->data;

    if (size < 0) {
        link_broke(link, (int)size);
        return;
    }
    tls_input_added(link->tls, size);
    deliver_frames(link);
}

static void start_reading(Link *link)
{
    int status = uv_read_start(stream_of(link), on_allocate, on_read);

    if (status < 0) {
        link_broke(link, status);
    }
}

static Link *find_resumable(const Links *links)
{
    for (const GList *item = links->paused.head; item; item = item->next) {
        if (!must_pause(item->data)) {
            return item->data;
        }
    }
    return NULL;
}

bool links_can_resume(const Links *links)
{
    return find_resumable(links) != NULL;
}

void links_resume(Links *links)
{
    for (Link *link; (link = find_resumable(links));) {
        g_queue_remove(&links->paused, link);
        link->paused = false;
        start_reading(link);
        deliver_frames(link);
    }
}

static Link *link_new(Links *links, Tls *tls, const LinkHandlers *handlers, void *owner)
{
    Link *link = g_new0(Link, 1);

    link->links = links;
    link->tls = tls;
    link_set_handlers(link, handlers, owner);
    link->handshake_deadline_ms = clock_deadline(HANDSHAKE_MS);
    link->in_all.data = link;
    g_queue_push_tail_link(&links->all, &link->in_all);
    uv_tcp_init(links->loop, &link->socket);
    link->socket.data = link;
    return link;
}

static void link_start(Link *link)
{
    g_autoptr(GError) error = NULL;

    uv_tcp_nodelay(&link->socket, true);
    uv_tcp_keepalive(&link->socket, true, KEEPALIVE_S);
    if (tls_handshake(link->tls, &error) < 0) {
        link_fail(link, "%s", error->message);
        return;
    }
    flush_later(link);
    start_reading(link);
}

static void on_connection(uv_stream_t *listener, int status)
{
    Links *links = listener->data;
    struct sockaddr_storage peer;
    int peer_bytes = sizeof peer;

    if (status < 0) {
        log_warning("cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    Link *link = link_new(links, tls_new_server(links->config), links->handlers, links->owner);
    if (uv_accept(listener, stream_of(link)) < 0 ||
        uv_tcp_getpeername(&link->socket, (struct sockaddr *)&peer, &peer_bytes) < 0) {
        link_close(link);
        return;
    }
    link->serial = ++links->accepted;
    address_from_socket(&peer, &link->address);
    link->label = address_to_text(&link->address);
    if (links->all.length > MAX_LINKS) {
        link_fail(link, "there are %d connections already", MAX_LINKS);
        return;
    }
    link_start(link);
}

static void on_connected(uv_connect_t *request, int status)
{
    Link *link = request->data;

    g_free(request);
    if (status < 0) {
        link_broke(link, status);
    } else if (!link->closed) {
        unsigned timeout_ms = PEER_UNACKNOWLEDGED_MS;
        uv_os_fd_t fd;
        uv_fileno((uv_handle_t *)&link->socket, &fd);
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
        link_start(link);
    }
}

static void resolve(uv_work_t *work)
{
    Resolution *resolution = work->data;

    address_resolve(&resolution->address, &resolution->result, &resolution->error);
}

static void on_resolved(uv_work_t *work, int status G_GNUC_UNUSED)
{
    g_autofree Resolution *resolution = work->data;
    g_autoptr(GError) error = resolution->error;
    Link *link = resolution->link;

    link->resolving = false;
    if (link->closed) {
        uv_close((uv_handle_t *)&link->socket, on_closed);
        return;
    }
    if (error) {
        link_fail(link, "%s", error->message);
        return;
    }
    uv_connect_t *request = g_new0(uv_connect_t, 1);
    request->data = link;
    int started = uv_tcp_connect(request, &link->socket, (struct sockaddr *)&resolution->result,
                                 on_connected);
    if (started < 0) {
        on_connected(request, started);
    }
}

Link *link_connect(Links *links, const Address *address, const LinkHandlers *handlers, void *owner)
{
    Link *link = link_new(links, tls_new_client(links->config, NULL), handlers, owner);
    Resolution *resolution = g_new0(Resolution, 1);

    link->outgoing = true;
    link->resolving = true;
    link->address = *address;
    link->label = address_to_text(address);
    *resolution = (Resolution){.work.data = resolution, .link = link, .address = *address};
    uv_queue_work(links->loop, &resolution->work, resolve, on_resolved);
    return link;
}

Links *links_new(uv_loop_t *loop, const Config *config, int listen_fd, const LinkHandlers *handlers,
                 void *owner)
{
    Links *links = g_new0(Links, 1);

    *links = (Links){.loop = loop, .config = config, .handlers = handlers, .owner = owner};
    uv_tcp_init(loop, &links->listener);
    links->listener.data = links;
    bool listening = uv_tcp_open(&links->listener, listen_fd) == 0 &&
                     uv_listen((uv_stream_t *)&links->listener, LISTEN_BACKLOG, on_connection) == 0;
    g_assert(listening); /* The socket is bound and listens already. */
    return links;
}

void links_close(Links *links)
{
    uv_close((uv_handle_t *)&links->listener, NULL);
    for (const GList *item = links->all.head; item; item = item->next) {
        link_close(item->data);
    }
}

void links_free(Links *links)
{
    g_assert(links->all.length == 0);
    g_free(links);
}

void links_tick(Links *links, uint64_t now_ms)
{
    for (const GList *item = links->all.head; item; item = item->next) {
        Link *link = item->data;
        if (!link->greeted && now_ms >= link->handshake_deadline_ms) {
            link_fail(link, "no TLS handshake within %d s", HANDSHAKE_MS / 1000);
        }
    }
}

void link_set_handlers(Link *link, const LinkHandlers *handlers, void *owner)
{
    link->handlers = handlers;
    link->owner = owner;
}

bool link_is_ready(const Link *link)
{
    return link->greeted && !link->closed;
}

const Identity *link_peer(const Link *link)
{
    return tls_peer(link->tls);
}

const Address *link_address(const Link *link)
{
    return &link->address;
}

uint64_t link_serial(const Link *link)
{
    return link->serial;
}

uint64_t links_accepted(const Links *links)
{
    return links->accepted;
}

const char *link_label(const Link *link)
{
    return link->label;
}

void link_request_begin(Link *link, size_t size_bytes)
{
    link->requests++;
    link->request_bytes += size_bytes;
}

void link_request_end(Link *link, size_t size_bytes)
{
    link->requests--;
    link->request_bytes -= size_bytes;
}
