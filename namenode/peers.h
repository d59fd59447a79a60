/* peers.h - connections that carry this NameNode's consensus messages to the others.
 * Each is one-way: a peer's messages arrive on the connection that it opened.
 * Threading: event-loop thread only. */
#pragma once

#include "namenode/link.h"

typedef struct Peers Peers;

Peers *peers_new(Links *links);

/* After the links have closed. */
void peers_free(Peers *peers);

/* Writes the message at once. Drops it if the peer is behind, or is not connected; it then starts
 * to connect. Consensus repeats whatever matters. */
void peers_send(Peers *peers, const char *address, const void *message, size_t size,
                uint64_t now_ms);

/* The name in the certificate last seen at that address, or NULL if it was never reached. */
const char *peers_name(const Peers *peers, const char *address);
