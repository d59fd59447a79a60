/* gateway.h - what every request shares.
 *
 * A gateway is one client of the cluster, trusted to say who is calling. It keeps nothing of its
 * own, so any gateway can serve any request, and killing one loses nothing that it acknowledged.
 * Threading: each connection has a thread, which may block. This is fixed while they run. */
#pragma once

#include "client/ashlar.h"
#include "gateway/roster.h"

typedef struct {
    const Config *config;
    Ashlar *fs;
    Roster *roster;
    Address address;      /* As others reach it. */
    bool host_names;      /* Block locations give names rather than numeric addresses. */
    atomic_bool stopping; /* Interrupts the calls that are waiting for the cluster. */
} Gateway;
