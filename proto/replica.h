/* replica.h - chunks, their checksums, and the layout of a replica's file.
 *
 *     offset  0  u32  magic "ASHR"       16  u64  limit: the most data that it can hold
 *             4  u32  version            24  u32  zero
 *             8  u64  block id           28  u32  CRC32C of the 28 bytes before
 *            32  a table with room for the CRC32C of each chunk up to the limit
 *     then, from the next multiple of CHUNK_BYTES, the data as it was written.  Little-endian.
 *
 * The data ends with the last whole chunk of the file. An append never changes a byte that was
 * written before, so one that is torn spoils only its own chunks, and those fail their check: the
 * CRC of a chunk of zeros is not zero.
 *
 * A "payload" is how chunks travel: the data, then its part of the table. Every offset and length
 * of data here is a multiple of CHUNK_BYTES. Threading: any thread. */
#pragma once

#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHUNK_BYTES 4096
#define CHUNK_CRC_BYTES 4
#define PAYLOAD_MAX_DATA_BYTES (4u << 20)

/* A packet of this size stays in the processor's cache on its way through a DataNode. */
#define PAYLOAD_BEST_DATA_BYTES (256u << 10)

/* How people see a block id: in file names, logs and the output of commands. */
#define BLOCK_ID_FORMAT "%016" PRIx64

#define REPLICA_VERSION 1
#define REPLICA_HEADER_BYTES 32

static inline uint64_t chunk_floor(uint64_t bytes)
{
    return bytes - bytes % CHUNK_BYTES;
}

static inline uint64_t chunk_ceil(uint64_t bytes)
{
    return chunk_floor(bytes + CHUNK_BYTES - 1);
}

/* The size of the checksums of so much data. */
static inline uint64_t chunk_crc_bytes(uint64_t data_bytes)
{
    return data_bytes / CHUNK_BYTES * CHUNK_CRC_BYTES;
}

/* Fills chunk_crc_bytes(data_bytes) bytes of `crcs`. */
void chunk_checksum(const uint8_t *data, size_t data_bytes, uint8_t *crcs);

/* The number of bytes before the first chunk that fails its check; data_bytes if none does. */
size_t chunk_good_bytes(const uint8_t *data, size_t data_bytes, const uint8_t *crcs);

/* Zeroes the bytes of one chunk outside `start` to `end`. It passes its check afterwards only if it
 * did before. */
void chunk_keep_only(uint8_t *chunk, uint8_t *crc, size_t start, size_t end);

static inline size_t payload_bytes(size_t data_bytes)
{
    return data_bytes + chunk_crc_bytes(data_bytes);
}

/* The inverse. False if no payload has that size. */
bool payload_data_bytes(size_t size, size_t *data_bytes);

typedef struct {
    uint64_t block_id;
    uint64_t limit_bytes;
} ReplicaHeader;

void replica_encode_header(const ReplicaHeader *header, uint8_t bytes[REPLICA_HEADER_BYTES]);

/* Returns 0, -EBADMSG if it is damaged or is not block_id's, or -EPROTONOSUPPORT if newer. */
int replica_decode_header(const uint8_t bytes[REPLICA_HEADER_BYTES], uint64_t block_id,
                          ReplicaHeader *header);

/* Where in the file the byte at `offset` in the block lies, and where its chunk's CRC does. */
uint64_t replica_data_position(const ReplicaHeader *header, uint64_t offset);
uint64_t replica_crc_position(uint64_t offset);

/* How much data a file of that size holds. */
uint64_t replica_length(const ReplicaHeader *header, uint64_t file_bytes);

/* The rest blocks on the disk. */

/* Returns as replica_decode_header() does, or another -errno. */
int replica_read_header(int fd, uint64_t block_id, ReplicaHeader *header);

/* Read chunks and their checksums, or the checksums alone, without checking them. Return 0, -ERANGE
 * if the replica is shorter, or another -errno. */
int replica_read(int fd, const ReplicaHeader *header, uint64_t offset, size_t data_bytes,
                 uint8_t *data, uint8_t *crcs);
int replica_read_crcs(int fd, const ReplicaHeader *header, uint64_t offset, size_t data_bytes,
                      uint8_t *crcs);
