/* roster.h - announces this gateway to the leading NameNode, and learns of the others from it.
 * Threading: it runs a thread of its own. Any thread may ask, and is not blocked. */
#pragma once

#include "proto/pki.h"

typedef struct Roster Roster;

typedef struct {
    Address address;
    Address numeric; /* The same, resolved. */
} RosterEntry;

/* The config must outlive the roster. */
Roster *roster_start(const Config *config, const Address *own);
void roster_stop(Roster *roster);

/* The RosterEntry of every live gateway, as last heard. The caller unrefs it. */
GArray *roster_entries(Roster *roster);

/* Whether no leader has answered for stale_after. */
bool roster_is_cut_off(Roster *roster);
