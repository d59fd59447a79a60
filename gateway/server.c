/* libmicrohttpd calls on_request() once with the head, once for each piece of the body, and once
 * more if the body arrived whole. An answer can be queued only in the first call or the last. */
#include "gateway/server.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/units.h"
#include "gateway/reply.h"
#include "gateway/routes.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* Holds a request's head, and the buffers of both directions. */
#define CONNECTION_MEMORY_BYTES (128 * KIB)
#define MAX_PEM_BYTES (64 * KIB)

/* Of a body from nobody in particular, which is read only so that the refusal arrives. */
#define MAX_ANONYMOUS_BYTES MIB

/* Hadoop asks for the rest of a file and hangs up when it has enough. All that waits in the socket
 * then was read for nothing. */
#define MAX_UNSENT_BYTES (128 * KIB)

/* Hadoop speaks only TLS 1.2 unless told otherwise. */
#define PRIORITIES                                                                                 \
    "SECURE128:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:"         \
    "+CHACHA20-POLY1305:%SERVER_PRECEDENCE"

/* The only hook that sees the target before the library decodes it in its own way. */
static void *on_request_line(void *gateway, const char *target, struct MHD_Connection *connection)
{
    return request_new(gateway, connection, target);
}

static void settle(Request *request, int result)
{
    if (result < 0) {
        request->receive = NULL;
        request->finish = NULL;
        reply_failure(request, result);
    }
}

static enum MHD_Result answer(const Request *request)
{
    return MHD_queue_response(request->connection, request->status, request->response);
}

/* An answer to the head alone closes the connection, so it is for a client that waits to be asked
 * for its body. That client would otherwise send it twice. */
static enum MHD_Result take_head(Request *request, const char *method)
{
    request->started = true;
    settle(request, routes_dispatch(request, method));
    if (request->response != NULL && request_header(request, MHD_HTTP_HEADER_EXPECT) != NULL) {
        return answer(request);
    }
    return MHD_YES;
}

static enum MHD_Result take_body(Request *request, const char *bytes, size_t size)
{
    if (request->receive != NULL) {
        settle(request, request->receive(request, bytes, size));
        return MHD_YES;
    }
    request->discarded_bytes += size;
    return request->authenticated || request->discarded_bytes <= MAX_ANONYMOUS_BYTES ? MHD_YES
                                                                                     : MHD_NO;
}

static enum MHD_Result on_request(void *gateway G_GNUC_UNUSED,
                                  struct MHD_Connection *connection G_GNUC_UNUSED,
                                  const char *url G_GNUC_UNUSED, const char *method,
                                  const char *version G_GNUC_UNUSED, const char *bytes,
                                  size_t *size, void **data)
{
    Request *request = *data;
    size_t taken = *size;

    if (!request->started) {
        return take_head(request, method);
    }
    if (taken > 0) {
        *size = 0;
        return take_body(request, bytes, taken);
    }
    if (request->response == NULL) {
        settle(request, request->finish(request));
    }
    return answer(request);
}

/* The query is never logged, since it holds the token. */
static void on_completed(void *gateway G_GNUC_UNUSED,
                         struct MHD_Connection *connection G_GNUC_UNUSED, void **data,
                         enum MHD_RequestTerminationCode reason)
{
    Request *request = g_steal_pointer(data);

    if (request == NULL) {
        return;
    }
    if (request->finish != NULL && request->response == NULL) {
        log_info("%s of %s is cut short, and changes nothing", request->op, request->target.path);
    } else if (request->op != NULL) {
        log_debug("%s of %s for %s: %u", request->op, request->target.path,
                  request->principal.identity.name, request->status);
    }
    if (reason == MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        request_be_patient(request, false);
    }
    request_free(request);
}

static int load_pem(const Config *config, const char *name, char **text, GError **error)
{
    g_autofree char *path = g_build_filename(config->dir, name, NULL);

    return files_load(path, MAX_PEM_BYTES, text, NULL, error);
}

Server *server_start(Gateway *gateway, int listen_fd, unsigned max_connections, GError **error)
{
    g_autofree char *authority = NULL;
    g_autofree char *certificate = NULL;
    g_autofree char *key = NULL;

    if (load_pem(gateway->config, AUTHORITY_FILE, &authority, error) < 0 ||
        load_pem(gateway->config, CERTIFICATE_FILE, &certificate, error) < 0 ||
        load_pem(gateway->config, KEY_FILE, &key, error) < 0) {
        return NULL;
    }
    /* Each connection inherits these. */
    setsockopt(listen_fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(listen_fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));

    /* clang-format off */
    Server *server = MHD_start_daemon(
        MHD_USE_TLS | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
        0, NULL, NULL, on_request, gateway,
        MHD_OPTION_LISTEN_SOCKET, listen_fd,
        MHD_OPTION_CONNECTION_LIMIT, max_connections,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)REQUEST_IDLE_S,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, gateway,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, gateway,
        MHD_OPTION_HTTPS_MEM_TRUST, authority,
        MHD_OPTION_HTTPS_MEM_CERT, certificate,
        MHD_OPTION_HTTPS_MEM_KEY, key,
        MHD_OPTION_HTTPS_PRIORITIES, PRIORITIES,
        MHD_OPTION_END);
    /* clang-format on */
    if (server == NULL) {
        error_set(error, EINVAL, "libmicrohttpd cannot serve HTTPS; check that it has GnuTLS");
    }
    return server;
}

void server_stop(Server *server)
{
    MHD_stop_daemon(server);
}
