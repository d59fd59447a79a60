/* server.h - one NameNode, from its first connection to its last checkpoint.
 * It meets the network only through link.h and shipping.h, and loop.h gives it its turns, so that
 * tests/sim can run it with none of them. Threading: event-loop thread only. */
#pragma once

#include "common/datadir.h"
#include "proto/namenodes.h"

#include <uv.h>

typedef struct {
    const Config *config;
    const DataDir *dir;
    Address address; /* As the other NameNodes know it. */
    Address listen;
} ServerOptions;

typedef struct Server Server;

/* Opens the log and the store. What the options point to must outlive the server. */
Server *server_open(const ServerOptions *options, GError **error);

/* Takes over the listening socket. */
void server_listen(Server *server, uv_loop_t *loop, int listen_fd);

/* Call it each time before the loop sleeps, and again by *wake_ms. False once the server has
 * stopped: run the loop until it is empty, and then close the server. */
bool server_turn(Server *server, uint64_t *wake_ms);

/* The NameNodes as its store has them; empty unless it is in touch with a leader. */
NameNodes server_namenodes(const Server *server);

/* Has it hand its leadership over, and stop within a few seconds. */
void server_wind_down(Server *server, const char *reason);

/* Writes nothing. Returns 0, or the failure that stopped the server. */
int server_close(Server *server, GError **error);
