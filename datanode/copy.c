#include "datanode/copy.h"

#include "common/error.h"
#include "datanode/fetch.h"

#define SLICE_BYTES PAYLOAD_BEST_DATA_BYTES

/* A place in the command's ranges. */
typedef struct {
    size_t range;
    uint64_t done_bytes;
} Cursor;

/* As much of one range as one read brings. */
typedef struct {
    size_t location;
    uint64_t offset;
    size_t length;
    bool pad;
} Slice;

/* Gathers bytes into whole chunks. */
typedef struct {
    Draft *draft;
    size_t filled;
    uint8_t data[SLICE_BYTES];
} Joiner;

static bool ends_chunk(const Ash__Copy *copy, size_t range)
{
    return copy->ranges[range]->pad || range + 1 == copy->n_ranges;
}

int copy_length(const Ash__Copy *copy, uint64_t *length_bytes)
{
    uint64_t total = 0;

    for (size_t i = 0; i < copy->n_ranges; i++) {
        const Ash__CopyRange *range = copy->ranges[i];

        if (range->location >= copy->n_locations || range->offset > SETTINGS_MAX_BLOCK_BYTES ||
            range->length > SETTINGS_MAX_BLOCK_BYTES) {
            return -EINVAL;
        }
        const Ash__Location *location = copy->locations[range->location];
        if (range->offset < location->offset ||
            range->offset - location->offset + range->length > location->length) {
            return -EINVAL;
        }
        total = ends_chunk(copy, i) ? chunk_ceil(total + range->length) : total + range->length;
    }
    *length_bytes = total;
    return total <= SETTINGS_MAX_BLOCK_BYTES ? 0 : -EINVAL;
}

static bool next_slice(const Ash__Copy *copy, Cursor *cursor, Slice *slice)
{
    if (cursor->range == copy->n_ranges) {
        return false;
    }
    const Ash__CopyRange *range = copy->ranges[cursor->range];
    slice->location = range->location;
    slice->offset = range->offset + cursor->done_bytes;
    slice->length =
        MIN(range->length - cursor->done_bytes, SLICE_BYTES - slice->offset % CHUNK_BYTES);
    slice->pad = false;

    cursor->done_bytes += slice->length;
    if (cursor->done_bytes == range->length) {
        slice->pad = ends_chunk(copy, cursor->range);
        *cursor = (Cursor){.range = cursor->range + 1};
    }
    return true;
}

static void ask_next(Fetcher *fetcher, const Ash__Copy *copy, Cursor *cursor)
{
    Slice slice;

    if (next_slice(copy, cursor, &slice)) {
        uint64_t start = chunk_floor(slice.offset);

        fetcher_ask(fetcher, slice.location, start,
                    chunk_ceil(slice.offset + slice.length) - start);
    }
}

static int joiner_flush(Joiner *joiner)
{
    uint8_t crcs[SLICE_BYTES / CHUNK_BYTES * CHUNK_CRC_BYTES];
    size_t size = joiner->filled;

    joiner->filled = 0;
    chunk_checksum(joiner->data, size, crcs);
    return draft_append(joiner->draft, joiner->data, size, crcs);
}

static int joiner_add(Joiner *joiner, const uint8_t *chunks, const Slice *slice)
{
    const uint8_t *bytes = chunks + slice->offset % CHUNK_BYTES;
    size_t left = slice->length;

    /* A repair takes this path, and keeps the writer's own checksums. */
    if (joiner->filled == 0 && bytes == chunks && left % CHUNK_BYTES == 0) {
        return draft_append(joiner->draft, chunks, left, chunks + left);
    }
    while (left > 0) {
        int status = joiner->filled == SLICE_BYTES ? joiner_flush(joiner) : 0;
        size_t size = MIN(left, SLICE_BYTES - joiner->filled);

        if (status < 0) {
            return status;
        }
        memcpy(joiner->data + joiner->filled, bytes, size);
        joiner->filled += size;
        bytes += size;
        left -= size;
    }
    if (slice->pad) {
        memset(joiner->data + joiner->filled, 0, chunk_ceil(joiner->filled) - joiner->filled);
        joiner->filled = chunk_ceil(joiner->filled);
    }
    return 0;
}

static int cannot_store(int status, GError **error)
{
    return error_set_errno(error, -status, "cannot store it");
}

static int fill(const Parts *parts, const Ash__Copy *copy, Draft *draft, GError **error)
{
    g_autoptr(Fetcher) fetcher = fetcher_new(parts, copy);
    g_autofree Joiner *joiner = g_new0(Joiner, 1);
    Cursor asked = {0};
    Cursor taken = {0};
    Slice slice;
    int status = 0;

    joiner->draft = draft;
    for (int i = 0; i < FETCH_WINDOW; i++) {
        ask_next(fetcher, copy, &asked);
    }
    while (status == 0 && next_slice(copy, &taken, &slice)) {
        g_autoptr(GError) fault = NULL;
        const uint8_t *chunks = fetcher_take(fetcher, &fault);

        if (!chunks) {
            return error_set(error, fault->code, "%s", fault->message);
        }
        ask_next(fetcher, copy, &asked);
        status = parts_stopping(parts, 0) ? -ECANCELED : joiner_add(joiner, chunks, &slice);
    }
    if (status == 0) {
        status = joiner_flush(joiner);
    }
    return status < 0 ? cannot_store(status, error) : 0;
}

int copy_run(const Parts *parts, const Ash__Copy *copy, Draft *draft, GError **error)
{
    uint64_t length_bytes;

    if (copy_length(copy, &length_bytes) < 0) {
        return error_set(error, EINVAL, "the command's ranges are not valid");
    }
    int status = parts_stopping(parts, 0) ? -ECANCELED : draft_begin_copy(draft, length_bytes);
    if (status < 0) {
        return cannot_store(status, error);
    }
    if ((status = fill(parts, copy, draft, error)) < 0) {
        return status;
    }
    status = draft_publish(draft);
    return status < 0 ? cannot_store(status, error) : 0;
}
