/* conn.h - a blocking, authenticated connection that carries frames.
 *
 * Threading: one thread at a time receives, while any number send; frames never interleave.
 * Deadlines are absolute (clock.h). Nothing here raises SIGPIPE or returns EINTR.
 * Errors: -ETIMEDOUT; -ECONNRESET if the peer has gone; -ESHUTDOWN after conn_shutdown(); those
 * of tls.h for a peer that breaks the protocol. Unless a call says otherwise, an error breaks the
 * connection: it wakes every other call, and all later ones fail alike. Frames that a peer sent
 * before it went can still be received.
 * Ownership: the Config must outlive the Conn. */
#pragma once

#include "common/address.h"
#include "common/clock.h"
#include "proto/frame.h"
#include "proto/pki.h"
#include "proto/socket.h"

#include <stdbool.h>
#include <sys/uio.h>

typedef struct Conn Conn;

/* Waits for a caller. Returns 0, -ESHUTDOWN once another thread has called
 * shutdown(listen_fd, SHUT_RDWR), or another -errno such as -EMFILE. Call conn_handshake() next,
 * in the connection's own thread, so that a silent caller holds up nobody else. */
int conn_accept(int listen_fd, const Config *config, Conn **conn);
int conn_handshake(Conn *conn, uint64_t deadline_ms, GError **error);

/* Connect and shake hands. The server must be a node, named expected_name unless that is NULL.
 * local_host, if not NULL, is the address to connect from. The error names the address; its code
 * is EACCES if a certificate is refused. */
Conn *conn_connect(const Config *config, const Address *address, const char *expected_name,
                   const char *local_host, uint64_t deadline_ms, GError **error);
Conn *conn_connect_unix(const Config *config, const char *name, const char *expected_name,
                        uint64_t deadline_ms, GError **error);

/* Breaks the connection and wakes every call on it. Any thread, any number of times. */
void conn_shutdown(Conn *conn);

/* No other call may be in progress. */
void conn_free(Conn *conn);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Conn, conn_free)

const Identity *conn_peer(const Conn *conn);        /* NULL before the handshake. */
const Address *conn_peer_address(const Conn *conn); /* Host "local" on a Unix socket. */
bool conn_is_unix(const Conn *conn);

/* Why the connection broke, for a log line, or NULL if it has not. Valid until conn_free(). */
const char *conn_failure(Conn *conn);

/* Whether frames with FRAME_RAW are accepted: by default only on a Unix socket. Any thread. */
void conn_allow_raw(Conn *conn, bool allow);

/* Sends the op, flags, status and id of `frame`; then `message`, or if that is NULL the frame's
 * packed message, which may be empty; then the data. Set FRAME_RAW to send the data unencrypted,
 * and FRAME_DESCRIPTOR to pass a copy of frame->fd. Returns 0 once the kernel has every byte.
 * -EMSGSIZE sends nothing and leaves the connection usable. */
int conn_send(Conn *conn, const Frame *frame, const ProtobufCMessage *message,
              const struct iovec *data, int data_count, uint64_t deadline_ms);

/* Like conn_send() with FRAME_RAW, where the data is a range of a file, which is not copied, and
 * then the one buffer `trailer`, if that is not NULL. A file that is too short is -EIO. Unlike
 * the other calls it needs SIGPIPE to be ignored, as program_init() arranges. */
int conn_send_file(Conn *conn, const Frame *frame, int fd, off_t offset, size_t size,
                   const struct iovec *trailer, uint64_t deadline_ms);

/* Receives a header and message, skipping any data left unread from the frame before. The message
 * stays valid until the next conn_receive(). frame->fd is -1 or the caller's to close.
 * -ETIMEDOUT loses nothing and leaves the connection usable; a deadline of 0 never waits. */
int conn_receive(Conn *conn, Frame *frame, uint64_t deadline_ms);

/* Fill the buffers with the next bytes of that frame's data, which may be taken in several
 * calls. Asking for more than is left is -EPROTO. */
int conn_receive_data(Conn *conn, void *buffer, size_t size, uint64_t deadline_ms);
int conn_receive_datav(Conn *conn, const struct iovec *parts, int count, uint64_t deadline_ms);

/* Whether more bytes, or the end of the stream, have arrived already. Receiving thread only.
 * On an idle pooled connection, true means that the peer has closed it. */
bool conn_has_input(Conn *conn);

/* The socket, only to poll() several connections for input once conn_has_input() is false. */
int conn_fd(const Conn *conn);
