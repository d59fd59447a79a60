/* progress.h - a bar on standard error, drawn only if that is a terminal. Main thread only. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* True at most ten times a second, and then progress_show() should follow. */
bool progress_is_due(void);

/* The text follows the bar. */
void progress_show(uint64_t done, uint64_t total, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Call before printing anything else. */
void progress_clear(void);

/* A line on standard error in place of the bar: the command's name, and the text, escaped. */
void progress_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
