#include "client/io/inlet.h"

#include "proto/datanode.pb-c.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A connection attempt cannot be interrupted, and does not depend on a slow disk. */
#define CONNECT_MAX_MS 2000

static int lost(const Inlet *inlet, int status, const char *reason)
{
    pool_shun(inlet->pool, inlet->node, reason != NULL ? reason : g_strerror(-status));
    return status == -ETIMEDOUT ? -ETIME : -ENOTCONN;
}

static ProtobufCBinaryData token_of(const Source *source)
{
    return (ProtobufCBinaryData){sizeof source->token, (uint8_t *)source->token};
}

static int send_request(Inlet *inlet, Ash__Op op, const ProtobufCMessage *message)
{
    const Frame frame = {.op = op};

    inlet->owed++;
    int status =
        conn_send(inlet->conn, &frame, message, NULL, 0, clock_deadline(inlet->patience_ms));

    return status < 0 ? lost(inlet, status, NULL) : 0;
}

static int await_answer(Inlet *inlet, Frame *frame)
{
    uint64_t asked_ms = clock_now_ms();
    uint64_t due_ms = asked_ms + inlet->patience_ms;
    int status;

    do {
        status = wait_check(inlet->wait);
        if (status < 0) {
            return status;
        }
        status = conn_receive(inlet->conn, frame, MIN(due_ms, clock_deadline(WAIT_POLL_MS)));
    } while (status == -ETIMEDOUT && clock_now_ms() < due_ms);
    if (status < 0) {
        return lost(inlet, status, NULL);
    }
    pool_answered(inlet->pool, inlet->node, clock_now_ms() - asked_ms);
    if (frame->status == 0) {
        return 0;
    }
    inlet->owed--;
    return frame->status > 0 ? -frame->status : -EPROTO;
}

/* Returns 0 without a handle if either end is out of descriptors: the connection still serves. */
static int open_descriptor(Inlet *inlet)
{
    Ash__OpenReplica request = ASH__OPEN_REPLICA__INIT;
    ReplicaHeader header;
    Frame frame;

    request.block = inlet->source->block;
    request.token = token_of(inlet->source);

    int status = send_request(inlet, ASH__OP__OP_OPEN_REPLICA, &request.base);

    if (status == 0) {
        status = await_answer(inlet, &frame);
    }
    if (status < 0) {
        return status == -EMFILE ? 0 : status;
    }
    inlet->owed--;
    if (frame.fd < 0) {
        return 0;
    }
    status = replica_read_header(frame.fd, request.block, &header);
    if (status < 0) {
        close(frame.fd);
        return status;
    }
    inlet->handle = handles_add(inlet->handles, frame.fd, &header, inlet->node, clock_now_ms());
    pool_release(inlet->pool, g_steal_pointer(&inlet->conn));
    return 0;
}

int inlet_open(Inlet *inlet)
{
    g_autoptr(GError) error = NULL;
    uint64_t now_ms = clock_now_ms();

    inlet->handle = handles_find(inlet->handles, inlet->source->block, inlet->node, now_ms);
    if (inlet->handle != NULL) {
        return 0;
    }
    inlet->conn = pool_connect(inlet->pool, inlet->node,
                               now_ms + MIN(inlet->patience_ms, CONNECT_MAX_MS), &error);
    if (inlet->conn == NULL) {
        return lost(inlet, -error->code, error->message);
    }
    return conn_is_unix(inlet->conn) && pool_is_trusted(inlet->pool) ? open_descriptor(inlet) : 0;
}

void inlet_close(Inlet *inlet)
{
    g_clear_pointer(&inlet->handle, handle_unref);
    if (inlet->conn != NULL && inlet->owed == 0) {
        pool_release(inlet->pool, g_steal_pointer(&inlet->conn));
    }
    g_clear_pointer(&inlet->conn, conn_free);
}

int inlet_ask(Inlet *inlet, const Source *source, uint64_t offset, size_t length)
{
    const Handle *handle = inlet->handle;
    Ash__Read request = ASH__READ__INIT;

    if (handle != NULL) {
        return -posix_fadvise(handle->fd, (off_t)replica_data_position(&handle->header, offset),
                              (off_t)length, POSIX_FADV_WILLNEED);
    }
    request.block = source->block;
    request.offset = offset;
    request.length = (uint32_t)length;
    request.token = token_of(source);
    return send_request(inlet, ASH__OP__OP_READ, &request.base);
}

int inlet_receive(Inlet *inlet, size_t length, uint8_t *data, uint8_t *crcs)
{
    const struct iovec parts[] = {{data, length}, {crcs, chunk_crc_bytes(length)}};
    Frame frame;
    int status = await_answer(inlet, &frame);

    if (status < 0) {
        return status;
    }
    if (frame.data_bytes != payload_bytes(length)) {
        return lost(inlet, -EPROTO, NULL);
    }
    status = conn_receive_datav(inlet->conn, parts, G_N_ELEMENTS(parts),
                                clock_deadline(inlet->patience_ms));
    if (status < 0) {
        return lost(inlet, status, NULL);
    }
    inlet->owed--;
    pool_count_read(inlet->pool, inlet->node, inlet->conn, length);
    return 0;
}

int inlet_read(Inlet *inlet, uint64_t offset, size_t length, uint8_t *data, uint8_t *crcs)
{
    if (inlet->handle != NULL) {
        pool_count_read(inlet->pool, inlet->node, NULL, length);
        return replica_read(inlet->handle->fd, &inlet->handle->header, offset, length, data, crcs);
    }
    int status = inlet_ask(inlet, inlet->source, offset, length);

    return status < 0 ? status : inlet_receive(inlet, length, data, crcs);
}
