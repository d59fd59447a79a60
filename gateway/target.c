#include "gateway/target.h"

#include "common/error.h"

#include <limits.h>

#define PREFIX "/webhdfs/v1"

char *target_clean_path(const char *path, GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    if (path[0] != '/' || g_strv_contains((const char *const *)names, ".") ||
        g_strv_contains((const char *const *)names, "..") || strlen(path) >= PATH_MAX) {
        error_set(error, EINVAL,
                  "Invalid path name %.*s: a path is absolute, under %d bytes, and has no . or ..",
                  NAME_MAX, path, PATH_MAX);
        return NULL;
    }
    /* POSIX keeps two slashes at the start. */
    return g_canonicalize_filename(path + strspn(path, "/") - 1, NULL);
}

/* In a query, unlike a path, a plus is a space. */
static char *decode_query_text(char *text)
{
    return g_uri_unescape_string(g_strdelimit(text, "+", ' '), NULL);
}

static bool parse_query(GHashTable *params, const char *query)
{
    g_auto(GStrv) pairs = g_strsplit(query, "&", -1);

    for (char **pair = pairs; *pair != NULL; pair++) {
        char *equals = strchr(*pair, '=');

        if (equals == NULL) {
            continue;
        }
        *equals = '\0';
        g_autofree char *name = decode_query_text(*pair);
        g_autofree char *value = decode_query_text(equals + 1);
        if (name == NULL || value == NULL) {
            return false;
        }
        g_hash_table_insert(params, g_ascii_strdown(name, -1), g_steal_pointer(&value));
    }
    return true;
}

int target_parse(Target *target, const char *text, GError **error)
{
    const char *mark = strchrnul(text, '?');
    const char *query = *mark != '\0' ? mark + 1 : mark;

    *target = (Target){.params = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    if (!g_str_has_prefix(text, PREFIX) || strchr("/?", text[strlen(PREFIX)]) == NULL) {
        return error_set(error, EINVAL, "A WebHDFS URL is " PREFIX "/PATH?op=OPERATION");
    }
    /* Acting on what precedes the first one would hit the parent of the file that was meant. */
    if (strchr(query, '?') != NULL) {
        return error_set(error, EINVAL,
                         "The URL has a second '?'. Java puts one for each letter that its locale "
                         "lacks: set LC_ALL=C.UTF-8");
    }
    g_autofree char *path = g_uri_unescape_segment(text + strlen(PREFIX), mark, NULL);
    if (path == NULL || !parse_query(target->params, query)) {
        return error_set(error, EINVAL, "The URL has a malformed %%XX escape, or one of a NUL");
    }
    target->path = target_clean_path(path[0] != '\0' ? path : "/", error);
    return target->path != NULL ? 0 : -EINVAL;
}

void target_clear(Target *target)
{
    g_clear_pointer(&target->path, g_free);
    g_clear_pointer(&target->params, g_hash_table_unref);
}

char *target_to_url(const Target *target, const Address *gateway)
{
    g_autofree char *authority = address_to_text(gateway);
    g_autoptr(GList) names =
        g_list_sort(g_hash_table_get_keys(target->params), (GCompareFunc)strcmp);
    GString *url = g_string_new(NULL);

    g_string_printf(url, "https://%s" PREFIX, authority);
    g_string_append_uri_escaped(url, target->path, "/", false);
    for (const GList *name = names; name != NULL; name = name->next) {
        g_string_append_c(url, name == names ? '?' : '&');
        g_string_append_uri_escaped(url, name->data, NULL, false);
        g_string_append_c(url, '=');
        g_string_append_uri_escaped(url, g_hash_table_lookup(target->params, name->data), NULL,
                                    false);
    }
    return g_string_free(url, false);
}
