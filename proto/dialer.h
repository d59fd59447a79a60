/* dialer.h - connections to DataNodes, for clients and for other DataNodes.
 * A TLS handshake costs more than a small block, so idle connections are kept and used again.
 * Threading: any thread. Only dialer_connect() blocks. */
#pragma once

#include "proto/conn.h"
#include "proto/types.pb-c.h"

#define DIALER_IDLE_PER_NODE 8
#define DIALER_IDLE_MAX 128
#define DIALER_IDLE_MS 60000 /* A DataNode keeps its end for several times as long. */

typedef struct Dialer Dialer;

/* The name of a DataNode's same-host socket. The caller frees it. */
char *dialer_socket_name(const char *cluster_id, const char *node_name);

/* `config` must outlive the dialer. local_host, the address to connect from, may be NULL. */
Dialer *dialer_new(const Config *config, enum wire wire, const char *local_host);
void dialer_free(Dialer *dialer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dialer, dialer_free)

/* For when the cluster's setting changes. */
void dialer_set_wire(Dialer *dialer, enum wire wire);

/* An idle connection that is still alive, or a new one: over the same-host socket if there is one,
 * otherwise TCP. The peer has proved that it has the node's name. */
Conn *dialer_connect(Dialer *dialer, const Ash__Node *node, uint64_t deadline_ms, GError **error);

/* Takes back a connection with no request outstanding, no data unread and no block unfinished.
 * Any other is for conn_free(). */
void dialer_release(Dialer *dialer, Conn *conn);

/* The frame flags for a payload on this connection: FRAME_RAW or 0. */
uint8_t dialer_data_flags(const Dialer *dialer, const Conn *conn);
