/* program.h - what every program's main() shares. Main thread only. */
#pragma once

#include "common/address.h"

#include <glib.h>
#include <signal.h>

#define EXIT_USAGE 2

/* Call first: names the program in messages, takes the locale's character set, ignores SIGPIPE. */
void program_init(const char *name);

/* Parses and removes options, leaving argv[0] and the operands. Answers --help and --version and
 * exits 0; exits 2 on a wrong option. `operands` is the rest of the usage line; if it is NULL,
 * any operand is wrong usage. Use G_OPTION_ARG_FILENAME for text, which then needs no locale. */
void program_parse(int *argc, char ***argv, const char *operands, const char *summary,
                   const GOptionEntry *options);

/* The -c/--config row of an option table. `variable` is a char **. */
#define PROGRAM_CONFIG_OPTION(variable)                                                            \
    {"config", 'c',                                                                                \
     0,        G_OPTION_ARG_FILENAME,                                                              \
     variable, "Configuration folder (default: $ASHLAR_CONFIG, then /etc/ashlar)",                 \
     "CONF"}

/* `option` if it is not NULL, else $ASHLAR_CONFIG, else /etc/ashlar. */
const char *program_config_dir(const char *option);

/* Prints "NAME: message" and a pointer to --help, and exits 2. */
G_NORETURN void program_usage_error(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints "NAME: message", escaped, and returns 1, for `return program_fail(...)` in main(). */
int program_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The path of a program installed with this one, in ../bin or ../sbin. The caller frees it. */
char *program_find_sibling(const char *name, GError **error);

/* Leaves *address alone if `text` is NULL. A malformed one is wrong usage. */
void program_parse_address(const char *option, const char *text, uint16_t port, Address *address);

/* Call before starting threads. Blocks the signals that stop a daemon, for sigwait(stops), and
 * allows as many open files as it may. */
void program_become_daemon(sigset_t *stops);

/* Logs that the daemon is stopping, and exits with success if that takes more than a few seconds.
 */
void program_limit_stopping(void);
