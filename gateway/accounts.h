/* accounts.h - WebHDFS names owners and groups, where Ashlar numbers them.
 * A `user` identity names its own uid. Otherwise this host's accounts do, and an id that they lack
 * goes by its number. These may block. */
#pragma once

#include "gateway/request.h"

enum account_kind {
    ACCOUNT_USER,
    ACCOUNT_GROUP,
};

/* The name lasts as long as the request. */
const char *accounts_name(Request *request, enum account_kind kind, uint32_t id);

/* Returns 0 or -EINVAL. */
int accounts_id(Request *request, enum account_kind kind, const char *name, uint32_t *id);
