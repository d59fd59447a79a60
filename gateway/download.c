/* OPEN. */
#include "common/units.h"
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/redirect.h"
#include "gateway/reply.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Reads begin small, since a client that seeks soon hangs up. */
#define FIRST_READ_BYTES (64 * KIB)

/* A reader that has gone this far into the next block wants more than the end of its last line. */
#define OVERRUN_BYTES (4 * MIB)

typedef struct {
    AshlarFile *file;
    const AshlarCaller *caller;
    uint64_t start;
    uint64_t end;
    uint64_t likely_end; /* Nothing is read ahead from here on. */
} Download;

static void download_clear(void *data)
{
    Download *download = data;

    if (download->file != NULL) {
        ashlar_close(download->file, download->caller);
    }
}

static ssize_t read_next(Request *request, uint64_t position, char *buffer, size_t size)
{
    Download *download = request->state;
    uint64_t offset = download->start + position;
    uint64_t stop = offset < download->likely_end ? download->likely_end : download->end;

    if (offset >= download->likely_end + OVERRUN_BYTES) {
        stop = download->likely_end = download->end;
        ashlar_limit_readahead(download->file, download->end);
    }
    if (position < size || offset >= download->likely_end) {
        size = MIN(size, FIRST_READ_BYTES);
    }
    /* The length has been promised, so a file that has shrunk is a failure. */
    return ashlar_read(download->file, download->caller, buffer, MIN(size, stop - offset), offset)
               ?: -ENODATA;
}

static int check_offset(Request *request, int64_t offset, const AshlarAttr *attr)
{
    if (offset > attr->stat.st_size) {
        return request_fail(request, EIO, "Offset=%" PRId64 " is past the end of %s", offset,
                            request->target.path);
    }
    return 0;
}

static int send_file(Request *request, int64_t offset, int64_t length, bool has_length)
{
    Download *download = request_new_state(request, sizeof *download, download_clear);
    uint64_t block_bytes = ashlar_block_size(request->fs);
    AshlarAttr attr;
    char first;

    download->caller = &request->caller;
    int result = paths_open(request, request->target.path, O_RDONLY, &download->file, &attr)
                     ?: check_offset(request, offset, &attr);
    if (result < 0) {
        return result;
    }
    download->start = offset;
    download->end = offset + MIN(length, attr.stat.st_size - offset);
    /* Hadoop gives no length. A task stops with its block, and the next lies on another host. */
    download->likely_end =
        has_length ? download->end : MIN(download->end, (offset / block_bytes + 1) * block_bytes);
    ashlar_limit_readahead(download->file, download->likely_end);

    /* While a failure can still be told in words. */
    ssize_t got = download->end > download->start ? read_next(request, 0, &first, 1) : 0;
    return got < 0 ? (int)got : reply_bytes(request, download->end - download->start, read_next);
}

int download_open(Request *request)
{
    bool has_length = request_text(request, "length") != NULL;
    int64_t length = INT64_MAX;
    int64_t offset = 0;
    AshlarAttr attr;

    int result = request_number(request, "offset", 0, INT64_MAX, &offset)
                     ?: request_number(request, "length", 0, INT64_MAX, &length);
    if (result < 0) {
        return result;
    }
    /* fsspec, which always gives a length, takes an error after a redirect for the file's bytes. */
    if (redirect_was_followed(request) ||
        (has_length && !request_lists(request, "noredirect", "true"))) {
        return send_file(request, offset, length, has_length);
    }
    result = paths_find_file(request, request->target.path, R_OK, &attr);
    return result ?: check_offset(request, offset, &attr) ?: redirect_reply(request);
}
