/* A new operation is one row and one handler. */
#include "gateway/routes.h"

#include "gateway/auth.h"
#include "gateway/handlers.h"
#include "gateway/redirect.h"

static const struct route {
    const char *method;
    const char *op;
    Handler handler;
} routes[] = {
    {"GET", "CHECKACCESS", attributes_check_access},
    {"GET", "GETCONTENTSUMMARY", tree_summarize},
    {"GET", "GETFILEBLOCKLOCATIONS", locations_get},
    {"GET", "GETFILECHECKSUM", checksum_get},
    {"GET", "GETFILELINKSTATUS", listing_status},
    {"GET", "GETFILESTATUS", listing_status},
    {"GET", "GETHOMEDIRECTORY", defaults_home},
    {"GET", "GETSERVERDEFAULTS", defaults_server},
    {"GET", "GETSTATUS", defaults_space},
    {"GET", "GETTRASHROOT", defaults_trash},
    {"GET", "GET_BLOCK_LOCATIONS", locations_get_located_blocks},
    {"GET", "LISTSTATUS", listing_whole},
    {"GET", "LISTSTATUS_BATCH", listing_batch},
    {"GET", "OPEN", download_open},
    {"PUT", "CREATE", upload_create},
    {"PUT", "MKDIRS", names_mkdirs},
    {"PUT", "RENAME", names_rename},
    {"PUT", "SETOWNER", attributes_set_owner},
    {"PUT", "SETPERMISSION", attributes_set_permission},
    {"PUT", "SETREPLICATION", attributes_set_replication},
    {"PUT", "SETTIMES", attributes_set_times},
    {"POST", "APPEND", upload_append},
    {"POST", "CONCAT", upload_concat},
    {"POST", "TRUNCATE", attributes_truncate},
    {"DELETE", "DELETE", tree_delete},
};

static const struct route *find_route(const char *method, const char *op)
{
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (g_str_equal(routes[i].method, method) && g_ascii_strcasecmp(routes[i].op, op) == 0) {
            return &routes[i];
        }
    }
    return NULL;
}

/* Hadoop can move on to another gateway. Other clients cannot, so they wait out io_timeout. */
static bool should_try_elsewhere(const Request *request)
{
    return request_is_from_hadoop(request) && !redirect_was_followed(request) &&
           roster_is_cut_off(request->gateway->roster);
}

int routes_dispatch(Request *request, const char *method)
{
    int result = target_parse(&request->target, request->raw_target, &request->error);

    result = result ?: auth_identify(request) ?: request_require(request, "op");
    if (result < 0) {
        return result;
    }
    const char *op = request_text(request, "op");
    const struct route *route = find_route(method, op);
    /* HDFS's words, by which Hadoop knows to fall back on an older operation. */
    if (route == NULL) {
        return request_fail(request, EINVAL,
                            "Invalid value for webhdfs parameter \"op\": %.40s is not a %.10s "
                            "operation of this gateway",
                            op, method);
    }
    request->op = route->op;
    return should_try_elsewhere(request) ? -ENOTCONN : route->handler(request);
}
