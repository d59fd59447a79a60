/* admin.h - the operator's requests to whichever NameNode leads. They need no session, and block.
 */
#pragma once

#include "cli/command.h"
#include "proto/arena.h"
#include "proto/cluster.pb-c.h"
#include "proto/leader.h"

/* Long enough for an election, and short enough for a person who is waiting. */
#define ADMIN_TIMEOUT_MS 5000

/* Returns the reply, which lives in the arena, or NULL. patience_ms is as for leader_call(). */
void *admin_call(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request,
                 const ProtobufCMessageDescriptor *reply_type, uint64_t patience_ms,
                 uint64_t timeout_ms, Arena *arena, GError **error);

/* The DataNodes come sorted by name, each with its node and usage. */
Ash__ClusterStatus *admin_status(LeaderFinder *finder, uint64_t timeout_ms, Arena *arena,
                                 GError **error);

/* command_parse() for a command that pursues a goal. Returns its --timeout. */
uint64_t admin_parse_goal(Invocation *call);

/* Repeats a request that Progress answers, until nothing is lacking. Returns 0 or -errno. */
int admin_pursue(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request,
                 uint64_t timeout_ms, GError **error);
