#include "proto/frame.h"

#include "common/bytes.h"
#include "common/error.h"

#define MAGIC "ASHL"
#define KNOWN_FLAGS (FRAME_REPLY | FRAME_RAW | FRAME_DESCRIPTOR)

enum {
    AT_VERSION = 4,
    AT_FLAGS = 5,
    AT_OP = 6,
    AT_STATUS = 8,
    AT_ID = 12,
    AT_MESSAGE_BYTES = 20,
    AT_DATA_BYTES = 24,
};

void frame_encode_header(const Frame *frame, uint8_t header[FRAME_HEADER_BYTES])
{
    memcpy(header, MAGIC, AT_VERSION);
    header[AT_VERSION] = FRAME_VERSION;
    header[AT_FLAGS] = frame->flags;
    bytes_put_u16(header + AT_OP, frame->op);
    bytes_put_u32(header + AT_STATUS, frame->status);
    bytes_put_u64(header + AT_ID, frame->id);
    bytes_put_u32(header + AT_MESSAGE_BYTES, frame->message_bytes);
    bytes_put_u32(header + AT_DATA_BYTES, frame->data_bytes);
}

int frame_decode_header(const uint8_t header[FRAME_HEADER_BYTES], Frame *frame, GError **error)
{
    if (memcmp(header, MAGIC, AT_VERSION) != 0 || header[AT_VERSION] == 0) {
        return error_set(error, EPROTO, "malformed frame: the peer does not speak Ashlar");
    }
    if (header[AT_VERSION] > FRAME_VERSION) {
        return error_set(error, EPROTONOSUPPORT,
                         "the peer speaks wire version %u, newer than this program's %u; upgrade "
                         "Ashlar here",
                         header[AT_VERSION], FRAME_VERSION);
    }
    *frame = (Frame){
        .flags = header[AT_FLAGS],
        .op = bytes_get_u16(header + AT_OP),
        .status = (int32_t)bytes_get_u32(header + AT_STATUS),
        .id = bytes_get_u64(header + AT_ID),
        .message_bytes = bytes_get_u32(header + AT_MESSAGE_BYTES),
        .data_bytes = bytes_get_u32(header + AT_DATA_BYTES),
        .fd = -1,
    };
    if ((frame->flags & ~KNOWN_FLAGS) != 0 || frame->status < 0) {
        return error_set(error, EPROTO, "malformed frame: flags %#x, status %d", frame->flags,
                         frame->status);
    }
    if (frame->message_bytes > FRAME_MAX_MESSAGE_BYTES ||
        frame->data_bytes > FRAME_MAX_DATA_BYTES) {
        return error_set(error, EMSGSIZE,
                         "oversized frame: %u bytes of message and %u of data, where the limits "
                         "are %u and %u",
                         frame->message_bytes, frame->data_bytes, FRAME_MAX_MESSAGE_BYTES,
                         FRAME_MAX_DATA_BYTES);
    }
    return 0;
}

GBytes *frame_pack(const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *packed = g_malloc(MAX(size, 1));

    protobuf_c_message_pack(message, packed);
    return g_bytes_new_take(packed, size);
}

void *frame_unpack(const Frame *frame, const ProtobufCMessageDescriptor *descriptor,
                   ProtobufCAllocator *allocator)
{
    return protobuf_c_message_unpack(descriptor, allocator, frame->message_bytes, frame->message);
}
