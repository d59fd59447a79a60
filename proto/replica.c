#include "proto/replica.h"

#include "common/bytes.h"
#include "common/crc.h"
#include "common/files.h"
#include "common/settings.h"

#include <errno.h>

static const uint8_t magic[] = {'A', 'S', 'H', 'R'};

enum {
    VERSION_AT = 4,
    BLOCK_AT = 8,
    LIMIT_AT = 16,
    CRC_AT = 28,
};

void chunk_checksum(const uint8_t *data, size_t data_bytes, uint8_t *crcs)
{
    for (size_t at = 0; at < data_bytes; at += CHUNK_BYTES) {
        bytes_put_u32(crcs + chunk_crc_bytes(at), crc32c(data + at, CHUNK_BYTES));
    }
}

size_t chunk_good_bytes(const uint8_t *data, size_t data_bytes, const uint8_t *crcs)
{
    size_t at = 0;

    while (at < data_bytes &&
           bytes_get_u32(crcs + chunk_crc_bytes(at)) == crc32c(data + at, CHUNK_BYTES)) {
        at += CHUNK_BYTES;
    }
    return at;
}

void chunk_keep_only(uint8_t *chunk, uint8_t *crc, size_t start, size_t end)
{
    uint32_t damage = bytes_get_u32(crc) ^ crc32c(chunk, CHUNK_BYTES);

    memset(chunk, 0, start);
    memset(chunk + end, 0, CHUNK_BYTES - end);
    bytes_put_u32(crc, crc32c(chunk, CHUNK_BYTES) ^ damage);
}

bool payload_data_bytes(size_t size, size_t *data_bytes)
{
    *data_bytes = size / payload_bytes(CHUNK_BYTES) * CHUNK_BYTES;
    return payload_bytes(*data_bytes) == size && *data_bytes <= PAYLOAD_MAX_DATA_BYTES;
}

void replica_encode_header(const ReplicaHeader *header, uint8_t bytes[REPLICA_HEADER_BYTES])
{
    memset(bytes, 0, REPLICA_HEADER_BYTES);
    memcpy(bytes, magic, sizeof magic);
    bytes_put_u32(bytes + VERSION_AT, REPLICA_VERSION);
    bytes_put_u64(bytes + BLOCK_AT, header->block_id);
    bytes_put_u64(bytes + LIMIT_AT, header->limit_bytes);
    bytes_put_u32(bytes + CRC_AT, crc32c(bytes, CRC_AT));
}

int replica_decode_header(const uint8_t bytes[REPLICA_HEADER_BYTES], uint64_t block_id,
                          ReplicaHeader *header)
{
    /* The checksum comes first, so that a flipped bit in the version counts as damage. */
    if (memcmp(bytes, magic, sizeof magic) != 0 ||
        bytes_get_u32(bytes + CRC_AT) != crc32c(bytes, CRC_AT)) {
        return -EBADMSG;
    }
    if (bytes_get_u32(bytes + VERSION_AT) > REPLICA_VERSION) {
        return -EPROTONOSUPPORT;
    }
    header->block_id = bytes_get_u64(bytes + BLOCK_AT);
    header->limit_bytes = bytes_get_u64(bytes + LIMIT_AT);
    bool valid = header->block_id == block_id && header->limit_bytes % CHUNK_BYTES == 0 &&
                 header->limit_bytes <= SETTINGS_MAX_BLOCK_BYTES;
    return valid ? 0 : -EBADMSG;
}

uint64_t replica_crc_position(uint64_t offset)
{
    return REPLICA_HEADER_BYTES + chunk_crc_bytes(offset);
}

uint64_t replica_data_position(const ReplicaHeader *header, uint64_t offset)
{
    return chunk_ceil(replica_crc_position(header->limit_bytes)) + offset;
}

uint64_t replica_length(const ReplicaHeader *header, uint64_t file_bytes)
{
    uint64_t start = replica_data_position(header, 0);

    return file_bytes < start ? 0 : MIN(chunk_floor(file_bytes - start), header->limit_bytes);
}

static int read_exactly(int fd, void *buffer, size_t size, uint64_t position)
{
    ssize_t got = files_pread(fd, buffer, size, (off_t)position);

    if (got < 0) {
        return (int)got;
    }
    return (size_t)got == size ? 0 : -ERANGE;
}

int replica_read_header(int fd, uint64_t block_id, ReplicaHeader *header)
{
    uint8_t bytes[REPLICA_HEADER_BYTES];
    int status = read_exactly(fd, bytes, sizeof bytes, 0);

    if (status < 0) {
        return status == -ERANGE ? -EBADMSG : status;
    }
    return replica_decode_header(bytes, block_id, header);
}

int replica_read_crcs(int fd, const ReplicaHeader *header, uint64_t offset, size_t data_bytes,
                      uint8_t *crcs)
{
    if (offset > header->limit_bytes || data_bytes > header->limit_bytes - offset) {
        return -ERANGE;
    }
    return read_exactly(fd, crcs, chunk_crc_bytes(data_bytes), replica_crc_position(offset));
}

int replica_read(int fd, const ReplicaHeader *header, uint64_t offset, size_t data_bytes,
                 uint8_t *data, uint8_t *crcs)
{
    int status = replica_read_crcs(fd, header, offset, data_bytes, crcs);

    if (status < 0) {
        return status;
    }
    return read_exactly(fd, data, data_bytes, replica_data_position(header, offset));
}
