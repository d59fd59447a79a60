#include "namenode/state/locks.h"

#include "namenode/state/access.h"
#include "namenode/state/varint.h"

#include <errno.h>

enum column {
    CLIENT,
    OWNER,
    FLOCK,
    TYPE,
    FIRST,
    LAST,
    PID,
    COLUMN_COUNT
};

typedef struct {
    uint64_t at[COLUMN_COUNT];
} Held;

#define ALL_INODES 0

static GArray *load(State *state, uint64_t ino)
{
    GArray *locks = g_array_new(false, false, sizeof(Held));
    StoreBytes row = {0};
    Held held;

    store_get(state->locks, STORE_KEY(ino), &row);
    while (row.size > 0) {
        if (!varint_unpack(&row, held.at, COLUMN_COUNT)) {
            store_damaged(state->locks);
            break;
        }
        g_array_append_val(locks, held);
    }
    return locks;
}

static void save(State *state, uint64_t ino, const GArray *locks)
{
    if (locks->len == 0) {
        store_delete(state->locks, STORE_KEY(ino));
        return;
    }
    g_autofree uint8_t *row = g_malloc_n(locks->len, (size_t)COLUMN_COUNT * VARINT_MAX_BYTES);
    size_t size = 0;
    for (guint i = 0; i < locks->len; i++) {
        size += varint_pack(g_array_index(locks, Held, i).at, COLUMN_COUNT, row + size);
    }
    store_put(state->locks, STORE_KEY(ino), row, size);
}

static void count_locks(State *state, uint64_t client, uint64_t ino, int64_t change)
{
    const StoreKey *keys[] = {STORE_KEY(client, ino), STORE_KEY(client, ALL_INODES)};

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        store_put_number(state->lockers, keys[i],
                         store_get_number(state->lockers, keys[i]) + change);
    }
}

static bool same_holder(const Held *a, const Held *b)
{
    return a->at[CLIENT] == b->at[CLIENT] && a->at[OWNER] == b->at[OWNER] &&
           a->at[FLOCK] == b->at[FLOCK];
}

static bool overlap(const Held *a, const Held *b)
{
    return a->at[FIRST] <= b->at[LAST] && b->at[FIRST] <= a->at[LAST];
}

static bool touch(const Held *a, const Held *b)
{
    const Held *later = a->at[FIRST] > b->at[FIRST] ? a : b;
    const Held *earlier = later == a ? b : a;

    return overlap(a, b) || earlier->at[LAST] == later->at[FIRST] - 1;
}

static Ash__Lock *describe(const Held *held, uint64_t client, Arena *arena)
{
    Ash__Lock *lock = arena_message(arena, &ash__lock__descriptor);

    lock->type = (Ash__Lock__Type)held->at[TYPE];
    lock->flock = held->at[FLOCK] != 0;
    lock->first = held->at[FIRST];
    lock->last = held->at[LAST];
    if (held->at[CLIENT] == client) {
        lock->owner = held->at[OWNER];
        lock->pid = held->at[PID];
    }
    return lock;
}

static Ash__Lock *find_conflict(const GArray *locks, const Held *wanted, Arena *arena)
{
    for (guint i = 0; i < locks->len && wanted->at[TYPE] != ASH__LOCK__TYPE__UNLOCK; i++) {
        const Held *held = &g_array_index(locks, Held, i);
        bool exclusive = held->at[TYPE] == ASH__LOCK__TYPE__EXCLUSIVE ||
                         wanted->at[TYPE] == ASH__LOCK__TYPE__EXCLUSIVE;

        if (exclusive && held->at[FLOCK] == wanted->at[FLOCK] && !same_holder(held, wanted) &&
            overlap(held, wanted)) {
            return describe(held, wanted->at[CLIENT], arena);
        }
    }
    return NULL;
}

/* Keeps what lies either side of `wanted`. */
static void keep_outside(GArray *result, const Held *held, const Held *wanted)
{
    if (held->at[FIRST] < wanted->at[FIRST]) {
        Held before = *held;
        before.at[LAST] = wanted->at[FIRST] - 1;
        g_array_append_val(result, before);
    }
    if (held->at[LAST] > wanted->at[LAST]) {
        Held after = *held;
        after.at[FIRST] = wanted->at[LAST] + 1;
        g_array_append_val(result, after);
    }
}

/* The locks once `wanted` has replaced whatever its holder had in that range. */
static GArray *overlay(const GArray *locks, const Held *wanted)
{
    GArray *result = g_array_sized_new(false, false, sizeof(Held), locks->len + 2);
    Held merged = *wanted;

    for (guint i = 0; i < locks->len; i++) {
        const Held *held = &g_array_index(locks, Held, i);
        bool own = same_holder(held, wanted);

        if (own && held->at[TYPE] == wanted->at[TYPE] && touch(held, wanted)) {
            merged.at[FIRST] = MIN(merged.at[FIRST], held->at[FIRST]);
            merged.at[LAST] = MAX(merged.at[LAST], held->at[LAST]);
        } else if (own && overlap(held, wanted)) {
            keep_outside(result, held, wanted);
        } else {
            g_array_append_vals(result, held, 1);
        }
    }
    if (wanted->at[TYPE] != ASH__LOCK__TYPE__UNLOCK) {
        g_array_append_val(result, merged);
    }
    return result;
}

/* A lock needs a descriptor: any will do for flock or a test, and fcntl needs the matching one. */
static int check_locker(State *state, const Ash__Actor *actor, const Ash__LockRequest *request)
{
    const Ash__Lock *lock = request->lock;
    Inode inode;
    int status = access_peek(state, actor, request->ino, &inode);

    if (status < 0) {
        return status;
    }
    bool reads = access_allows_data(actor, &inode, R_OK);
    bool writes = access_allows_data(actor, &inode, W_OK);
    if (lock->flock || request->test) {
        return reads || writes ? 0 : -EACCES;
    }
    return (lock->type == ASH__LOCK__TYPE__SHARED ? reads : writes) ? 0 : -EACCES;
}

static int parse(State *state, const Ash__Actor *actor, uint64_t client,
                 const Ash__LockRequest *request, Held *wanted)
{
    const Ash__Lock *lock = request->lock;

    if (!lock || (uint32_t)lock->type > ASH__LOCK__TYPE__EXCLUSIVE ||
        (!lock->flock && lock->first > lock->last)) {
        return -EINVAL;
    }
    *wanted = (Held){{
        [CLIENT] = client,
        [OWNER] = lock->owner,
        [FLOCK] = lock->flock != 0,
        [TYPE] = lock->type,
        [FIRST] = lock->flock ? 0 : lock->first,
        [LAST] = lock->flock ? UINT64_MAX : lock->last,
        [PID] = lock->pid,
    }};
    /* Whatever has become of the file, its locks can be given up. */
    return lock->type == ASH__LOCK__TYPE__UNLOCK ? 0 : check_locker(state, actor, request);
}

int state_test_lock(State *state, const Ash__Actor *actor, uint64_t client,
                    const Ash__LockRequest *request, Arena *arena, Ash__Reply *reply)
{
    Held wanted;
    int status = parse(state, actor, client, request, &wanted);

    if (status == 0) {
        g_autoptr(GArray) locks = load(state, request->ino);
        reply->conflict = find_conflict(locks, &wanted, arena);
    }
    return status;
}

int locks_apply(Apply *apply, const Ash__LockRequest *request)
{
    State *state = apply->state;
    Held wanted;
    int status = parse(state, apply->actor, apply->session.client, request, &wanted);

    if (status < 0) {
        return status;
    }
    g_autoptr(GArray) locks = load(state, request->ino);
    apply->outcome->conflict = find_conflict(locks, &wanted, apply->arena);
    if (apply->outcome->conflict || request->test) {
        return 0;
    }
    g_autoptr(GArray) result = overlay(locks, &wanted);
    int64_t added = (int64_t)result->len - locks->len;
    uint64_t in_session =
        store_get_number(state->lockers, STORE_KEY(apply->session.client, ALL_INODES));
    if (result->len > LOCKS_PER_INODE_MAX || in_session + added > LOCKS_PER_SESSION_MAX) {
        return -ENOLCK;
    }
    save(state, request->ino, result);
    count_locks(state, apply->session.client, request->ino, added);
    return 0;
}

void locks_drop_session(State *state, uint64_t client)
{
    g_autoptr(StoreScan) scan = store_scan(state->lockers, STORE_KEY(client), 1);

    for (StoreRow row; store_scan_next(scan, &row);) {
        uint64_t ino = store_key_number(row.key, 1);
        g_autoptr(GArray) locks = load(state, ino);

        for (guint i = locks->len; i-- > 0;) {
            if (g_array_index(locks, Held, i).at[CLIENT] == client) {
                g_array_remove_index_fast(locks, i);
            }
        }
        save(state, ino, locks);
        store_delete(state->lockers, STORE_KEY(client, ino));
    }
}

size_t locks_drop_inode(State *state, uint64_t ino)
{
    g_autoptr(GArray) locks = load(state, ino);

    for (guint i = 0; i < locks->len; i++) {
        count_locks(state, g_array_index(locks, Held, i).at[CLIENT], ino, -1);
    }
    store_delete(state->locks, STORE_KEY(ino));
    return locks->len;
}
