/* Paths, for callers that have no kernel to walk them. */
#include "client/ashlar.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#define MAX_LINKS 40 /* As Linux. */

/* Moves *attr, a directory, to one of its names. */
static int step(Ashlar *fs, const AshlarCaller *caller, const char *name, AshlarAttr *attr)
{
    uint64_t dir = attr->stat.st_ino;

    if (!S_ISDIR(attr->stat.st_mode)) {
        return -ENOTDIR;
    }
    if (!g_str_equal(name, ".") && !g_str_equal(name, "..")) {
        return ashlar_lookup(fs, caller, dir, name, attr);
    }
    int result = ashlar_access(fs, caller, dir, X_OK);
    if (result < 0 || g_str_equal(name, ".") || dir == ASHLAR_ROOT) {
        return result;
    }
    return attr->parent != 0 ? ashlar_stat(fs, caller, attr->parent, attr) : -ENOENT;
}

int ashlar_resolve(Ashlar *fs, const AshlarCaller *caller, uint64_t start, const char *path,
                   bool follow, AshlarAttr *attr)
{
    g_autofree char *text = g_strdup(path);
    const char *rest = text;
    AshlarAttr at;
    unsigned links = 0;

    int result = path[0] != '\0'
                     ? ashlar_stat(fs, caller, path[0] == '/' ? ASHLAR_ROOT : start, &at)
                     : -ENOENT;
    while (result == 0 && rest[strspn(rest, "/")] != '\0') {
        rest += strspn(rest, "/");
        g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
        uint64_t dir = at.stat.st_ino;

        rest += strlen(name);
        result = step(fs, caller, name, &at);
        if (result < 0 || !S_ISLNK(at.stat.st_mode) || (rest[0] == '\0' && !follow)) {
            continue;
        }
        g_autofree char *target = NULL;
        result =
            ++links > MAX_LINKS ? -ELOOP : ashlar_read_link(fs, caller, at.stat.st_ino, &target);
        if (result == 0) {
            char *joined = g_strconcat(target, rest, NULL);

            g_free(text);
            rest = text = joined;
            result = ashlar_stat(fs, caller, target[0] == '/' ? ASHLAR_ROOT : dir, &at);
        }
    }
    if (result == 0 && rest[0] == '/' && !S_ISDIR(at.stat.st_mode)) {
        return -ENOTDIR;
    }
    if (result == 0 && attr != NULL) {
        *attr = at;
    }
    return result;
}
