/* reads.h - serves Read and OpenReplica, and counts what is read.
 * `file` is the replica that this connection used last, kept open for the next request. A request
 * that is refused leaves the connection usable. Return 0, or -errno if the connection is broken. */
#pragma once

#include "datanode/caller.h"
#include "datanode/tasks.h"

int reads_serve_read(Caller *caller, Tasks *tasks, ReplicaFile *file, const Frame *request);
int reads_serve_open(Caller *caller, Tasks *tasks, ReplicaFile *file, const Frame *request);
int reads_take_report(Caller *caller, const Frame *request);
