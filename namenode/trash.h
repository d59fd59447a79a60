/* trash.h - purging orphans that no client has open: once they are older than `trash`, or sooner,
 * oldest first, when space is short. One purge is in the log at a time. */
#pragma once

#include "namenode/leader.h"

Trash *trash_new(Leader *leader);
void trash_free(Trash *trash);

void trash_tick(Trash *trash);

/* Purges about a block's worth, whatever its age. False if there is nothing more to hope for. */
bool trash_make_room(Trash *trash);
