/* block_rig.h - a real state machine and block manager, with a pretended log, clock and DataNodes.
 *
 * The nodes keep real bytes, so a test can read files back. The rig itself fails a test if a node
 * is told to delete a replica that the table lists, or to copy with a token that does not allow it.
 */
#pragma once

#include "common/units.h"
#include "namenode/blocks/manager.h"
#include "proto/replica.h"
#include "proto/token.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define RIG_MAX_NODES 8
#define RIG_CLIENT 7
#define RIG_NO_REPLY (-1)
#define NO_NODES (-ASH__STATUS__STATUS_NO_NODES)

typedef struct {
    uint64_t id;
    GByteArray *bytes;
    uint64_t bad_chunk; /* The offset of one, or UINT64_MAX. */
} RigReplica;

typedef struct {
    uint32_t id;
    char name[8];
    const char *rack;
    uint64_t capacity_bytes;
    uint64_t reserve_bytes; /* Part of the capacity. */
    GTree *replicas;

    uint64_t link;
    uint64_t instance;
    Ash__Position seen;
    bool owes_report;
    GQueue inbox;  /* Ash__Commands. */
    GQueue copies; /* Those that it has been given and has not made. */

    bool silent; /* It neither speaks nor acts, though it stays connected. */
    bool holds_report;
    bool holds_copies;
    int copy_error;
    unsigned copies_ordered;
} RigNode;

typedef struct {
    char *folder;
    Arena *arena;
    Settings settings;
    State *state;
    BlockManager *manager;
    TokenKey *key;
    uint64_t now_ms;
    uint64_t term;
    uint64_t index;
    uint64_t serial; /* For links, instances and requests. */
    uint64_t next_ino;

    GQueue log; /* Proposed, and not yet applied. */
    bool holds_log;
    bool has_trash;
    unsigned purges_asked;

    int status; /* Of the last reply to a request made with rig_request(). */
    ProtobufCMessage *reply;

    RigNode nodes[RIG_MAX_NODES + 1]; /* By id. */
    uint32_t node_count;
} Rig;

/* ---- block_rig.c. Blocks are 1 MiB; the other settings are the defaults. */

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Replaces the leader, which loses what it had proposed, and reopens the store. Nodes must then be
 * connected again. With `checkpoint` false, the store goes back to its last checkpoint. */
void rig_new_leader(Rig *rig, bool checkpoint);
/* The same with a checkpoint, after which the nodes that were connected register again. */
void rig_fail_over(Rig *rig);

/* Lets the log, the manager and the nodes work until they are quiet, while no time passes. */
void rig_settle(Rig *rig);
void rig_run(Rig *rig, uint64_t duration_ms);

Ash__Outcome *rig_apply(Rig *rig, const Ash__Operation *operation);
const BlockRequest *rig_request(Rig *rig, uint64_t link, Ash__Op op);
Ash__ClusterStatus *rig_status(Rig *rig);
bool rig_exists(Rig *rig, uint64_t block_id);
Block rig_block(Rig *rig, uint64_t block_id);

/* ---- block_rig_node.c */

/* Adds a connected node for each letter, which names its rack: "aab". */
void rig_add_nodes(Rig *rig, const char *racks);
/* Sends REGISTER, and does not settle. */
void rig_register(Rig *rig, RigNode *node);
void rig_kill(Rig *rig, RigNode *node);
void rig_restart(Rig *rig, RigNode *node);
void rig_heartbeat(Rig *rig, RigNode *node, Ash__Heartbeat *news);
/* The node's whole report as of now, to be sent at will. */
Ash__BlockReport *rig_list(Rig *rig, RigNode *node);
void rig_send_report(Rig *rig, RigNode *node, const Ash__BlockReport *report);
/* Returns whether it had anything to do. */
bool rig_node_work(Rig *rig, RigNode *node);
void rig_node_clear(RigNode *node);

RigReplica *rig_replica(RigNode *node, uint64_t block_id);
RigReplica *rig_make_replica(RigNode *node, uint64_t block_id);
uint64_t rig_used_bytes(RigNode *node);
/* The nodes that have the block on disk, whether or not they are running. */
unsigned rig_copies(Rig *rig, uint64_t block_id);
RigNode *rig_holder(Rig *rig, uint64_t block_id, size_t place);

/* ---- block_rig_client.c */

extern const BlockCaller rig_stranger;

int rig_place(Rig *rig, const BlockCaller *caller, Ash__Allocate request,
              Ash__Allocation **placement);
uint64_t rig_open_block(Rig *rig, uint32_t replication);
void rig_seal(Rig *rig, uint64_t block_id);
uint64_t rig_create(Rig *rig, uint32_t replication);
/* Appends to the block's replicas, and commits, the bytes that rig_check_file() expects there. */
void rig_write(Rig *rig, uint64_t block_id, uint64_t ino, uint64_t offset, uint64_t length);
/* A new file in a sealed block of its own, whose id is returned. `ino` may be NULL. */
uint64_t rig_store(Rig *rig, uint32_t replication, uint64_t length, uint64_t *ino);
uint64_t rig_clone(Rig *rig, uint64_t ino);
void rig_set_replication(Rig *rig, uint64_t ino, uint32_t replication);
void rig_delete(Rig *rig, uint64_t ino);
/* Appends the file's map to the reply, and returns it. */
Ash__Map *rig_map(Rig *rig, uint64_t ino, Ash__Reply *reply);
/* Every good replica of every extent must hold what was written to the file `origin`. */
void rig_check_file(Rig *rig, uint64_t ino, uint64_t origin, uint64_t size);
