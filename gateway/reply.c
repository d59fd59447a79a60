#include "gateway/reply.h"

#include "common/log.h"
#include "common/units.h"

#define JSON_TYPE "application/json"
#define HADOOP "org.apache.hadoop."

/* Small enough to stay in the processor's cache until it is encrypted. */
#define BYTES_BUFFER_BYTES (256 * KIB)
#define PIECES_BUFFER_BYTES (32 * KIB)

/* Hadoop drops the body of a 401, and fsspec that of most other codes, so few are used. */
static const struct exception {
    int code;
    unsigned status;
    const char *java_class;
    const char *words;
} exceptions[] = {
    /* python-hdfs looks for these words. */
    {ENOENT, 404, "java.io.FileNotFoundException", "File does not exist"},
    {ESTALE, 404, "java.io.FileNotFoundException", "File does not exist"},
    {EINVAL, 400, "java.lang.IllegalArgumentException", NULL},
    {EOPNOTSUPP, 400, "java.lang.UnsupportedOperationException", NULL},
    {EACCES, 403, HADOOP "security.AccessControlException", NULL},
    {EPERM, 403, HADOOP "security.AccessControlException", "Permission denied"},
    {EEXIST, 403, HADOOP "fs.FileAlreadyExistsException", "File already exists"},
    {EISDIR, 403, HADOOP "fs.FileAlreadyExistsException", "A directory already exists"},
    {ENOTDIR, 403, HADOOP "fs.ParentNotDirectoryException", "A parent is not a directory"},
    {ENOTEMPTY, 403, HADOOP "fs.PathIsNotEmptyDirectoryException", NULL},
    {EDQUOT, 403, HADOOP "hdfs.protocol.DSQuotaExceededException", NULL},
    /* These make Hadoop try another gateway. */
    {ENOTCONN, 403, HADOOP "ipc.StandbyException", "This gateway cannot reach a NameNode"},
    {EINTR, 403, HADOOP "ipc.StandbyException", "This gateway is stopping"},
};

static const struct exception io_exception = {EIO, 403, "java.io.IOException", NULL};

static int set_response(Request *request, unsigned status, const char *type,
                        struct MHD_Response *response)
{
    g_assert(response != NULL && request->response == NULL);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    /* A browser must not take a stored file for a page. */
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    request->status = status;
    request->response = response;
    return 0;
}

int reply_empty(Request *request, unsigned status)
{
    return set_response(request, status, "application/octet-stream",
                        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
}

json_t *reply_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return json_string(valid);
}

static int append_text(const char *text, size_t size, void *piece)
{
    g_string_append_len(piece, text, (gssize)size);
    return 0;
}

void reply_append_json(GString *piece, json_t *value)
{
    g_assert(value != NULL);
    json_dump_callback(value, append_text, piece, JSON_COMPACT);
    json_decref(value);
}

static int send_text(Request *request, unsigned status, const GString *text)
{
    return set_response(
        request, status, JSON_TYPE,
        MHD_create_response_from_buffer(text->len, text->str, MHD_RESPMEM_MUST_COPY));
}

static int send_json(Request *request, unsigned status, json_t *body)
{
    g_autoptr(GString) text = g_string_new(NULL);

    reply_append_json(text, body);
    return send_text(request, status, text);
}

int reply_json(Request *request, json_t *body)
{
    return send_json(request, MHD_HTTP_OK, body);
}

int reply_boolean(Request *request, bool value)
{
    return reply_json(request, json_pack("{sb}", "boolean", value));
}

static const struct exception *find_exception(int code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(exceptions); i++) {
        if (exceptions[i].code == code) {
            return &exceptions[i];
        }
    }
    return &io_exception;
}

void reply_failure(Request *request, int result)
{
    const struct exception *exception = find_exception(-result);

    if (request->error == NULL) {
        request_fail(request, -result, "%s: %s", exception->words ?: g_strerror(-result),
                     request->target.path);
    }
    if (exception == &io_exception) {
        log_warning("%s failed: %s", request->op, request->error->message);
    }
    send_json(request, exception->status,
              json_pack("{s{ss ss so}}", "RemoteException", "exception",
                        strrchr(exception->java_class, '.') + 1, "javaClassName",
                        exception->java_class, "message", reply_text(request->error->message)));
}

/* It belongs to the response, which outlives the request but is not read after it. */
typedef struct {
    Request *request;
    ReplyReader read;
    ReplyWriter write; /* NULL after the last piece. */
    GString *piece;
    size_t sent;
} Body;

static void body_free(void *data)
{
    Body *body = data;

    if (body->piece != NULL) {
        g_string_free(body->piece, true);
    }
    g_free(body);
}

static ssize_t cut_short(const Request *request, int result)
{
    log_warning("%s of %s is cut short: %s", request->op, request->target.path,
                g_strerror(-result));
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static ssize_t read_bytes(void *data, uint64_t position, char *buffer, size_t size)
{
    const Body *body = data;
    ssize_t count = body->read(body->request, position, buffer, size);

    return count > 0 ? count : cut_short(body->request, (int)count);
}

int reply_bytes(Request *request, uint64_t size, ReplyReader read)
{
    Body *body = g_new(Body, 1);

    *body = (Body){.request = request, .read = read};
    request_be_patient(request, true);
    return set_response(request, MHD_HTTP_OK, "application/octet-stream",
                        MHD_create_response_from_callback(size, CLAMP(size, 1, BYTES_BUFFER_BYTES),
                                                          read_bytes, body, body_free));
}

static ssize_t read_pieces(void *data, uint64_t position G_GNUC_UNUSED, char *buffer, size_t size)
{
    Body *body = data;

    while (body->sent == body->piece->len) {
        if (body->write == NULL) {
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        body->sent = 0;
        int result = body->write(body->request, g_string_truncate(body->piece, 0));
        if (result < 0) {
            return cut_short(body->request, result);
        }
        body->write = result > 0 ? body->write : NULL;
    }
    size_t count = MIN(size, body->piece->len - body->sent);
    memcpy(buffer, body->piece->str + body->sent, count);
    body->sent += count;
    return (ssize_t)count;
}

int reply_in_pieces(Request *request, ReplyWriter write)
{
    g_autoptr(GString) first = g_string_new(NULL);

    int result = write(request, first);
    if (result <= 0) {
        return result ?: send_text(request, MHD_HTTP_OK, first);
    }
    Body *body = g_new(Body, 1);
    *body = (Body){.request = request, .write = write, .piece = g_steal_pointer(&first)};
    return set_response(request, MHD_HTTP_OK, JSON_TYPE,
                        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECES_BUFFER_BYTES,
                                                          read_pieces, body, body_free));
}
