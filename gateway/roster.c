#include "gateway/roster.h"

#include "common/log.h"
#include "proto/arena.h"
#include "proto/cluster.pb-c.h"
#include "proto/leader.h"

#include <errno.h>

#define SEARCH_MS 2000
#define RETRY_MS 100

struct Roster {
    const Config *config;
    char *own;
    GThread *thread;

    GMutex lock;
    GCond wake;
    bool stopping;
    Conn *conn; /* The thread's, while it has one. */
    GArray *entries;
    uint64_t heard_ms;
};

static bool learn(Roster *roster, const Frame *frame)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__Gateways *reply =
        frame->status == 0 ? frame_unpack(frame, &ash__gateways__descriptor, arena_allocator(arena))
                           : NULL;

    if (reply == NULL) {
        return false;
    }
    GArray *entries = g_array_new(false, false, sizeof(RosterEntry));
    for (size_t i = 0; i < reply->n_addresses; i++) {
        struct sockaddr_storage resolved;
        RosterEntry entry;

        if (address_parse(reply->addresses[i], GATEWAY_PORT, &entry.address, NULL) == 0 &&
            address_resolve(&entry.address, &resolved, NULL) > 0) {
            address_from_socket(&resolved, &entry.numeric);
            g_array_append_val(entries, entry);
        }
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
    g_array_unref(roster->entries);
    roster->entries = entries;
    roster->heard_ms = clock_now_ms();
    return true;
}

/* Returns false if the roster is stopping. */
static bool set_conn(Roster *roster, Conn *conn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

    roster->conn = conn;
    return !roster->stopping;
}

/* It waits by receiving, so that it notices at once when a leader closes the connection. */
static void keep_announcing(Roster *roster, Conn *conn, const Ash__Gateway *message, Frame *reply)
{
    const Settings *settings = &roster->config->settings;
    Frame request = {.op = ASH__OP__OP_ANNOUNCE_GATEWAY, .id = reply->id};

    while (learn(roster, reply) &&
           conn_receive(conn, reply, clock_deadline(settings->heartbeat_ms)) == -ETIMEDOUT) {
        uint64_t deadline_ms = clock_deadline(settings->stale_after_ms);

        request.id++;
        if (conn_send(conn, &request, &message->base, NULL, 0, deadline_ms) < 0 ||
            conn_receive(conn, reply, deadline_ms) < 0) {
            return;
        }
    }
}

static bool pause_briefly(Roster *roster)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

    if (!roster->stopping) {
        clock_cond_wait(&roster->wake, &roster->lock, clock_deadline(RETRY_MS));
    }
    return !roster->stopping;
}

static void *run(void *data)
{
    Roster *roster = data;
    Ash__Gateway message = ASH__GATEWAY__INIT;
    LeaderFinder finder;

    message.address = roster->own;
    leader_finder_init(&finder, roster->config);
    do {
        g_autoptr(GError) error = NULL;
        Frame reply;
        g_autoptr(Conn) conn = leader_try(&finder, ASH__OP__OP_ANNOUNCE_GATEWAY, &message.base,
                                          &reply, clock_deadline(SEARCH_MS), &error);

        if (conn == NULL) {
            log_debug("cannot announce this gateway: %s", error->message);
        } else if (set_conn(roster, conn)) {
            keep_announcing(roster, conn, &message, &reply);
            leader_finder_init(&finder, roster->config); /* The NameNodes may have changed. */
        }
        set_conn(roster, NULL);
    } while (pause_briefly(roster));
    return NULL;
}

Roster *roster_start(const Config *config, const Address *own)
{
    Roster *roster = g_new0(Roster, 1);

    roster->config = config;
    roster->own = address_to_text(own);
    roster->entries = g_array_new(false, false, sizeof(RosterEntry));
    roster->heard_ms = clock_now_ms();
    g_mutex_init(&roster->lock);
    g_cond_init(&roster->wake);
    roster->thread = g_thread_new("roster", run, roster);
    return roster;
}

void roster_stop(Roster *roster)
{
    g_mutex_lock(&roster->lock);
    roster->stopping = true;
    if (roster->conn != NULL) {
        conn_shutdown(roster->conn);
    }
    g_cond_signal(&roster->wake);
    g_mutex_unlock(&roster->lock);

    g_thread_join(roster->thread);
    g_cond_clear(&roster->wake);
    g_mutex_clear(&roster->lock);
    g_array_unref(roster->entries);
    g_free(roster->own);
    g_free(roster);
}

GArray *roster_entries(Roster *roster)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

    return g_array_ref(roster->entries);
}

bool roster_is_cut_off(Roster *roster)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

    return clock_now_ms() - roster->heard_ms > roster->config->settings.stale_after_ms;
}
