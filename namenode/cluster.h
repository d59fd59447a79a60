/* cluster.h - requests about blocks and nodes, which the block manager decides. */
#pragma once

#include "namenode/call.h"

/* From clients. */
void cluster_allocate(Call *call, Caller *caller);
void cluster_seal(Call *call, Caller *caller);
void cluster_bad_replica(Call *call, Caller *caller);
void cluster_statfs(Call *call, Caller *caller);

/* From DataNodes. */
void cluster_register(Call *call, Caller *caller);
void cluster_heartbeat(Call *call, Caller *caller);
void cluster_block_report(Call *call, Caller *caller);

/* From operators. */
void cluster_status(Call *call, Caller *caller);
void cluster_block_health(Call *call, Caller *caller);
void cluster_compact(Call *call, Caller *caller);
void cluster_recover(Call *call, Caller *caller);
