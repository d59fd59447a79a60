/* lane.h - the inside of the writer. A lane is a pack or a stream: a queue of pieces, and the open
 * blocks that they go to.
 *
 * A piece is filling; then queued; then in a block's `unsynced` list; then durable, in no list.
 * Giving a block up moves its unsynced pieces back to the front of the queue. The lists hold no
 * references, so a piece that its owner drops is simply never sent.
 *
 * Threading: Writer.lock guards everything here, and every function expects it to be held. One
 * thread at a time drives a lane, and only it sends, receives or closes; it drops the lock while it
 * does. That is the lane's own thread (driver.c), which runs while there are blocks or work, or a
 * caller with a small sync. New blocks are opened on a further thread (opener.c). */
#pragma once

#include "client/io/buffers.h"
#include "client/io/janitor.h"
#include "client/io/plan.h"
#include "client/io/sink.h"
#include "client/io/writer.h"

/* Being filled, ready to follow, and finishing. At this bound no further one is opened. */
#define LANE_MAX_BLOCKS 6

typedef struct Stream Lane;

struct Writer {
    Session *session;
    Pool *pool;
    const Settings *settings;
    Buffers *buffers;
    Janitor *janitor;
    GThreadPool *drivers;
    GThreadPool *openers;
    atomic_bool stopping;
    atomic_size_t buffered_bytes;

    GMutex lock;
    GHashTable *packs; /* by replication */
    GList *lanes;      /* packs and streams */
    GCond lanes_gone;
    GArray *to_seal;     /* block ids */
    uint64_t refusals;   /* how often the cluster has had no room */
    uint64_t trimmed_ms; /* the janitor's own */
};

typedef struct {
    uint64_t id;
    Sink *sink; /* NULL once it is finished or given up */
    BlockView view;
    bool chain;
    bool finishing; /* takes no more pieces */
    bool finish_sent;
    bool doomed; /* given up, and waiting for the driver to close it */
    GQueue unsynced;
    unsigned piece_count;
} Block;

struct Piece {
    Writer *writer;
    Lane *lane; /* the pack, until it is submitted */
    unsigned references;
    uint8_t *data;
    size_t length;
    bool submitted;
    bool cut;
    bool wanted;
    Block *block; /* NULL while filling or queued */
    uint64_t offset;
    GList link;
};

struct Stream {
    Writer *writer;
    uint32_t replication;
    LaneView view;
    GQueue queue;
    unsigned piece_count;   /* submitted ones */
    uint64_t filling_bytes; /* of a pack: in all unsubmitted pieces of its replication */
    uint64_t demand_bytes;  /* the room that a write is waiting for */
    GCond changed;

    GPtrArray *blocks; /* all with a sink, oldest first */
    Block *current;
    Block *next;
    uint64_t checked_ms; /* when they were last polled for a hang-up */

    bool running; /* it has a thread */
    bool driven;
    bool opening;
    bool asleep;
    bool woken;  /* since its thread last looked for work */
    int wake_fd; /* while running */

    unsigned failures; /* since anything last became durable */
    unsigned crowded;  /* how many of those were for lack of room */
    unsigned timeouts;
    uint64_t timeout_ms; /* the latest */
    uint64_t retry_ms;
    uint64_t refusal;      /* Writer.refusals as of its latest */
    uint64_t owed_refusal; /* the same, of a block for pieces that had none */
    bool owing;            /* the latest block was asked for such pieces */
    bool refused;          /* that is the reason for retry_ms */
    bool fan_out;          /* the next block does without a chain */
};

/* ---- writer.c */

/* Have the janitor seal a block. */
void writer_seal(Writer *writer, uint64_t block);

/* ---- lane.c: the state */

Lane *lane_new(Writer *writer, uint32_t replication, bool is_pack);

/* Frees a closed lane that nothing uses any more. */
void lane_collect(Lane *lane);

const BlockView *block_view(const Block *block);
bool piece_is_durable(const Piece *piece);

void lane_submit(Lane *lane, Piece *piece);

/* Have the piece synced. */
void lane_want(Piece *piece);

/* Move the first queued piece to the end of the current block. */
Piece *lane_place(Lane *lane);

/* Drop a reference. The last may free the piece's lane, unless that is running. */
void lane_unref_piece(Piece *piece);

/* Take in what a block's replicas have confirmed. */
void lane_confirm(Lane *lane, Block *block, Progress progress);

/* Close a block's connections, and queue again what it has not synced. For the driver. */
void lane_close_block(Lane *lane, Block *block);

/* Give up the block of a piece, and queue the piece again even if it is durable. */
void lane_rewrite(Piece *piece);

/* Learn from a block that failed or could not be opened. */
void lane_fault(Lane *lane, const Fault *fault, bool chain);

/* Pause before opening another block. */
void lane_back_off(Lane *lane);

/* The cluster has no room: waiting calls fail. */
void lane_refuse(Lane *lane);

/* Finish and promote blocks as plan.h says. Returns whether to open another now. */
bool lane_arrange(Lane *lane, uint64_t now_ms);

/* ---- driver.c: sending and receiving */

void driver_run(void *data /* Lane */, void *user_data /* Writer */);

/* Have the lane's thread look for work. */
void driver_wake(Lane *lane);

/* Take one step towards a sync on the calling thread, if that will be brief. */
bool driver_lead(Lane *lane);

/* ---- opener.c: new blocks. Takes the lock itself. */

void opener_run(void *data /* Lane */, void *user_data /* Writer */);
