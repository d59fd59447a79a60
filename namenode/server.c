/* server.c - all that a NameNode does whether or not it leads.
 *
 * Handlers only queue work. Just before the loop sleeps, settle() logs the operations of this
 * iteration as one entry, syncs and applies it, and writes the replies. Requests that arrive during
 * the sync therefore share the next one. */
#include "namenode/server.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "namenode/dispatch.h"
#include "namenode/shipping.h"
#include "namenode/storage.h"

#define TICK_MS (BLOCK_TICK_MS / 2)

/* How long a stopping leader stays to see its successor elected. */
#define HANDOVER_MS 2000

#define FULL_WARNING_MS 60000

/* If every disk is full, the leadership moves about this often. */
#define FULL_HANDOVER_MS 10000

struct Server {
    const Config *config;
    char *address; /* As the other NameNodes spell it. */
    GStrv founders;
    uv_loop_t *loop;
    Storage *storage;
    Links *links;
    Peers *peers;
    Arena *apply_arena;
    Leader *leader; /* NULL unless it leads. */
    uint64_t links_before_leading;
    Shipment *shipment;
    Download *download;
    uint64_t download_min_index;
    uint64_t next_tick_ms;
    uint64_t next_full_warning_ms;
    uint64_t next_full_handover_ms;
    uint64_t stop_ms; /* DEADLINE_NEVER until it is asked to stop. */
    bool stopped;
    GError *failure;
};

/* ---- Frames on links that the leader has not taken over. */

static void on_stranger_frame(void *owner, Link *link G_GNUC_UNUSED, const Frame *frame)
{
    const Server *server = owner;

    consensus_receive(server->storage->consensus, frame->data, frame->data_bytes, clock_now_ms());
}

/* A NameNode that cannot be understood keeps its link: it would only reconnect and fill the log. */
static const LinkHandlers stranger_handlers = {.frame = on_stranger_frame};

static void receive_from_peer(Server *server, Link *link, const Frame *frame)
{
    int status = consensus_receive(server->storage->consensus, frame->data, frame->data_bytes,
                                   clock_now_ms());

    if (status == -EBADMSG) {
        link_fail(link, "malformed consensus message");
    } else if (status < 0) {
        log_error("ignoring NameNode %s: %s", link_label(link),
                  status == -EXDEV ? "its data folder belongs to another group of NameNodes"
                                   : "it runs a newer version; upgrade this one");
        link_set_handlers(link, &stranger_handlers, server);
    }
}

static void ship_store(Server *server, Link *link, const Frame *frame)
{
    if (frame->message_bytes > 0) {
        link_reject(link, frame, EBADMSG, "malformed FETCH_STORE request");
        return;
    }
    if (server->shipment) {
        link_refuse(link, frame, EBUSY, "another copy is on its way");
        return;
    }
    storage_checkpoint(server->storage, clock_now_ms());
    server->shipment =
        shipment_start(server->loop, link, state_store(server->storage->state), clock_now_ms());
}

static const char *other_leader(const Server *server)
{
    const char *leader = consensus_leader(server->storage->consensus);

    return g_strcmp0(leader, server->address) == 0 ? NULL : leader;
}

static void redirect(const Server *server, Link *link, const Frame *frame)
{
    Frame reply = {.op = frame->op, .flags = FRAME_REPLY, .id = frame->id};
    Ash__Failure failure = ASH__FAILURE__INIT;
    g_autofree char *namenodes = state_namenodes(server->storage->state);

    reply.status = ASH__STATUS__STATUS_NOT_LEADER;
    failure.text = "this NameNode is not the leader";
    failure.namenodes = namenodes;
    failure.leader = (char *)other_leader(server);
    link_send(link, &reply, &failure.base, NULL, 0);
}

/* A HELLO on an older link may have been held up while its client went to another leader and took
 * leases there. It would end the grace period without claiming those. */
static bool leader_may_adopt(const Server *server, const Link *link, const Frame *frame)
{
    return server->leader &&
           (frame->op != ASH__OP__OP_HELLO || link_serial(link) > server->links_before_leading);
}

NameNodes server_namenodes(const Server *server)
{
    g_autofree char *text = state_namenodes(server->storage->state);

    return namenodes_parse(consensus_leader(server->storage->consensus) ? text : "");
}

static void on_frame(void *owner, Link *link, const Frame *frame)
{
    Server *server = owner;
    bool between_peers = frame->op == ASH__OP__OP_RAFT || frame->op == ASH__OP__OP_FETCH_STORE;

    if (between_peers && link_peer(link)->role != ROLE_NODE) {
        link_reject(link, frame, EACCES, "only a node may speak as a NameNode");
    } else if (frame->op == ASH__OP__OP_RAFT) {
        receive_from_peer(server, link, frame);
    } else if (frame->op == ASH__OP__OP_FETCH_STORE) {
        ship_store(server, link, frame);
    } else if (leader_may_adopt(server, link, frame)) {
        dispatch_adopt(server->leader, link, frame);
    } else if (!(frame->flags & FRAME_REPLY)) {
        redirect(server, link, frame);
    }
}

static const LinkHandlers link_handlers = {.frame = on_frame};

/* ---- What consensus asks for. */

static void send_to_peer(void *context, const char *address, const void *data, size_t size)
{
    Server *server = context;

    if (!server->stopped) {
        peers_send(server->peers, address, data, size, clock_now_ms());
    }
}

static void apply_entry(void *context, uint64_t index, uint64_t term G_GNUC_UNUSED,
                        const void *data, size_t size, void *cookie)
{
    Server *server = context;
    Arena *arena = server->apply_arena;

    if (server->failure) {
        return;
    }
    arena_reset(arena);
    const Ash__Entry *entry = ash__entry__unpack(arena_allocator(arena), size, data);
    if (!entry || entry->version > STATE_ENTRY_VERSION) {
        error_set(&server->failure, EPROTONOSUPPORT,
                  "log entry %" G_GUINT64_FORMAT " is damaged or from a newer version of Ashlar",
                  index);
        return;
    }
    for (size_t i = 0; i < entry->n_operations; i++) {
        const Ash__Outcome *outcome =
            state_apply(server->storage->state, entry->operations[i], index, arena);
        if (cookie && storage_check(server->storage, NULL) == 0) {
            batcher_operation_applied(cookie, i, outcome);
        }
    }
    if (cookie) {
        batcher_entry_applied(server->leader->batcher, cookie);
    }
}

/* The leadership ends next, and its batcher frees every batch. */
static void abandon_entry(void *context G_GNUC_UNUSED, void *cookie G_GNUC_UNUSED)
{
}

static void change_leadership(void *context, bool leading, uint64_t term)
{
    Server *server = context;

    log_info("%s in term %" G_GUINT64_FORMAT, leading ? "leading" : "no longer leading", term);
    g_clear_pointer(&server->leader, leader_free);
    if (leading) {
        server->links_before_leading = links_accepted(server->links);
        server->leader = leader_new(server->config, server->storage, server->peers, term);
    }
}

static void finish_fetch(void *data, const GError *download_error)
{
    Server *server = data;
    g_autoptr(GError) error = download_error ? g_error_copy(download_error) : NULL;

    server->download = NULL;
    if (server->stopped) {
        return;
    }
    if (error || storage_verify_fetched(server->storage, server->download_min_index, &error) < 0) {
        log_warning("cannot fetch a copy of the store: %s", error->message);
        storage_discard_fetched(server->storage);
        return;
    }
    g_clear_pointer(&server->shipment, shipment_free);
    if (storage_install_fetched(server->storage, &server->failure) == 0) {
        log_info("installed a copy of the store at index %" G_GUINT64_FORMAT,
                 server->storage->checkpoint_index);
    }
}

static void start_fetch(void *context, const char *address, uint64_t min_index)
{
    Server *server = context;

    log_info("too far behind for the log: fetching a copy of the store from %s", address);
    server->download_min_index = min_index;
    server->download = download_start(server->loop, server->config, address,
                                      server->storage->fetched_path, finish_fetch, server);
}

/* ---- The loop. */

static void stop(Server *server)
{
    server->stopped = true;
    g_clear_pointer(&server->leader, leader_free);
    g_clear_pointer(&server->shipment, shipment_free);
    if (server->download) {
        download_cancel(server->download);
    }
    links_close(server->links);
    if (!server->failure) {
        storage_checkpoint(server->storage, clock_now_ms());
    }
}

void server_wind_down(Server *server, const char *reason)
{
    uint64_t now_ms = clock_now_ms();

    if (server->stop_ms != DEADLINE_NEVER || server->failure) {
        return;
    }
    log_info("stopping: %s", reason);
    bool handing_over = consensus_transfer(server->storage->consensus, NULL, now_ms) == 0;
    server->stop_ms = now_ms + (handing_over ? HANDOVER_MS : 0);
}

/* Another member may have room, so a leader also hands over. */
static void report_full_disk(Server *server)
{
    if (clock_now_ms() >= server->next_full_warning_ms) {
        server->next_full_warning_ms = clock_deadline(FULL_WARNING_MS);
        log_error("the disk of %s is full: free some space on it, or delete files",
                  server->storage->dir->path);
    }
    if (clock_now_ms() >= server->next_full_handover_ms) {
        server->next_full_handover_ms = clock_deadline(FULL_HANDOVER_MS);
        consensus_transfer(server->storage->consensus, NULL, clock_now_ms());
    }
}

static void propose(Server *server)
{
    Batcher *batcher = server->leader->batcher;

    if (batcher_has_news(batcher)) {
        links_flush(server->links); /* Replies to reads need not wait for the sync. */
    }
    if (!batcher_propose(batcher, clock_now_ms())) {
        return;
    }
    storage_checkpoint(server->storage, clock_now_ms()); /* That may free some of the log. */
    if (batcher_propose(batcher, clock_now_ms())) {
        batcher_refuse(batcher);
        report_full_disk(server);
    }
}

/* A store that ran out of space has lost what followed its checkpoint, but the log has it. */
static void recover_storage(Server *server)
{
    g_autoptr(GError) error = NULL;
    int status = storage_check(server->storage, &error);

    if (status == -ENOSPC && !server->download) {
        log_error("%s; starting again from the last checkpoint", error->message);
        g_clear_pointer(&server->leader, leader_free);
        g_clear_pointer(&server->shipment, shipment_free);
        storage_reopen(server->storage, &server->failure);
    } else if (status < 0 && status != -ENOSPC) {
        server->failure = g_steal_pointer(&error);
    }
}

static void run_timers(Server *server, uint64_t now_ms)
{
    if (now_ms >= server->next_tick_ms) {
        server->next_tick_ms = now_ms + TICK_MS;
        links_tick(server->links, now_ms);
        if (server->leader) {
            leader_tick(server->leader, now_ms);
        }
    }
    if (server->shipment && !shipment_continue(server->shipment, now_ms)) {
        g_clear_pointer(&server->shipment, shipment_free);
    }
}

/* Returns whether there is more to do at once. */
static bool settle(Server *server)
{
    g_autoptr(GError) error = NULL;

    links_resume(server->links);
    run_timers(server, clock_now_ms());
    if (server->leader) {
        propose(server);
    }
    if (!consensus_run(server->storage->consensus, clock_now_ms(), &error) && !server->failure) {
        server->failure = g_steal_pointer(&error);
    }
    if (server->failure) {
        return false;
    }
    bool busy = server->leader && leader_work(server->leader);
    links_flush(server->links);
    storage_keep_reserve(server->storage);
    if (server->storage->room != ROOM_AMPLE && !storage_check(server->storage, NULL)) {
        report_full_disk(server);
    }
    if (storage_checkpoint_is_due(server->storage, clock_now_ms())) {
        storage_checkpoint(server->storage, clock_now_ms());
    }
    recover_storage(server);
    return busy || links_can_resume(server->links);
}

bool server_turn(Server *server, uint64_t *wake_ms)
{
    bool busy = !server->failure && settle(server);
    bool stopping = server->stop_ms != DEADLINE_NEVER;

    if (server->failure ||
        (stopping && (clock_now_ms() >= server->stop_ms || other_leader(server)))) {
        stop(server);
        return false;
    }
    *wake_ms = busy ? 0 : MIN(server->next_tick_ms, consensus_deadline(server->storage->consensus));
    return true;
}

/* ---- Beginning and end. */

Server *server_open(const ServerOptions *options, GError **error)
{
    const Settings *settings = &options->config->settings;
    Server *server = g_new(Server, 1);

    *server = (Server){
        .config = options->config,
        .address = address_to_text(&options->address),
        .founders = g_new0(char *, settings->namenode_count + 1),
        .apply_arena = arena_new(),
        .stop_ms = DEADLINE_NEVER,
    };
    for (size_t i = 0; i < settings->namenode_count; i++) {
        server->founders[i] = address_to_text(&settings->namenodes[i]);
    }
    struct consensus_options consensus = {
        .address = server->address,
        .founders = (const char *const *)server->founders,
        .seed = g_random_int(),
        .callbacks = {send_to_peer, apply_entry, abandon_entry, change_leadership, start_fetch},
        .context = server,
    };
    server->storage = storage_open(options->dir, &consensus, error);
    if (!server->storage) {
        server_close(server, NULL);
        return NULL;
    }
    return server;
}

void server_listen(Server *server, uv_loop_t *loop, int listen_fd)
{
    server->loop = loop;
    server->links = links_new(loop, server->config, listen_fd, &link_handlers, server);
    server->peers = peers_new(server->links);
}

int server_close(Server *server, GError **error)
{
    int status = server->failure ? -EIO : 0;

    if (server->failure) {
        g_propagate_error(error, server->failure);
    }
    g_clear_pointer(&server->leader, leader_free);
    g_clear_pointer(&server->peers, peers_free);
    g_clear_pointer(&server->links, links_free);
    g_clear_pointer(&server->storage, storage_close);
    arena_free(server->apply_arena);
    g_strfreev(server->founders);
    g_free(server->address);
    g_free(server);
    return status;
}
