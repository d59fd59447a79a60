#include "namenode/raft/disk.h"

#include "common/bytes.h"
#include "common/crc.h"
#include "common/error.h"

enum {
    MAGIC_BYTES = 8,
    LABEL_CRC = LABEL_BYTES - 4,
};

Disk *disk_new(const struct disk_ops *ops, void *context, const char *path)
{
    Disk *disk = g_new(Disk, 1);
    *disk = (Disk){.ops = ops, .context = context, .path = g_strdup(path)};
    return disk;
}

void disk_free(Disk *disk)
{
    g_clear_error(&disk->failure);
    g_free(disk->path);
    g_free(disk);
}

bool disk_fail(Disk *disk, int code, const char *format, ...)
{
    if (!disk->failure) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        error_set(&disk->failure, code, "log in %s: %s", disk->path, text);
    }
    return false;
}

bool disk_check(Disk *disk, int result, const char *action, const char *name)
{
    if (result < 0) {
        disk_fail(disk, -result, "cannot %s %s: %s", action, name, g_strerror(-result));
    }
    return !disk->failure;
}

bool disk_report(const Disk *disk, GError **error)
{
    if (disk->failure) {
        g_propagate_error(error, g_error_copy(disk->failure));
    }
    return !disk->failure;
}

bool disk_open(Disk *disk, DiskFile *file, const char *name)
{
    g_strlcpy(file->name, name, sizeof file->name);
    file->handle = disk->failure ? -1 : disk->ops->open(disk, name);
    return disk_check(disk, file->handle, "open", name);
}

void disk_close(Disk *disk, DiskFile *file)
{
    if (file->handle >= 0) {
        disk->ops->close(disk, file->handle);
        file->handle = -1;
    }
}

bool disk_read(Disk *disk, const DiskFile *file, void *buffer, size_t size, size_t offset)
{
    return !disk->failure &&
           disk_check(disk, disk->ops->read(disk, file->handle, buffer, size, offset), "read",
                      file->name);
}

bool disk_write(Disk *disk, const DiskFile *file, const void *bytes, size_t size, size_t offset)
{
    return !disk->failure &&
           disk_check(disk, disk->ops->write(disk, file->handle, bytes, size, offset), "write",
                      file->name);
}

bool disk_sync(Disk *disk, const DiskFile *file)
{
    return !disk->failure &&
           disk_check(disk, disk->ops->sync(disk, file->handle), "sync", file->name);
}

bool disk_rename(Disk *disk, DiskFile *file, const char *name)
{
    if (disk->failure ||
        !disk_check(disk, disk->ops->rename(disk, file->name, name), "rename", file->name)) {
        return false;
    }
    g_strlcpy(file->name, name, sizeof file->name);
    return true;
}

bool disk_remove(Disk *disk, DiskFile *file)
{
    disk_close(disk, file);
    return !disk->failure &&
           disk_check(disk, disk->ops->remove(disk, file->name), "remove", file->name);
}

void disk_label_seal(uint8_t label[LABEL_BYTES], const char *magic)
{
    memcpy(label, magic, MAGIC_BYTES);
    bytes_put_u32(label + MAGIC_BYTES, LABEL_VERSION);
    bytes_put_u32(label + LABEL_CRC, crc32c(label, LABEL_CRC));
}

bool disk_label_check(Disk *disk, const DiskFile *file, const uint8_t label[LABEL_BYTES],
                      const char *magic)
{
    if (memcmp(label, magic, MAGIC_BYTES) != 0 ||
        bytes_get_u32(label + LABEL_CRC) != crc32c(label, LABEL_CRC)) {
        return false;
    }
    uint32_t version = bytes_get_u32(label + MAGIC_BYTES);
    if (version > LABEL_VERSION) {
        return disk_fail(disk, EPROTONOSUPPORT,
                         "%s has format %u, newer than this program's %d; upgrade Ashlar",
                         file->name, version, LABEL_VERSION);
    }
    return true;
}
