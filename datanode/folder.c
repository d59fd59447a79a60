#include "datanode/folder.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "proto/replica.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A few thousand full blocks in each, on the largest disks. */
#define SUBFOLDERS 64
#define PART_SUFFIX ".part"

G_GNUC_PRINTF(2, 3) static FileName name_in_subfolder(uint64_t block_id, const char *format, ...)
{
    FileName name;
    va_list arguments;
    int used = g_snprintf(name.text, sizeof name.text, "%02x/", (unsigned)(block_id % SUBFOLDERS));

    va_start(arguments, format);
    g_vsnprintf(name.text + used, sizeof name.text - used, format, arguments);
    va_end(arguments);
    return name;
}

static FileName subfolder_name(uint64_t block_id)
{
    return name_in_subfolder(block_id, "%s", "");
}

FileName folder_replica_name(uint64_t block_id)
{
    return name_in_subfolder(block_id, BLOCK_ID_FORMAT ".block", block_id);
}

FileName folder_part_name(uint64_t block_id, uint64_t serial)
{
    return name_in_subfolder(block_id, BLOCK_ID_FORMAT ".%" PRIu64 PART_SUFFIX, block_id, serial);
}

static int read_length(const DataDir *dir, uint64_t block_id, uint64_t *length_bytes)
{
    g_auto(Fd) fd = openat(dir->fd, folder_replica_name(block_id).text, O_RDONLY | O_CLOEXEC);
    ReplicaHeader header;
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0) {
        return -errno;
    }
    int status = replica_read_header(fd, block_id, &header);
    if (status == 0) {
        *length_bytes = replica_length(&header, info.st_size);
    }
    return status;
}

static int scan_file(const DataDir *dir, unsigned subfolder, const char *base, FolderFound found,
                     void *data, GError **error)
{
    FileName name = name_in_subfolder(subfolder, "%s", base);
    uint64_t block_id = g_ascii_strtoull(base, NULL, 16);
    uint64_t length_bytes = 0;

    if (g_str_has_suffix(name.text, PART_SUFFIX) && unlinkat(dir->fd, name.text, 0) < 0) {
        return error_set_errno(error, errno, "cannot delete %s/%s", dir->path, name.text);
    }
    if (!g_str_equal(name.text, folder_replica_name(block_id).text)) {
        return 0;
    }
    int status = read_length(dir, block_id, &length_bytes);
    if (status == -EPROTONOSUPPORT) {
        return error_set(error, -status, "%s/%s was written by a newer Ashlar: upgrade this node",
                         dir->path, name.text);
    }
    if (status == -EBADMSG || status == -EIO) {
        log_warning("the header of %s/%s is damaged", dir->path, name.text);
    } else if (status < 0) {
        return error_set_errno(error, -status, "cannot read %s/%s", dir->path, name.text);
    }
    found(data, block_id, length_bytes);
    return 0;
}

static int scan_subfolder(const DataDir *dir, unsigned subfolder, FolderFound found, void *data,
                          GError **error)
{
    FileName name = subfolder_name(subfolder);
    g_autofree char *path = g_build_filename(dir->path, name.text, NULL);

    if (mkdirat(dir->fd, name.text, 0700) < 0 && errno != EEXIST) {
        return error_set_errno(error, errno, "cannot create %s", path);
    }
    g_autoptr(GDir) listing = g_dir_open(path, 0, error);
    int status = listing ? 0 : -EIO;
    for (const char *base; status == 0 && (base = g_dir_read_name(listing));) {
        status = scan_file(dir, subfolder, base, found, data, error);
    }
    /* A process that was killed may have left a copy whose name is not yet on disk. Once that is
     * reported, the NameNode may have another replica deleted. */
    if (status == 0 && (status = folder_sync_name(dir, subfolder)) < 0) {
        return error_set_errno(error, -status, "cannot sync %s", path);
    }
    return status;
}

int folder_scan(const DataDir *dir, FolderFound found, void *data, GError **error)
{
    for (unsigned subfolder = 0; subfolder < SUBFOLDERS; subfolder++) {
        int status = scan_subfolder(dir, subfolder, found, data, error);

        if (status < 0) {
            return status;
        }
    }
    return fsync(dir->fd) < 0 ? error_set_errno(error, errno, "cannot sync %s", dir->path) : 0;
}

int folder_sync_name(const DataDir *dir, uint64_t block_id)
{
    g_auto(Fd) fd = openat(dir->fd, subfolder_name(block_id).text, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int folder_measure(const DataDir *dir, Space *space)
{
    struct statvfs disk;

    if (faccessat(dir->fd, DATADIR_MARKER, F_OK, 0) < 0 || fstatvfs(dir->fd, &disk) < 0) {
        return -errno;
    }
    space->disk_bytes = (uint64_t)disk.f_blocks * disk.f_frsize;
    space->disk_free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return 0;
}
