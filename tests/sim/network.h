/* network.h - namenode/link.h between the world's hosts, with TCP's behaviour under faults.
 *
 * A connection keeps its order and loses nothing until it breaks, and its two ends hear of that at
 * different times. Across a cut its packets wait, so they can arrive long after newer connections
 * have come and gone. links_new() and link_connect() act for the current host. */
#pragma once

#include "tests/sim/world.h"

/* Calls the handlers for whatever has reached the host. */
void network_deliver(Host *host);

/* Breaks one of the host's connections. */
void network_break_one(Host *host);

/* Ends all the host's connections, with whatever it had not flushed. Unless it went `silently`,
 * the other ends soon hear. Its links can be freed afterwards. */
void network_unplug(Host *host, bool silently);

void network_clear(void);
