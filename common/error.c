#include "common/error.h"

GQuark error_quark(void)
{
    return g_quark_from_static_string("ashlar-error");
}

int error_set(GError **error, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(ASHLAR_ERROR, code, format, arguments));
    va_end(arguments);
    return -code;
}

int error_set_errno(GError **error, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error_set(error, code, "%s: %s", context, g_strerror(code));
}
