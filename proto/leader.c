#include "proto/leader.h"

#include "common/error.h"
#include "proto/arena.h"

/* A paused or cut-off NameNode takes a connection and then says nothing, so each gets only a short
 * turn. Turns grow as rounds fail, in case the fault is a slow network instead. */
#define TURN_MS 700
#define LONGEST_TURN_MS 5000
#define PAUSE_MS 20
#define LONGEST_PAUSE_MS 250

static void add_members(LeaderFinder *finder, const NameNodes *list)
{
    finder->member_count =
        namenodes_merge(list, finder->members, finder->member_count, G_N_ELEMENTS(finder->members));
}

void leader_finder_init(LeaderFinder *finder, const Config *config)
{
    NameNodes configured = {.count = config->settings.namenode_count};

    memcpy(configured.addresses, config->settings.namenodes, sizeof configured.addresses);
    *finder = (LeaderFinder){.config = config, .saved = namenodes_load(config->dir)};
    finder->known = finder->saved;
    add_members(finder, &finder->known);
    add_members(finder, &configured);
}

/* An address that no list has held stays: it may be this host's only way to one of the members. */
static void drop_removed(LeaderFinder *finder, const NameNodes *list)
{
    size_t kept = 0;

    for (size_t i = 0; i < finder->member_count; i++) {
        const Address *member = &finder->members[i];

        if (namenodes_find(finder->known.addresses, finder->known.count, member) < 0 ||
            namenodes_find(list->addresses, list->count, member) >= 0) {
            finder->members[kept++] = *member;
        }
    }
    finder->member_count = kept;
}

bool leader_finder_learn(LeaderFinder *finder, const char *namenodes, GError **error)
{
    NameNodes list = namenodes_parse(namenodes);

    if (list.count == 0) {
        return true;
    }
    drop_removed(finder, &list);
    add_members(finder, &list);
    finder->known = list;
    return namenodes_keep(&list, &finder->saved, finder->config, error);
}

void leader_finder_pass_over(LeaderFinder *finder)
{
    int place = namenodes_find(finder->members, finder->member_count, &finder->hint);

    finder->next = place + 1;
    finder->hint.host[0] = '\0';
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

/* Its list may be old, so it only adds to those that are asked. */
static void take_redirection(LeaderFinder *finder, const Frame *reply, bool follow)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__Failure *failure =
        frame_unpack(reply, &ash__failure__descriptor, arena_allocator(arena));

    if (failure == NULL) {
        return;
    }
    NameNodes list = namenodes_parse(failure->namenodes);
    add_members(finder, &list);
    if (finder->known.count == 0) {
        finder->known = list;
    }
    if (follow && address_parse(failure->leader, NAMENODE_PORT, &finder->hint, NULL) < 0) {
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
        take_redirection(finder, reply, !hinted);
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
