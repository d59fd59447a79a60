/* options.h - what a mount's source and its -o list mean. No I/O. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char *namenodes;     /* NULL for those of the configuration folder. */
    char *path;          /* The folder of the cluster to mount. */
    char *config;        /* NULL for the default. */
    char *log;           /* NULL for syslog, or standard error in the foreground. */
    uint64_t timeout_ms; /* 0 for the configuration folder's. */
    bool write_behind;
    GPtrArray *for_kernel; /* Options that libfuse takes as they are. */
} Options;

/* Reads `[HOST[:PORT],...]:/[SUBDIR]` and a list of options. With `sloppy`, unknown options are
 * passed over. Returns 0 or -EINVAL; clear *options either way. */
int options_parse(Options *options, const char *source, const char *list, bool sloppy,
                  GError **error);

void options_clear(Options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)
