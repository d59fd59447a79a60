/* reply.h - sets a request's answer, which is sent once the request has been read.
 * Those that cannot fail return 0, for a handler to return. */
#pragma once

#include "gateway/request.h"

#include <jansson.h>

int reply_empty(Request *request, unsigned status);

/* 200. Takes the reference. */
int reply_json(Request *request, json_t *body);
int reply_boolean(Request *request, bool value);

/* A RemoteException for -errno, in the words of request->error if that is set. */
void reply_failure(Request *request, int result);

/* Fills the buffer from a position in the body. Returns a count above 0, or -errno. */
typedef ssize_t (*ReplyReader)(Request *request, uint64_t position, char *buffer, size_t size);

/* 200, with bytes that are read as the client takes them. A failure cuts the connection. */
int reply_bytes(Request *request, uint64_t size, ReplyReader read);

/* Appends the next piece of a body. Returns 1 if more follows, 0 at the end, or -errno. */
typedef int (*ReplyWriter)(Request *request, GString *piece);

/* 200, with JSON that is too large to hold or too slow to wait for. A failure of the first piece is
 * returned, and a later one cuts the connection. */
int reply_in_pieces(Request *request, ReplyWriter write);

/* Appends the value's text, and drops the reference. */
void reply_append_json(GString *piece, json_t *value);

/* Any bytes as a JSON string: what is not UTF-8 becomes U+FFFD. */
json_t *reply_text(const char *text);
