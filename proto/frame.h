/* frame.h - the unit of every conversation: a header, a protobuf message, then bulk data.
 *
 *     offset  0  u32  magic "ASHL"        8  i32  status           20  u32  message_bytes
 *             4  u8   wire version       12  u64  id               24  u32  data_bytes
 *             5  u8   flags
 *             6  u16  op                 All little-endian.
 *
 * The header and the message always travel inside TLS. Threading: any thread. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#define FRAME_VERSION 1
#define FRAME_HEADER_BYTES 28
#define FRAME_MAX_MESSAGE_BYTES (8u << 20)
#define FRAME_MAX_DATA_BYTES ((4u << 20) + (64u << 10)) /* 4 MiB, and room for its checksums. */

enum frame_flags {
    FRAME_REPLY = 1 << 0,
    FRAME_RAW = 1 << 1,        /* The data follows outside TLS. */
    FRAME_DESCRIPTOR = 1 << 2, /* `fd` travels with the frame; Unix sockets only. */
};

typedef struct {
    uint16_t op;    /* An Ash__Op. */
    uint8_t flags;  /* enum frame_flags. */
    int32_t status; /* 0, a positive Linux errno, or an Ash__Status (1000 and up). */
    uint64_t id;    /* Chosen by the requester, repeated in the reply. */
    uint32_t message_bytes;
    uint32_t data_bytes;
    const uint8_t *message; /* Packed. */
    const uint8_t *data;    /* Set by tls_receive() only. */
    int fd;                 /* Meaningful only with FRAME_DESCRIPTOR. */
} Frame;

void frame_encode_header(const Frame *frame, uint8_t header[FRAME_HEADER_BYTES]);

/* Fills *frame, with NULL pointers and fd -1. Returns 0, -EPROTO if malformed, -EMSGSIZE if
 * oversized, or -EPROTONOSUPPORT for a newer version. */
int frame_decode_header(const uint8_t header[FRAME_HEADER_BYTES], Frame *frame, GError **error);

/* The packed form of any message. The caller unrefs it. */
GBytes *frame_pack(const ProtobufCMessage *message);

/* The frame's message, or NULL if it is malformed. With a NULL allocator, free it with
 * protobuf_c_message_free_unpacked(); see also arena_allocator(). */
void *frame_unpack(const Frame *frame, const ProtobufCMessageDescriptor *descriptor,
                   ProtobufCAllocator *allocator);
