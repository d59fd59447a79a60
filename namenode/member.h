/* member.h - which of the cluster's NameNodes this one is, and where it listens. */
#pragma once

#include "proto/identity.h"

/* `listen_text` is the --listen option, or NULL. The member is the one at exactly that address, or
 * else the only one whose host is among the identity's addresses and whose port fits. Returns its
 * index in settings->namenodes, or -EINVAL. */
int member_find(const Settings *settings, const Identity *identity, const char *listen_text,
                Address *listen, GError **error);
