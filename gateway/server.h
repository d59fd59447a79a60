/* server.h - HTTPS, with a thread for each connection. */
#pragma once

#include "gateway/gateway.h"

typedef struct MHD_Daemon Server;

/* Takes the listening socket. Connections beyond the limit are closed at once. */
Server *server_start(Gateway *gateway, int listen_fd, unsigned max_connections, GError **error);

/* Cuts every connection short, and waits for their threads. */
void server_stop(Server *server);
