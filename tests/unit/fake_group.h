/* fake_group.h - NameNodes on a fake clock, network and disk, all driven by one seed.
 *
 * As it runs, the group checks that every member applies the same entries in the same order, that
 * each proposal is answered once, and that at most one member may read, from a current store. */
#pragma once

#include "namenode/raft/boot.h"
#include "tests/unit/fake_disk.h"

enum {
    GROUP_NODES = 6,
    GROUP_SEGMENT_BYTES = 8192,
};

typedef struct Group Group;

/* The state machine: a running hash of the commands. */
struct fake_store {
    uint64_t index;
    uint64_t hash;
};

typedef struct {
    Group *group;
    char address[8];
    uint64_t id;
    FakeDisk *disk;
    Consensus *consensus; /* NULL while it is down */
    uint64_t clock_offset_ms;
    uint64_t paused_until_ms;
    bool leading;
    unsigned unanswered;

    struct fake_store store, saved_store;
    GBytes *saved_position;

    int fetch_from; /* a node's number, or -1 */
    uint64_t fetch_min_index;
    uint64_t fetch_due_ms;
} Node;

struct Group {
    uint32_t seed;
    GRand *random;
    uint64_t now_ms;
    Node nodes[GROUP_NODES];
    const char *founders[GROUP_NODES + 1];

    GQueue packets;
    bool cut[GROUP_NODES][GROUP_NODES]; /* from, to */
    double mishap_share;                /* of packets: as many each are lost, doubled and late */
    GPtrArray *captured;                /* GBytes of every message, if set */

    GHashTable *history; /* index to the hash of the commands up to it */
    uint64_t acknowledged_index;
    unsigned acknowledged, fetches, reads;
};

/* Formats and starts every node. The first `founders` found the group; the rest wait. */
Group *group_new(uint32_t seed, unsigned founders);
void group_free(Group *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Group, group_free)

#define group_check(group, condition)                                                              \
    ((condition) ? (void)0 : group_fail((group), #condition, G_STRLOC))
G_NORETURN void group_fail(const Group *group, const char *condition, const char *place);

unsigned group_pick(Group *group, unsigned bound);
bool group_chance(Group *group, double probability);
void group_advance(Group *group, uint64_t duration_ms);
void group_isolate(Group *group, const Node *node, bool isolated);

/* Asks everyone, and returns the one that may serve reads, if any. */
Node *group_reader(Group *group);
Node *group_await_reader(Group *group);

/* Waits until there are `count` members, all voting under their present ids; returns the leader. */
Node *group_await_members(Group *group, size_t count);

/* Commits one more entry, and waits until every member has applied it. */
void group_converge(Group *group);

uint64_t node_now(const Node *node);
void node_start(Node *node);
void node_stop(Node *node, bool cut_power);
void node_wipe(Node *node);
int node_propose(Node *node);
void node_checkpoint(Node *node);

/* The number of members, if all vote under their present ids and no change is under way; else 0. */
size_t node_settled_members(Node *leader);
