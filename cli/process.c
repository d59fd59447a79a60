#include "cli/process.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

#define DYING_MS 5000

static void leave_terminal(gpointer unused G_GNUC_UNUSED)
{
    setsid();
}

int process_start(char **argv, char **environment, const char *log_path, const char *pid_path,
                  GError **error)
{
    g_autoptr(GError) failure = NULL;
    GPid pid;

    g_auto(Fd) log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0) {
        return error_set_errno(error, errno, "cannot write %s", log_path);
    }
    if (!g_spawn_async_with_fds("/", argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, leave_terminal,
                                NULL, &pid, -1, log, log, &failure)) {
        return error_set(error, ENOEXEC, "%s", failure->message);
    }
    g_autofree char *text = g_strdup_printf("%d\n", pid);
    g_auto(Fd) pidfd = pidfd_open(pid, 0);
    int result = pidfd < 0 ? error_set_errno(error, errno, "cannot watch %s", argv[0])
                           : files_replace(pid_path, text, strlen(text), 0644, error);
    if (result < 0) {
        kill(pid, SIGKILL); /* Nothing could find it again. */
        return result;
    }
    return g_steal_fd(&pidfd);
}

bool process_ended(int pidfd, uint64_t deadline_ms)
{
    struct pollfd watched = {.fd = pidfd, .events = POLLIN};

    return TEMP_FAILURE_RETRY(poll(&watched, 1, clock_remaining_ms(deadline_ms))) > 0;
}

/* `words` is the contents of /proc/PID/cmdline. */
static bool runs(const char *words, size_t size, const char *program, const char *argument)
{
    g_autofree char *name = g_path_get_basename(words);

    for (const char *word = words; word < words + size; word += strlen(word) + 1) {
        if (g_str_equal(word, argument)) {
            return g_str_equal(name, program);
        }
    }
    return false;
}

int process_find(const char *pid_path, const char *program, const char *argument)
{
    g_autofree char *text = NULL;
    g_autofree char *words = NULL;
    guint64 pid;
    gsize size;

    if (!g_file_get_contents(pid_path, &text, NULL, NULL) ||
        !g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, G_MAXINT, &pid, NULL)) {
        return -1;
    }
    /* The pidfd comes first: if it still lives afterwards, the command line was its own. */
    g_auto(Fd) pidfd = pidfd_open((pid_t)pid, 0);
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", (int)pid);
    if (pidfd < 0 || !g_file_get_contents(path, &words, &size, NULL)) {
        return -1;
    }
    if (size == 0) {
        /* A dying process loses its command line before it lets go of its port and folder. */
        process_ended(pidfd, clock_deadline(DYING_MS));
    }
    return runs(words, size, program, argument) && !process_ended(pidfd, 0) ? g_steal_fd(&pidfd)
                                                                            : -1;
}

int process_run(char **argv, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autofree char *complaint = NULL;
    int status;

    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
                      NULL, NULL, &complaint, &status, &failure)) {
        return error_set(error, ENOEXEC, "%s", failure->message);
    }
    if (!g_spawn_check_wait_status(status, &failure)) {
        return *g_strstrip(complaint) != '\0'
                   ? error_set(error, EIO, "%s", complaint)
                   : error_set(error, EIO, "%s: %s", argv[0], failure->message);
    }
    return 0;
}
