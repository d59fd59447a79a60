/* Opening, flushing and closing. */
#include "client/commit.h"
#include "client/lookup.h"
#include "client/names.h"
#include "client/write.h"

#include <fcntl.h>

static AshlarFile *file_new(Ashlar *fs, Inode *inode, int flags)
{
    AshlarFile *file = g_new0(AshlarFile, 1);

    file->fs = fs;
    file->inode = cache_pin(fs->cache, inode->ino);
    file->readable = (flags & O_ACCMODE) != O_WRONLY;
    file->writable = (flags & O_ACCMODE) != O_RDONLY;
    file->failures = inode->failures;
    inode->handles++;
    g_hash_table_add(fs->files, file);
    return file;
}

static void file_free(AshlarFile *file)
{
    Ashlar *fs = file->fs;

    if (file->writable) {
        commit_freeze(fs, file->inode); /* The open batch may point at this outlet. */
    }
    g_clear_pointer(&file->outlet.stream, stream_close);
    g_hash_table_remove(fs->files, file);
    file->inode->handles--;
    cache_unpin(fs->cache, file->inode);
    g_free(file);
}

static int open_existing(Op *op, Inode *inode, int flags, AshlarFile **opened)
{
    int access = flags & O_ACCMODE;
    int wanted =
        (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY || flags & O_TRUNC ? W_OK : 0);

    if (!S_ISREG(inode->meta.mode)) {
        return S_ISDIR(inode->meta.mode) ? -EISDIR : S_ISLNK(inode->meta.mode) ? -ELOOP : -ENXIO;
    }
    int result = op_access(op, inode, wanted);
    if (result < 0) {
        return result;
    }
    /* It is open before any wait, so that it cannot be purged meanwhile. */
    AshlarFile *file = file_new(op->fs, inode, flags);
    if (flags & O_TRUNC) {
        file->changed_by_open = true;
        result = write_resize(op, inode, 0);
    }
    if (result < 0) {
        file_free(file);
        return result;
    }
    *opened = file;
    return 0;
}

int ashlar_open(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, int flags, AshlarFile **file)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = NULL;

    return op_inode(&op, ino, &inode) ?: open_existing(&op, inode, flags, file);
}

/* Sets *again if the name was taken, and is now free once more. */
static int create_or_open(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino,
                          const char *name, mode_t mode, int flags, AshlarFile **file,
                          AshlarAttr *attr, bool *again)
{
    g_auto(Op) op = op_begin(fs, caller);
    Making making = {.mode = S_IFREG | (mode & ~(mode_t)S_IFMT), .opens = true};
    Inode *dir = NULL;
    Inode *inode = NULL;

    int result =
        lookup_directory(&op, dir_ino, name, &dir) ?: names_make(&op, dir, name, &making, &inode);
    if (result == 0) {
        *file = file_new(fs, inode, flags);
        (*file)->changed_by_open = true;
    } else if (result == -EEXIST && !(flags & O_EXCL)) {
        /* The kernel checked for a create, so its caller's right to this file is unknown. */
        if (caller != NULL && caller->checked) {
            return -ESTALE;
        }
        result = lookup_child(&op, dir, name, &inode);
        *again = result == 0 && inode == NULL;
        result = result ?: *again ? -EAGAIN : open_existing(&op, inode, flags, file);
    }
    if (result == 0) {
        op_describe_entry(&op, dir, name, inode, attr);
    }
    return result;
}

int ashlar_create(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name,
                  mode_t mode, int flags, AshlarFile **file, AshlarAttr *attr)
{
    Wait wait = wait_begin(fs->settings->io_timeout_ms, NULL);
    bool again = false;
    int result = 0;

    do {
        again = false;
        result = create_or_open(fs, caller, dir, name, mode, flags, file, attr, &again);
    } while (again && wait_check(&wait) == 0);
    return result;
}

int ashlar_create_unnamed(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino, mode_t mode,
                          AshlarFile **file, AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    Making making = {.mode = S_IFREG | (mode & ~(mode_t)S_IFMT)};
    Inode *dir = NULL;
    Inode *inode = NULL;

    int result = op_inode(&op, dir_ino, &dir);
    if (result == 0 && !S_ISDIR(dir->meta.mode)) {
        return -ENOTDIR;
    }
    result = result ?: names_make(&op, dir, NULL, &making, &inode);
    if (result == 0) {
        *file = file_new(fs, inode, O_RDWR);
        op_describe(&op, inode, attr);
    }
    return result;
}

bool ashlar_take_changed(AshlarFile *file)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->fs->lock);
    bool changed = file->inode->changed;

    file->inode->changed = false;
    return changed;
}

static int flush(Op *op, AshlarFile *file)
{
    if (!file->writable && !file->changed_by_open) {
        return 0;
    }
    if (op->fs->options.write_behind) {
        commit_freeze(op->fs, file->inode);
        file->inode->promised = op->fs->last_batch;
        return file_error(file);
    }
    return op_settle(op, file->inode) ?: file_error(file);
}

int ashlar_flush(AshlarFile *file, const AshlarCaller *caller)
{
    g_auto(Op) op = op_begin(file->fs, caller);

    return flush(&op, file);
}

int ashlar_sync(AshlarFile *file, const AshlarCaller *caller)
{
    g_auto(Op) op = op_begin(file->fs, caller);

    return op_settle(&op, file->inode) ?: file_error(file) ?: commit_take_unreported(file->inode);
}

int ashlar_close(AshlarFile *file, const AshlarCaller *caller)
{
    g_auto(Op) op = op_begin(file->fs, caller);
    int result = flush(&op, file);

    file_free(file);
    return result;
}
