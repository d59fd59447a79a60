/* tls.h - mutual TLS 1.3 and framing for one connection, with no I/O of its own.
 *
 * An event loop drives it like this (threads use conn.h, which is built on it):
 *     on connect:   tls_handshake(), then flush
 *     on readable:  read into tls_input_space(), tls_input_added(),
 *                   tls_receive() until it returns 0 or fails, then flush
 *     to send:      tls_send(), then flush
 *     flush:        write tls_output() and call tls_output_sent(), or queue tls_take_output()
 * Errors are final. Flush once more before closing, so that the peer learns why.
 *
 * Threading: one thread until the handshake is done. After that one thread may use the input and
 * receive calls while another uses the send and output calls. Nothing here blocks. */
#pragma once

#include "proto/frame.h"
#include "proto/pki.h"

#include <stdbool.h>
#include <sys/uio.h>

typedef struct Tls Tls;

/* The config must outlive the Tls. A client accepts only a server whose role is node and, unless
 * expected_name is NULL, whose name is that. */
Tls *tls_new_client(const Config *config, const char *expected_name);
Tls *tls_new_server(const Config *config);
void tls_free(Tls *tls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tls, tls_free)

/* Declares, before the handshake, that this is a Unix socket. Both ends must agree, so nobody
 * can listen on a DataNode's socket name and relay to its TCP port to see the raw data. */
void tls_set_local(Tls *tls);

/* Whether frames with FRAME_RAW are accepted. They are not by default. Any thread. */
void tls_allow_raw(Tls *tls, bool allow);
bool tls_raw_allowed(const Tls *tls);

/* Advances the handshake. Returns 1 when it is done, 0 if it needs input, or -errno: -EACCES if
 * either end refuses the other's certificate, otherwise -EPROTO. */
int tls_handshake(Tls *tls, GError **error);

/* The verified peer, or NULL until the handshake is done. */
const Identity *tls_peer(const Tls *tls);

/* Room for bytes from the socket, never empty if the last receive call asked for input.
 * Follow each call with tls_input_added(), with 0 if nothing was read. */
uint8_t *tls_input_space(Tls *tls, size_t *size);
void tls_input_added(Tls *tls, size_t size);

/* Advances the handshake if need be, and takes the next whole frame, whose message and data stay
 * valid until the next receive call. Returns 1, 0 if it needs input, or -errno as
 * tls_handshake() and frame_decode_header() do. */
int tls_receive(Tls *tls, Frame *frame, GError **error);

/* Queues a frame; the handshake must be done. Uses the op, flags, status and id of `frame`. The
 * message is `message`, or if that is NULL the frame's packed message, which may be empty.
 * Returns 0, -EMSGSIZE (nothing is queued, and the connection stays usable), or -EPROTO. */
int tls_send(Tls *tls, const Frame *frame, const ProtobufCMessage *message,
             const struct iovec *data, int data_count);

/* The bytes waiting for the socket, valid until the next send, output or handshake call. The
 * caller bounds them, by not sending more while *size is large. */
const uint8_t *tls_output(Tls *tls, size_t *size);
void tls_output_sent(Tls *tls, size_t size);

/* All the waiting bytes, as the caller's own, or NULL if there are none. */
GBytes *tls_take_output(Tls *tls);

/* The rest streams a frame's data instead of holding it whole. */

/* Like tls_receive(), but stops before the data, all of which must be taken next. */
int tls_receive_head(Tls *tls, Frame *frame, GError **error);

/* How much of that data has not been taken yet. */
size_t tls_data_left(const Tls *tls);

/* Takes up to `size` bytes of the data. Returns how many, 0 if it needs input, or -errno. */
ssize_t tls_receive_data(Tls *tls, void *buffer, size_t size, GError **error);

/* Accounts for raw data that the caller read from the socket itself, with no input pending. */
void tls_data_bypassed(Tls *tls, size_t size);

/* Whether bytes have been added that no receive call has taken yet. */
bool tls_input_pending(Tls *tls);

/* tls_send() in steps: the head, exactly data_bytes of data, then the end. Raw data may instead
 * go straight to the socket, after tls_send_end() and behind the output. */
int tls_send_head(Tls *tls, const Frame *frame, const ProtobufCMessage *message, size_t data_bytes);
int tls_send_data(Tls *tls, const void *bytes, size_t size);
int tls_send_end(Tls *tls);
