#include "datanode/fetch.h"

#include "common/error.h"
#include "proto/datanode.pb-c.h"

typedef struct {
    const Ash__Node *node;
    Conn *conn; /* For the reads sent ahead. */
    size_t outstanding;
    bool unreachable;
} Peer;

typedef struct {
    size_t location;
    uint64_t offset;
    size_t length;
    Peer *peer; /* NULL if nobody could be asked. */
} Ask;

struct Fetcher {
    const Parts *parts;
    const Ash__Copy *copy;
    uint64_t patience_ms;
    Peer *peers;    /* One for each of copy->nodes. */
    size_t *passed; /* For each location, how many of its first nodes have refused a read. */
    GError *fault;  /* The latest. */

    Ask asks[FETCH_WINDOW];
    size_t asked;
    size_t taken;

    uint8_t payload[PAYLOAD_BEST_DATA_BYTES / CHUNK_BYTES * (CHUNK_BYTES + CHUNK_CRC_BYTES)];
    uint8_t spare[PAYLOAD_BEST_DATA_BYTES / CHUNK_BYTES * (CHUNK_BYTES + CHUNK_CRC_BYTES)];
};

Fetcher *fetcher_new(const Parts *parts, const Ash__Copy *copy)
{
    Fetcher *fetcher = g_new0(Fetcher, 1);

    fetcher->parts = parts;
    fetcher->copy = copy;
    fetcher->patience_ms = gate_terms(parts->gate).stale_after_ms;
    fetcher->peers = g_new0(Peer, copy->n_nodes);
    fetcher->passed = g_new0(size_t, copy->n_locations);
    for (size_t i = 0; i < copy->n_nodes; i++) {
        fetcher->peers[i].node = copy->nodes[i];
    }
    return fetcher;
}

void fetcher_free(Fetcher *fetcher)
{
    for (size_t i = 0; i < fetcher->copy->n_nodes; i++) {
        const Peer *peer = &fetcher->peers[i];

        if (peer->conn && peer->outstanding == 0) {
            dialer_release(fetcher->parts->dialer, peer->conn);
        } else {
            conn_free(peer->conn);
        }
    }
    g_clear_error(&fetcher->fault);
    g_free(fetcher->passed);
    g_free(fetcher->peers);
    g_free(fetcher);
}

static GError **new_fault(Fetcher *fetcher)
{
    g_clear_error(&fetcher->fault);
    return &fetcher->fault;
}

static Peer *reachable_peer(Fetcher *fetcher, uint32_t node_id)
{
    for (size_t i = 0; i < fetcher->copy->n_nodes; i++) {
        if (fetcher->peers[i].node->id == node_id && !fetcher->peers[i].unreachable) {
            return &fetcher->peers[i];
        }
    }
    return NULL;
}

static void lose_peer(Peer *peer)
{
    peer->unreachable = true;
    g_clear_pointer(&peer->conn, conn_free);
}

static void note_broken(Fetcher *fetcher, Peer *peer, int status)
{
    error_set_errno(new_fault(fetcher), -status, "cannot read from %s", peer->node->name);
    lose_peer(peer);
}

/* Connects if *conn is NULL, and sends the read. */
static bool send_read(Fetcher *fetcher, Peer *peer, Conn **conn, const Ask *ask)
{
    const Ash__Location *location = fetcher->copy->locations[ask->location];
    uint64_t deadline_ms = clock_deadline(fetcher->patience_ms);
    Ash__Read read = ASH__READ__INIT;

    if (!*conn) {
        *conn = dialer_connect(fetcher->parts->dialer, peer->node, deadline_ms, new_fault(fetcher));
    }
    if (!*conn) {
        lose_peer(peer);
        return false;
    }
    read.block = location->block;
    read.offset = ask->offset;
    read.length = ask->length;
    read.token = location->token;
    int status =
        conn_send(*conn, &(Frame){.op = ASH__OP__OP_READ}, &read.base, NULL, 0, deadline_ms);
    if (status < 0) {
        note_broken(fetcher, peer, status);
    }
    return status == 0;
}

static bool receive_payload(Fetcher *fetcher, Peer *peer, Conn *conn, const Ask *ask,
                            uint8_t *payload)
{
    uint64_t deadline_ms = clock_deadline(fetcher->patience_ms);
    Frame reply;
    int status = conn_receive(conn, &reply, deadline_ms);

    if (status == 0 && reply.status > 0) {
        error_set_errno(new_fault(fetcher), reply.status, "%s refuses a read", peer->node->name);
        return false;
    }
    if (status == 0) {
        status = reply.data_bytes == payload_bytes(ask->length)
                     ? conn_receive_data(conn, payload, reply.data_bytes, deadline_ms)
                     : -EPROTO;
    }
    if (status < 0) {
        note_broken(fetcher, peer, status);
    }
    return status == 0;
}

void fetcher_ask(Fetcher *fetcher, size_t location, uint64_t offset, size_t length)
{
    const Ash__Location *place = fetcher->copy->locations[location];
    Ask *ask = &fetcher->asks[fetcher->asked++ % FETCH_WINDOW];

    g_assert(fetcher->asked - fetcher->taken <= FETCH_WINDOW && length <= PAYLOAD_BEST_DATA_BYTES);
    *ask = (Ask){location, offset, length, NULL};
    for (size_t i = fetcher->passed[location]; !ask->peer && i < place->n_nodes; i++) {
        Peer *peer = reachable_peer(fetcher, place->nodes[i]);

        if (peer && send_read(fetcher, peer, &peer->conn, ask)) {
            peer->outstanding++;
            ask->peer = peer;
        }
    }
}

static bool take_sent_ahead(Fetcher *fetcher, const Ask *ask)
{
    const Ash__Location *place = fetcher->copy->locations[ask->location];
    size_t *passed = &fetcher->passed[ask->location];
    Peer *peer = ask->peer;

    if (!peer || !peer->conn) {
        return false;
    }
    peer->outstanding--;
    if (receive_payload(fetcher, peer, peer->conn, ask, fetcher->payload)) {
        return true;
    }
    for (size_t i = *passed; i < place->n_nodes; i++) {
        *passed = place->nodes[i] == peer->node->id ? i + 1 : *passed;
    }
    return false;
}

/* On a connection of its own, since the peer's usual one has other reads outstanding. */
static bool read_spare(Fetcher *fetcher, Peer *peer, const Ask *ask)
{
    g_autoptr(Conn) conn = NULL;
    bool received = send_read(fetcher, peer, &conn, ask) &&
                    receive_payload(fetcher, peer, conn, ask, fetcher->spare);

    if (!peer->unreachable) {
        dialer_release(fetcher->parts->dialer, g_steal_pointer(&conn));
    }
    return received;
}

static bool chunk_is_good(const uint8_t *payload, size_t length, size_t at)
{
    return chunk_good_bytes(payload + at, CHUNK_BYTES, payload + length + chunk_crc_bytes(at)) > 0;
}

/* Replaces the payload's bad chunks by the spare's. Returns whether all are now good. */
static bool mend(Fetcher *fetcher, size_t length)
{
    bool whole = true;

    for (size_t at = 0; at < length; at += CHUNK_BYTES) {
        size_t crc_at = length + chunk_crc_bytes(at);

        if (!chunk_is_good(fetcher->payload, length, at)) {
            memcpy(fetcher->payload + at, fetcher->spare + at, CHUNK_BYTES);
            memcpy(fetcher->payload + crc_at, fetcher->spare + crc_at, CHUNK_CRC_BYTES);
            whole &= chunk_is_good(fetcher->payload, length, at);
        }
    }
    return whole;
}

const uint8_t *fetcher_take(Fetcher *fetcher, GError **error)
{
    const Ask *ask = &fetcher->asks[fetcher->taken++ % FETCH_WINDOW];
    const Ash__Location *place = fetcher->copy->locations[ask->location];
    uint8_t *payload = fetcher->payload;
    bool received = take_sent_ahead(fetcher, ask);

    if (!received) {
        /* The buffer holds earlier chunks, which pass their checks. Zeros do not. */
        memset(payload, 0, payload_bytes(ask->length));
    } else if (chunk_good_bytes(payload, ask->length, payload + ask->length) == ask->length) {
        return payload;
    } else {
        news_suspect(store_news(fetcher->parts->store), place->block);
    }
    for (size_t i = 0; i < place->n_nodes; i++) {
        Peer *peer = reachable_peer(fetcher, place->nodes[i]);

        if (peer && peer != ask->peer && read_spare(fetcher, peer, ask)) {
            received = true;
            if (mend(fetcher, ask->length)) {
                return payload;
            }
        }
    }
    if (!received && fetcher->fault) {
        g_propagate_error(error, g_steal_pointer(&fetcher->fault));
    } else {
        error_set(error, received ? EBADMSG : EHOSTUNREACH,
                  "no node within reach has block " BLOCK_ID_FORMAT " intact near byte %" PRIu64,
                  place->block, ask->offset);
    }
    return NULL;
}
