/* error.h - the project's one GError domain, whose code is a positive errno.
 * A function that takes a GError ** returns 0 or -errno (or a pointer or NULL), so that callers
 * can write `return error_set(error, EINVAL, ...)`. Messages name the cause and the way out. */
#pragma once

#include <errno.h>
#include <glib.h>

#define ASHLAR_ERROR (error_quark())
GQuark error_quark(void);

/* Sets *error, unless error is NULL, and returns -code. */
int error_set(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The same, with ": " and the text of strerror(code) appended. */
int error_set_errno(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);
