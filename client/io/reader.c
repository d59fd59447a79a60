#include "client/io/fetch.h"
#include "client/io/janitor.h"
#include "proto/replica.h"

#define WORKERS 4
#define PIPELINE_UNITS 4 /* asked for at once on one connection */
#define SHARED_PART_BYTES 1024

struct Reader {
    Fetcher *fetcher;
    GThreadPool *workers;
    Janitor *janitor;
    atomic_bool stopping;

    GMutex lock;
    GCond fetched;
    Stash *stash;
};

static void unit_done(void *data, Unit *unit, GBytes *bytes)
{
    Reader *reader = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reader->lock);

    stash_fill(reader->stash, unit, bytes, clock_now_ms());
    g_cond_broadcast(&reader->fetched);
}

/* Expects the lock, and drops it meanwhile. */
static void fetch_unlocked(Reader *reader, Unit *const *units, size_t count, const Wait *wait)
{
    g_mutex_unlock(&reader->lock);
    fetch_units(reader->fetcher, units, count, wait, unit_done, reader);
    g_mutex_lock(&reader->lock);
}

static void work(void *data, void *user_data G_GNUC_UNUSED)
{
    Reader *reader = data;
    const Wait wait = {.deadline_ms = DEADLINE_NEVER, .interrupted = &reader->stopping};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reader->lock);
    Unit *units[PIPELINE_UNITS];
    size_t count;

    while (!reader->stopping && (count = stash_claim(reader->stash, units, PIPELINE_UNITS)) > 0) {
        fetch_unlocked(reader, units, count, &wait);
    }
}

static void tidy(void *data)
{
    Reader *reader = data;

    g_mutex_lock(&reader->lock);
    stash_expire(reader->stash, clock_now_ms());
    g_mutex_unlock(&reader->lock);
    fetcher_tidy(reader->fetcher);
}

Reader *reader_new(Session *session, Pool *pool)
{
    Reader *reader = g_new0(Reader, 1);

    g_mutex_init(&reader->lock);
    g_cond_init(&reader->fetched);
    reader->fetcher = fetcher_new(session, pool);
    reader->stash = stash_new();
    reader->workers = g_thread_pool_new(work, NULL, WORKERS, FALSE, NULL);
    reader->janitor = janitor_new("ashlar-expire", tidy, reader);
    return reader;
}

void reader_free(Reader *reader)
{
    reader->stopping = true;
    g_thread_pool_free(reader->workers, TRUE, TRUE);
    janitor_free(reader->janitor);
    stash_free(reader->stash);
    fetcher_free(reader->fetcher);
    g_cond_clear(&reader->fetched);
    g_mutex_clear(&reader->lock);
    g_free(reader);
}

static uint64_t window_start(uint64_t offset)
{
    return offset - offset % BUFFER_BYTES;
}

static uint64_t window_end(uint64_t offset)
{
    return window_start(offset) + BUFFER_BYTES;
}

/* Queue the source's whole share of the window around `offset`. */
static Unit *queue_window(Reader *reader, Source *source, uint64_t offset)
{
    uint64_t start = MAX(window_start(offset), source->offset);
    uint64_t end = MIN(window_end(offset), source->offset + source->length);

    if (start >= end) {
        return NULL;
    }
    start = chunk_floor(start);
    return stash_add(reader->stash, source, start, chunk_ceil(end) - start, clock_now_ms());
}

void reader_prefetch(Reader *reader, Source *source, uint64_t offset, size_t length)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reader->lock);

    for (uint64_t at = offset; at < offset + length; at = window_end(at)) {
        if (queue_window(reader, source, at) != NULL &&
            g_thread_pool_unprocessed(reader->workers) < WORKERS) {
            g_thread_pool_push(reader->workers, reader, NULL);
        }
    }
}

/* NULL if the bytes are neither cached nor coming. A fetch gives up on a slow replica by itself,
 * which ends the wait for it. */
static GBytes *read_cached(Reader *reader, Source *source, uint64_t offset, size_t length,
                           bool neighbours, const Wait *wait)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reader->lock);
    Unit *unit;

    if (neighbours && stash_find(reader->stash, source->block, offset, length) == NULL) {
        queue_window(reader, source, offset);
    }
    while ((unit = stash_find(reader->stash, source->block, offset, length)) != NULL) {
        if (unit->state == UNIT_READY) {
            return stash_read(reader->stash, unit, offset, length, clock_now_ms());
        }
        if (unit->state == UNIT_QUEUED) {
            unit->state = UNIT_FETCHING;
            fetch_unlocked(reader, &unit, 1, wait);
        } else if (wait_on(wait, &reader->fetched, &reader->lock) < 0) {
            break;
        }
    }
    return NULL;
}

static int read_directly(Reader *reader, const Source *source, uint64_t offset, size_t length,
                         const Wait *wait, GBytes **part)
{
    uint64_t start = chunk_floor(offset);
    g_autoptr(GBytes) chunks = NULL;
    int status = fetch_range(reader->fetcher, source, start, chunk_ceil(offset + length) - start,
                             wait, &chunks);

    if (status == 0) {
        *part = g_bytes_new_from_bytes(chunks, offset - start, length);
    }
    return status;
}

/* A part keeps its whole buffer, and one read of a file made of tiny appends has very many. */
static GBytes *unshare_if_small(GBytes *part)
{
    size_t size = 0;
    const void *data = g_bytes_get_data(part, &size);

    if (size >= SHARED_PART_BYTES) {
        return part;
    }
    GBytes *copy = g_bytes_new(data, size);

    g_bytes_unref(part);
    return copy;
}

int reader_get(Reader *reader, Source *source, uint64_t offset, size_t length, bool neighbours,
               GPtrArray *parts, const Wait *wait)
{
    bool local = fetcher_has_handle(reader->fetcher, source);
    uint64_t end = offset + length;
    int status = 0;

    for (uint64_t at = offset; at < end && status == 0; at = window_end(at)) {
        size_t size = MIN(end, window_end(at)) - at;
        GBytes *part = local ? NULL : read_cached(reader, source, at, size, neighbours, wait);

        if (part == NULL) {
            status = read_directly(reader, source, at, size, wait, &part);
        }
        if (status == 0) {
            g_ptr_array_add(parts, unshare_if_small(part));
        }
    }
    return status;
}
