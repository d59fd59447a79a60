#include "fuse-client/options.h"

#include "common/error.h"
#include "common/units.h"

/* Patterns, as g_pattern_match_simple() takes them. */
static const char *const kernel_options[] = {
    "ro",          "rw",        "suid",        "nosuid",       "dev",           "nodev",
    "exec",        "noexec",    "sync",        "async",        "dirsync",       "noatime",
    "allow_other", "context=*", "fscontext=*", "defcontext=*", "rootcontext=*", NULL,
};

/* These speak to mount(8) or systemd, or ask for what always holds, or concern access times, which
 * reading never changes. */
static const char *const idle_options[] = {
    "",         "defaults",   "auto",        "noauto",
    "_netdev",  "nofail",     "user",        "user=*",
    "nouser",   "users",      "owner",       "group",
    "x-*",      "X-*",        "comment=*",   "atime",
    "diratime", "nodiratime", "relatime",    "norelatime",
    "lazytime", "nolazytime", "strictatime", "nostrictatime",
    "iversion", "noiversion", "silent",      "loud",
    "nomand",   "acl",        "user_xattr",  "default_permissions",
    NULL,
};

static bool is_among(const char *const *patterns, const char *option)
{
    while (*patterns != NULL && !g_pattern_match_simple(*patterns, option)) {
        patterns++;
    }
    return *patterns != NULL;
}

/* What follows `key`, which ends in "=", or NULL if this is another option. */
static const char *value_of(const char *option, const char *key)
{
    size_t length = strlen(key);

    return strncmp(option, key, length) == 0 ? option + length : NULL;
}

/* A path with a comma is given between double quotes. */
static int set_path(char **path, const char *option, const char *value, GError **error)
{
    size_t length = strlen(value);
    bool quoted = length >= 2 && value[0] == '"' && value[length - 1] == '"';

    length -= quoted ? 2 : 0;
    if (length == 0) {
        return error_set(error, EINVAL, "the option %s needs a path", option);
    }
    g_free(*path);
    *path = g_strndup(value + quoted, length);
    return 0;
}

static int parse_option(Options *options, const char *option, bool sloppy, GError **error)
{
    const char *config = value_of(option, "config=");
    const char *log = value_of(option, "log=");
    const char *timeout = value_of(option, "mount_timeout=");

    if (config != NULL) {
        return set_path(&options->config, option, config, error);
    }
    if (log != NULL) {
        return set_path(&options->log, option, log, error);
    }
    if (timeout != NULL) {
        if (!units_parse_duration(timeout, &options->timeout_ms) || options->timeout_ms == 0) {
            return error_set(error, EINVAL, "%s: give a time above zero, such as 30s or 2m",
                             option);
        }
    } else if (g_str_equal(option, "write_behind")) {
        options->write_behind = true;
    } else if (is_among(kernel_options, option)) {
        g_ptr_array_add(options->for_kernel, g_strdup(option));
    } else if (!sloppy && !is_among(idle_options, option)) {
        return error_set(error, EINVAL, "unknown mount option \"%s\"; see mount.ashlar(8)", option);
    }
    return 0;
}

/* A comma between double quotes, as in an SELinux context, does not end an option. */
static size_t option_length(const char *list)
{
    bool quoted = false;
    size_t length = 0;

    for (; list[length] != '\0' && (quoted || list[length] != ','); length++) {
        quoted ^= list[length] == '"';
    }
    return length;
}

int options_parse(Options *options, const char *source, const char *list, bool sloppy,
                  GError **error)
{
    const char *separator = strstr(source, ":/");

    *options = (Options){.for_kernel = g_ptr_array_new_with_free_func(g_free)};
    if (separator == NULL) {
        return error_set(error, EINVAL,
                         "the source \"%s\" is not of the form [HOST[:PORT],...]:/[SUBDIR]",
                         source);
    }
    options->namenodes = separator > source ? g_strndup(source, separator - source) : NULL;
    options->path = g_canonicalize_filename(separator + 1 + strspn(separator + 1, "/"), "/");

    int result = 0;
    while (result == 0 && *list != '\0') {
        size_t length = option_length(list);
        g_autofree char *option = g_strndup(list, length);

        result = parse_option(options, option, sloppy, error);
        list += length + (list[length] == ',');
    }
    return result;
}

void options_clear(Options *options)
{
    g_free(options->namenodes);
    g_free(options->path);
    g_free(options->config);
    g_free(options->log);
    g_clear_pointer(&options->for_kernel, g_ptr_array_unref);
}
