#include "cli/map/feed.h"

#include "cli/map/gunzip.h"
#include "cli/stop.h"
#include "common/error.h"

#include <fcntl.h>

/* What lies past a split's end is likely on another host, and the line's end is likely near. */
#define FIRST_OVERRUN_BYTES 4096

/* The output, which knows where files begin. */
typedef struct {
    Sink sink;
    bool line_is_open;
    bool at_new_file;
} Joint;

typedef struct {
    const Job__Split *split;
    Sink sink;
    uint64_t at;
    bool skipping;
    bool complete;
    int result;
    GError **error;
} Cursor;

static int join(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    Joint *joint = data;
    size_t newlines = joint->at_new_file && joint->line_is_open;

    joint->at_new_file = false;
    joint->line_is_open = bytes[size - 1] != '\n';
    return sink_write(joint->sink, "\n", newlines, error)
               ?: sink_write(joint->sink, bytes, size, error);
}

/* No part lies on both sides of the split's end. */
static void take_parts(void *data, const struct iovec *parts, size_t count)
{
    Cursor *cursor = data;
    bool overrun = cursor->at >= cursor->split->offset + cursor->split->length;

    for (size_t i = 0; i < count && cursor->result == 0 && !cursor->complete; i++) {
        const uint8_t *start = parts[i].iov_base;
        const uint8_t *end = start + parts[i].iov_len;
        const uint8_t *newline =
            cursor->skipping || overrun ? memchr(start, '\n', end - start) : NULL;

        if (cursor->skipping) {
            start = newline != NULL ? newline + 1 : end;
            cursor->skipping = newline == NULL;
        } else if (newline != NULL) {
            end = newline + 1;
            cursor->complete = true;
        }
        cursor->result = sink_write(cursor->sink, start, end - start, cursor->error);
    }
}

static int advance(const Stage *stage, AshlarFile *file, Cursor *cursor, size_t size)
{
    const char *path = cursor->split->path;
    ssize_t got = ashlar_read_parts(file, &stage->caller, size, cursor->at, take_parts, cursor);

    if (got < 0) {
        return error_set_errno(cursor->error, -got, "cannot read %s", path);
    }
    if (got == 0) {
        return error_set(cursor->error, ESTALE, "%s has shrunk since the job began", path);
    }
    cursor->at += got;
    return cursor->result ?: stop_check(cursor->error);
}

static int read_split(const Stage *stage, const Job__Split *split, Sink sink,
                      _Atomic uint64_t *done_bytes, GError **error)
{
    Cursor cursor = {split, sink, split->offset, .skipping = split->offset > 0, .error = error};
    uint64_t end = split->offset + split->length;
    AshlarFile *file;

    int result = ashlar_open(stage->fs, &stage->caller, split->ino, O_RDONLY, &file);
    if (result < 0) {
        return error_set_errno(error, -result, "cannot read %s", split->path);
    }
    ashlar_limit_readahead(file, end);
    while (result == 0 && cursor.at < end) {
        uint64_t before = cursor.at;

        result = advance(stage, file, &cursor, MIN(end - cursor.at, SPOOL_BYTES));
        *done_bytes += cursor.at - before;
    }
    while (result == 0 && !cursor.skipping && !cursor.complete && cursor.at < split->file_size) {
        size_t size = CLAMP(cursor.at - end, FIRST_OVERRUN_BYTES, SPOOL_BYTES);

        result = advance(stage, file, &cursor, MIN(split->file_size - cursor.at, size));
    }
    ashlar_close(file, &stage->caller);
    return result;
}

int feed_task(const Stage *stage, const Job__Task *task, Sink sink, _Atomic uint64_t *done_bytes,
              GError **error)
{
    Joint joint = {.sink = sink};
    const Sink joined = {join, &joint};
    int result = 0;

    for (size_t i = 0; i < task->n_splits && result == 0; i++) {
        const Job__Split *split = task->splits[i];
        g_autoptr(Gunzip) gunzip = split->gzip ? gunzip_new(split->path, joined) : NULL;

        joint.at_new_file = true;
        result =
            read_split(stage, split, gunzip ? gunzip_input(gunzip) : joined, done_bytes, error);
        if (result == 0 && gunzip != NULL) {
            result = gunzip_finish(gunzip, error);
        }
    }
    return result;
}
