/* member.h - which of the cluster's NameNodes this one is, and where it listens. */
#pragma once

#include "proto/identity.h"

/* `listen_text` is the --listen option, or NULL. The member is the one at exactly that address, or
 * else the only one whose host is among the identity's addresses and whose port fits. If none is,
 * this is a newcomer. Sets `address` to how the others know it. Returns 0 or -EINVAL. */
int member_find(const Settings *settings, const Identity *identity, const char *listen_text,
                Address *address, Address *listen, GError **error);
