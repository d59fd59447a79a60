/* datanode_rig.h - three real DataNodes in this process. The test plays their NameNode and their
 * client, from its one thread. Helpers fail the test rather than return an error. */
#pragma once

#include "datanode/datanode.h"
#include "proto/arena.h"
#include "proto/cluster.pb-c.h"
#include "proto/datanode.pb-c.h"
#include "proto/dialer.h"
#include "proto/token.h"

#define RIG_NODES 3
#define RIG_DEADLINE clock_deadline(30000)

enum rig_route {
    RIG_SAME_HOST,
    RIG_TLS,
    RIG_PLAIN,
};

typedef struct {
    Config *config;
    char *data_path;
    int squatter_fd; /* Holds the same-host socket's name, so that callers use TCP. */
    DataNode *running;
    Conn *uplink;
    Ash__Node node;
    Ash__Register *registered;
    Ash__BlockReport *report;
} RigNode;

typedef struct {
    void *scratch;
    enum rig_route route;
    Arena *arena;
    Config *namenode;
    int listen_fd;
    uint64_t term;
    TokenKey *key;
    Dialer *dialer;
    RigNode nodes[RIG_NODES];
} Rig;

/* For cmocka. The initial state points at an enum rig_route. */
int rig_setup(void **state);
int rig_teardown(void **state);

void rig_start(Rig *rig, size_t index);
void rig_stop(Rig *rig, size_t index);

void *rig_unpack(Rig *rig, const Frame *frame, const ProtobufCMessageDescriptor *descriptor);
ProtobufCBinaryData rig_token(Rig *rig, enum token_mode mode, uint64_t block, uint64_t length);
Conn *rig_connect(Rig *rig, size_t index);

/* Sends the commands under the rig's term. */
void rig_command(Rig *rig, size_t index, Ash__Commands *commands);

/* Answers heartbeats until one holds the result of a copy or a verdict, and returns that. */
Ash__Heartbeat *rig_await_outcome(Rig *rig, size_t index);
