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

/* A token may begin or end inside a chunk. That chunk can be read, but not the bytes beyond. */
static int check_read(Caller *caller, const Ash__Read *read, TokenGrant *grant, GError **error)
{
    if (read->offset % CHUNK_BYTES != 0 || read->length % CHUNK_BYTES != 0 ||
        read->length > PAYLOAD_MAX_DATA_BYTES) {
        return error_set(error, EINVAL, "a read is of whole chunks, and of at most %u bytes",
                         PAYLOAD_MAX_DATA_BYTES);
    }
    int status = caller_check_claim(caller, read->token, TOKEN_READ, read->block, grant, error);
    uint64_t end = chunk_ceil(grant->offset + grant->length);

    if (status == 0 && (read->offset < chunk_floor(grant->offset) || read->offset > end ||
                        read->length > end - read->offset)) {
        return error_set(error, EACCES, "the token does not cover that range");
    }
    return status;
}

static bool is_overhanging(const Ash__Read *read, const TokenGrant *grant)
{
    return read->length > 0 && (read->offset < grant->offset ||
                                read->offset + read->length > grant->offset + grant->length);
}

static void blank_overhang(const Ash__Read *read, const TokenGrant *grant, uint8_t *payload)
{
    uint8_t *crcs = payload + read->length;
    size_t last = read->length - CHUNK_BYTES;
    uint64_t end = grant->offset + grant->length - read->offset;

    if (read->offset < grant->offset) {
        chunk_keep_only(payload, crcs, grant->offset - read->offset, CHUNK_BYTES);
    }
    if (end < read->length) {
        chunk_keep_only(payload + last, crcs + chunk_crc_bytes(last), 0, end - last);
    }
}

/* Puts the payload in the caller's buffer; if its data is to come from the file, only the
 * checksums. */
static int prepare_read(Caller *caller, Tasks *tasks, ReplicaFile *file, const Ash__Read *read,
                        bool from_file, struct iovec *part, GError **error)
{
    int status = open_replica(caller, tasks, read->block, file, error);

    if (status < 0) {
        return status;
    }
    if (read->offset > file->length_bytes || read->length > file->length_bytes - read->offset) {
        return error_set(error, ERANGE, "this replica of block " BLOCK_ID_FORMAT " is shorter",
                         read->block);
    }
    part->iov_len = from_file ? chunk_crc_bytes(read->length) : payload_bytes(read->length);
    uint8_t *buffer = part->iov_base = caller_buffer(caller, part->iov_len);
    status = from_file
                 ? replica_read_crcs(file->fd, &file->header, read->offset, read->length, buffer)
                 : replica_read(file->fd, &file->header, read->offset, read->length, buffer,
                                buffer + read->length);
    return status < 0 ? cannot_read(tasks, read->block, status, error) : 0;
}

int reads_serve_read(Caller *caller, Tasks *tasks, ReplicaFile *file, const Frame *request)
{
    g_autoptr(GError) error = NULL;
    const Ash__Read *read = caller_unpack(caller, request, &ash__read__descriptor, &error);
    Frame reply = {.op = request->op, .flags = FRAME_REPLY, .id = request->id};
    TokenGrant grant = {0};
    struct iovec part = {0};

    if (!read || check_read(caller, read, &grant, &error) < 0) {
        return caller_refuse(caller, request, error, 0, 0);
    }
    bool overhangs = is_overhanging(read, &grant);
    bool from_file = caller_is_raw(caller) && !overhangs;
    if (prepare_read(caller, tasks, file, read, from_file, &part, &error) < 0) {
        return caller_refuse(caller, request, error, 0, 0);
    }
    if (overhangs) {
        blank_overhang(read, &grant, part.iov_base);
    }
    reply.flags |= caller_is_raw(caller) ? FRAME_RAW : 0;
    ReadCounts *counts = caller->parts->reads;
    *(conn_is_unix(caller->conn) ? &counts->local_bytes : &counts->remote_bytes) += read->length;
    if (!from_file) {
        return conn_send(caller->conn, &reply, NULL, &part, 1, caller_deadline(caller));
    }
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
