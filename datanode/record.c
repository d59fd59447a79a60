#include "datanode/record.h"

#include "common/bytes.h"
#include "common/crc.h"
#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    RECORD_VERSION = 1,
    VALUES_AT = 4,
    CRC_AT = VALUES_AT + RECORD_VALUES * sizeof(uint64_t),
    RECORD_BYTES = CRC_AT + sizeof(uint32_t),
    COPIES = 2,
    COPY_SPACING_BYTES = 4096,
};

int record_load(int dir_fd, const char *name, uint64_t values[RECORD_VALUES])
{
    g_auto(Fd) fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

    memset(values, 0, RECORD_VALUES * sizeof *values);
    if (fd < 0) {
        return errno == ENOENT ? 0 : -errno;
    }
    for (off_t copy = 0; copy < COPIES; copy++) {
        uint8_t bytes[RECORD_BYTES];

        if (files_pread(fd, bytes, sizeof bytes, copy * COPY_SPACING_BYTES) != sizeof bytes ||
            bytes_get_u32(bytes + CRC_AT) != crc32c(bytes, CRC_AT)) {
            continue;
        }
        if (bytes_get_u32(bytes) > RECORD_VERSION) {
            return -EPROTONOSUPPORT;
        }
        for (size_t i = 0; i < RECORD_VALUES; i++) {
            values[i] = bytes_get_u64(bytes + VALUES_AT + i * sizeof *values);
        }
        break;
    }
    return 0;
}

int record_save(int dir_fd, const char *name, const uint64_t values[RECORD_VALUES])
{
    g_auto(Fd) fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    uint8_t bytes[RECORD_BYTES];

    if (fd < 0) {
        return -errno;
    }
    if (lseek(fd, 0, SEEK_END) == 0 && fsync(dir_fd) < 0) {
        return -errno;
    }
    bytes_put_u32(bytes, RECORD_VERSION);
    for (size_t i = 0; i < RECORD_VALUES; i++) {
        bytes_put_u64(bytes + VALUES_AT + i * sizeof *values, values[i]);
    }
    bytes_put_u32(bytes + CRC_AT, crc32c(bytes, CRC_AT));

    for (off_t copy = 0; copy < COPIES; copy++) {
        int status = files_pwrite(fd, bytes, sizeof bytes, copy * COPY_SPACING_BYTES);

        if (status < 0) {
            return status;
        }
        if (fdatasync(fd) < 0) {
            return -errno;
        }
    }
    return 0;
}
