/* datanode.h - a whole DataNode: its parts, and the threads that run them.
 * The process must ignore SIGPIPE. Threading: start and stop from one thread. */
#pragma once

#include "common/datadir.h"
#include "proto/pki.h"

typedef struct DataNode DataNode;

typedef struct {
    char **data_paths; /* Ends with NULL. */
    Address listen;    /* Port 0 takes any free port. */
    Address advertise; /* An empty host, or port 0, follows `listen`. */
    const char *rack;
} DataNodeOptions;

/* Whose the data folders of a DataNode with this configuration are. */
DataDirOwner datanode_owner(const Config *config);

/* Returns once it is listening; it finds the NameNode in the background. The config must outlive
 * the node. */
DataNode *datanode_start(const Config *config, const DataNodeOptions *options, GError **error);

/* Waits for every thread, and so for any disk or peer that one is waiting for. */
void datanode_stop(DataNode *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DataNode, datanode_stop)
