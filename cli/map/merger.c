#include "cli/map/merger.h"

#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct Merger {
    size_t memory_bytes;
    GQueue runs;
    Fd file;
    Spool *spool; /* NULL until the file is needed. */
};

typedef struct {
    Spool *spool;
    Run run;
} Spill;

Merger *merger_new(size_t memory_bytes)
{
    Merger *merger = g_new(Merger, 1);

    *merger = (Merger){.memory_bytes = memory_bytes, .file = -1};
    return merger;
}

void merger_free(Merger *merger)
{
    g_queue_clear_full(&merger->runs, g_free);
    files_close(&merger->file);
    g_free(merger->spool);
    g_free(merger);
}

void merger_add(Merger *merger, const Run *run)
{
    if (run->length > 0) {
        g_queue_push_tail(&merger->runs, g_memdup2(run, sizeof *run));
    }
}

bool merger_is_empty(const Merger *merger)
{
    return merger->runs.length == 0;
}

static int spill_error(int code, GError **error)
{
    return error_set_errno(error, code, "cannot keep sorted lines in %s (set TMPDIR to move them)",
                           g_get_tmp_dir());
}

static int write_file(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    const Merger *merger = data;
    int result = files_write(merger->file, bytes, size);

    return result < 0 ? spill_error(-result, error) : 0;
}

static int read_file(void *data, uint8_t *buffer, size_t size, uint64_t offset, GError **error)
{
    const Merger *merger = data;
    ssize_t got = files_pread(merger->file, buffer, size, offset);

    return got == (ssize_t)size ? 0 : spill_error(got < 0 ? -got : EIO, error);
}

static int open_file(Merger *merger, GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "ashlar-sort-XXXXXX", NULL);

    merger->file = mkostemp(path, O_CLOEXEC);
    if (merger->file < 0 || unlink(path) < 0) {
        return spill_error(errno, error);
    }
    merger->spool = spool_new((Sink){write_file, merger});
    return 0;
}

static int put_in_spill(void *data, const Record *record, GError **error)
{
    Spill *spill = data;

    return run_append(&spill->run, spill->spool, record, error);
}

int merger_spill(Merger *merger, RecordSource source, void *data, GError **error)
{
    int result = merger->spool == NULL ? open_file(merger, error) : 0;
    Spill spill = {merger->spool, {.read = read_file, .file = merger}};

    result = result ?: source(data, (RecordSink){put_in_spill, &spill}, error);
    result = result ?: spool_flush(merger->spool, error);
    if (result == 0) {
        merger_add(merger, &spill.run);
    }
    return result;
}

/* How many of the first runs can be read at once. Fewer than two would make no progress. */
static size_t width(const Merger *merger)
{
    size_t count = 0;
    size_t bytes = 0;

    for (const GList *link = merger->runs.head; link != NULL; link = link->next, count++) {
        bytes += run_reader_bytes(link->data);
        if (count >= 2 && bytes > merger->memory_bytes) {
            break;
        }
    }
    return count;
}

static bool precedes(const RunReader *a, const RunReader *b)
{
    if (a->record.partition == b->record.partition && a->key_prefix != b->key_prefix) {
        return a->key_prefix < b->key_prefix;
    }
    return record_compare(&a->record, &b->record) < 0;
}

static void sift(RunReader **heap, size_t count, size_t at)
{
    RunReader *reader = heap[at];

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], reader)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = reader;
}

static int merge(RunReader *readers, size_t count, RecordSink sink, GError **error)
{
    g_autofree RunReader **heap = g_new(RunReader *, count);
    int result = 0;

    for (size_t i = count; i-- > 0 && result == 0;) {
        heap[i] = &readers[i];
        result = run_reader_next(heap[i], error);
        if (result == 0) {
            sift(heap, count, i);
        }
    }
    while (count > 0 && result == 0) {
        result = sink.put(sink.data, &heap[0]->record, error) ?: run_reader_next(heap[0], error);
        if (heap[0]->ended) {
            heap[0] = heap[--count];
        }
        if (result == 0) {
            sift(heap, count, 0);
        }
    }
    return result;
}

/* A RecordSource for as many of the first runs as fit in memory. They leave the queue. */
static int merge_first_runs(void *data, RecordSink sink, GError **error)
{
    Merger *merger = data;
    size_t count = width(merger);
    g_autofree RunReader *readers = g_new(RunReader, count);
    const GList *link = merger->runs.head;

    for (size_t i = 0; i < count; i++, link = link->next) {
        run_reader_init(&readers[i], link->data);
    }
    int result = merge(readers, count, sink, error);
    for (size_t i = 0; i < count; i++) {
        g_autofree Run *run = g_queue_pop_head(&merger->runs);

        run_reader_clear(&readers[i]);
        if (run->file == merger) {
            /* Where this is not supported, the space comes back with the end of the task. */
            fallocate(merger->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, run->offset,
                      run->length);
        }
    }
    return result;
}

int merger_drain(void *data, RecordSink sink, GError **error)
{
    Merger *merger = data;
    int result = 0;

    while (result == 0 && width(merger) < merger->runs.length) {
        result = merger_spill(merger, merge_first_runs, merger, error);
    }
    return result ?: merge_first_runs(merger, sink, error);
}
