/* segment.h - the format of the log's files.
 *
 * A segment, `log-NUMBER`, is a label whose body is the file's size (u32), then records. The whole
 * file is written before it is used, so a sync has no metadata to update. A record is a header and
 * its data, padded to a multiple of 8 bytes. The header, little-endian:
 *
 *      0  u32  CRC32C of the member's id, the segment's number, the record's offset and bytes 4-47
 *      4  u32  CRC32C of the data
 *      8  u32  size of the data
 *     12  u32  kind
 *     16  u64  serial: counts the records ever written, across segments
 *     24  u64  batch: the serial of the first record of those that were synced together
 *     32  u64  index
 *     40  u64  term
 *
 * As the first CRC covers the record's place, neither a record left from the file's earlier life
 * under another number, nor a user's bytes inside an entry, can pass for a header. */
#pragma once

#include "namenode/raft/disk.h"

#define SEGMENT_MAGIC "ASHLRLOG"
#define SEGMENT_PREFIX "log-"

/* Far beyond any real term or index, and far enough from overflow to count on from. */
#define COUNTER_MAX (UINT64_C(1) << 62)

enum {
    RECORD_HEADER_BYTES = 48,
    RECORD_ALIGN_BYTES = 8,
    SEGMENT_MAX_BYTES = 64 << 20,
};

enum record_kind {
    RECORD_COMMAND = 1,
    RECORD_BARRIER,
    RECORD_MEMBERS,
    RECORD_RESET, /* no entry: the log is empty, and goes on after this index */
};

struct record {
    uint32_t data_crc;
    uint32_t size;
    uint32_t kind;
    uint64_t serial;
    uint64_t batch;
    uint64_t index;
    uint64_t term;
};

struct segment {
    DiskFile file;
    uint64_t member_id;
    uint64_t number;
    size_t size_bytes;
};

/* The space taken by a record with this much data. */
size_t record_bytes(size_t data_size);

void record_encode(const struct segment *segment, size_t offset, const struct record *record,
                   uint8_t header[RECORD_HEADER_BYTES]);

/* False unless a header was written for this place. The data is not checked. */
bool record_decode(const struct segment *segment, size_t offset,
                   const uint8_t header[RECORD_HEADER_BYTES], struct record *record);

/* The caller frees it. */
char *segment_name(uint64_t number);

/* Opens the segment with the given number and reads its size. The caller closes the file. */
bool segment_open(Disk *disk, struct segment *segment);

/* Makes a new segment, a step at a time. `file` starts closed and *done_bytes at 0; it is whole,
 * under a temporary name, when that reaches size_bytes. Returns 0 or -errno, which is not recorded
 * as a failure: the file is then discarded, and the next step starts afresh. */
int segment_build_step(Disk *disk, DiskFile *file, size_t size_bytes, size_t *done_bytes);
