/* target.h - the path and parameters of a WebHDFS URL, from text and to text. No I/O. */
#pragma once

#include "common/address.h"

typedef struct {
    char *path;         /* As target_clean_path() gives it. */
    GHashTable *params; /* Text by lower-case name. Of a repeated one, the last. */
} Target;

/* Takes the target of a request line. Returns 0 or -EINVAL; the message never quotes the query,
 * which may hold a token. Clear the target either way. */
int target_parse(Target *target, const char *text, GError **error);
void target_clear(Target *target);

/* An absolute path with single slashes and none at the end, or NULL if it is relative or holds
 * "." or "..". The caller frees it. */
char *target_clean_path(const char *path, GError **error);

/* The URL of the target on a gateway, in ASCII. The caller frees it. */
char *target_to_url(const Target *target, const Address *gateway);
