#include "datanode/uplink.h"

#include "common/error.h"
#include "common/log.h"
#include "proto/leader.h"

/* A refusal takes an operator to mend, so there is no hurry to ask again. */
#define REFUSED_PAUSE_MS 1000
#define BROKEN_PAUSE_MS 20
#define LEAST_PATIENCE_MS 2000
#define MAX_COMPLAINTS 32

struct Uplink {
    const Parts *parts;
    Tasks *tasks;
    char *address;
    char *rack;
    char *local_host;
    uint64_t instance;
    GThread *thread;

    GMutex lock; /* Keeps `conn` alive while uplink_stop() breaks it. */
    Conn *conn;

    /* The thread's own. */
    LeaderFinder finder;
    Arena *arena;
    GHashTable *complaints; /* Logged since the last leader was lost. */
    uint64_t last_id;
    uint64_t leader_index; /* As this NameNode last gave it, even if the history is ahead. */
    uint64_t heartbeat_due_ms;
    bool reporting;
    uint64_t report_from;
};

static void complain(Uplink *uplink, const char *context, const char *text)
{
    if (g_hash_table_size(uplink->complaints) < MAX_COMPLAINTS &&
        g_hash_table_add(uplink->complaints, g_strdup(text))) {
        log_warning("%s: %s", context, text);
    }
}

static void *unpack(Uplink *uplink, const Frame *frame,
                    const ProtobufCMessageDescriptor *descriptor, GError **error)
{
    void *message = frame_unpack(frame, descriptor, arena_allocator(uplink->arena));

    if (!message) {
        error_set(error, EPROTO, "its %s message is malformed", descriptor->short_name);
    }
    return message;
}

static bool is_current(Uplink *uplink, const Ash__Position *position)
{
    uplink->leader_index = position ? position->index : 0;
    if (position && history_accept(uplink->parts->history, position)) {
        return true;
    }
    complain(uplink, "refusing the NameNode's commands",
             "this node has seen a later term; that NameNode is deposed or has old metadata");
    return false;
}

static void take_settings(Uplink *uplink, const char *text)
{
    const Parts *parts = uplink->parts;
    g_autoptr(GError) error = NULL;
    Settings settings;

    if (settings_parse(&settings, text, strlen(text), "the NameNode's settings", &error) < 0) {
        complain(uplink, "keeping the present settings", error->message);
        return;
    }
    SpacePolicy policy = parts_space_policy(parts->config, &settings);
    gate_set_settings(parts->gate, &settings);
    dialer_set_wire(parts->dialer, settings.wire);
    store_set_policy(parts->store, &policy);
}

static int take_welcome(Uplink *uplink, const Frame *reply, GError **error)
{
    const Ash__Welcome *welcome = unpack(uplink, reply, &ash__welcome__descriptor, error);

    if (!welcome) {
        return -EPROTO;
    }
    if (*welcome->settings) {
        take_settings(uplink, welcome->settings);
    }
    /* A NameNode with old metadata may not delete, but its clients may still read and write. */
    if (gate_welcome(uplink->parts->gate, welcome, clock_now_ms()) < 0) {
        return error_set(error, EPROTO, "it sent no key for tokens");
    }
    g_autoptr(GError) unsaved = NULL;
    if (!leader_finder_learn(&uplink->finder, welcome->namenodes, &unsaved)) {
        log_warning("%s", unsaved->message);
    }
    is_current(uplink, welcome->position);
    if (welcome->send_report) {
        uplink->reporting = true;
        uplink->report_from = 0;
    }
    uplink->heartbeat_due_ms = clock_deadline(gate_terms(uplink->parts->gate).heartbeat_ms);
    return 0;
}

static int take_commands(Uplink *uplink, const Frame *frame, GError **error)
{
    if (frame->op != ASH__OP__OP_COMMANDS) {
        return error_set(error, EPROTO, "it sent operation %u unasked", frame->op);
    }
    const Ash__Commands *commands = unpack(uplink, frame, &ash__commands__descriptor, error);
    if (commands && is_current(uplink, commands->position)) {
        tasks_obey(uplink->tasks, commands);
    }
    return commands ? 0 : -EPROTO;
}

static int broken(Uplink *uplink, int status, GError **error)
{
    const char *reason = conn_failure(uplink->conn);

    if (status == -ETIMEDOUT) {
        leader_finder_pass_over(&uplink->finder);
    }
    return error_set(error, -status, "%s", reason ? reason : "it does not answer");
}

/* A leader that is paused or cut off is given up soon enough to reach the next before that one
 * takes this node for stale. */
static int call(Uplink *uplink, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                GError **error)
{
    uint64_t stale_after_ms = gate_terms(uplink->parts->gate).stale_after_ms;
    uint64_t patience_ms = MAX(stale_after_ms / 4, LEAST_PATIENCE_MS);
    Frame frame = {.op = op, .id = ++uplink->last_id};
    int status = conn_send(uplink->conn, &frame, request, NULL, 0, clock_deadline(patience_ms));

    while (status == 0 &&
           (status = conn_receive(uplink->conn, reply, clock_deadline(patience_ms))) == 0) {
        if (!(reply->flags & FRAME_REPLY)) {
            if (take_commands(uplink, reply, error) < 0) {
                return -EPROTO;
            }
        } else if (reply->status == ASH__STATUS__STATUS_NOT_LEADER) {
            return error_set(error, EAGAIN, "it no longer leads");
        } else {
            return reply->status == 0 ? 0 : leader_failure(reply, error);
        }
    }
    return broken(uplink, status, error);
}

static Ash__Usage *describe_usage(Uplink *uplink)
{
    Ash__Usage *usage = store_usage(uplink->parts->store, uplink->arena);

    usage->local_read_bytes = uplink->parts->reads->local_bytes;
    usage->remote_read_bytes = uplink->parts->reads->remote_bytes;
    return usage;
}

static int send_heartbeat(Uplink *uplink, GError **error)
{
    Ash__Heartbeat heartbeat = ASH__HEARTBEAT__INIT;
    Frame reply;

    news_take(store_news(uplink->parts->store), uplink->arena, &heartbeat);
    heartbeat.usage = describe_usage(uplink);
    int status = call(uplink, ASH__OP__OP_HEARTBEAT, &heartbeat.base, &reply, error);
    return status < 0 ? status : take_welcome(uplink, &reply, error);
}

static int send_page(Uplink *uplink, GError **error)
{
    Ash__BlockReport report = ASH__BLOCK_REPORT__INIT;
    Frame reply;

    report.first = uplink->report_from;
    report.as_of_index = uplink->leader_index;
    store_list(uplink->parts->store, uplink->arena, &report);
    uplink->reporting = report.last != UINT64_MAX;
    uplink->report_from = report.last + 1;
    return call(uplink, ASH__OP__OP_BLOCK_REPORT, &report.base, &reply, error);
}

/* Does the most urgent thing, or waits for one. */
static int step(Uplink *uplink, GError **error)
{
    int news = news_fd(store_news(uplink->parts->store));
    Frame frame;
    int status = conn_receive(uplink->conn, &frame, 0);

    if (status != -ETIMEDOUT || conn_failure(uplink->conn)) {
        return status < 0 ? broken(uplink, status, error) : take_commands(uplink, &frame, error);
    }
    if (clock_now_ms() >= uplink->heartbeat_due_ms) {
        return send_heartbeat(uplink, error);
    }
    if (uplink->reporting) {
        return send_page(uplink, error);
    }
    bool has_news = parts_await_input(uplink->conn, news, uplink->heartbeat_due_ms);
    return has_news ? send_heartbeat(uplink, error) : 0;
}

static void set_conn(Uplink *uplink, Conn *conn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);

    conn_free(uplink->conn);
    uplink->conn = conn;
}

/* Returns 0 once registered, or else how long to wait before trying again. */
static int join(Uplink *uplink)
{
    Ash__Position seen = history_seen(uplink->parts->history);
    Ash__Register request = ASH__REGISTER__INIT;
    g_autoptr(GError) error = NULL;
    Frame reply;

    request.address = uplink->address;
    request.rack = uplink->rack;
    request.instance = uplink->instance;
    request.seen = &seen;
    request.usage = describe_usage(uplink);
    set_conn(uplink, leader_try(&uplink->finder, ASH__OP__OP_REGISTER, &request.base, &reply,
                                DEADLINE_NEVER, &error));
    if (uplink->conn && reply.status != 0) {
        leader_failure(&reply, &error);
    } else if (uplink->conn && take_welcome(uplink, &reply, &error) == 0) {
        return 0;
    }
    complain(uplink, "cannot join the cluster", error->message);
    return uplink->conn || error->code == EACCES ? REFUSED_PAUSE_MS : 1;
}

static void stay(Uplink *uplink)
{
    g_autofree char *leader = address_to_text(conn_peer_address(uplink->conn));
    g_autoptr(GError) error = NULL;

    log_info("registered with the NameNode at %s", leader);
    uplink->reporting = true;
    uplink->report_from = 0;
    while (!parts_stopping(uplink->parts, 0) && step(uplink, &error) == 0) {
        arena_reset(uplink->arena);
    }
    if (error != NULL && !parts_stopping(uplink->parts, 0)) {
        log_warning("lost the NameNode at %s: %s", leader, error->message);
    }
}

static void *run(void *data)
{
    Uplink *uplink = data;
    int pause_ms = 0;

    while (!parts_stopping(uplink->parts, pause_ms)) {
        pause_ms = join(uplink);
        if (pause_ms == 0) {
            stay(uplink);
            g_hash_table_remove_all(uplink->complaints);
            pause_ms = BROKEN_PAUSE_MS;
        }
        set_conn(uplink, NULL);
        arena_reset(uplink->arena);
    }
    return NULL;
}

Uplink *uplink_start(const Parts *parts, Tasks *tasks, const char *address, const char *rack,
                     const char *local_host)
{
    Uplink *uplink = g_new0(Uplink, 1);

    uplink->parts = parts;
    uplink->tasks = tasks;
    uplink->address = g_strdup(address);
    uplink->rack = g_strdup(rack);
    uplink->local_host = g_strdup(local_host);
    uplink->instance = (uint64_t)g_random_int() << 32 | g_random_int();
    g_mutex_init(&uplink->lock);
    leader_finder_init(&uplink->finder, parts->config);
    uplink->finder.local_host = uplink->local_host;
    uplink->arena = arena_new();
    uplink->complaints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    uplink->thread = g_thread_new("uplink", run, uplink);
    return uplink;
}

void uplink_stop(Uplink *uplink)
{
    g_mutex_lock(&uplink->lock);
    if (uplink->conn) {
        conn_shutdown(uplink->conn);
    }
    g_mutex_unlock(&uplink->lock);
    g_thread_join(uplink->thread);

    g_hash_table_unref(uplink->complaints);
    arena_free(uplink->arena);
    g_mutex_clear(&uplink->lock);
    g_free(uplink->local_host);
    g_free(uplink->rack);
    g_free(uplink->address);
    g_free(uplink);
}
