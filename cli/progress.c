#include "cli/progress.h"

#include "common/clock.h"
#include "common/program.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_MS 100
#define BAR_COLUMNS 24
#define USUAL_COLUMNS 80
#define ERASE_REST "\033[K"

static uint64_t drawn_ms; /* 0 while there is no bar. */

bool progress_is_due(void)
{
    return clock_now_ms() >= drawn_ms + REDRAW_MS && isatty(STDERR_FILENO);
}

void progress_show(uint64_t done, uint64_t total, const char *format, ...)
{
    struct winsize window = {0};
    va_list arguments;

    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    drawn_ms = clock_now_ms();

    double share = total > 0 ? (double)MIN(done, total) / (double)total : 0;
    g_autofree char *bar = g_strnfill((size_t)(share * BAR_COLUMNS), '#');
    g_autoptr(GString) line = g_string_new(NULL);

    g_string_printf(line, "[%-*s] %3d%% ", BAR_COLUMNS, bar, (int)(share * 100));
    va_start(arguments, format);
    g_string_append_vprintf(line, format, arguments);
    va_end(arguments);
    /* A line that wraps could not be drawn over. */
    fprintf(stderr, "\r%.*s" ERASE_REST, (window.ws_col ?: USUAL_COLUMNS) - 1, line->str);
}

void progress_clear(void)
{
    if (drawn_ms != 0) {
        fputs("\r" ERASE_REST, stderr);
        drawn_ms = 0;
    }
}

void progress_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    progress_clear();
    program_fail("%s", text);
}
