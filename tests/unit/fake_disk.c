#include "tests/unit/fake_disk.h"

#include <errno.h>
#include <string.h>

/* Much finer than a real sector, so that headers tear too. */
enum {
    TEAR_BYTES = 32
};

static void free_file(void *pointer)
{
    FakeFile *file = pointer;
    if (file) {
        g_byte_array_unref(file->cached);
        g_byte_array_unref(file->durable);
        g_free(file);
    }
}

FakeDisk *fake_disk_new(void)
{
    FakeDisk *fake = g_new0(FakeDisk, 1);
    fake->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    fake->files = g_ptr_array_new_with_free_func(free_file);
    return fake;
}

void fake_disk_free(FakeDisk *fake)
{
    g_assert(fake->open_files == 0);
    g_hash_table_unref(fake->names);
    g_ptr_array_unref(fake->files);
    g_free(fake);
}

FakeFile *fake_disk_file(FakeDisk *fake, const char *name)
{
    return g_hash_table_lookup(fake->names, name);
}

void fake_disk_cut_power(FakeDisk *fake, GRand *random)
{
    double share_kept = g_rand_int_range(random, 0, 5) / 4.0;

    for (unsigned i = 0; i < fake->files->len; i++) {
        FakeFile *file = fake->files->pdata[i];
        for (size_t at = file->dirty_start; at < file->dirty_end; at += TEAR_BYTES) {
            if (g_rand_double(random) < share_kept) {
                memcpy(file->durable->data + at, file->cached->data + at,
                       MIN((size_t)TEAR_BYTES, file->dirty_end - at));
            }
        }
        memcpy(file->cached->data, file->durable->data, file->cached->len);
        file->dirty_start = file->dirty_end = 0;
    }
}

static bool faults(Disk *disk)
{
    FakeDisk *fake = disk->context;
    if (fake->calls_until_fault > 0) {
        return --fake->calls_until_fault == 0;
    }
    return false;
}

static FakeFile *file_of(Disk *disk, int handle)
{
    return ((FakeDisk *)disk->context)->files->pdata[handle];
}

static int fake_list(Disk *disk, GPtrArray *names)
{
    GHashTableIter iterator;
    void *name;
    g_hash_table_iter_init(&iterator, ((FakeDisk *)disk->context)->names);
    while (g_hash_table_iter_next(&iterator, &name, NULL)) {
        g_ptr_array_add(names, g_strdup(name));
    }
    return faults(disk) ? -EIO : 0;
}

static int fake_open(Disk *disk, const char *name)
{
    FakeDisk *fake = disk->context;
    unsigned handle;
    if (faults(disk)) {
        return -EIO;
    }
    if (!g_ptr_array_find(fake->files, fake_disk_file(fake, name), &handle)) {
        return -ENOENT;
    }
    fake->open_files++;
    return (int)handle;
}

static int fake_create(Disk *disk, const char *name, size_t reserve_bytes)
{
    FakeDisk *fake = disk->context;
    if (fake->full) {
        return -ENOSPC;
    }
    FakeFile *file = g_new0(FakeFile, 1);
    file->cached = g_byte_array_new_take(g_malloc0(reserve_bytes), reserve_bytes);
    file->durable = g_byte_array_new_take(g_malloc0(reserve_bytes), reserve_bytes);
    g_ptr_array_add(fake->files, file);
    g_hash_table_insert(fake->names, g_strdup(name), file);
    return fake_open(disk, name);
}

static void fake_close(Disk *disk, int handle G_GNUC_UNUSED)
{
    ((FakeDisk *)disk->context)->open_files--;
}

static int fake_read(Disk *disk, int handle, void *buffer, size_t size, size_t offset)
{
    const FakeFile *file = file_of(disk, handle);
    if (offset + size > file->cached->len) {
        return -ENODATA;
    }
    memcpy(buffer, file->cached->data + offset, size);
    return faults(disk) ? -EIO : 0;
}

static int fake_write(Disk *disk, int handle, const void *bytes, size_t size, size_t offset)
{
    FakeFile *file = file_of(disk, handle);
    g_assert(offset + size <= file->cached->len);
    memcpy(file->cached->data + offset, bytes, size);
    file->dirty_start = file->dirty_end == 0 ? offset : MIN(file->dirty_start, offset);
    file->dirty_end = MAX(file->dirty_end, offset + size);
    ((FakeDisk *)disk->context)->writes++;
    return faults(disk) ? -EIO : 0;
}

/* As in Linux, a failed sync leaves the pages readable and clean, though they are not on disk. */
static int fake_sync(Disk *disk, int handle)
{
    FakeFile *file = file_of(disk, handle);
    bool failed = faults(disk);
    if (!failed) {
        memcpy(file->durable->data + file->dirty_start, file->cached->data + file->dirty_start,
               file->dirty_end - file->dirty_start);
    }
    file->dirty_start = file->dirty_end = 0;
    ((FakeDisk *)disk->context)->syncs++;
    return failed ? -EIO : 0;
}

static int fake_remove(Disk *disk, const char *name)
{
    if (faults(disk)) {
        return -EIO;
    }
    return g_hash_table_remove(((FakeDisk *)disk->context)->names, name) ? 0 : -ENOENT;
}

static int fake_rename(Disk *disk, const char *from, const char *to)
{
    FakeDisk *fake = disk->context;
    FakeFile *file = fake_disk_file(fake, from);
    int result = fake_remove(disk, from);
    if (result < 0) {
        return result;
    }
    g_hash_table_insert(fake->names, g_strdup(to), file);
    return faults(disk) ? -EIO : 0;
}

Disk *fake_disk_attach(FakeDisk *fake)
{
    static const struct disk_ops ops = {
        .list = fake_list,
        .open = fake_open,
        .create = fake_create,
        .close = fake_close,
        .read = fake_read,
        .write = fake_write,
        .sync = fake_sync,
        .rename = fake_rename,
        .remove = fake_remove,
    };
    return disk_new(&ops, fake, "fake");
}
