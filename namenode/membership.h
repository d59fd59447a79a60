/* membership.h - the leader's list of the NameNodes, and the operator's changes to it. */
#pragma once

#include "namenode/call.h"

/* Brings leader->namenodes up to date, and logs it if it has changed: a later leader can then name
 * a member that it has never reached. */
void membership_refresh(Leader *leader);

void membership_describe(Leader *leader, Arena *arena, Ash__ClusterStatus *status);

/* Takes the next step of a MEMBERSHIP request. */
void membership_change(Call *call, Caller *caller);
