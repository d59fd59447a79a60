/* The operations that check or change one inode's attributes. */
#include "gateway/accounts.h"
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/reply.h"

#include <inttypes.h>
#include <unistd.h>

#define MS_PER_SECOND 1000
#define NS_PER_MS 1000000

static int change(Request *request, const AshlarAttr *attr, unsigned fields,
                  const struct stat *values)
{
    if (fields == 0) {
        return 0;
    }
    return ashlar_set_attr(request->fs, &request->caller, attr->stat.st_ino, NULL, fields, values,
                           NULL);
}

int attributes_check_access(Request *request)
{
    const char *action = request_text(request, "fsaction") ?: "";
    AshlarAttr attr;

    if (!g_regex_match_simple("^[r-][w-][x-]$", action, G_REGEX_RAW, 0)) {
        return request_fail(request, EINVAL,
                            "Invalid value for webhdfs parameter \"fsaction\": expected three "
                            "letters such as rw-");
    }
    int wanted = (action[0] == 'r' ? R_OK : 0) | (action[1] == 'w' ? W_OK : 0) |
                 (action[2] == 'x' ? X_OK : 0);
    int result = paths_find(request, request->target.path, &attr);
    result = result ?: ashlar_access(request->fs, &request->caller, attr.stat.st_ino, wanted);
    return result ?: reply_empty(request, MHD_HTTP_OK);
}

int attributes_set_permission(Request *request)
{
    struct stat values = {.st_mode = 0755};
    AshlarAttr attr;

    int result = request_permission(request, &values.st_mode)
                     ?: paths_find(request, request->target.path, &attr);
    if (result != 0) {
        return result;
    }
    /* The client can neither see nor set this bit, and chmod(1) keeps it too. */
    values.st_mode |= S_ISDIR(attr.stat.st_mode) ? attr.stat.st_mode & S_ISGID : 0;
    return change(request, &attr, ASHLAR_SET_MODE, &values) ?: reply_empty(request, MHD_HTTP_OK);
}

int attributes_set_owner(Request *request)
{
    const char *owner = request_text(request, "owner");
    const char *group = request_text(request, "group");
    unsigned fields = (owner != NULL ? ASHLAR_SET_UID : 0) | (group != NULL ? ASHLAR_SET_GID : 0);
    struct stat values = {0};
    AshlarAttr attr;

    if (fields == 0) {
        return request_fail(request, EINVAL, "Both owner and group are empty.");
    }
    int result = paths_find(request, request->target.path, &attr);
    if (result == 0 && owner != NULL) {
        result = accounts_id(request, ACCOUNT_USER, owner, &values.st_uid);
    }
    if (result == 0 && group != NULL) {
        result = accounts_id(request, ACCOUNT_GROUP, group, &values.st_gid);
    }
    return result ?: change(request, &attr, fields, &values) ?: reply_empty(request, MHD_HTTP_OK);
}

/* -1 leaves a time as it is. */
static int take_time(Request *request, const char *name, unsigned field, unsigned *fields,
                     struct timespec *time)
{
    int64_t ms = -1;

    int result = request_number(request, name, -1, INT64_MAX, &ms);
    if (result == 0 && ms >= 0) {
        *time = (struct timespec){ms / MS_PER_SECOND, ms % MS_PER_SECOND * NS_PER_MS};
        *fields |= field;
    }
    return result;
}

int attributes_set_times(Request *request)
{
    struct stat values = {0};
    unsigned fields = 0;
    AshlarAttr attr;

    int result = take_time(request, "modificationtime", ASHLAR_SET_MTIME, &fields, &values.st_mtim);
    result = result ?: take_time(request, "accesstime", ASHLAR_SET_ATIME, &fields, &values.st_atim);
    result = result ?: paths_find(request, request->target.path, &attr);
    return result ?: change(request, &attr, fields, &values) ?: reply_empty(request, MHD_HTTP_OK);
}

int attributes_set_replication(Request *request)
{
    int64_t replication = 0;
    AshlarAttr attr;

    int result = request_number(request, "replication", 1, SETTINGS_MAX_REPLICATION, &replication);
    result = result ?: paths_find(request, request->target.path, &attr);
    if (result == -ENOENT || (result == 0 && !S_ISREG(attr.stat.st_mode))) {
        return reply_boolean(request, false);
    }
    result = result
                 ?: ashlar_set_replication(request->fs, &request->caller, attr.stat.st_ino,
                                           (uint32_t)replication);
    return result ?: reply_boolean(request, true);
}

int attributes_truncate(Request *request)
{
    const char *path = request->target.path;
    int64_t length = 0;
    AshlarAttr attr;

    int result = request_require(request, "newlength");
    result = result ?: request_number(request, "newlength", 0, INT64_MAX, &length);
    result = result ?: paths_find_file(request, path, W_OK, &attr);
    if (result == 0 && length > attr.stat.st_size) {
        return request_fail(request, EINVAL,
                            "Cannot truncate to a larger file size: %s has %" PRId64 " bytes", path,
                            (int64_t)attr.stat.st_size);
    }
    result = result ?: change(request, &attr, ASHLAR_SET_SIZE, &(struct stat){.st_size = length});
    return result ?: reply_boolean(request, true);
}
