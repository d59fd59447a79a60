/* mount.ashlar: mounts a cluster, and turns the kernel's requests into calls to libashlar. */
#include "common/error.h"
#include "common/program.h"
#include "fuse-client/serve.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* glibc would make eight for each core, and each keeps the most that it ever held. */
#define MALLOC_ARENAS 4

typedef struct {
    char **lists;
    char *type;
    char *namespace;
    gboolean foreground;
    gboolean sloppy;
    gboolean verbose;
    gboolean no_mtab;
} Flags;

static void flags_clear(Flags *flags)
{
    g_strfreev(flags->lists);
    g_free(flags->type);
    g_free(flags->namespace);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flags, flags_clear)

static void parse_flags(Flags *flags, int *argc, char ***argv)
{
    const GOptionEntry entries[] = {
        {"options", 'o', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->lists,
         "config=CONF, ro, write_behind, mount_timeout=TIME, log=FILE, and the standard ones",
         "LIST"},
        {"foreground", 'f', 0, G_OPTION_ARG_NONE, &flags->foreground,
         "Stay in the foreground and log to standard error", NULL},
        {"sloppy", 's', 0, G_OPTION_ARG_NONE, &flags->sloppy, "Pass over unknown options", NULL},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &flags->verbose, "Say what is being mounted", NULL},
        {"namespace", 'N', 0, G_OPTION_ARG_FILENAME, &flags->namespace,
         "Mount in the mount namespace that FILE stands for", "FILE"},
        {"no-mtab", 'n', 0, G_OPTION_ARG_NONE, &flags->no_mtab, "Ignored; for mount(8)", NULL},
        {"type", 't', 0, G_OPTION_ARG_FILENAME, &flags->type, "Ignored; for mount(8)", "TYPE"},
        G_OPTION_ENTRY_NULL,
    };

    program_parse(argc, argv, "[HOST[:PORT],...]:/[SUBDIR] MOUNTPOINT",
                  "Mount an Ashlar cluster, or one of its folders.", entries);
    if (*argc != 3) {
        program_usage_error("give a source, such as :/, and a mount point");
    }
}

/* mount(8) has no way to ask for the foreground: its -f means --fake. */
static bool is_fake(const Flags *flags)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", getppid());
    g_autofree char *parent = NULL;

    return flags->foreground && g_file_get_contents(path, &parent, NULL, NULL) &&
           g_str_equal(parent, "mount\n");
}

static int enter_namespace(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = 0;

    if (fd < 0 || setns(fd, CLONE_NEWNS) < 0) {
        result = error_set_errno(error, errno, "cannot enter the mount namespace %s", path);
    }
    if (fd >= 0) {
        close(fd);
    }
    return result;
}

/* Sets *point to an absolute path without links. */
static int find_point(const char *given, char **point, GError **error)
{
    struct stat found;

    *point = realpath(given, NULL);
    if (*point == NULL || stat(*point, &found) < 0) {
        return errno == ENOTCONN
                   ? error_set(error, ENOTCONN,
                               "a dead mount is in the way at %s; remove it with fusermount3 -uz",
                               given)
                   : error_set_errno(error, errno, "cannot mount at %s", given);
    }
    return S_ISDIR(found.st_mode) ? 0
                                  : error_set_errno(error, ENOTDIR, "cannot mount at %s", given);
}

/* The mount must not keep its caller's working directory busy. */
static int leave_directory(Options *options, GError **error)
{
    g_autofree char *given = options->config;

    options->config = g_canonicalize_filename(program_config_dir(given), NULL);
    return chdir("/") < 0 ? error_set_errno(error, errno, "cannot change to /") : 0;
}

int main(int argc, char **argv)
{
    g_auto(Flags) flags = {0};
    g_auto(Options) options = {0};
    g_autoptr(GError) error = NULL;
    g_autofree char *point = NULL;
    Background background = {0};

    program_init("mount.ashlar");
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    parse_flags(&flags, &argc, &argv);
    g_autofree char *list = flags.lists != NULL ? g_strjoinv(",", flags.lists) : g_strdup("");
    if (options_parse(&options, argv[1], list, flags.sloppy, &error) < 0) {
        program_usage_error("%s", error->message);
    }
    if (flags.verbose) {
        printf("%s: mounting %s at %s\n", g_get_prgname(), argv[1], argv[2]);
        fflush(stdout);
    }
    if (is_fake(&flags)) {
        return EXIT_SUCCESS;
    }

    int result = flags.namespace != NULL ? enter_namespace(flags.namespace, &error) : 0;
    result = result ?: find_point(argv[2], &point, &error);
    result = result ?: background_begin(&background, point, options.log, flags.foreground, &error);
    result = result ?: leave_directory(&options, &error);
    result = result ?: serve(&options, argv[1], point, &background, &error);
    int status = result < 0 ? program_fail("%s", error->message) : EXIT_SUCCESS;
    background_end(&background);
    return status;
}
