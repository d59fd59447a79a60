#include "gateway/request.h"

#include "common/error.h"

#include <inttypes.h>

/* A Spark task keeps its streams open while it computes. */
#define TRANSFER_IDLE_S 3600

#define HDFS_PERMISSION_BITS 01777

Request *request_new(Gateway *gateway, struct MHD_Connection *connection, const char *raw_target)
{
    Request *request = g_new0(Request, 1);

    request->gateway = gateway;
    request->fs = gateway->fs;
    request->connection = connection;
    request->raw_target = g_strdup(raw_target);
    return request;
}

void request_free(Request *request)
{
    if (request->free_state != NULL) {
        request->free_state(request->state);
    }
    g_free(request->state);
    g_clear_pointer(&request->response, MHD_destroy_response);
    g_clear_pointer(&request->account_names, g_hash_table_unref);
    g_clear_error(&request->error);
    target_clear(&request->target);
    g_free(request->raw_target);
    g_free(request);
}

void *request_new_state(Request *request, size_t size, GDestroyNotify clear)
{
    g_assert(request->state == NULL);
    request->state = g_malloc0(size);
    request->free_state = clear;
    return request->state;
}

int request_fail(Request *request, int code, const char *format, ...)
{
    va_list arguments;

    g_clear_error(&request->error);
    va_start(arguments, format);
    request->error = g_error_new_valist(ASHLAR_ERROR, code, format, arguments);
    va_end(arguments);
    return -code;
}

const char *request_header(const Request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool request_is_from_hadoop(const Request *request)
{
    return request_header(request, "X-Hadoop-Accept-EZ") != NULL;
}

Address request_peer(const Request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    Address peer;

    address_from_socket((const struct sockaddr_storage *)info->client_addr, &peer);
    return peer;
}

const char *request_text(const Request *request, const char *name)
{
    const char *text = g_hash_table_lookup(request->target.params, name);

    return text != NULL && text[0] != '\0' ? text : NULL;
}

int request_require(Request *request, const char *name)
{
    if (request_text(request, name) == NULL) {
        return request_fail(request, EINVAL, "The webhdfs parameter \"%s\" is missing", name);
    }
    return 0;
}

static int refuse_value(Request *request, const char *name, const char *expected)
{
    return request_fail(request, EINVAL, "Invalid value for webhdfs parameter \"%s\": expected %s",
                        name, expected);
}

int request_flag(Request *request, const char *name, bool *value)
{
    const char *text = request_text(request, name);

    if (text == NULL) {
        return 0;
    }
    *value = g_ascii_strcasecmp(text, "true") == 0;
    if (!*value && g_ascii_strcasecmp(text, "false") != 0) {
        return refuse_value(request, name, "true or false");
    }
    return 0;
}

int request_number(Request *request, const char *name, int64_t least, int64_t most, int64_t *value)
{
    const char *text = request_text(request, name);

    if (text != NULL && !g_ascii_string_to_signed(text, 10, least, most, value, NULL)) {
        g_autofree char *range =
            g_strdup_printf("a whole number from %" PRId64 " to %" PRId64, least, most);
        return refuse_value(request, name, range);
    }
    return 0;
}

int request_permission(Request *request, mode_t *value)
{
    const char *text = request_text(request, "permission");
    guint64 bits = *value;

    if (text != NULL &&
        !g_ascii_string_to_unsigned(text, 8, 0, HDFS_PERMISSION_BITS, &bits, NULL)) {
        return refuse_value(request, "permission", "an octal number up to 1777");
    }
    *value = bits;
    return 0;
}

bool request_lists(const Request *request, const char *name, const char *word)
{
    g_auto(GStrv) words = g_strsplit(request_text(request, name) ?: "", ",", -1);

    for (char **listed = words; *listed != NULL; listed++) {
        if (g_ascii_strcasecmp(*listed, word) == 0) {
            return true;
        }
    }
    return false;
}

void request_be_patient(const Request *request, bool patient)
{
    unsigned seconds = patient ? TRANSFER_IDLE_S : REQUEST_IDLE_S;

    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}
