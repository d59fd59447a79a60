/* uplink.h - the thread that talks to the leading NameNode (proto/cluster.proto).
 * It has one request outstanding at a time, each built just before it is sent, so the NameNode
 * hears things in the order in which they were true. News that is lost with a connection is made
 * good by the full report on the next. */
#pragma once

#include "datanode/tasks.h"

typedef struct Uplink Uplink;

/* The strings are copied. local_host, the address to connect from, may be NULL. */
Uplink *uplink_start(const Parts *parts, Tasks *tasks, const char *address, const char *rack,
                     const char *local_host);

/* The node must be stopping. Waits for the thread. */
void uplink_stop(Uplink *uplink);
