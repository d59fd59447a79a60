#include "proto/leader.h"

#include "common/error.h"
#include "proto/arena.h"

/* A paused or cut-off NameNode takes a connection and then says nothing, so each gets only a short
 * turn. Turns grow as rounds fail, in case the fault is a slow network instead. */
#define TURN_MS 700
#define LONGEST_TURN_MS 5000
#define PAUSE_MS 20
#define LONGEST_PAUSE_MS 250

void leader_finder_init(LeaderFinder *finder, const Config *config)
{
    *finder = (LeaderFinder){.config = config, .member_count = config->settings.namenode_count};
    memcpy(finder->members, config->settings.namenodes, sizeof finder->members);
}

int leader_failure(const Frame *reply, GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__Failure *failure =
        frame_unpack(reply, &ash__failure__descriptor, arena_allocator(arena));
    bool is_errno = reply->status > 0 && reply->status < ASH__STATUS__STATUS_NOT_LEADER;
    int code = is_errno ? reply->status : EIO;

    if (failure != NULL && failure->text[0] != '\0') {
        return error_set(error, code, "%s", failure->text);
    }
    return error_set_errno(error, code, "the NameNode refused");
}

static void take_hint(LeaderFinder *finder, const Frame *reply)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__Failure *failure =
        frame_unpack(reply, &ash__failure__descriptor, arena_allocator(arena));

    if (failure == NULL || address_parse(failure->leader, NAMENODE_PORT, &finder->hint, NULL) < 0) {
        finder->hint.host[0] = '\0';
    }
}

static Conn *ask(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                 uint64_t patience_ms, uint64_t deadline_ms, GError **error)
{
    if (finder->member_count == 0) {
        error_set(error, EACCES, "%s/%s names no NameNode: set `namenodes`", finder->config->dir,
                  SETTINGS_FILE);
        return NULL;
    }
    uint64_t rounds = finder->misses / finder->member_count;
    if (rounds > 0) {
        uint64_t pause_ms = MIN(rounds * PAUSE_MS, LONGEST_PAUSE_MS) / finder->member_count;
        g_usleep(1000 * MIN(pause_ms, (uint64_t)clock_remaining_ms(deadline_ms)));
    }
    finder->misses++;

    /* A hint is followed once, and a hint from a hint not at all: two could point at each other. */
    bool hinted = finder->hint.host[0] != '\0';
    Address address = hinted ? finder->hint : finder->members[finder->next % finder->member_count];
    finder->next += !hinted;
    finder->hint.host[0] = '\0';

    uint64_t turn_ms = finder->member_count == 1 ? LONGEST_TURN_MS : TURN_MS + rounds * TURN_MS / 8;
    uint64_t turn_end_ms = clock_deadline(MIN(turn_ms, LONGEST_TURN_MS));
    turn_end_ms = MIN(turn_end_ms, MAX(deadline_ms, clock_deadline(TURN_MS)));
    g_autoptr(Conn) conn =
        conn_connect(finder->config, &address, NULL, finder->local_host, turn_end_ms, error);
    if (conn == NULL) {
        return NULL;
    }

    g_autofree char *where = address_to_text(&address);
    int result = conn_send(conn, &(Frame){.op = op}, request, NULL, 0, turn_end_ms);
    if (result == 0) {
        result = conn_receive(conn, reply, turn_end_ms + patience_ms);
    }
    if (result < 0) {
        const char *why = conn_failure(conn);
        error_set(error, -result, "NameNode %s: %s", where, why ? why : g_strerror(-result));
        return NULL;
    }
    if (reply->status == ASH__STATUS__STATUS_NOT_LEADER) {
        if (!hinted) {
            take_hint(finder, reply);
        }
        error_set(error, EAGAIN, "NameNode %s does not lead, and no leader answers", where);
        return NULL;
    }
    finder->hint = address;
    finder->misses = 0;
    return g_steal_pointer(&conn);
}

Conn *leader_try(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                 uint64_t deadline_ms, GError **error)
{
    return ask(finder, op, request, reply, 0, deadline_ms, error);
}

Conn *leader_call(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                  uint64_t patience_ms, uint64_t deadline_ms, GError **error)
{
    for (;;) {
        g_autoptr(GError) miss = NULL;
        g_autoptr(Conn) conn = ask(finder, op, request, reply, patience_ms, deadline_ms, &miss);
        if (conn != NULL) {
            if (reply->status != 0) {
                leader_failure(reply, error);
                return NULL;
            }
            return g_steal_pointer(&conn);
        }
        if (miss->code == EACCES || clock_now_ms() >= deadline_ms) {
            g_propagate_error(error, g_steal_pointer(&miss));
            return NULL;
        }
    }
}
