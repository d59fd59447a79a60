#include "datanode/reads.h"

#include "common/error.h"
#include "proto/datanode.pb-c.h"

static int cannot_read(Tasks *tasks, uint64_t block_id, int status, GError **error)
{
    if (status == -EIO || status == -EBADMSG || status == -ERANGE) {
        tasks_suspect(tasks, block_id);
    }
    return error_set_errno(error, -status, "cannot read block " BLOCK_ID_FORMAT, block_id);
}

static int open_replica(Caller *caller, Tasks *tasks, uint64_t block_id, ReplicaFile *file,
                        GError **error)
{
    int status = store_open_replica(caller->parts->store, block_id, file);

    return status < 0 ? cannot_read(tasks, block_id, status, error) : 0;
}

/* Puts the payload in the caller's buffer; if it is to go raw, only the checksums. */
static int prepare_read(Caller *caller, Tasks *tasks, ReplicaFile *file, const Ash__Read *read,
                        bool raw, struct iovec *part, GError **error)
{
    TokenGrant wanted = {TOKEN_READ, read->block, read->offset, read->length};

    if (read->offset % CHUNK_BYTES != 0 || read->length % CHUNK_BYTES != 0 ||
        read->length > PAYLOAD_MAX_DATA_BYTES) {
        return error_set(error, EINVAL, "a read is of whole chunks, and of at most %u bytes",
                         PAYLOAD_MAX_DATA_BYTES);
    }
    int status = gate_check(caller->parts->gate, read->token, &wanted, clock_now_ms(), error);
    if (status < 0 || (status = open_replica(caller, tasks, read->block, file, error)) < 0) {
        return status;
    }
    if (read->offset > file->length_bytes || read->length > file->length_bytes - read->offset) {
        return error_set(error, ERANGE, "this replica of block " BLOCK_ID_FORMAT " is shorter",
                         read->block);
    }
    part->iov_len = raw ? chunk_crc_bytes(read->length) : payload_bytes(read->length);
    uint8_t *buffer = part->iov_base = caller_buffer(caller, part->iov_len);
    status = raw ? replica_read_crcs(file->fd, &file->header, read->offset, read->length, buffer)
                 : replica_read(file->fd, &file->header, read->offset, read->length, buffer,
                                buffer + read->length);
    return status < 0 ? cannot_read(tasks, read->block, status, error) : 0;
}

int reads_serve_read(Caller *caller, Tasks *tasks, ReplicaFile *file, const Frame *request)
{
    g_autoptr(GError) error = NULL;
    const Ash__Read *read = caller_unpack(caller, request, &ash__read__descriptor, &error);
    Frame reply = {.op = request->op, .flags = FRAME_REPLY, .id = request->id};
    bool raw = caller_is_raw(caller);
    struct iovec part;

    if (!read || prepare_read(caller, tasks, file, read, raw, &part, &error) < 0) {
        return caller_refuse(caller, request, error, 0, 0);
    }
    ReadCounts *counts = caller->parts->reads;
    *(conn_is_unix(caller->conn) ? &counts->local_bytes : &counts->remote_bytes) += read->length;
    if (!raw) {
        return conn_send(caller->conn, &reply, NULL, &part, 1, caller_deadline(caller));
    }
    reply.flags |= FRAME_RAW;
    int status = conn_send_file(caller->conn, &reply, file->fd,
                                (off_t)replica_data_position(&file->header, read->offset),
                                read->length, &part, caller_deadline(caller));
    return status < 0 ? cannot_read(tasks, read->block, status, NULL) : 0;
}

/* A descriptor reaches the whole block, and with it other users' files. */
static bool may_hold_descriptors(const Caller *caller)
{
    return conn_is_unix(caller->conn) && identity_is_trusted(conn_peer(caller->conn));
}

int reads_take_report(Caller *caller, const Frame *request)
{
    const Ash__ReportReads *report =
        caller_unpack(caller, request, &ash__report_reads__descriptor, NULL);

    if (report != NULL && may_hold_descriptors(caller)) {
        caller->parts->reads->local_bytes += report->bytes;
    }
    return report != NULL ? 0 : -EPROTO;
}

static int prepare_open(Caller *caller, Tasks *tasks, ReplicaFile *file,
                        const Ash__OpenReplica *open, GError **error)
{
    TokenGrant grant;

    if (!may_hold_descriptors(caller)) {
        return error_set(error, EPERM, "only a trusted identity on this host is passed a replica");
    }
    int status = caller_check_claim(caller, open->token, TOKEN_READ, open->block, &grant, error);
    return status < 0 ? status : open_replica(caller, tasks, open->block, file, error);
}

int reads_serve_open(Caller *caller, Tasks *tasks, ReplicaFile *file, const Frame *request)
{
    g_autoptr(GError) error = NULL;
    const Ash__OpenReplica *open =
        caller_unpack(caller, request, &ash__open_replica__descriptor, &error);

    if (!open || prepare_open(caller, tasks, file, open, &error) < 0) {
        return caller_refuse(caller, request, error, 0, 0);
    }
    Frame reply = {.op = request->op,
                   .flags = FRAME_REPLY | FRAME_DESCRIPTOR,
                   .id = request->id,
                   .fd = file->fd};
    return conn_send(caller->conn, &reply, NULL, NULL, 0, caller_deadline(caller));
}
