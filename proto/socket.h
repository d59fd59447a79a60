/* socket.h - the sockets under conn.h. A Unix socket's name is in the abstract namespace and has
 * at most 107 bytes. Threading: any thread. */
#pragma once

#include "common/address.h"

/* Return a blocking, listening socket or -errno. Port 0 takes any free port, and
 * conn_listen_address() says which. */
int conn_listen(const Address *address, GError **error);
int conn_listen_unix(const char *name, GError **error);
void conn_listen_address(int listen_fd, Address *address);

/* Return a connected, non-blocking socket or -errno. The message gives only the reason. */
int socket_connect(const Address *address, const char *local_host, uint64_t deadline_ms,
                   GError **error);
int socket_connect_unix(const char *name, GError **error);

/* Returns a non-blocking socket, -ESHUTDOWN if the listener was shut down, or another -errno. */
int socket_accept(int listen_fd, struct sockaddr_storage *peer);

/* Waits for poll() events, an error or a hang-up. Returns 0, -ETIMEDOUT or another -errno. */
int socket_wait(int fd, short events, uint64_t deadline_ms);
