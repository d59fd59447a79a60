#include "common/log.h"

#include "common/clock.h"
#include "common/files.h"

#include <errno.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

static const char *const level_names[] = {
    [LOG_LEVEL_DEBUG] = "debug",
    [LOG_LEVEL_INFO] = "info",
    [LOG_LEVEL_WARNING] = "warning",
    [LOG_LEVEL_ERROR] = "error",
};

static gpointer read_lowest_level(gpointer unused G_GNUC_UNUSED)
{
    const char *wanted = g_getenv("ASHLAR_LOG");

    for (size_t level = 0; wanted != NULL && level < G_N_ELEMENTS(level_names); level++) {
        if (g_ascii_strcasecmp(wanted, level_names[level]) == 0) {
            return GSIZE_TO_POINTER(level);
        }
    }
    return GSIZE_TO_POINTER(LOG_LEVEL_INFO);
}

/* Format characters and separators are invisible, but can reorder or break a line. */
static bool is_printable(gunichar character)
{
    if (!g_unichar_validate(character)) {
        return false;
    }
    GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *log_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    while (*text != '\0') {
        gunichar character = g_utf8_get_char_validated(text, -1);

        if (!is_printable(character)) {
            g_string_append_printf(escaped, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (character == '\\') {
            g_string_append_c(escaped, '\\');
        }
        g_string_append_unichar(escaped, character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(escaped, FALSE);
}

static void write_line(enum log_level level, const char *message)
{
    uint64_t now_ms = clock_wall_ms();
    time_t seconds = now_ms / 1000;
    struct tm utc;
    char date[32];

    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    g_autofree char *escaped = log_escape(message);
    g_autofree char *line = g_strdup_printf("%s.%03uZ %s %s\n", date, (unsigned)(now_ms % 1000),
                                            level_names[level], escaped);
    files_write(STDERR_FILENO, line, strlen(line));
}

void log_event(enum log_level level, const char *format, ...)
{
    static GOnce lowest_level = G_ONCE_INIT;
    int saved_errno = errno;
    va_list arguments;

    if (level < GPOINTER_TO_SIZE(g_once(&lowest_level, read_lowest_level, NULL))) {
        return;
    }
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    write_line(level, message);
    errno = saved_errno;
}
