/* process.h - other programs, in the background or to their end.
 * A background process is held by a pidfd, so a signal never reaches a stranger that has been
 * given the same number. Signal one with pidfd_send_signal(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a program in its own session, appending its output to a log. Returns a pidfd or -errno. */
int process_start(char **argv, char **environment, const char *log_path, const char *pid_path,
                  GError **error);

/* A pidfd for the process in a pid file, if that still runs `program` with `argument` on its
 * command line. Otherwise -1. */
int process_find(const char *pid_path, const char *program, const char *argument);

/* Whether the process has ended by the deadline. A deadline of 0 does not wait. */
bool process_ended(int pidfd, uint64_t deadline_ms);

/* Runs a program, looked up in $PATH if need be. If it fails, the error is what it printed. */
int process_run(char **argv, GError **error);
