/* locking.h - LOCK requests, and the wait for a conflict to go. The locks are in the store. */
#pragma once

#include "namenode/call.h"

void locking_lock(Call *call, Caller *caller);

/* Any lock may have gone, as when a session ends. */
void locking_wake_all(Leader *leader);

/* Answers the requests that have waited long enough. */
void locking_tick(Leader *leader, uint64_t now_ms);
