/* background.h - leaves the terminal, and sends the log elsewhere. Main thread only. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    bool forked;
    int ready_fd; /* To the parent, if forked. */
    int log_fd;   /* -1 for none. */
    GThread *forwarder;
} Background;

/* Opens the log, if one is named, and forks unless `foreground`. Call it before any thread starts.
 * It returns only in the process that is to serve: the parent exits with that one's status, or
 * with 0 once the mount at `point` has answered. */
int background_begin(Background *background, const char *point, const char *log, bool foreground,
                     GError **error);

/* The mount is made. From here on, standard error is the log file, or syslog if forked. */
void background_ready(Background *background);

/* Sees the last lines into syslog. */
void background_end(Background *background);
