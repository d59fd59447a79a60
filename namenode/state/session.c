#include "namenode/state/session.h"

#include "namenode/state/locks.h"
#include "namenode/state/varint.h"

#include <errno.h>

#define ROW_OVERHEAD_BYTES 32 /* So that empty outcomes count too. */

bool session_load(State *state, uint64_t client, Session *session)
{
    StoreBytes row;
    uint64_t columns[2];

    if (!store_get(state->sessions, STORE_KEY(client), &row)) {
        return false;
    }
    if (!varint_unpack(&row, columns, G_N_ELEMENTS(columns)) ||
        row.size > SESSION_IDENTITY_MAX_BYTES) {
        store_damaged(state->sessions);
        return false;
    }
    *session = (Session){.client = client, .floor = columns[0], .retained_bytes = columns[1]};
    memcpy(session->identity, row.data, row.size);
    return true;
}

static void save(State *state, const Session *session)
{
    const uint64_t columns[] = {session->floor, session->retained_bytes};
    uint8_t row[G_N_ELEMENTS(columns) * VARINT_MAX_BYTES + SESSION_IDENTITY_MAX_BYTES];
    size_t size = varint_pack(columns, G_N_ELEMENTS(columns), row);
    size_t identity_bytes = strlen(session->identity);

    memcpy(row + size, session->identity, identity_bytes);
    store_put(state->sessions, STORE_KEY(session->client), row, size + identity_bytes);
}

int session_open(State *state, const Ash__OpenSession *request)
{
    Session session = {.client = request->client};

    if (request->client == 0 || strlen(request->identity) > SESSION_IDENTITY_MAX_BYTES) {
        return -EINVAL;
    }
    if (session_load(state, request->client, &session)) {
        return strcmp(session.identity, request->identity) == 0 ? 0 : -EACCES;
    }
    g_strlcpy(session.identity, request->identity, sizeof session.identity);
    save(state, &session);
    return 0;
}

/* Forgets the oldest outcomes while they are below the floor, or take more than `max_bytes`. */
static void trim(State *state, Session *session, uint64_t max_bytes)
{
    StoreRow row;

    while (store_first(state->outcomes, STORE_KEY(session->client), 1, &row)) {
        uint64_t id = store_key_number(row.key, 1);
        if (id >= session->floor && session->retained_bytes <= max_bytes) {
            return;
        }
        session->floor = MAX(session->floor, id + 1);
        session->retained_bytes -= row.value.size + ROW_OVERHEAD_BYTES;
        if (!store_delete(state->outcomes, STORE_KEY(session->client, id))) {
            store_damaged(state->outcomes);
        }
    }
}

void session_close(State *state, uint64_t client)
{
    Session session;

    if (session_load(state, client, &session)) {
        trim(state, &session, 0);
        store_delete(state->sessions, STORE_KEY(client));
        locks_drop_session(state, client);
        block_table_seal_session(state->blocks, client);
    }
}

Ash__Outcome *session_recall(State *state, uint64_t client, uint64_t id, Arena *arena)
{
    StoreBytes row;

    if (!store_get(state->outcomes, STORE_KEY(client, id), &row)) {
        return NULL;
    }
    Ash__Outcome *outcome = ash__outcome__unpack(arena_allocator(arena), row.size, row.data);
    if (!outcome) {
        store_damaged(state->outcomes);
    }
    return outcome;
}

void session_remember(State *state, Session *session, const Ash__ClientRequest *request,
                      const Ash__Outcome *outcome)
{
    size_t size = ash__outcome__get_packed_size(outcome);
    uint8_t *row = arena_alloc(state->scratch, size);

    session->floor = MAX(session->floor, MIN(request->request->answered_below, request->id));
    trim(state, session, SESSION_RETAINED_MAX_BYTES);
    ash__outcome__pack(outcome, row);
    store_put(state->outcomes, STORE_KEY(session->client, request->id), row, size);
    session->retained_bytes += size + ROW_OVERHEAD_BYTES;
    save(state, session);
}

char *state_session_identity(State *state, uint64_t client)
{
    Session session;

    return session_load(state, client, &session) ? g_strdup(session.identity) : NULL;
}

GArray *state_sessions(State *state)
{
    GArray *clients = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(StoreScan) scan = store_scan(state->sessions, STORE_KEY(0), 0);

    for (StoreRow row; store_scan_next(scan, &row);) {
        uint64_t client = store_key_number(row.key, 0);
        g_array_append_val(clients, client);
    }
    return clients;
}

bool state_was_applied(State *state, uint64_t client, uint64_t id)
{
    return store_get(state->outcomes, STORE_KEY(client, id), NULL);
}
