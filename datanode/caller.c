#include "datanode/caller.h"

#include "common/error.h"
#include "common/files.h"

int caller_receive(Caller *caller, Frame *frame, uint64_t deadline_ms)
{
    int status = conn_receive(caller->conn, frame, deadline_ms);

    if (status == 0) {
        files_close(&frame->fd);
    }
    return status;
}

uint8_t *caller_buffer(Caller *caller, size_t size)
{
    if (size > caller->buffer_bytes) {
        caller_drop_buffer(caller);
        caller->buffer = g_aligned_alloc(1, chunk_ceil(size), CHUNK_BYTES);
        caller->buffer_bytes = chunk_ceil(size);
    }
    return caller->buffer;
}

void caller_drop_buffer(Caller *caller)
{
    g_clear_pointer(&caller->buffer, g_aligned_free);
    caller->buffer_bytes = 0;
}

bool caller_is_raw(const Caller *caller)
{
    return dialer_data_flags(caller->parts->dialer, caller->conn) != 0;
}

uint64_t caller_deadline(const Caller *caller)
{
    return clock_deadline(caller->terms.io_timeout_ms);
}

void *caller_unpack(Caller *caller, const Frame *request,
                    const ProtobufCMessageDescriptor *descriptor, GError **error)
{
    void *message = frame_unpack(request, descriptor, arena_allocator(caller->arena));

    if (!message) {
        error_set(error, EPROTO, "the %s request is malformed", descriptor->short_name);
    }
    return message;
}

int caller_check_claim(Caller *caller, ProtobufCBinaryData token, enum token_mode mode,
                       uint64_t block_id, TokenGrant *grant, GError **error)
{
    uint64_t expiry_ms;

    if (!token_peek(token.data, token.len, grant, &expiry_ms)) {
        return error_set(error, EACCES, "the token is malformed");
    }
    grant->mode = mode;
    grant->block_id = block_id;
    return gate_check(caller->parts->gate, token, grant, clock_now_ms(), error);
}

int caller_refuse(Caller *caller, const Frame *request, const GError *error, uint32_t failed_node,
                  uint64_t block_id)
{
    Frame reply = {
        .op = request->op, .flags = FRAME_REPLY, .status = error->code, .id = request->id};
    Ash__Failure failure = ASH__FAILURE__INIT;

    failure.text = error->message;
    failure.failed_node = failed_node;
    failure.block = block_id;
    return conn_send(caller->conn, &reply, &failure.base, NULL, 0, caller_deadline(caller));
}
