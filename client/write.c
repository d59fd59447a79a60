#include "client/write.h"

#include "client/commit.h"
#include "client/lease.h"
#include "client/wire.h"

#include <linux/falloc.h>

#define WHOLE_WRITE_BYTES 65536

/* The open batch, with the times stamped. The lease is held. */
static Batch *begin_change(Op *op, Inode *inode)
{
    Batch *batch = commit_batch(op->fs, inode);
    uint32_t fields = meta_written(&inode->meta, op->uid, client_now());

    if (!identity_is_trusted(&op->fs->config->identity) && op->uid != inode->meta.uid) {
        /* Only the owner may set a mode, so the NameNode drops the set-id bits itself. */
        fields &= ~(uint32_t)ASH__FIELD__FIELD_MODE;
    }
    batch_note_fields(batch, fields);
    return batch;
}

/* Call this before changing the bytes from `offset` on, which may or may not be a hole. */
static void note_guess(Inode *inode, uint64_t offset)
{
    inode->guessed |= offset < inode->meta.size && inode->meta.stored_bytes < inode->meta.size;
}

static void push_if_ripe(Ashlar *fs, Batch *batch)
{
    if (batch_is_ripe(batch, clock_now_ms())) {
        commit_push(fs, batch->inode);
    }
}

static int become_writer(Op *op, AshlarFile *file)
{
    if (!file->writable) {
        return -EBADF;
    }
    return file_error(file) ?: lease_acquire(op, file->inode) ?: file_error(file);
}

/* Shells ignore what close() returns, so a write must fail if it is not going to be stored. */
static int admit(Op *op, AshlarFile *file, size_t size)
{
    Ashlar *fs = op->fs;
    int result = commit_make_room(fs, &op->wait);

    if (result == 0) {
        uint32_t replication = file->inode->meta.replication;
        Stream *stream = file->outlet.stream;

        g_mutex_unlock(&fs->lock);
        result = writer_admit(fs->writer, replication, stream, size, &op->wait);
        g_mutex_lock(&fs->lock);
    }
    return client_errno(result);
}

ssize_t ashlar_write(AshlarFile *file, const AshlarCaller *caller, const void *buffer, size_t size,
                     uint64_t offset)
{
    Ashlar *fs = file->fs;
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = file->inode;

    int result = file->writable ? file_error(file) : -EBADF;
    if (result < 0 || size == 0) {
        return result;
    }
    result = admit(&op, file, size) ?: become_writer(&op, file);
    if (result < 0) {
        return result;
    }
    offset = offset == ASHLAR_APPEND ? inode->meta.size : offset;
    if (offset > ASHLAR_FILE_MAX || size > ASHLAR_FILE_MAX - offset) {
        return -EFBIG;
    }

    note_guess(inode, offset);
    for (size_t done = 0; done < size;) {
        Batch *batch = begin_change(&op, inode);
        size_t taken = batch_write(batch, fs->writer, &file->outlet, fs->settings->block_size_bytes,
                                   offset + done, (const uint8_t *)buffer + done, size - done);

        done += taken;
        inode->meta.size = MAX(inode->meta.size, offset + done);
        inode->meta.stored_bytes = MIN(inode->meta.stored_bytes + taken, inode->meta.size);
        /* A small write is committed whole, so no reader sees half a record. */
        if (done == size || size > WHOLE_WRITE_BYTES) {
            push_if_ripe(fs, batch);
        }
    }
    return (ssize_t)size;
}

static void resize(Batch *batch, uint64_t size)
{
    Meta *meta = &batch->inode->meta;

    note_guess(batch->inode, size);
    batch_truncate(batch, MIN(size, meta->size));
    meta->size = size;
    meta->stored_bytes = MIN(meta->stored_bytes, size);
}

int write_resize(Op *op, Inode *inode, uint64_t size)
{
    if (!S_ISREG(inode->meta.mode)) {
        return S_ISDIR(inode->meta.mode) ? -EISDIR : -EINVAL;
    }
    int result = size > ASHLAR_FILE_MAX ? -EFBIG : lease_acquire(op, inode);
    if (result == 0) {
        resize(begin_change(op, inode), size);
    }
    return result;
}

int ashlar_allocate(AshlarFile *file, const AshlarCaller *caller, int mode, uint64_t offset,
                    uint64_t length)
{
    int action = mode & ~FALLOC_FL_KEEP_SIZE;
    bool keeps_size = mode & FALLOC_FL_KEEP_SIZE;

    if (action != 0 && action != FALLOC_FL_ZERO_RANGE &&
        !(action == FALLOC_FL_PUNCH_HOLE && keeps_size)) {
        return -EOPNOTSUPP;
    }
    if (length == 0 || offset > ASHLAR_FILE_MAX || length > ASHLAR_FILE_MAX - offset) {
        return length == 0 ? -EINVAL : -EFBIG;
    }
    g_auto(Op) op = op_begin(file->fs, caller);
    Inode *inode = file->inode;
    uint64_t end = offset + length;

    int result = become_writer(&op, file);
    bool grows = !keeps_size && end > inode->meta.size;
    if (result < 0 || (action == 0 && !grows)) {
        return result;
    }
    Batch *batch = begin_change(&op, inode);
    if (action != 0) {
        batch_punch(batch, offset, MIN(end, inode->meta.size));
    }
    if (grows) {
        resize(batch, end);
    }
    /* Only the NameNode can say how many bytes a hole has freed, and st_blocks should show it. */
    return action != 0 ? op_settle(&op, inode) ?: file_error(file) : 0;
}

int64_t ashlar_clone(AshlarFile *from, uint64_t from_offset, AshlarFile *to, uint64_t to_offset,
                     uint64_t length, const AshlarCaller *caller)
{
    if (!from->readable || !to->writable || from->fs != to->fs) {
        return from->fs != to->fs ? -EXDEV : -EBADF;
    }
    g_auto(Op) op = op_begin(to->fs, caller);
    g_autoptr(Arena) arena = arena_new();
    Ash__Clone clone = ASH__CLONE__INIT;

    int result = file_error(to) ?: op_refresh(&op, from->inode);
    if (result < 0 || length == 0 || from_offset >= from->inode->meta.size) {
        return result;
    }
    if ((to->inode->meta.mode & (S_ISUID | S_ISGID)) != 0) {
        result = become_writer(&op, to);
        if (result < 0) {
            return result;
        }
        begin_change(&op, to->inode);
    }
    /* If either commit fails, the copy would silently lack those bytes. */
    result = op_settle(&op, from->inode) ?: op_settle(&op, to->inode);
    result = result ?: file_error(from) ?: file_error(to);
    if (result < 0) {
        return result;
    }

    clone.from_ino = from->inode->ino;
    clone.from_offset = from_offset;
    clone.to_ino = to->inode->ino;
    clone.to_offset = to_offset;
    clone.length = MIN(length, ASHLAR_FILE_MAX - from_offset);
    Remote remote = {.subjects = {to->inode},
                     .settle = {to->inode},
                     .change = wire_change(arena, ASH__CHANGE__KIND_CLONE, client_now())};
    remote.change->clone = &clone;
    return op_change(&op, &remote) ?: (int64_t)remote.value;
}
