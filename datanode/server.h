/* server.h - listens on TCP and on the same-host socket, and gives each connection a thread. */
#pragma once

#include "datanode/tasks.h"

#define SERVER_MAX_CONNECTIONS 4096

typedef struct Server Server;

/* If address->port is 0 it becomes the port that was chosen. */
Server *server_start(const Parts *parts, Tasks *tasks, Address *address, GError **error);

/* Breaks every connection and waits for the threads. */
void server_stop(Server *server);
