/* verify.h - reads a replica back from its disk and checks every chunk. Blocks; any thread. */
#pragma once

#include "datanode/store.h"

/* Damage is always news for the NameNode; a clean or an absent replica only if it asked.
 * Returns the replica's length. */
uint64_t verify_replica(Store *store, uint64_t block_id, bool asked);
