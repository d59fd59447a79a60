/* log.h - one line an event, on standard error:
 *     2027-01-02T13:20:54.123Z warning dn1 is stale
 * The whole line is escaped, so callers pass file names and peers' text as they are.
 * $ASHLAR_LOG (debug, info, warning or error) sets the lowest level shown; the default is info.
 * Threading: any thread; a line is one write(). errno is preserved. */
#pragma once

#include <glib.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

void log_event(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define log_debug(...) log_event(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_event(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_event(LOG_LEVEL_ERROR, __VA_ARGS__)

/* A copy of text that is safe on a terminal: backslashes are doubled, and control characters and
 * bytes that are not UTF-8 become \xNN. The caller frees it. */
char *log_escape(const char *text);
