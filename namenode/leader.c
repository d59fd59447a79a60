/* leader.c - the start and end of a leadership, and the hooks that join its parts. */
#include "namenode/leader.h"

#include "common/clock.h"
#include "common/log.h"
#include "namenode/dispatch.h"
#include "namenode/locking.h"
#include "namenode/membership.h"
#include "namenode/session.h"
#include "namenode/trash.h"
#include "proto/token.h"

#include <openssl/rand.h>
#include <unistd.h>

/* A lease takes about 150 bytes, so one client can hold some 40 MiB here at most. */
#define MAX_LEASES_PER_CLIENT 131072
#define MAX_PARKED 16384

/* A longer gap between ticks is time that this process did not run, and no client's fault. */
#define MAX_TICK_GAP_MS 500

/* Each leader starts the tokens' clock where the log has it, whatever its own wall clock says. So a
 * failover never expires a token, and lengthens its life by about this much at most. */
#define TOKEN_CLOCK_LOG_MS 60000

Notice *leader_recall(Leader *leader, uint64_t changer, const Ash__Outcome *outcome)
{
    Notice *notice = notice_new(leader->leases, changer, outcome->replayed, clock_now_ms());

    for (size_t i = 0; i < outcome->n_inodes; i++) {
        const Ash__TouchedInode *inode = outcome->inodes[i];
        /* Nobody has cached a new inode, unless this is a replay. */
        if (!inode->created || outcome->replayed) {
            notice_add_inode(notice, inode->ino, inode->old_parent, inode->new_parent);
        }
    }
    for (size_t i = 0; i < outcome->n_names; i++) {
        const Ash__TouchedName *name = outcome->names[i];
        notice_add_name(notice, name->dir, name->name, name->old_ino);
    }
    return notice_send(notice) ? notice : NULL;
}

/* ---- The lease table's hooks. */

/* A user can watch a directory that it may not read, but must not learn its names that way. */
static void hide_names(Leader *leader, const Caller *caller, Ash__Recall *recall, Arena *arena)
{
    Ash__Name **names = arena_array(arena, Ash__Name *, recall->n_names);

    for (size_t i = 0; i < recall->n_names; i++) {
        names[i] = recall->names[i];
        if (state_check_access(leader->state, &caller->actor, names[i]->dir, R_OK) < 0) {
            names[i] = arena_message(arena, &ash__name__descriptor);
            names[i]->dir = recall->names[i]->dir;
        }
    }
    recall->names = names;
}

static void send_recall(void *data, uint64_t client, uint64_t id, const Ash__Recall *original)
{
    Leader *leader = data;
    const Caller *caller = session_caller(leader, client);
    Ash__Recall recall = *original;
    g_autoptr(Arena) arena = NULL;

    if (!caller) {
        return;
    }
    if (!caller->actor.trusted && recall.n_names > 0) {
        arena = arena_new();
        hide_names(leader, caller, &recall, arena);
    }
    link_send(caller->link, &(Frame){.op = ASH__OP__OP_RECALL, .id = id}, &recall.base, NULL, 0);
}

static void release_reply(void *data G_GNUC_UNUSED, void *call)
{
    call_finish(call, 0);
}

static void retry_call(void *data G_GNUC_UNUSED, void *call)
{
    call_run(call);
}

static void close_lapsed(void *data, uint64_t client)
{
    const Caller *caller = session_caller(data, client);

    if (caller) {
        link_fail(caller->link, "it has not renewed its leases in time");
    }
}

/* ---- The block manager's hooks. */

static void recall_swapped(void *data, const Ash__Outcome *outcome)
{
    leader_recall(data, 0, outcome);
}

static void propose_for_blocks(void *context, Ash__Operation *operation)
{
    Leader *leader = context;

    batcher_insist(leader->batcher, operation, recall_swapped, leader);
}

static void reply_for_blocks(void *context, const BlockRequest *request, int status,
                             const ProtobufCMessage *message)
{
    const Leader *leader = context;
    const Caller *caller = caller_find(leader, request->link);
    Ash__Welcome welcome;
    Frame frame = {.op = request->op, .flags = FRAME_REPLY, .status = status, .id = request->id};
    bool from_datanode = request->op == ASH__OP__OP_REGISTER ||
                         request->op == ASH__OP__OP_HEARTBEAT ||
                         request->op == ASH__OP__OP_BLOCK_REPORT;

    if (message && message->descriptor == &ash__welcome__descriptor) {
        welcome = *(const Ash__Welcome *)message;
        welcome.namenodes = leader->namenodes;
        message = &welcome.base;
    }
    if (caller) {
        link_send(caller->link, &frame, message, NULL, 0);
        if (status != 0 && from_datanode) {
            link_close(caller->link);
        }
    }
}

static void send_commands(void *context, uint64_t link, const Ash__Commands *commands)
{
    const Caller *caller = caller_find(context, link);

    if (caller) {
        link_send(caller->link, &(Frame){.op = ASH__OP__OP_COMMANDS}, &commands->base, NULL, 0);
    }
}

static bool purge_for_space(void *context)
{
    const Leader *leader = context;

    return trash_make_room(leader->trash);
}

/* ---- Beginning and end. */

static void start_serving(void *data, const Ash__Outcome *outcome G_GNUC_UNUSED)
{
    Leader *leader = data;
    BlockHooks hooks = {leader, propose_for_blocks, reply_for_blocks, send_commands,
                        purge_for_space};
    BlockLeadership leadership = {leader->term, state_token_clock_ms(leader->state),
                                  g_random_int()};

    leader->token_clock_ms = leadership.token_clock_ms;
    leader->token_logged_ms = clock_now_ms();
    leader->blocks = block_manager_new(leader->state, &leader->config->settings, &hooks,
                                       &leadership, clock_now_ms());
}

static void log_leadership(Leader *leader)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    Ash__Leadership leadership = ASH__LEADERSHIP__INIT;
    uint8_t secret[TOKEN_SECRET_BYTES];
    bool random = RAND_bytes(secret, sizeof secret) == 1 &&
                  RAND_bytes((uint8_t *)&leadership.epoch, sizeof leadership.epoch) == 1;

    g_assert(random);
    leadership.token_key = (ProtobufCBinaryData){sizeof secret, secret};
    leadership.root_uid = getuid();
    leadership.root_gid = getgid();
    operation.kind_case = ASH__OPERATION__KIND_LEADERSHIP;
    operation.leadership = &leadership;
    batcher_insist(leader->batcher, &operation, start_serving, leader);
}

Leader *leader_new(const Config *config, const Storage *storage, const Peers *peers, uint64_t term)
{
    const Settings *settings = &config->settings;
    Leader *leader = g_new(Leader, 1);
    LeaseHooks hooks = {send_recall, release_reply, retry_call, close_lapsed, leader};
    LeaseLimits limits = {settings->lease_term_ms, settings->io_timeout_ms, MAX_LEASES_PER_CLIENT,
                          MAX_PARKED};
    uint64_t now_ms = clock_now_ms();

    *leader = (Leader){
        .config = config,
        .settings_text = settings_to_text(settings),
        .namenodes = state_namenodes(storage->state),
        .announced_ms = now_ms,
        .term = term,
        .storage = storage,
        .state = storage->state,
        .consensus = storage->consensus,
        .peers = peers,
        .batcher = batcher_new(storage->consensus),
        .leases = lease_table_new(&limits, &hooks, term, now_ms),
        .trash = trash_new(leader),
        .ticked_ms = now_ms,
    };
    calls_init(leader);
    sessions_init(leader);
    log_leadership(leader);
    membership_refresh(leader);
    return leader;
}

void leader_free(Leader *leader)
{
    g_clear_pointer(&leader->blocks, block_manager_free);
    lease_table_free(leader->leases);
    batcher_free(leader->batcher);
    trash_free(leader->trash);
    g_queue_clear(&leader->lock_waiters);
    calls_clear(leader);
    g_hash_table_unref(leader->sessions);
    g_free(leader->settings_text);
    g_free(leader->namenodes);
    g_free(leader);
}

bool leader_work(Leader *leader)
{
    bool busy = false;

    if (leader->blocks) {
        lease_retry_parked(leader->leases);
        dispatch_backlogs(leader);
        busy = block_manager_tick(leader->blocks, clock_now_ms());
    }
    return busy || batcher_has_news(leader->batcher) || lease_retry_is_due(leader->leases);
}

static void log_token_clock(Leader *leader, uint64_t now_ms)
{
    Ash__Operation operation = ASH__OPERATION__INIT;

    if (now_ms >= leader->token_logged_ms + TOKEN_CLOCK_LOG_MS) {
        leader->token_clock_ms += now_ms - leader->token_logged_ms;
        leader->token_logged_ms = now_ms;
        operation.kind_case = ASH__OPERATION__KIND_TOKEN_CLOCK_MS;
        operation.token_clock_ms = leader->token_clock_ms;
        batcher_insist(leader->batcher, &operation, NULL, NULL);
    }
}

void leader_tick(Leader *leader, uint64_t now_ms)
{
    leader->served_ms += MIN(now_ms - leader->ticked_ms, MAX_TICK_GAP_MS);
    leader->ticked_ms = now_ms;
    if (leader->blocks) {
        lease_tick(leader->leases, now_ms);
        sessions_expire(leader);
        locking_tick(leader, now_ms);
        trash_tick(leader->trash);
        membership_refresh(leader);
        log_token_clock(leader, now_ms);
    }
}
