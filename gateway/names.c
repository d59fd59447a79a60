/* MKDIRS, and HDFS's two kinds of RENAME: the old one answers false where the new one throws. */
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/reply.h"

#include <stdio.h>

int names_mkdirs(Request *request)
{
    mode_t mode = 0755;

    int result = request_permission(request, &mode);
    result = result ?: paths_make_directory(request, request->target.path, mode);
    return result ?: reply_boolean(request, true);
}

static int move(Request *request, const char *destination, unsigned flags)
{
    Place from;
    Place to;

    int result = paths_find_place(request, request->target.path, &from)
                     ?: paths_find_place(request, destination, &to);
    if (result == 0 && (from.name[0] == '\0' || to.name[0] == '\0')) {
        return -EINVAL;
    }
    return result
               ?: ashlar_rename(request->fs, &request->caller, from.dir.stat.st_ino, from.name,
                                to.dir.stat.st_ino, to.name, flags);
}

/* It moves the source into a destination that is a directory, and never replaces anything. */
static int rename_quietly(Request *request, const char *destination)
{
    const char *source = request->target.path;
    AshlarAttr attr;

    int found = paths_find(request, destination, &attr);
    if (found < 0 && found != -ENOENT) {
        return found;
    }
    g_autofree char *path = found == 0 && S_ISDIR(attr.stat.st_mode)
                                ? g_build_path("/", destination, strrchr(source, '/'), NULL)
                                : g_strdup(destination);
    int result = g_str_equal(path, source) && !g_str_equal(source, "/")
                     ? paths_find(request, source, &attr)
                     : move(request, path, RENAME_NOREPLACE);
    if (result == -ENOENT || result == -ESTALE || result == -EEXIST || result == -EINVAL) {
        return reply_boolean(request, false);
    }
    return result ?: reply_boolean(request, true);
}

static int rename_strictly(Request *request, const char *destination)
{
    bool overwrite = request_lists(request, "renameoptions", "OVERWRITE");
    const char *source = request->target.path;

    int result = move(request, destination, overwrite ? 0 : RENAME_NOREPLACE);
    if (result == 0 && g_str_equal(source, destination)) {
        result = -EEXIST;
    }
    if (result == -ENOENT) {
        return request_fail(request, ENOENT, "%s or the parent of %s does not exist", source,
                            destination);
    }
    if (result < 0) {
        bool plain = result == -EINVAL || result == -EISDIR || result == -ENOTEMPTY;
        return request_fail(request, plain ? EIO : -result, "Cannot rename %s to %s: %s", source,
                            destination, g_strerror(-result));
    }
    return reply_empty(request, MHD_HTTP_OK);
}

int names_rename(Request *request)
{
    int result = request_require(request, "destination");
    if (result < 0) {
        return result;
    }
    g_autofree char *destination =
        target_clean_path(request_text(request, "destination"), &request->error);
    if (destination == NULL) {
        return -EINVAL;
    }
    return request_text(request, "renameoptions") != NULL ? rename_strictly(request, destination)
                                                          : rename_quietly(request, destination);
}
