/* peers.c - one outgoing link for each address that consensus writes to. */
#include "namenode/peers.h"

#include "common/log.h"
#include "proto/types.pb-c.h"

#define RECONNECT_MS 100

typedef struct {
    char *address;
    char *identity;
    Link *link;
    GBytes *latest; /* The last message sent while connecting: a lost vote costs an election. */
    uint64_t next_attempt_ms;
    bool reported_lost;
} Peer;

struct Peers {
    Links *links;
    GHashTable *by_address;
};

static void peer_free(void *data)
{
    Peer *peer = data;

    g_bytes_unref(peer->latest);
    g_free(peer->address);
    g_free(peer->identity);
    g_free(peer);
}

Peers *peers_new(Links *links)
{
    Peers *peers = g_new(Peers, 1);

    peers->links = links;
    peers->by_address = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, peer_free);
    return peers;
}

void peers_free(Peers *peers)
{
    g_hash_table_unref(peers->by_address);
    g_free(peers);
}

static void write_message(Peer *peer, const void *message, size_t size)
{
    link_send(peer->link, &(Frame){.op = ASH__OP__OP_RAFT}, NULL, message, size);
    link_flush(peer->link);
}

static void on_ready(void *owner, Link *link)
{
    Peer *peer = owner;
    g_autoptr(GBytes) latest = g_steal_pointer(&peer->latest);

    log_info("connected to NameNode %s", link_label(link));
    peer->reported_lost = false;
    g_free(peer->identity);
    peer->identity = g_strdup(link_peer(link)->name);
    write_message(peer, g_bytes_get_data(latest, NULL), g_bytes_get_size(latest));
}

static void on_frame(void *owner G_GNUC_UNUSED, Link *link, const Frame *frame)
{
    link_fail(link, "it sent operation %u, where nothing is expected", frame->op);
}

static void on_closed(void *owner, Link *link, const char *reason)
{
    Peer *peer = owner;

    if (reason && !peer->reported_lost) {
        log_warning("cannot reach NameNode %s: %s", link_label(link), reason);
        peer->reported_lost = true;
    }
    peer->link = NULL;
}

static const LinkHandlers handlers = {.ready = on_ready, .frame = on_frame, .closed = on_closed};

void peers_send(Peers *peers, const char *address, const void *message, size_t size,
                uint64_t now_ms)
{
    Peer *peer = g_hash_table_lookup(peers->by_address, address);
    Address parsed;

    if (!peer) {
        peer = g_new0(Peer, 1);
        peer->address = g_strdup(address);
        g_hash_table_insert(peers->by_address, peer->address, peer);
    }
    if (peer->link && link_is_ready(peer->link)) {
        if (!link_is_congested(peer->link)) {
            write_message(peer, message, size);
        }
        return;
    }
    g_bytes_unref(peer->latest);
    peer->latest = g_bytes_new(message, size);
    if (!peer->link && now_ms >= peer->next_attempt_ms &&
        address_parse(address, NAMENODE_PORT, &parsed, NULL) == 0) {
        peer->next_attempt_ms = now_ms + RECONNECT_MS;
        peer->link = link_connect(peers->links, &parsed, &handlers, peer);
    }
}

const char *peers_name(const Peers *peers, const char *address)
{
    const Peer *peer = g_hash_table_lookup(peers->by_address, address);

    return peer ? peer->identity : NULL;
}
