/* caller.h - one accepted connection, and what its requests share. Its own thread only. */
#pragma once

#include "datanode/parts.h"

typedef struct {
    const Parts *parts;
    Conn *conn;
    Terms terms;     /* As of the present request. */
    Arena *arena;    /* Reset after each request. */
    uint8_t *buffer; /* Private. */
    size_t buffer_bytes;
} Caller;

/* conn_receive(), closing any descriptor that comes with the frame. */
int caller_receive(Caller *caller, Frame *frame, uint64_t deadline_ms);

/* Room for one payload, valid until the next call. */
uint8_t *caller_buffer(Caller *caller, size_t size);
void caller_drop_buffer(Caller *caller);

/* Whether payloads go outside TLS. */
bool caller_is_raw(const Caller *caller);

/* By when the caller must have sent or taken what it has begun. */
uint64_t caller_deadline(const Caller *caller);

/* The request's message in the arena, or NULL with EPROTO. */
void *caller_unpack(Caller *caller, const Frame *request,
                    const ProtobufCMessageDescriptor *descriptor, GError **error);

/* Checks a token against whatever range it claims, which is returned in *grant. */
int caller_check_claim(Caller *caller, ProtobufCBinaryData token, enum token_mode mode,
                       uint64_t block_id, TokenGrant *grant, GError **error);

/* Answers with a Failure. Returns as conn_send() does. */
int caller_refuse(Caller *caller, const Frame *request, const GError *error, uint32_t failed_node,
                  uint64_t block_id);
