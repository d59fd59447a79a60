/* manager.h - what a leader decides about blocks: DataNodes' health, placement, locations, repair,
 * deletion and compaction.
 *
 * It keeps nothing that a new leader could not work out again. It does no I/O and reads no clock:
 * `now_ms` is one clock that never goes back, and it acts through hooks. Hooks are called only from
 * the functions below, never from within state_apply(), and must not call back into the manager or
 * apply an operation before they return. What they are passed is valid only during the call.
 *
 * Threading: the state's thread. */
#pragma once

#include "namenode/blocks/table.h"
#include "namenode/state/state.h"

/* The longest that the server may leave between calls of block_manager_tick(). */
#define BLOCK_TICK_MS 100

typedef struct BlockManager BlockManager;

/* A request that is answered through the `reply` hook, at once or later. */
typedef struct {
    uint64_t link; /* The server's number for the connection: not 0, and never reused. */
    uint64_t id;
    Ash__Op op;
} BlockRequest;

/* Who is asking. */
typedef struct {
    const char *name; /* Its identity's. */
    const char *ip;   /* The numeric address that it connects from. */
    bool trusted;
} BlockCaller;

typedef struct {
    void *context;
    /* Logs the operation, after setting its time_ms. Operations must be applied in the order given,
     * and none may be dropped while the manager lives. A Swap's outcome needs the usual recalls. */
    void (*propose)(void *context, Ash__Operation *operation);
    /* `status` is as on the wire. Unless it is 0 the message is a Failure; NULL is an empty one.
     * The link may have closed meanwhile. */
    void (*reply)(void *context, const BlockRequest *request, int status,
                  const ProtobufCMessage *message);
    /* Sends OP_COMMANDS. */
    void (*command)(void *context, uint64_t link, const Ash__Commands *commands);
    /* Space is short: purge some trash, oldest first. Returns false if there is none to purge and
     * no purge is on its way through the log. */
    bool (*purge_trash)(void *context);
} BlockHooks;

typedef struct {
    uint64_t term;
    uint64_t token_clock_ms; /* Tokens expire by a clock that starts here and never jumps. */
    uint32_t seed;
} BlockLeadership;

/* Make one once this leader's Leadership operation has been applied. Free it when the leadership
 * ends, and before the state is closed; requests that wait are then not answered. */
BlockManager *block_manager_new(State *state, const Settings *settings, const BlockHooks *hooks,
                                const BlockLeadership *leadership, uint64_t now_ms);
void block_manager_free(BlockManager *manager);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockManager, block_manager_free)

/* Does a bounded amount of work, and next to none if nothing has happened. Call it after applying
 * entries, after any call below but block_manager_locate(), and every BLOCK_TICK_MS. Returns true
 * if it has more to do: call it again once the loop has served others. */
bool block_manager_tick(BlockManager *manager, uint64_t now_ms);

/* ---- DataNodes, whose role the server has checked. After a failure, close the link. */

void block_manager_register(BlockManager *manager, const BlockRequest *request,
                            const BlockCaller *caller, const Ash__Register *message,
                            uint64_t now_ms);
void block_manager_heartbeat(BlockManager *manager, const BlockRequest *request,
                             const Ash__Heartbeat *message, uint64_t now_ms);
void block_manager_report(BlockManager *manager, const BlockRequest *request,
                          const Ash__BlockReport *message, uint64_t now_ms);

/* For any link, whether or not a DataNode registered on it. */
void block_manager_link_closed(BlockManager *manager, uint64_t link);

/* ---- Clients. */

/* Chooses ClientRequest.placement for an ALLOCATE. Returns 0, -ENOSPC, -EINVAL or
 * -ASH__STATUS__STATUS_NO_NODES. */
int block_manager_place(BlockManager *manager, const BlockCaller *caller,
                        const Ash__Allocate *request, Arena *arena, Ash__Allocation **placement,
                        uint64_t now_ms);

/* Completes a reply: locations for its maps, each extent's index among them, the token of its
 * allocation, and the nodes that these name. Call it once, straight after reading the maps. */
void block_manager_locate(BlockManager *manager, const BlockCaller *caller, Arena *arena,
                          Ash__Reply *reply, uint64_t now_ms);

void block_manager_suspect(BlockManager *manager, const Ash__BadReplica *replica, uint64_t now_ms);

/* Sets capacity_bytes and free_bytes. */
void block_manager_space(BlockManager *manager, Ash__Space *space, uint64_t now_ms);

/* ---- Operators. */

/* Sets safe_mode, deletion_halted, halt_reason, datanodes and the three counts of blocks. */
void block_manager_status(BlockManager *manager, Arena *arena, Ash__ClusterStatus *status,
                          uint64_t now_ms);

/* False in safe mode or a halt, when nothing may be deleted, not even from the trash. */
bool block_manager_may_delete(const BlockManager *manager);

/* Returns -EALREADY if deletion is not halted, and -EAGAIN while a node has yet to report.
 * Otherwise fills in the operation that ends the halt. Once that is applied, this leadership must
 * give way to one with a term above *term, since DataNodes refuse older ones. */
int block_manager_plan_recovery(BlockManager *manager, Arena *arena, Ash__BlockOperation *operation,
                                uint64_t *term);

void block_manager_block_health(BlockManager *manager, const BlockRequest *request,
                                const Ash__BlockHealthRequest *message, uint64_t now_ms);
void block_manager_compact(BlockManager *manager, const BlockRequest *request, uint64_t now_ms);
