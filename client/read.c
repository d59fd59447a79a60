/* Reading: each byte comes from the newest uncommitted batch that decides it, or else from the
 * committed extents. A read is planned under the lock, from one version of the file unless it
 * never stops changing, and fetched outside it. */
#include "client/read.h"

#include "common/units.h"

#define MAX_READ_BYTES (8 * MIB)
#define SMALL_FILE_BYTES MIB
#define MAX_RESTARTS 8 /* Or a busy writer could keep a reader from ever finishing. */
#define FIRST_PAUSE_MS 2
#define LONGEST_PAUSE_MS 500

static const uint8_t zeros[64 * KIB];

/* Either bytes in hand, or a range of a source, or a hole. */
typedef struct {
    GBytes *bytes;
    Source *source;
    uint64_t offset;
    size_t length;
} Step;

enum origin {
    ORIGIN_UNKNOWN,
    ORIGIN_BATCH,     /* The object is a Piece. */
    ORIGIN_COMMITTED, /* The object is a Source. */
};

static enum origin find(const Inode *inode, Range *found)
{
    for (const GList *link = inode->batches.tail; link != NULL; link = link->prev) {
        if (batch_find(link->data, found)) {
            return ORIGIN_BATCH;
        }
    }
    return rangemap_find(&inode->extents, found) ? ORIGIN_COMMITTED : ORIGIN_UNKNOWN;
}

int read_map(Op *op, const Inode *inode, uint64_t offset, uint64_t length, Call **call)
{
    Ash__MapRange range = ASH__MAP_RANGE__INIT;
    Ash__Request request = ASH__REQUEST__INIT;

    range.ino = inode->ino;
    range.offset = offset;
    range.length = length;
    request.body_case = ASH__REQUEST__BODY_MAP;
    request.map = &range;
    return op_ask(op, ASH__OP__OP_MAP, &request, NULL, NULL, call);
}

/* Asks for all that is unknown from this offset up to the next known range. */
static int fill_gap(Op *op, const Inode *inode, uint64_t offset)
{
    Range gap = {.start = offset, .end = ASHLAR_FILE_MAX};

    rangemap_find(&inode->extents, &gap);
    return client_errno(wait_check(&op->wait))
               ?: read_map(op, inode, offset, gap.end - offset, NULL);
}

static void step_clear(void *data)
{
    Step *step = data;

    g_clear_pointer(&step->bytes, g_bytes_unref);
    g_clear_pointer(&step->source, source_unref);
}

static bool has_changed(const Inode *inode, uint64_t version, struct timespec ctime)
{
    return inode->version != version || inode->meta.ctime.tv_sec != ctime.tv_sec ||
           inode->meta.ctime.tv_nsec != ctime.tv_nsec;
}

/* A read may span more extents than the cache keeps, so what is planned outlasts a fill_gap(). */
static int plan(Op *op, const Inode *inode, uint64_t offset, size_t size, GArray *steps)
{
    unsigned restarts = 0;

    for (uint64_t at = offset; at < inode->meta.size && at - offset < size;) {
        Range range = {.start = at, .end = MIN(offset + size, inode->meta.size)};
        enum origin origin = find(inode, &range);

        if (origin == ORIGIN_UNKNOWN) {
            uint64_t version = inode->version;
            struct timespec ctime = inode->meta.ctime;

            int result = fill_gap(op, inode, at);
            if (result < 0) {
                return result;
            }
            if (has_changed(inode, version, ctime) && restarts++ < MAX_RESTARTS) {
                g_array_set_size(steps, 0);
                at = offset;
            }
            continue;
        }
        Step step = {.offset = range.object_offset, .length = range.end - at};
        if (range.object != NULL && origin == ORIGIN_BATCH) {
            step.bytes = g_bytes_new(piece_data(range.object) + step.offset, step.length);
        } else if (range.object != NULL) {
            step.source = source_ref(range.object);
        }
        g_array_append_val(steps, step);
        at = range.end;
    }
    return 0;
}

static void read_ahead(AshlarFile *file, uint64_t offset, size_t size)
{
    const Inode *inode = file->inode;
    uint64_t at = 0;
    uint64_t length = readahead_note(&file->readahead, offset, size, &at);
    uint64_t end = MIN(at + length, MIN(inode->meta.size, file->readahead_end ?: UINT64_MAX));

    while (at < end) {
        Range range = {.start = at, .end = end};

        if (find(inode, &range) == ORIGIN_COMMITTED && range.object != NULL) {
            reader_prefetch(file->fs->reader, range.object, range.object_offset, range.end - at);
        }
        at = range.end;
    }
}

void ashlar_limit_readahead(AshlarFile *file, uint64_t end)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->fs->lock);

    /* What lay past an earlier limit was never fetched. */
    file->readahead.fetched = MIN(file->readahead.fetched, file->readahead_end ?: UINT64_MAX);
    file->readahead_end = MAX(end, 1);
}

AshlarTraffic ashlar_traffic(Ashlar *fs)
{
    return (AshlarTraffic){pool_read_bytes(fs->pool, true), pool_read_bytes(fs->pool, false)};
}

static int fetch(Reader *reader, const GArray *steps, bool neighbours, GPtrArray *parts,
                 const Wait *wait)
{
    for (unsigned i = 0; i < steps->len; i++) {
        const Step *step = &g_array_index(steps, Step, i);

        if (step->source != NULL) {
            int result = reader_get(reader, step->source, step->offset, step->length, neighbours,
                                    parts, wait);
            if (result < 0) {
                return result;
            }
        } else if (step->bytes != NULL) {
            g_ptr_array_add(parts, g_bytes_ref(step->bytes));
        } else {
            for (size_t at = 0; at < step->length; at += sizeof zeros) {
                g_ptr_array_add(parts,
                                g_bytes_new_static(zeros, MIN(sizeof zeros, step->length - at)));
            }
        }
    }
    return 0;
}

static int gather(AshlarFile *file, const AshlarCaller *caller, size_t size, uint64_t offset,
                  GPtrArray *parts)
{
    Ashlar *fs = file->fs;
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(Step));
    Inode *inode = file->inode;
    bool refetched = false;

    g_array_set_clear_func(steps, step_clear);
    for (uint64_t pause_ms = 0;; pause_ms = CLAMP(2 * pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)) {
        int result = op_refresh(&op, inode) ?: plan(&op, inode, offset, size, steps);
        if (result < 0) {
            return result;
        }
        bool small = inode->meta.size <= SMALL_FILE_BYTES;
        if (!refetched && !small) {
            read_ahead(file, offset, size);
        }

        g_mutex_unlock(&fs->lock);
        result = fetch(fs->reader, steps, small, parts, &op.wait);
        /* Damage everywhere is final, unless a newer map knows of another replica. */
        bool again = result == -EAGAIN || (result == -EBADMSG && !refetched);
        if (again) {
            result = wait_sleep(&op.wait, pause_ms);
        }
        g_mutex_lock(&fs->lock);
        if (!again || result < 0) {
            return client_errno(result);
        }
        refetched = true;
        rangemap_clear(&inode->extents);
        g_array_set_size(steps, 0);
        g_ptr_array_set_size(parts, 0);
    }
}

ssize_t ashlar_read_parts(AshlarFile *file, const AshlarCaller *caller, size_t size,
                          uint64_t offset, AshlarDeliverFunc deliver, void *data)
{
    if (!file->readable) {
        return -EBADF;
    }
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    offset = MIN(offset, ASHLAR_FILE_MAX);
    int result = gather(file, caller, MIN(size, ASHLAR_FILE_MAX - offset), offset, parts);
    if (result < 0) {
        return result;
    }

    g_autofree struct iovec *vector = g_new(struct iovec, parts->len);
    size_t total = 0;
    for (unsigned i = 0; i < parts->len; i++) {
        vector[i].iov_base = (void *)g_bytes_get_data(parts->pdata[i], &vector[i].iov_len);
        total += vector[i].iov_len;
    }
    deliver(data, vector, parts->len);
    return (ssize_t)total;
}

static void copy_parts(void *data, const struct iovec *parts, size_t count)
{
    uint8_t *to = data;

    for (size_t i = 0; i < count; i++) {
        to = mempcpy(to, parts[i].iov_base, parts[i].iov_len);
    }
}

ssize_t ashlar_read(AshlarFile *file, const AshlarCaller *caller, void *buffer, size_t size,
                    uint64_t offset)
{
    size_t done = 0;
    ssize_t got = 0;

    do {
        got = ashlar_read_parts(file, caller, MIN(size - done, MAX_READ_BYTES), offset + done,
                                copy_parts, (uint8_t *)buffer + done);
        if (got < 0) {
            return got;
        }
        done += (size_t)got;
    } while (got == MAX_READ_BYTES && done < size);
    return (ssize_t)done;
}

int64_t ashlar_seek(AshlarFile *file, const AshlarCaller *caller, uint64_t offset, int whence)
{
    if (whence != SEEK_DATA && whence != SEEK_HOLE) {
        return -EINVAL;
    }
    g_auto(Op) op = op_begin(file->fs, caller);
    const Inode *inode = file->inode;

    int result = op_refresh(&op, file->inode);
    if (result < 0 || offset >= inode->meta.size) {
        return result ?: -ENXIO;
    }
    while (result == 0 && offset < inode->meta.size) {
        Range range = {.start = offset, .end = inode->meta.size};

        if (find(inode, &range) == ORIGIN_UNKNOWN) {
            result = fill_gap(&op, inode, offset);
        } else if ((range.object != NULL) == (whence == SEEK_DATA)) {
            return (int64_t)offset;
        } else {
            offset = range.end;
        }
    }
    return result ?: whence == SEEK_HOLE ? (int64_t)offset : -ENXIO;
}
