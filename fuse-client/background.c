#include "fuse-client/background.h"

#include "common/error.h"
#include "common/files.h"
#include "common/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#define LOG_MODE 0640

/* The parent's part. Returns its exit status. */
static int await_mount(pid_t child, int ready_fd, const char *point)
{
    char ready = 0;
    struct stat root;
    int status = 0;

    if (read(ready_fd, &ready, 1) == 1) {
        if (stat(point, &root) == 0) {
            return EXIT_SUCCESS;
        }
        program_fail("the mount at %s does not answer: %s", point, g_strerror(errno));
        kill(child, SIGTERM);
    }
    if (waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
        program_fail("cannot mount %s: %s", point, g_strsignal(WTERMSIG(status)));
    }
    return EXIT_FAILURE;
}

int background_begin(Background *background, const char *point, const char *log, bool foreground,
                     GError **error)
{
    int ready[2];

    *background = (Background){.forked = !foreground, .log_fd = -1};
    if (log != NULL) {
        background->log_fd = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, LOG_MODE);
        if (background->log_fd < 0) {
            return error_set_errno(error, errno, "cannot open the log %s", log);
        }
    }
    if (foreground) {
        return 0;
    }
    pid_t child = pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        return error_set_errno(error, errno, "cannot start a process in the background");
    }
    if (child > 0) {
        close(ready[1]);
        exit(await_mount(child, ready[0], point));
    }
    close(ready[0]);
    background->ready_fd = ready[1];
    return 0;
}

/* Going through standard error catches what libfuse and GLib have to say as well. */
static void *forward_to_syslog(void *data)
{
    FILE *lines = data;
    g_autofree char *line = NULL;
    size_t room = 0;

    openlog(g_get_prgname(), LOG_PID, LOG_DAEMON);
    while (getline(&line, &room, lines) > 0) {
        syslog(LOG_NOTICE, "%s", line);
    }
    fclose(lines);
    return NULL;
}

static void move_fd(int from, int to)
{
    dup2(from, to);
    close(from);
}

static void silence(int fd)
{
    move_fd(open("/dev/null", O_RDWR), fd);
}

void background_ready(Background *background)
{
    int lines[2];

    if (background->log_fd >= 0) {
        move_fd(background->log_fd, STDERR_FILENO);
    } else if (background->forked && pipe2(lines, O_CLOEXEC) == 0) {
        move_fd(lines[1], STDERR_FILENO);
        background->forwarder =
            g_thread_new("ashlar-syslog", forward_to_syslog, fdopen(lines[0], "r"));
    }
    if (background->forked) {
        /* Not sooner, so that Ctrl-C ends the wait for a NameNode. */
        setsid();
        silence(STDIN_FILENO);
        silence(STDOUT_FILENO);
        files_write(background->ready_fd, "", 1);
        close(background->ready_fd);
    }
}

void background_end(Background *background)
{
    if (background->forwarder != NULL) {
        silence(STDERR_FILENO);
        g_thread_join(background->forwarder);
    }
}
