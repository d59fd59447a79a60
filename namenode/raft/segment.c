#include "namenode/raft/segment.h"

#include <errno.h>
#include <inttypes.h>

#include "common/bytes.h"
#include "common/crc.h"

#define BUILD_NAME "spare.new"

/* About a millisecond of writing, which is how long a request may wait behind one step. */
enum {
    BUILD_STEP_BYTES = 256 << 10
};

size_t record_bytes(size_t data_size)
{
    return RECORD_HEADER_BYTES +
           (data_size + RECORD_ALIGN_BYTES - 1) / RECORD_ALIGN_BYTES * RECORD_ALIGN_BYTES;
}

static uint32_t header_crc(const struct segment *segment, size_t offset, const uint8_t *header)
{
    uint8_t place[24];
    bytes_put_u64(place, segment->member_id);
    bytes_put_u64(place + 8, segment->number);
    bytes_put_u64(place + 16, offset);
    return crc32c_extend(crc32c(place, sizeof place), header + 4, RECORD_HEADER_BYTES - 4);
}

void record_encode(const struct segment *segment, size_t offset, const struct record *record,
                   uint8_t header[RECORD_HEADER_BYTES])
{
    bytes_put_u32(header + 4, record->data_crc);
    bytes_put_u32(header + 8, record->size);
    bytes_put_u32(header + 12, record->kind);
    bytes_put_u64(header + 16, record->serial);
    bytes_put_u64(header + 24, record->batch);
    bytes_put_u64(header + 32, record->index);
    bytes_put_u64(header + 40, record->term);
    bytes_put_u32(header, header_crc(segment, offset, header));
}

bool record_decode(const struct segment *segment, size_t offset,
                   const uint8_t header[RECORD_HEADER_BYTES], struct record *record)
{
    uint32_t kind = bytes_get_u32(header + 12);
    if (kind < RECORD_COMMAND || kind > RECORD_RESET ||
        bytes_get_u32(header) != header_crc(segment, offset, header)) {
        return false;
    }
    *record = (struct record){
        .data_crc = bytes_get_u32(header + 4),
        .size = bytes_get_u32(header + 8),
        .kind = kind,
        .serial = bytes_get_u64(header + 16),
        .batch = bytes_get_u64(header + 24),
        .index = bytes_get_u64(header + 32),
        .term = bytes_get_u64(header + 40),
    };
    return record->index <= COUNTER_MAX && (record->index > 0 || kind == RECORD_RESET) &&
           record_bytes(record->size) <= segment->size_bytes - offset;
}

char *segment_name(uint64_t number)
{
    return g_strdup_printf(SEGMENT_PREFIX "%012" PRIu64, number);
}

bool segment_open(Disk *disk, struct segment *segment)
{
    g_autofree char *name = segment_name(segment->number);
    uint8_t label[LABEL_BYTES];
    if (!disk_open(disk, &segment->file, name) ||
        !disk_read(disk, &segment->file, label, sizeof label, 0)) {
        return false;
    }
    segment->size_bytes = bytes_get_u32(label + LABEL_BODY);
    if (!disk_label_check(disk, &segment->file, label, SEGMENT_MAGIC) ||
        segment->size_bytes < LABEL_BYTES || segment->size_bytes > SEGMENT_MAX_BYTES) {
        return disk_fail(disk, EBADMSG, "%s is damaged at its start", name);
    }
    return true;
}

int segment_build_step(Disk *disk, DiskFile *file, size_t size_bytes, size_t *done_bytes)
{
    size_t step_bytes = MIN(size_bytes - *done_bytes, (size_t)BUILD_STEP_BYTES);
    g_autofree uint8_t *bytes = g_malloc0(step_bytes);

    if (*done_bytes == 0) {
        *file = (DiskFile){disk->ops->create(disk, BUILD_NAME, size_bytes), BUILD_NAME};
        if (file->handle < 0) {
            return file->handle;
        }
        bytes_put_u32(bytes + LABEL_BODY, (uint32_t)size_bytes);
        disk_label_seal(bytes, SEGMENT_MAGIC);
    }
    int result = disk->ops->write(disk, file->handle, bytes, step_bytes, *done_bytes);
    if (result == 0) {
        result = disk->ops->sync(disk, file->handle);
    }
    if (result < 0) {
        disk_remove(disk, file);
        *done_bytes = 0;
        return result;
    }
    *done_bytes += step_bytes;
    return 0;
}
