#include "common/program.h"

#include "common/error.h"
#include "common/log.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

void program_init(const char *name)
{
    g_set_prgname(name);
    setlocale(LC_CTYPE, "");
    signal(SIGPIPE, SIG_IGN);
}

void program_parse(int *argc, char ***argv, const char *operands, const char *summary,
                   const GOptionEntry *options)
{
    g_autoptr(GOptionContext) context = g_option_context_new(operands);
    g_autoptr(GError) error = NULL;
    gboolean version = FALSE;
    const GOptionEntry shared[] = {
        {"version", 0, 0, G_OPTION_ARG_NONE, &version, "Show the version", NULL},
        G_OPTION_ENTRY_NULL,
    };

    g_option_context_set_summary(context, summary);
    if (options != NULL) {
        g_option_context_add_main_entries(context, options, NULL);
    }
    g_option_context_add_main_entries(context, shared, NULL);
    if (!g_option_context_parse(context, argc, argv, &error)) {
        program_usage_error("%s", error->message);
    }
    if (version) {
        printf("%s (%s) %s\n", g_get_prgname(), PACKAGE_NAME, PACKAGE_VERSION);
        exit(EXIT_SUCCESS);
    }
    /* GLib leaves the "--" in place when an operand after it starts with a dash. */
    for (int i = 1; i < *argc; i++) {
        if (g_str_equal((*argv)[i], "--")) {
            memmove(*argv + i, *argv + i + 1, (*argc - i) * sizeof **argv);
            --*argc;
            break;
        }
    }
    if (operands == NULL && *argc > 1) {
        program_usage_error("unexpected argument \"%s\"", (*argv)[1]);
    }
}

const char *program_config_dir(const char *option)
{
    const char *from_environment = g_getenv("ASHLAR_CONFIG");

    if (option != NULL) {
        return option;
    }
    return from_environment != NULL && *from_environment != '\0' ? from_environment : "/etc/ashlar";
}

G_GNUC_PRINTF(1, 0) static void print_message(const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *escaped = log_escape(message);

    fflush(stdout);
    fprintf(stderr, "%s: %s\n", g_get_prgname(), escaped);
}

void program_usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", g_get_prgname());
    exit(EXIT_USAGE);
}

int program_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

char *program_find_sibling(const char *name, GError **error)
{
    static const char *const folders[] = {".", "../bin", "../sbin"};
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);

    if (self == NULL) {
        error_set(error, ENOENT, "cannot find %s because /proc is not mounted", name);
        return NULL;
    }
    g_autofree char *here = g_path_get_dirname(self);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *relative = g_build_filename(folders[i], name, NULL);
        g_autofree char *path = g_canonicalize_filename(relative, here);

        if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE)) {
            return g_steal_pointer(&path);
        }
    }
    error_set(error, ENOENT, "cannot find %s in %s or beside it; build and install all of Ashlar",
              name, here);
    return NULL;
}

void program_parse_address(const char *option, const char *text, uint16_t port, Address *address)
{
    g_autoptr(GError) error = NULL;

    if (text && address_parse(text, port, address, &error) < 0) {
        program_usage_error("%s: %s", option, error->message);
    }
}

void program_become_daemon(sigset_t *stops)
{
    struct rlimit files;

    sigemptyset(stops);
    sigaddset(stops, SIGTERM);
    sigaddset(stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, stops, NULL);
    /* Each connection takes several descriptors, and the usual soft limit is 1024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void exit_at_once(int signal_number G_GNUC_UNUSED)
{
    _exit(EXIT_SUCCESS);
}

/* Nothing that was acknowledged depends on a tidy exit, so a stuck disk or peer is not awaited. */
void program_limit_stopping(void)
{
    const unsigned grace_s = 3;

    log_info("stopping");
    signal(SIGALRM, exit_at_once);
    alarm(grace_s);
}
