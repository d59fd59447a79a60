/* manager_private.h - what the files of the block manager share.
 *
 *     nodes       who is live, and safe mode       census      the blocks that are not as wanted
 *     register    a DataNode's conversation        repair      what is done about each of them
 *     report      what nodes say that they hold    transfer    copies in flight
 *     verify      reading replicas back            placement   choosing nodes
 *     outbox      proposals and commands           locate      locations and tokens
 *     status      figures for operators            compaction  rewriting blocks (see plan.h)
 *     recovery    metadata older than the data
 *
 * The table is the truth, and changes only through the log. A decision becomes a proposal; when it
 * is applied the table's observer notes what follows from it, and the next tick acts on that. So no
 * replica is deleted before the log has committed to doing without it. */
#pragma once

#include "namenode/blocks/manager.h"
#include "proto/replica.h"
#include "proto/token.h"

#include <errno.h>

/* Blocks looked at by one step of any scan: a few milliseconds of the loop. */
#define SCAN_STEP_BLOCKS 4096

#define TOKEN_LIFETIME_MS (10 * 60 * 1000)

enum node_health {
    NODE_LIVE,
    NODE_STALE,
    NODE_DEAD,
};

/* A walk over blocks in the order of their ids, a step at a time. */
typedef struct {
    bool active;
    uint64_t after;
} Scan;

typedef struct {
    uint32_t id;
    char *name;
    char *address;
    GQuark rack;
    GQuark ip;

    enum node_health health;
    uint64_t heard_ms;
    uint64_t link; /* 0 while it is not connected. */
    uint64_t instance;
    Ash__Position seen;     /* The newest that it knows. */
    Ash__Usage *usage;      /* NULL until it registers with this leader. */
    int64_t promised_bytes; /* What its open blocks may still take. */

    bool reported;       /* A whole report has been dealt with on this link. */
    bool wants_report;   /* Some garbage was not noted, so it has to be found again. */
    uint64_t next_first; /* Where the next page of its report starts. */
    GQueue pages;        /* Pages that are not yet dealt with. */

    GArray *to_remove; /* Block ids, as is the next. */
    GArray *to_verify;
    GHashTable *checks;  /* The verdicts that it owes, by block id. */
    uint64_t checked_ms; /* When it last gave one, was reminded, or owed none. */

    GQueue incoming;       /* The transfers that it is making. */
    uint64_t moving_bytes; /* Of the transfers that it makes or serves. */
    unsigned moving_count;

    Scan scan;
    uint64_t mark; /* Equals the manager's while the operation in hand has singled it out. */
} DataNode;

typedef struct Census Census;
typedef struct Compaction Compaction;

struct BlockManager {
    State *state;
    BlockTable *table;
    Settings settings;
    BlockHooks hooks;
    uint64_t term;
    GRand *random;
    TokenKey *token_key;

    uint64_t now_ms;
    uint64_t started_ms;
    uint64_t started_token_ms;
    uint64_t next_chores_ms;

    GPtrArray *nodes;    /* By id, less one. */
    GHashTable *by_name; /* These three lead to the same nodes. */
    GHashTable *by_ip;
    GHashTable *by_link;
    uint64_t mark;
    uint64_t next_health_ms; /* No node's health changes by itself before this. */
    bool several_racks;
    bool safe_mode;
    char *halt_reason;
    GHashTable *foreign_epochs; /* Set of those in which the nodes have seen more than this log. */
    uint64_t highest_term;      /* That a node has seen, or this leader's. */

    GQueue registrations;  /* In the order of their operations in the log. */
    GQueue reporting;      /* Nodes with pages to deal with. */
    GQueue health_waiters; /* BLOCK_HEALTH requests that wait for verdicts. */
    bool verdicts_changed;

    Arena *batch_arena;
    Ash__BlockOperation *batch; /* Small changes that will share one operation. */
    bool has_commands;
    uint64_t freeing_until_ms; /* Until then, nodes may not have told of space just freed. */

    Census *census;
    Compaction *compaction;
};

/* ---- manager.c */

/* Every entry point that decides something starts with this. */
void manager_advance(BlockManager *manager, uint64_t now_ms);
uint64_t manager_token_clock(const BlockManager *manager, uint64_t now_ms);
void manager_refuse(BlockManager *manager, const BlockRequest *request, int status,
                    const char *format, ...) G_GNUC_PRINTF(4, 5);
/* The wait before trying again after so many failures in a row. */
uint64_t manager_backoff_ms(unsigned failures);

/* ---- recovery.c */

/* Each halts deletion and compaction, at once and through the log, if it shows another history. */
void recovery_check_position(BlockManager *manager, const char *node, const Ash__Position *seen);
void recovery_note_foreign_block(BlockManager *manager, const char *node, uint64_t block_id);

/* ---- nodes.c */

void nodes_load(BlockManager *manager);
void nodes_unload(BlockManager *manager);
void nodes_enrolled(BlockManager *manager, uint32_t id, const Ash__EnrolNode *record);
void nodes_set_ip(BlockManager *manager, DataNode *node, const char *ip);
void nodes_check_health(BlockManager *manager);
void nodes_check_safe_mode(BlockManager *manager);
void nodes_excuse_silence(BlockManager *manager, uint64_t pause_ms);
void nodes_heard(BlockManager *manager, DataNode *node);
void nodes_disconnect(BlockManager *manager, DataNode *node);
/* The node that registered on the request's link, which counts as heard. If there is none, the
 * request is refused. */
DataNode *nodes_sender(BlockManager *manager, const BlockRequest *request);
/* The node on the caller's host, if any. */
DataNode *nodes_home(BlockManager *manager, const BlockCaller *caller);
Ash__Node *node_describe(const DataNode *node, Arena *arena);
const char *node_health_name(enum node_health health);

static inline DataNode *nodes_get(const BlockManager *manager, uint32_t id)
{
    return id > 0 && id <= manager->nodes->len ? manager->nodes->pdata[id - 1] : NULL;
}

/* Whether it can be given work. */
static inline bool node_is_usable(const DataNode *node)
{
    return node->health == NODE_LIVE && node->link != 0;
}

/* ---- register.c */

void register_applied(BlockManager *manager, DataNode *node);
void register_welcome_applied(BlockManager *manager);
void register_drop_waiting(BlockManager *manager);

/* ---- report.c */

/* Returns whether pages are left. */
bool report_step(BlockManager *manager);
void report_abandon(BlockManager *manager, DataNode *node);
/* A replica that will not grow again, of which the node tells unasked. */
void report_finished_replica(BlockManager *manager, DataNode *node, uint64_t block_id,
                             uint64_t length);

/* ---- verify.c */

/* Has the node read its replica back, if it is connected and has not been asked already. */
void verify_ask(BlockManager *manager, DataNode *node, const Block *block);
void verify_good_replicas(BlockManager *manager, const Block *block);
void verify_judge(BlockManager *manager, DataNode *node, const Ash__Verdict *verdict);
/* A verdict that is on its way no longer proves that the node has the replica. */
void verify_cancel(DataNode *node, uint64_t block_id);
void verify_abandon(BlockManager *manager, DataNode *node);
/* Asks again for the verdicts that a node seems to have forgotten. */
void verify_remind(BlockManager *manager);
void verify_answer_waiters(BlockManager *manager);
void verify_drop_waiters(BlockManager *manager);

/* ---- outbox.c: proposals reach the log, and commands each node, in the order given. */

Ash__BlockOperation *outbox_batch(BlockManager *manager);
Ash__ReplicaChange *outbox_change(BlockManager *manager, Ash__ReplicaChange__Kind kind,
                                  uint64_t block_id, const DataNode *node);
void outbox_seal(BlockManager *manager, uint64_t block_id);
void outbox_propose(BlockManager *manager, Ash__Operation *operation);
void outbox_propose_block(BlockManager *manager, Ash__BlockOperation *block);
void outbox_remove(BlockManager *manager, DataNode *node, uint64_t block_id, uint64_t length);
/* Sends what waits for the node, and `copy` unless it is NULL. */
void outbox_command(BlockManager *manager, DataNode *node, Ash__Copy *copy);
void outbox_flush(BlockManager *manager);
/* The position to send the node. */
Ash__Position *outbox_position(BlockManager *manager, DataNode *node);

/* ---- placement.c */

typedef struct {
    DataNode *nodes[BLOCK_MAX_REPLICAS + 1]; /* Those that have the block, or are to get it. */
    size_t count;
    uint64_t least_bytes; /* The room that a node must have, */
    uint64_t ample_bytes; /* and that it had better have. */
    bool use_reserve;
    bool for_copy;        /* Prefer nodes that can start one now. */
    const DataNode *home; /* Preferred for the first replica. */
    const DataNode *shunned;
    bool skip_marked;
} Choice;

uint64_t placement_room(const DataNode *node, bool use_reserve);
/* Adds the best usable node to the choice and returns it, or NULL. */
DataNode *placement_choose(BlockManager *manager, Choice *choice);
/* Starts the choice afresh, and adds as many as it can up to `wanted`. */
void placement_choose_many(BlockManager *manager, Choice *choice, size_t wanted);
bool placement_has(const Choice *choice, const DataNode *node);
size_t placement_count_in_rack(const Choice *choice, GQuark rack);
bool placement_in_one_rack(const Choice *choice);

/* ---- locate.c */

/* Appends to the copy where the whole block can be read by the target. Add all of one copy's
 * sources in a row. */
void locate_source(BlockManager *manager, const Block *block, const DataNode *target, Arena *arena,
                   Ash__Copy *copy);

/* ---- transfer.c */

bool transfer_has_room(const DataNode *node);
/* `source`, which may be NULL, is the node expected to serve most of it. */
void transfer_start(BlockManager *manager, DataNode *target, DataNode *source, Ash__Copy *copy,
                    uint64_t length);
void transfer_finished(BlockManager *manager, DataNode *target, const Ash__CopyResult *result);
void transfer_abandon(BlockManager *manager, DataNode *target);
void transfer_expire(BlockManager *manager);
/* Whether a copy that failed like this may have met a bad replica. */
bool transfer_blames_source(int status);

/* ---- census.c */

enum remedy {
    REMEDY_NONE,
    REMEDY_SEAL,
    REMEDY_COPY,
    REMEDY_TRIM,
};

typedef struct {
    uint32_t wanted;
    uint32_t live; /* Good replicas on live nodes. */
    uint32_t corrupt;
    bool only_for_rack; /* A copy is needed for the rack rule alone. */
    enum remedy remedy;
} Assessment;

/* A block that is not as wanted. Healthy blocks take no memory. */
typedef struct {
    uint64_t block_id;
    bool under_replicated;
    bool missing;
    bool copying;
    bool overdue;       /* It was open, and has been given its time to be sealed by its writer. */
    unsigned failures;  /* Of copies, in a row. */
    uint64_t read_back; /* A bit for each of its replicas that has been found sound for a trim. */
    const DataNode *failed_target;
    GQueue *queue; /* It is in one queue, or waits for a time, or neither. */
    GList link;
    GSequenceIter *timer;
    uint64_t due_ms;
} Trouble;

/* In the order of their turn. */
enum urgency {
    URGENCY_LAST_COPY,
    URGENCY_TWO_COPIES,
    URGENCY_OTHER_COPY,
    URGENCY_TIDYING,
    URGENCY_COUNT,
};

struct Census {
    GHashTable *troubles;
    uint64_t under_replicated;
    uint64_t missing;
    GQueue ready[URGENCY_COUNT];
    bool changed;     /* Something in `ready` may now be possible. */
    GQueue parked;    /* Nothing can be done for these until a node comes or gets room. */
    unsigned to_wake; /* So many at its head are to be looked at again. */
    GSequence *timers;
    Scan sweep;
    GQueue scanning; /* Nodes whose blocks are to be looked at again. */
};

Census *census_new(void);
void census_free(Census *census);
Assessment census_assess(const BlockManager *manager, const Block *block);
void census_block_changed(BlockManager *manager, const Block *before, const Block *after);
Trouble *census_find(BlockManager *manager, uint64_t block_id);
/* Files the trouble anew by the block's present state, which may free it. */
void census_review(BlockManager *manager, Trouble *trouble);
/* Takes the trouble out of wherever it is, and puts it in the queue unless that is NULL. */
void census_move(Trouble *trouble, GQueue *queue);
void census_postpone(BlockManager *manager, Trouble *trouble, uint64_t delay_ms);
void census_wake_parked(BlockManager *manager);
void census_scan_node(BlockManager *manager, DataNode *node);
void census_scan_all(BlockManager *manager);
/* Returns whether there is more to look at. */
bool census_step(BlockManager *manager);

/* ---- repair.c */

bool repair_step(BlockManager *manager);
void repair_copy_ended(BlockManager *manager, uint64_t block_id, const DataNode *target,
                       int status);
/* The node has read its replica back, and found it sound. */
void repair_replica_is_sound(BlockManager *manager, const Block *block, const DataNode *node);

/* ---- compaction.c */

Compaction *compaction_new(uint64_t now_ms);
void compaction_free(Compaction *compaction);
void compaction_block_changed(BlockManager *manager, const Block *before, const Block *after);
/* Returns false if the copy was not compaction's. */
bool compaction_copy_ended(BlockManager *manager, uint64_t block_id, int status);
/* Starts at once, if that may free space. Returns whether it may. */
bool compaction_make_room(BlockManager *manager);
bool compaction_step(BlockManager *manager);
