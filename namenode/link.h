/* link.h - authenticated connections on the event loop.
 *
 * Sending only queues; links_flush() gives each link one write. A link stops reading while too much
 * of its output or too many of its requests are outstanding, so a peer cannot make the NameNode
 * buffer without bound. A link that breaks the protocol is closed with one line in the log.
 *
 * Ownership: a Link is valid until its `closed` handler returns.
 * Threading: event-loop thread only. */
#pragma once

#include "proto/frame.h"
#include "proto/pki.h"

#include <stdbool.h>
#include <uv.h>

typedef struct Link Link;
typedef struct Links Links;

typedef struct {
    /* The handshake of an outgoing link is done. */
    void (*ready)(void *owner, Link *link);
    /* The frame is valid during the call. */
    void (*frame)(void *owner, Link *link, const Frame *frame);
    /* Optional. Called from the loop, never from within a call on the link. `reason` is NULL if
     * the link was closed without a fault. */
    void (*closed)(void *owner, Link *link, const char *reason);
} LinkHandlers;

/* Takes over the listening socket. Accepted links get these handlers and this owner. */
Links *links_new(uv_loop_t *loop, const Config *config, int listen_fd, const LinkHandlers *handlers,
                 void *owner);

/* Closes everything. Run the loop until it is empty, then call links_free(). */
void links_close(Links *links);
void links_free(Links *links);

void links_flush(Links *links);

/* Delivers the frames of links that had stopped reading and may go on. */
void links_resume(Links *links);
bool links_can_resume(const Links *links);

/* Closes links that are slow to shake hands. */
void links_tick(Links *links, uint64_t now_ms);

/* Connects to another node in the background. Nothing can be sent until link_is_ready(). */
Link *link_connect(Links *links, const Address *address, const LinkHandlers *handlers, void *owner);

/* Passes the link's further events to someone else. */
void link_set_handlers(Link *link, const LinkHandlers *handlers, void *owner);

/* The handshake is done and the link is not closed. */
bool link_is_ready(const Link *link);
const Identity *link_peer(const Link *link);
const Address *link_address(const Link *link);

/* Accepted links are numbered from 1, in order. links_accepted() is the highest number so far. */
uint64_t link_serial(const Link *link);
uint64_t links_accepted(const Links *links);

/* "NAME at HOST:PORT", for the log. */
const char *link_label(const Link *link);

/* As tls_send(), with at most one piece of data. Does nothing unless the link is ready.
 * Returns 0 or -EMSGSIZE. */
int link_send(Link *link, const Frame *frame, const ProtobufCMessage *message, const void *data,
              size_t data_bytes);
void link_flush(Link *link);

/* Answers a request with a Failure. link_reject() then fails the link for the same reason. */
void link_refuse(Link *link, const Frame *request, int status, const char *text);
void link_reject(Link *link, const Frame *request, int status, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Whether so much output waits that the sender should hold back. */
bool link_is_congested(const Link *link);

/* Bracket a request that is kept in memory until it is answered. */
void link_request_begin(Link *link, size_t size_bytes);
void link_request_end(Link *link, size_t size_bytes);

/* Writes what the socket takes at once, and closes. Any number of times. */
void link_close(Link *link);

/* The same, and the owner hears no more of it. */
void link_abandon(Link *link);

/* link_close() for a fault, which is logged if the other end opened the link. */
void link_fail(Link *link, const char *format, ...) G_GNUC_PRINTF(2, 3);
