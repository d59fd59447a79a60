/* gateways.h - the gateways that announce themselves to this leader. Nothing about them is stored:
 * each announces itself again to the next one. */
#pragma once

#include "namenode/call.h"

void gateways_announce(Call *call, Caller *caller);

/* The HOST:PORT of each live gateway, once and in byte order, in the arena. Returns how many. */
size_t gateways_list(const Leader *leader, Arena *arena, char ***addresses);
