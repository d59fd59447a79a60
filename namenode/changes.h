/* changes.h - requests that change the namespace, and the exclusive leases that writers take. */
#pragma once

#include "namenode/call.h"

void changes_reserve_inodes(Call *call, Caller *caller);
void changes_acquire(Call *call, Caller *caller);
void changes_change(Call *call, Caller *caller);

/* Adds the exclusive lease on `ino` to the call's reply, if the caller may write there and nobody
 * stands in the way. `directory_kind` applies if it is a directory. */
void changes_grant(Call *call, const Caller *caller, uint64_t ino, enum lease_grant directory_kind);
