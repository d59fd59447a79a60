/* disk.h - the log's folder, behind operations that a test can fake.
 *
 * The first failure is final. It is kept in `failure`, and every later call fails without touching
 * the disk, so a failed sync can never be followed by one that seems to succeed. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Disk Disk;

/* Each returns 0, a handle, or -errno. Renaming and removing are durable on return. */
struct disk_ops {
    int (*list)(Disk *disk, GPtrArray *names);
    int (*open)(Disk *disk, const char *name);
    int (*create)(Disk *disk, const char *name, size_t reserve_bytes);
    void (*close)(Disk *disk, int handle);
    int (*read)(Disk *disk, int handle, void *buffer, size_t size, size_t offset);
    int (*write)(Disk *disk, int handle, const void *bytes, size_t size, size_t offset);
    int (*sync)(Disk *disk, int handle);
    int (*rename)(Disk *disk, const char *from, const char *to);
    int (*remove)(Disk *disk, const char *name);
};

struct Disk {
    const struct disk_ops *ops;
    void *context;
    char *path;
    GError *failure;
};

typedef struct {
    int handle; /* negative while closed */
    char name[32];
} DiskFile;

extern const struct disk_ops disk_posix_ops;

Disk *disk_new(const struct disk_ops *ops, void *context, const char *path);
void disk_free(Disk *disk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Disk, disk_free)

/* Records a failure, unless there is one already. Returns false. */
bool disk_fail(Disk *disk, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Records a negative result of an operation. Returns whether all is still well. */
bool disk_check(Disk *disk, int result, const char *action, const char *name);

/* Returns whether all is still well, and copies the failure if not. */
bool disk_report(const Disk *disk, GError **error);

bool disk_open(Disk *disk, DiskFile *file, const char *name);
void disk_close(Disk *disk, DiskFile *file);
bool disk_read(Disk *disk, const DiskFile *file, void *buffer, size_t size, size_t offset);
bool disk_write(Disk *disk, const DiskFile *file, const void *bytes, size_t size, size_t offset);
bool disk_sync(Disk *disk, const DiskFile *file);
bool disk_rename(Disk *disk, DiskFile *file, const char *name);
bool disk_remove(Disk *disk, DiskFile *file); /* closes it too */

/* Each file starts with a label: an 8-byte magic, a u32 version, a body from LABEL_BODY on, and a
 * CRC32C of all that in the last four bytes. Every version keeps this shape. */
enum {
    LABEL_BYTES = 64,
    LABEL_BODY = 12,
    LABEL_VERSION = 1,
};

void disk_label_seal(uint8_t label[LABEL_BYTES], const char *magic);

/* False if the label is damaged, or newer; only the second is recorded as a failure. */
bool disk_label_check(Disk *disk, const DiskFile *file, const uint8_t label[LABEL_BYTES],
                      const char *magic);
