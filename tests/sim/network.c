#include "tests/sim/network.h"

#include "common/clock.h"
#include "common/crc.h"
#include "proto/types.pb-c.h"

#include <inttypes.h>

enum {
    LATENCY_MS = 4,
    LATE_MS = 2000,
    RETRANSMIT_MS = 600,
    GIVE_UP_MS = 3000,
};

enum kind {
    PACKET_CONNECT,
    PACKET_ACCEPT,
    PACKET_FRAME,
    PACKET_END,
};

typedef struct {
    enum kind kind;
    uint64_t sent_ms;
    uint64_t due_ms;
    Frame frame;
    uint8_t bytes[];
} Packet;

struct Links {
    Host *host;
    const LinkHandlers *handlers;
    void *owner;
    GPtrArray *open;
    uint64_t accepted;
};

struct Link {
    Host *host;
    Link *other;
    const LinkHandlers *handlers;
    void *owner;
    Address address;
    uint64_t serial;
    GQueue unflushed;
    GQueue inbox;
    bool ready;
    bool closed;
    bool broken; /* Nothing more gets through. */
};

/* Both ends of each connection. They last until the world ends. */
static GSList *connections;

static Packet *packet_new(enum kind kind, size_t size)
{
    Packet *packet = g_malloc(sizeof *packet + size);

    *packet = (Packet){.kind = kind, .sent_ms = world.now_ms};
    return packet;
}

static void post(Link *to, Packet *packet, uint64_t delay_ms)
{
    packet->due_ms = world.now_ms + delay_ms;
    g_queue_push_tail(&to->inbox, packet);
    to->host->due_ms = MIN(to->host->due_ms, packet->due_ms);
}

static void transmit(const Link *from, Packet *packet)
{
    /* A delay matters most where one connection gives way to the next. */
    bool at_an_end = packet->kind == PACKET_END || packet->frame.op == ASH__OP__OP_HELLO;
    bool late = pick(1000) < world.late_permille * (at_an_end ? 25 : 1);

    if (from->broken || from->other->closed) {
        g_free(packet);
    } else {
        post(from->other, packet, pick(late ? LATE_MS : LATENCY_MS));
    }
}

static void break_end(Link *link, uint64_t delay_ms)
{
    if (!link->broken) {
        link->broken = true;
        for (unsigned lost = pick(link->inbox.length + 1); lost > 0; lost--) {
            g_free(g_queue_pop_tail(&link->inbox));
        }
        post(link, packet_new(PACKET_END, 0), delay_ms);
    }
}

static void break_connection(Link *link)
{
    break_end(link, pick(one_in(2) ? LATE_MS : LATENCY_MS));
    break_end(link->other, pick(one_in(2) ? LATE_MS : LATENCY_MS));
}

void network_break_one(Host *host)
{
    if (host->links && host->links->open->len > 0) {
        break_connection(host->links->open->pdata[pick(host->links->open->len)]);
    }
}

static void receive(Link *link, const Packet *packet)
{
    const Frame *frame = &packet->frame;

    switch (packet->kind) {
    case PACKET_CONNECT:
        link->serial = ++link->host->links->accepted;
        link->ready = true;
        link_set_handlers(link, link->host->links->handlers, link->host->links->owner);
        transmit(link, packet_new(PACKET_ACCEPT, 0));
        break;
    case PACKET_ACCEPT:
        link->ready = true;
        link->handlers->ready(link->owner, link);
        break;
    case PACKET_FRAME:
        world.digest =
            world.digest * 1000003 + world.now_ms + crc32c(frame->message, frame->message_bytes);
        link->handlers->frame(link->owner, link, frame);
        break;
    case PACKET_END:
        link_close(link);
    }
}

static void deliver_to(Link *link)
{
    bool cut = world.cut[link->other->host - world.hosts][link->host - world.hosts];

    for (Packet *packet; !link->closed && (packet = g_queue_peek_head(&link->inbox));) {
        if (packet->due_ms > world.now_ms) {
            link->host->due_ms = MIN(link->host->due_ms, packet->due_ms);
            return;
        }
        if (!cut || link->broken) {
            g_autofree Packet *arrived = g_queue_pop_head(&link->inbox);
            receive(link, arrived);
        } else if (world.now_ms > packet->sent_ms + GIVE_UP_MS && one_in(3)) {
            g_queue_clear_full(&link->inbox, g_free);
            break_connection(link);
        } else {
            packet->due_ms = world.now_ms + 1 + pick(RETRANSMIT_MS);
        }
    }
}

static void report_closed(Links *links)
{
    for (unsigned i = links->open->len; i-- > 0;) {
        Link *link = links->open->pdata[i];
        if (link->closed) {
            g_ptr_array_remove_index(links->open, i);
            if (link->handlers && link->handlers->closed) {
                link->handlers->closed(link->owner, link, NULL);
            }
        }
    }
}

void network_deliver(Host *host)
{
    GPtrArray *open = host->links->open;
    unsigned count = open->len;
    unsigned first = pick(count);

    for (unsigned i = 0; i < count; i++) {
        deliver_to(open->pdata[(first + i) % count]);
    }
    report_closed(host->links);
}

void network_unplug(Host *host, bool silently)
{
    for (unsigned i = 0; i < host->links->open->len; i++) {
        Link *link = host->links->open->pdata[i];
        link->closed = link->broken = true;
        break_end(link->other, pick(silently ? GIVE_UP_MS : LATENCY_MS));
    }
    report_closed(host->links);
}

static void connection_free(void *data)
{
    Link *ends = data;

    for (Link *link = ends; link < ends + 2; link++) {
        g_queue_clear_full(&link->unflushed, g_free);
        g_queue_clear_full(&link->inbox, g_free);
    }
    g_free(ends);
}

void network_clear(void)
{
    g_clear_slist(&connections, connection_free);
}

/* ---- link.h. */

Links *links_new(uv_loop_t *loop G_GNUC_UNUSED, const Config *config G_GNUC_UNUSED,
                 int listen_fd G_GNUC_UNUSED, const LinkHandlers *handlers, void *owner)
{
    Links *links = g_new(Links, 1);

    *links = (Links){world.current, handlers, owner, .open = g_ptr_array_new()};
    links->host->links = links;
    links->host->due_ms = world.now_ms;
    return links;
}

void links_close(Links *links)
{
    for (unsigned i = 0; i < links->open->len; i++) {
        link_close(links->open->pdata[i]);
    }
}

void links_free(Links *links)
{
    links->host->links = NULL;
    g_ptr_array_unref(links->open);
    g_free(links);
}

void links_flush(Links *links)
{
    for (unsigned i = 0; i < links->open->len; i++) {
        link_flush(links->open->pdata[i]);
    }
}

Link *link_connect(Links *links, const Address *address, const LinkHandlers *handlers, void *owner)
{
    Link *ends = g_new0(Link, 2);
    Host *remote = &world.hosts[address->host[strlen("nn")] - '0'];

    connections = g_slist_prepend(connections, ends);
    ends[0] = (Link){links->host, &ends[1], handlers, owner, .address = *address};
    ends[1] = (Link){.host = remote, .other = &ends[0], .closed = !remote->links};
    g_strlcpy(ends[1].address.host, links->host->identity.name, sizeof address->host);
    g_ptr_array_add(links->open, &ends[0]);
    if (remote->links) {
        g_ptr_array_add(remote->links->open, &ends[1]);
        transmit(&ends[0], packet_new(PACKET_CONNECT, 0));
    } else {
        break_end(&ends[0], pick(LATENCY_MS));
    }
    return &ends[0];
}

void link_set_handlers(Link *link, const LinkHandlers *handlers, void *owner)
{
    link->handlers = handlers;
    link->owner = owner;
}

bool link_is_ready(const Link *link)
{
    return link->ready && !link->closed;
}

const Identity *link_peer(const Link *link)
{
    return &link->other->host->identity;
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
    return link_peer(link)->name;
}

int link_send(Link *link, const Frame *frame, const ProtobufCMessage *message, const void *data,
              size_t data_bytes)
{
    if (!link_is_ready(link)) {
        return 0;
    }
    size_t message_bytes = message ? protobuf_c_message_get_packed_size(message) : 0;
    Packet *packet = packet_new(PACKET_FRAME, message_bytes + data_bytes);

    if (message) {
        protobuf_c_message_pack(message, packet->bytes);
    }
    if (data_bytes > 0) {
        memcpy(packet->bytes + message_bytes, data, data_bytes);
    }
    packet->frame = *frame;
    packet->frame.message = packet->bytes;
    packet->frame.message_bytes = message_bytes;
    packet->frame.data = packet->bytes + message_bytes;
    packet->frame.data_bytes = data_bytes;
    g_queue_push_tail(&link->unflushed, packet);
    if (frame->op != ASH__OP__OP_RAFT) {
        trace("to %s: %s%s %" PRIu64 ", status %d", link_label(link),
              frame->flags & FRAME_REPLY ? "reply to " : "",
              protobuf_c_enum_descriptor_get_value(&ash__op__descriptor, frame->op)->name,
              frame->id, frame->status);
    }
    return 0;
}

void link_flush(Link *link)
{
    for (Packet *packet; (packet = g_queue_pop_head(&link->unflushed));) {
        transmit(link, packet);
    }
}

void link_close(Link *link)
{
    if (!link->closed) {
        trace("closes a connection with %s", link_label(link));
        link_flush(link);
        transmit(link, packet_new(PACKET_END, 0));
        link->closed = true;
        link->host->due_ms = world.now_ms;
    }
}

void link_abandon(Link *link)
{
    link_close(link);
    link->handlers = NULL;
}

void link_fail(Link *link, const char *format, ...)
{
    trace("fails a connection with %s: %s", link_label(link), format);
    link_close(link);
}

void link_refuse(Link *link, const Frame *request, int status, const char *text G_GNUC_UNUSED)
{
    Frame reply = {.op = request->op, .flags = FRAME_REPLY, .status = status, .id = request->id};

    link_send(link, &reply, NULL, NULL, 0);
}

void link_reject(Link *link, const Frame *request G_GNUC_UNUSED, int status G_GNUC_UNUSED,
                 const char *format, ...)
{
    world_fail("%s keeps to the protocol, but is told: %s", link_label(link), format);
}

/* These links never have too much to carry, and need no handshake. */

bool link_is_congested(const Link *link G_GNUC_UNUSED)
{
    return false;
}

bool links_can_resume(const Links *links G_GNUC_UNUSED)
{
    return false;
}

void links_resume(Links *links G_GNUC_UNUSED)
{
}

void links_tick(Links *links G_GNUC_UNUSED, uint64_t now_ms G_GNUC_UNUSED)
{
}

void link_request_begin(Link *link G_GNUC_UNUSED, size_t size_bytes G_GNUC_UNUSED)
{
}

void link_request_end(Link *link G_GNUC_UNUSED, size_t size_bytes G_GNUC_UNUSED)
{
}
