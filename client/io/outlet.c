#include "client/io/outlet.h"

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

struct Outlet {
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

static int link_broke(const Outlet *outlet, const Link *link, int status, Fault *fault)
{
    fault_set(fault, -status, outlet->chained ? 0 : link->node, "");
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

static int link_answered(const Outlet *outlet, Link *link, const Frame *frame, Fault *fault)
{
    Ash__WriteReply *reply = frame_unpack(frame, &ash__write_reply__descriptor, NULL);

    if (reply == NULL) {
        return fault_set(fault, EPROTO, link->node, "");
    }
    uint64_t synced_bytes = reply->synced_bytes;
    uint64_t room_bytes = chunk_floor(reply->room_bytes);

    ash__write_reply__free_unpacked(reply, NULL);
    if (link->owed == 0 || synced_bytes > outlet->length) {
        return fault_set(fault, EPROTO, link->node, "it confirmed what was never sent");
    }
    link->owed--;
    link->due_ms = clock_deadline(outlet->patience_ms);
    link->synced_bytes = MAX(link->synced_bytes, synced_bytes);
    /* The node may have taken anything up to the present length before it measured its room. To
     * assume less would cut blocks short; an earlier and lower figure is the more exact. */
    link->room_end = MIN(link->room_end, outlet->length + MIN(room_bytes, outlet->limit_bytes));
    return 0;
}

static int link_collect(const Outlet *outlet, Link *link, uint64_t deadline_ms, Fault *fault)
{
    int status;

    do {
        Frame frame;

        status = conn_receive(link->conn, &frame, link->owed > 0 ? deadline_ms : 0);
        if (status == -ETIMEDOUT && (link->owed == 0 || clock_now_ms() < link->due_ms)) {
            return 0;
        }
        if (status < 0) {
            return link_broke(outlet, link, status, fault);
        }
        status = frame.status != 0 ? link_refused(link, &frame, fault)
                                   : link_answered(outlet, link, &frame, fault);
    } while (status == 0 && link->owed > 0);
    return status;
}

int outlet_collect(Outlet *outlet, uint64_t deadline_ms, Fault *fault)
{
    int status = 0;

    for (size_t i = 0; i < outlet->link_count && status == 0; i++) {
        status = link_collect(outlet, &outlet->links[i], deadline_ms, fault);
    }
    return status;
}

static int send_write(Outlet *outlet, Ash__Write *write, Packet *packet, Fault *fault)
{
    write->block = outlet->block;
    write->offset = outlet->length;
    outlet->length += packet->data_bytes;
    if (packet->data_bytes > 0) {
        packet->parts[packet->part_count++] =
            (struct iovec){packet->crcs, chunk_crc_bytes(packet->data_bytes)};
    }
    for (size_t i = 0; i < outlet->link_count; i++) {
        Link *link = &outlet->links[i];
        Frame frame = {.op = ASH__OP__OP_WRITE};

        if (packet->data_bytes > 0) {
            frame.flags = pool_data_flags(outlet->pool, link->conn);
        }
        int status = conn_send(link->conn, &frame, &write->base, packet->parts, packet->part_count,
                               clock_deadline(outlet->patience_ms));

        if (status < 0) {
            return link_broke(outlet, link, status, fault);
        }
        if ((write->start != NULL || write->sync || write->finish) && link->owed++ == 0) {
            link->due_ms = clock_deadline(outlet->patience_ms);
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

int outlet_send(Outlet *outlet, const Shipment *shipment, Fault *fault)
{
    Ash__Write write = ASH__WRITE__INIT;
    Packet packet = {0};

    for (size_t i = 0; i < shipment->part_count; i++) {
        const struct iovec *part = &shipment->parts[i];

        for (size_t done = 0; done < part->iov_len;) {
            if (packet.data_bytes == PAYLOAD_BEST_DATA_BYTES &&
                send_write(outlet, &write, &packet, fault) < 0) {
                return -fault->code;
            }
            done += packet_add(&packet, (uint8_t *)part->iov_base + done, part->iov_len - done);
        }
    }
    write.sync = shipment->sync;
    write.finish = shipment->finish;

    int status = send_write(outlet, &write, &packet, fault);

    outlet->finished = status == 0 && shipment->finish;
    return status;
}

static int connect_links(Outlet *outlet, const uint32_t *nodes, size_t count, Fault *fault)
{
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GError) error = NULL;
        Conn *conn =
            pool_connect(outlet->pool, nodes[i], clock_deadline(outlet->patience_ms), &error);

        if (conn == NULL) {
            return fault_set(fault, error->code, nodes[i], error->message);
        }
        outlet->links[outlet->link_count++] =
            (Link){.node = nodes[i], .conn = conn, .room_end = outlet->limit_bytes};
    }
    return 0;
}

static int start_replicas(Outlet *outlet, const Ash__Allocation *allocation, Fault *fault)
{
    Ash__Node *forward[SETTINGS_MAX_REPLICATION];
    Ash__WriteStart start = ASH__WRITE_START__INIT;
    Ash__Write write = ASH__WRITE__INIT;
    Packet empty = {0};

    start.token = allocation->token;
    start.patience_ms = (uint32_t)MIN(outlet->patience_ms, UINT32_MAX);
    start.forward = forward;
    for (size_t i = outlet->link_count; i < allocation->n_nodes; i++) {
        const Ash__Node *node = pool_node(outlet->pool, allocation->nodes[i]);

        if (node == NULL) {
            return fault_set(fault, EPROTO, allocation->nodes[i], "");
        }
        forward[start.n_forward++] = (Ash__Node *)node;
    }
    write.start = &start;

    int status = send_write(outlet, &write, &empty, fault);

    /* Every answer is due by this deadline, so none is merely late. */
    return status < 0 ? status : outlet_collect(outlet, clock_deadline(outlet->patience_ms), fault);
}

Outlet *outlet_open(Pool *pool, const Ash__Allocation *allocation, bool chain, uint64_t patience_ms,
                    Fault *fault)
{
    if (allocation->n_nodes == 0 || allocation->n_nodes > SETTINGS_MAX_REPLICATION) {
        fault_set(fault, EPROTO, 0, "");
        return NULL;
    }
    size_t link_count = chain ? 1 : allocation->n_nodes;
    Outlet *outlet = g_malloc(sizeof(Outlet) + link_count * sizeof(Link));

    *outlet = (Outlet){
        .pool = pool,
        .block = allocation->block,
        .limit_bytes = allocation->limit_bytes,
        .patience_ms = patience_ms,
        .chained = link_count < allocation->n_nodes,
    };
    if (connect_links(outlet, allocation->nodes, link_count, fault) < 0 ||
        start_replicas(outlet, allocation, fault) < 0) {
        outlet_free(outlet);
        return NULL;
    }
    return outlet;
}

void outlet_free(Outlet *outlet)
{
    for (size_t i = 0; i < outlet->link_count; i++) {
        const Link *link = &outlet->links[i];

        if (outlet->finished && link->owed == 0) {
            pool_release(outlet->pool, link->conn);
        } else {
            conn_free(link->conn);
        }
    }
    g_free(outlet);
}

Progress outlet_progress(const Outlet *outlet)
{
    Progress progress = {.synced_bytes = outlet->length, .room_end = outlet->limit_bytes};

    for (size_t i = 0; i < outlet->link_count; i++) {
        const Link *link = &outlet->links[i];

        progress.synced_bytes = MIN(progress.synced_bytes, link->synced_bytes);
        progress.room_end = MIN(progress.room_end, link->room_end);
        progress.awaited |= link->owed > 0;
    }
    return progress;
}

size_t outlet_watch(const Outlet *outlet, struct pollfd *watched)
{
    for (size_t i = 0; i < outlet->link_count; i++) {
        watched[i] = (struct pollfd){.fd = conn_fd(outlet->links[i].conn), .events = POLLIN};
    }
    return outlet->link_count;
}
