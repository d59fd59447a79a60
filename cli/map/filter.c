#include "cli/map/filter.h"

#include "cli/stop.h"
#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define PIPE_BYTES (1 << 20) /* The most that Linux gives an ordinary user by default. */
#define POLL_MS 50
#define CHILD_FDS 3

/* The leader of the command's group. Its input ends when this process dies, even of SIGKILL. */
#define GUARD_COMMAND "read _; kill -s KILL 0"

struct Filter {
    const char *role;
    Sink output;
    Remarks *remarks;

    pid_t guard;
    pid_t pid; /* 0 once it is reaped. */
    Fd lifeline;
    Fd pidfd;
    Fd pipes[CHILD_FDS]; /* Our ends, by the command's descriptor; -1 once closed. */
    uint8_t buffer[SPOOL_BYTES];
};

/* Returns 0 or -errno. A group of 0 starts a new one. */
static int spawn(const char *command, char **environment, const Fd *fds, int fd_count, pid_t group,
                 pid_t *pid)
{
    char *argv[] = {"sh", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t defaults;

    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < fd_count; i++) {
        posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, fd_count);
    sigfillset(&defaults);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setpgroup(&attributes, group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    int code = posix_spawn(pid, "/bin/sh", &actions, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static int open_pipe(Fd *ours, Fd *theirs, int their_fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -errno;
    }
    *ours = ends[their_fd == STDIN_FILENO];
    *theirs = ends[their_fd != STDIN_FILENO];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

static int start(Filter *filter, const FilterOptions *options)
{
    g_auto(Fd) guard_input = -1;
    Fd theirs[CHILD_FDS] = {-1, -1, -1};
    int result = open_pipe(&filter->lifeline, &guard_input, STDIN_FILENO);

    for (int i = 0; i < CHILD_FDS; i++) {
        result = result ?: open_pipe(&filter->pipes[i], &theirs[i], i);
    }
    /* Beyond the user's allowance these fail, and the pipes are only slower. */
    fcntl(filter->pipes[STDIN_FILENO], F_SETPIPE_SZ, PIPE_BYTES);
    fcntl(filter->pipes[STDOUT_FILENO], F_SETPIPE_SZ, PIPE_BYTES);

    result =
        result ?: spawn(GUARD_COMMAND, options->environment, &guard_input, 1, 0, &filter->guard);
    result = result
                 ?: spawn(options->command, options->environment, theirs, CHILD_FDS, filter->guard,
                          &filter->pid);
    for (int i = 0; i < CHILD_FDS; i++) {
        files_close(&theirs[i]);
    }
    return result ?: (filter->pidfd = pidfd_open(filter->pid, 0)) < 0 ? -errno : 0;
}

Filter *filter_start(const FilterOptions *options, GError **error)
{
    g_autoptr(Filter) filter = g_new0(Filter, 1);

    filter->role = options->role;
    filter->output = options->output;
    filter->remarks = options->remarks;
    filter->lifeline = filter->pidfd = -1;
    for (int i = 0; i < CHILD_FDS; i++) {
        filter->pipes[i] = -1;
    }
    int result = start(filter, options);
    if (result < 0) {
        error_set_errno(error, -result, "cannot start %s", options->role);
        return NULL;
    }
    return g_steal_pointer(&filter);
}

/* Returns the wait status, or -1. */
static int reap(pid_t *pid)
{
    int status = -1;

    TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
    *pid = 0;
    return status;
}

void filter_free(Filter *filter)
{
    if (filter->guard > 0) {
        kill(-filter->guard, SIGKILL);
        reap(&filter->guard);
    }
    if (filter->pid > 0) {
        kill(filter->pid, SIGKILL); /* It may have left the group. */
        reap(&filter->pid);
    }
    for (int i = 0; i < CHILD_FDS; i++) {
        files_close(&filter->pipes[i]);
    }
    files_close(&filter->lifeline);
    files_close(&filter->pidfd);
    g_free(filter);
}

/* Reads what is waiting into the buffer, and closes the pipe at its end. */
static size_t receive(Filter *filter, int number)
{
    Fd *fd = &filter->pipes[number];
    ssize_t got = read(*fd, filter->buffer, sizeof filter->buffer);

    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        files_close(fd);
    }
    return MAX(got, 0);
}

/* One read takes it all: this pipe is smaller than the buffer. */
static void receive_remarks(Filter *filter)
{
    remarks_add(filter->remarks, (const char *)filter->buffer, receive(filter, STDERR_FILENO));
}

static int judge_exit(Filter *filter, GError **error)
{
    int status = reap(&filter->pid);

    files_close(&filter->pidfd);
    receive_remarks(filter);
    if (WIFSIGNALED(status)) {
        return error_set(error, ECHILD, "%s was killed by signal %d (%s)", filter->role,
                         WTERMSIG(status), g_strsignal(WTERMSIG(status)));
    }
    return status == 0 ? 0
                       : error_set(error, ECHILD, "%s exited with status %d", filter->role,
                                   WEXITSTATUS(status));
}

/* Waits for anything to happen; with `writing`, that includes room for more input. */
static int serve(Filter *filter, gboolean writing, GError **error)
{
    struct pollfd fds[] = {
        {.fd = writing ? filter->pipes[STDIN_FILENO] : -1, .events = POLLOUT},
        {.fd = filter->pipes[STDOUT_FILENO], .events = POLLIN},
        {.fd = filter->pipes[STDERR_FILENO], .events = POLLIN},
        {.fd = filter->pidfd, .events = POLLIN},
    };

    poll(fds, G_N_ELEMENTS(fds), POLL_MS);
    int result = stop_check(error);
    if (fds[STDERR_FILENO].revents != 0) {
        receive_remarks(filter);
    }
    if (result == 0 && fds[STDOUT_FILENO].revents != 0) {
        result = sink_write(filter->output, filter->buffer, receive(filter, STDOUT_FILENO), error);
    }
    return result ?: fds[CHILD_FDS].revents != 0 ? judge_exit(filter, error) : 0;
}

static gboolean has_ended(const Filter *filter)
{
    return filter->pid == 0 && filter->pipes[STDOUT_FILENO] < 0;
}

static int send_input(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    Filter *filter = data;
    int result = 0;

    while (result == 0 && size > 0) {
        ssize_t sent = write(filter->pipes[STDIN_FILENO], bytes, size);

        if ((sent < 0 && errno != EAGAIN) || has_ended(filter)) {
            return SINK_CLOSED;
        }
        bytes += MAX(sent, 0);
        size -= MAX(sent, 0);
        result = size > 0 ? serve(filter, TRUE, error) : 0;
    }
    return result;
}

Sink filter_input(Filter *filter)
{
    return (Sink){send_input, filter};
}

int filter_poll(Filter *filter, GError **error)
{
    return has_ended(filter) ? SINK_CLOSED : serve(filter, FALSE, error);
}

int filter_finish(Filter *filter, GError **error)
{
    int result = 0;

    files_close(&filter->pipes[STDIN_FILENO]);
    while (result == 0) {
        result = filter_poll(filter, error);
    }
    return MIN(result, 0);
}
