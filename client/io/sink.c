#include "client/io/sink.h"

#include "proto/datanode.pb-c.h"
#include "proto/replica.h"

#include <errno.h>

#define PACKET_CHUNKS (PAYLOAD_BEST_DATA_BYTES / CHUNK_BYTES)

typedef struct {
    uint32_t node;
    Conn *conn;
    unsigned owed; /* answers */
    uint64_t due_ms;
    uint64_t synced_bytes;
    uint64_t room_end;
} Link;

struct Sink {
    Pool *pool;
    uint64_t block;
    uint64_t limit_bytes;
    uint64_t patience_ms;
    uint64_t length;
    bool chained; /* nodes follow the one link */
    bool finished;
    size_t link_count;
    Link links[];
};

typedef struct {
    struct iovec parts[PACKET_CHUNKS + 1];
    int part_count;
    size_t data_bytes;
    uint8_t crcs[PACKET_CHUNKS * CHUNK_CRC_BYTES];
} Packet;

static int fault_set(Fault *fault, int code, uint32_t node, const char *text)
{
    *fault = (Fault){.code = code, .node = node};
    g_strlcpy(fault->text, text[0] != '\0' ? text : g_strerror(code), sizeof fault->text);
    return -code;
}

static int link_broke(const Sink *sink, const Link *link, int status, Fault *fault)
{
    fault_set(fault, -status, sink->chained ? 0 : link->node, "");
    fault->hung_up = status == -ECONNRESET;
    return status;
}

static int link_refused(const Link *link, const Frame *frame, Fault *fault)
{
    Ash__Failure *failure = frame_unpack(frame, &ash__failure__descriptor, NULL);

    if (failure == NULL) {
        return fault_set(fault, EPROTO, link->node, "");
    }
    int status =
        fault_set(fault, frame->status > 0 ? frame->status : EPROTO,
                  failure->failed_node != 0 ? failure->failed_node : link->node, failure->text);

    ash__failure__free_unpacked(failure, NULL);
    return status;
}

static int link_answered(const Sink *sink, Link *link, const Frame *frame, Fault *fault)
{
    Ash__WriteReply *reply = frame_unpack(frame, &ash__write_reply__descriptor, NULL);

    if (reply == NULL) {
        return fault_set(fault, EPROTO, link->node, "");
    }
    uint64_t synced_bytes = reply->synced_bytes;
    uint64_t room_bytes = chunk_floor(reply->room_bytes);

    ash__write_reply__free_unpacked(reply, NULL);
    if (link->owed == 0 || synced_bytes > sink->length) {
        return fault_set(fault, EPROTO, link->node, "it confirmed what was never sent");
    }
    link->owed--;
    link->due_ms = clock_deadline(sink->patience_ms);
    link->synced_bytes = MAX(link->synced_bytes, synced_bytes);
    /* The node may have taken anything up to the present length before it measured its room. To
     * assume less would cut blocks short; an earlier and lower figure is the more exact. */
    link->room_end = MIN(link->room_end, sink->length + MIN(room_bytes, sink->limit_bytes));
    return 0;
}

static int link_collect(const Sink *sink, Link *link, uint64_t deadline_ms, Fault *fault)
{
    int status;

    do {
        Frame frame;

        status = conn_receive(link->conn, &frame, link->owed > 0 ? deadline_ms : 0);
        if (status == -ETIMEDOUT && (link->owed == 0 || clock_now_ms() < link->due_ms)) {
            return 0;
        }
        if (status < 0) {
            return link_broke(sink, link, status, fault);
        }
        status = frame.status != 0 ? link_refused(link, &frame, fault)
                                   : link_answered(sink, link, &frame, fault);
    } while (status == 0 && link->owed > 0);
    return status;
}

int sink_collect(Sink *sink, uint64_t deadline_ms, Fault *fault)
{
    int status = 0;

    for (size_t i = 0; i < sink->link_count && status == 0; i++) {
        status = link_collect(sink, &sink->links[i], deadline_ms, fault);
    }
    return status;
}

static int send_write(Sink *sink, Ash__Write *write, Packet *packet, Fault *fault)
{
    write->block = sink->block;
    write->offset = sink->length;
    sink->length += packet->data_bytes;
    if (packet->data_bytes > 0) {
        packet->parts[packet->part_count++] =
            (struct iovec){packet->crcs, chunk_crc_bytes(packet->data_bytes)};
    }
    for (size_t i = 0; i < sink->link_count; i++) {
        Link *link = &sink->links[i];
        Frame frame = {.op = ASH__OP__OP_WRITE};

        if (packet->data_bytes > 0) {
            frame.flags = pool_data_flags(sink->pool, link->conn);
        }
        int status = conn_send(link->conn, &frame, &write->base, packet->parts, packet->part_count,
                               clock_deadline(sink->patience_ms));

        if (status < 0) {
            return link_broke(sink, link, status, fault);
        }
        if ((write->start != NULL || write->sync || write->finish) && link->owed++ == 0) {
            link->due_ms = clock_deadline(sink->patience_ms);
        }
    }
    packet->part_count = 0;
    packet->data_bytes = 0;
    return 0;
}

/* Returns how many of the bytes it had room for. */
static size_t packet_add(Packet *packet, uint8_t *data, size_t size)
{
    size_t taken = MIN(size, PAYLOAD_BEST_DATA_BYTES - packet->data_bytes);

    chunk_checksum(data, taken, packet->crcs + chunk_crc_bytes(packet->data_bytes));
    packet->parts[packet->part_count++] = (struct iovec){data, taken};
    packet->data_bytes += taken;
    return taken;
}

int sink_send(Sink *sink, const Shipment *shipment, Fault *fault)
{
    Ash__Write write = ASH__WRITE__INIT;
    Packet packet = {0};

    for (size_t i = 0; i < shipment->part_count; i++) {
        const struct iovec *part = &shipment->parts[i];

        for (size_t done = 0; done < part->iov_len;) {
            if (packet.data_bytes == PAYLOAD_BEST_DATA_BYTES &&
                send_write(sink, &write, &packet, fault) < 0) {
                return -fault->code;
            }
            done += packet_add(&packet, (uint8_t *)part->iov_base + done, part->iov_len - done);
        }
    }
    write.sync = shipment->sync;
    write.finish = shipment->finish;

    int status = send_write(sink, &write, &packet, fault);

    sink->finished = status == 0 && shipment->finish;
    return status;
}

static int connect_links(Sink *sink, const uint32_t *nodes, size_t count, Fault *fault)
{
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GError) error = NULL;
        Conn *conn = pool_connect(sink->pool, nodes[i], clock_deadline(sink->patience_ms), &error);

        if (conn == NULL) {
            return fault_set(fault, error->code, nodes[i], error->message);
        }
        sink->links[sink->link_count++] =
            (Link){.node = nodes[i], .conn = conn, .room_end = sink->limit_bytes};
    }
    return 0;
}

static int start_replicas(Sink *sink, const Ash__Allocation *allocation, const Order *order,
                          Fault *fault)
{
    Ash__Node *forward[SETTINGS_MAX_REPLICATION];
    Ash__WriteStart start = ASH__WRITE_START__INIT;
    Ash__Write write = ASH__WRITE__INIT;
    Packet empty = {0};

    start.token = allocation->token;
    start.patience_ms = (uint32_t)MIN(sink->patience_ms, UINT32_MAX);
    start.least_bytes = order->least_bytes;
    start.owed_bytes = order->owed_bytes;
    start.pack = order->pack;
    start.forward = forward;
    for (size_t i = sink->link_count; i < allocation->n_nodes; i++) {
        const Ash__Node *node = pool_node(sink->pool, allocation->nodes[i]);

        if (node == NULL) {
            return fault_set(fault, EPROTO, allocation->nodes[i], "");
        }
        forward[start.n_forward++] = (Ash__Node *)node;
    }
    write.start = &start;

    int status = send_write(sink, &write, &empty, fault);

    /* Every answer is due by this deadline, so none is merely late. */
    return status < 0 ? status : sink_collect(sink, clock_deadline(sink->patience_ms), fault);
}

Sink *sink_open(Pool *pool, const Ash__Allocation *allocation, const Order *order, Fault *fault)
{
    if (allocation->n_nodes == 0 || allocation->n_nodes > SETTINGS_MAX_REPLICATION) {
        fault_set(fault, EPROTO, 0, "");
        return NULL;
    }
    size_t link_count = order->chain ? 1 : allocation->n_nodes;
    Sink *sink = g_malloc(sizeof(Sink) + link_count * sizeof(Link));

    *sink = (Sink){
        .pool = pool,
        .block = allocation->block,
        .limit_bytes = allocation->limit_bytes,
        .patience_ms = order->patience_ms,
        .chained = link_count < allocation->n_nodes,
    };
    if (connect_links(sink, allocation->nodes, link_count, fault) < 0 ||
        start_replicas(sink, allocation, order, fault) < 0) {
        sink_free(sink);
        return NULL;
    }
    return sink;
}

void sink_free(Sink *sink)
{
    for (size_t i = 0; i < sink->link_count; i++) {
        const Link *link = &sink->links[i];

        if (sink->finished && link->owed == 0) {
            pool_release(sink->pool, link->conn);
        } else {
            conn_free(link->conn);
        }
    }
    g_free(sink);
}

Progress sink_progress(const Sink *sink)
{
    Progress progress = {.synced_bytes = sink->length, .room_end = sink->limit_bytes};

    for (size_t i = 0; i < sink->link_count; i++) {
        const Link *link = &sink->links[i];

        progress.synced_bytes = MIN(progress.synced_bytes, link->synced_bytes);
        progress.room_end = MIN(progress.room_end, link->room_end);
        progress.awaited |= link->owed > 0;
    }
    return progress;
}

size_t sink_watch(const Sink *sink, struct pollfd *watched)
{
    for (size_t i = 0; i < sink->link_count; i++) {
        watched[i] = (struct pollfd){.fd = conn_fd(sink->links[i].conn), .events = POLLIN};
    }
    return sink->link_count;
}
