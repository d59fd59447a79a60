/* state.c - opens the tables, and sends each operation to its module.
 *
 * Every module validates and then writes, so a refusal needs no undoing: a nested transaction for
 * each change would cost several times the change itself.
 *
 *   cluster  0 -> the key that signs block tokens
 *            1 -> the clock that they expire by
 *            2 -> the NameNodes, as text */
#include "namenode/state/attributes.h"
#include "namenode/state/content.h"
#include "namenode/state/orphan.h"
#include "namenode/state/request.h"
#include "namenode/state/session.h"

#include <errno.h>

enum {
    ROW_TOKEN_KEY,
    ROW_TOKEN_CLOCK,
    ROW_NAMENODES,
};

State *state_open(const char *path, GError **error)
{
    Store *store = store_open(path, error);

    if (!store) {
        return NULL;
    }
    g_autoptr(State) state = g_new(State, 1);
    *state = (State){
        .store = store,
        .blocks = block_table_open(store),
        .cluster = store_table(store, "cluster"),
        .inodes = store_table(store, "inodes"),
        .ranges = store_table(store, "ranges"),
        .retired = store_table(store, "retired"),
        .names = store_table(store, "names"),
        .links = store_table(store, "links"),
        .extents = store_table(store, "extents"),
        .references = store_table(store, "references"),
        .fragmented = store_table(store, "fragmented"),
        .tails = store_table(store, "tails"),
        .xattrs = store_table(store, "xattrs"),
        .orphans = store_table(store, "orphans"),
        .sessions = store_table(store, "sessions"),
        .outcomes = store_table(store, "outcomes"),
        .locks = store_table(store, "locks"),
        .lockers = store_table(store, "lockers"),
        .scratch = arena_new(),
        .touched = g_hash_table_new(g_int64_hash, g_int64_equal),
    };
    return store_check(store, error) < 0 ? NULL : g_steal_pointer(&state);
}

void state_close(State *state)
{
    if (!state) {
        return;
    }
    g_hash_table_unref(state->touched);
    arena_free(state->scratch);
    block_table_close(state->blocks);
    store_close(state->store);
    g_free(state);
}

Store *state_store(State *state)
{
    return state->store;
}

BlockTable *state_blocks(State *state)
{
    return state->blocks;
}

StoreBytes state_token_key(State *state)
{
    StoreBytes key = {0};

    store_get(state->cluster, STORE_KEY(ROW_TOKEN_KEY), &key);
    return key;
}

uint64_t state_token_clock_ms(State *state)
{
    return store_get_number(state->cluster, STORE_KEY(ROW_TOKEN_CLOCK));
}

char *state_namenodes(State *state)
{
    StoreBytes text = {(const uint8_t *)"", 0};

    store_get(state->cluster, STORE_KEY(ROW_NAMENODES), &text);
    return g_strndup((const char *)text.data, text.size);
}

static void make_root(Apply *apply, const Ash__Leadership *leadership)
{
    Inode root = {
        .ino = STATE_ROOT_INO,
        .mode = S_IFDIR | 0755,
        .uid = leadership->root_uid,
        .gid = leadership->root_gid,
        .nlink = 2,
    };

    attributes_take_time(apply, NULL);
    root.atime = root.mtime = apply->change_time;
    inode_save_changed(apply, &root)->created = true;
}

static void start_leadership(Apply *apply, const Ash__Leadership *leadership)
{
    State *state = apply->state;

    block_table_start_epoch(state->blocks, leadership->epoch);
    if (state_token_key(state).size == 0) {
        store_put(state->cluster, STORE_KEY(ROW_TOKEN_KEY), leadership->token_key.data,
                  leadership->token_key.len);
        store_put_number(state->cluster, STORE_KEY(ROW_TOKEN_CLOCK), apply->time_ms);
    }
    if (state_inode_count(state) == 0) {
        make_root(apply, leadership);
    }
}

static int dispatch(Apply *apply, const Ash__Operation *operation)
{
    switch (operation->kind_case) {
    case ASH__OPERATION__KIND_LEADERSHIP:
        start_leadership(apply, operation->leadership);
        return 0;
    case ASH__OPERATION__KIND_OPEN_SESSION:
        return session_open(apply->state, operation->open_session);
    case ASH__OPERATION__KIND_CLOSE_SESSION:
        session_close(apply->state, operation->close_session);
        return 0;
    case ASH__OPERATION__KIND_REQUEST:
        return request_apply(apply, operation->request);
    case ASH__OPERATION__KIND_PURGE:
        orphan_purge(apply, operation->purge);
        return 0;
    case ASH__OPERATION__KIND_SWAP:
        return content_swap(apply, operation->swap);
    case ASH__OPERATION__KIND_BLOCK:
        block_table_apply(apply->state->blocks, operation->block);
        return 0;
    case ASH__OPERATION__KIND_NAMENODES:
        store_put(apply->state->cluster, STORE_KEY(ROW_NAMENODES), operation->namenodes,
                  strlen(operation->namenodes));
        return 0;
    case ASH__OPERATION__KIND_TOKEN_CLOCK_MS:
        store_put_number(apply->state->cluster, STORE_KEY(ROW_TOKEN_CLOCK),
                         operation->token_clock_ms);
        return 0;
    default:
        return -EOPNOTSUPP;
    }
}

Ash__Outcome *state_apply(State *state, const Ash__Operation *operation, uint64_t index,
                          Arena *arena)
{
    Apply apply = {
        .state = state,
        .arena = arena,
        .outcome = arena_message(arena, &ash__outcome__descriptor),
        .index = index,
        .time_ms = operation->time_ms,
        .actor = &state_trusted_actor,
        .work_left = STATE_EXTENTS_PER_CHANGE_MAX,
    };

    block_table_begin(state->blocks, index);
    int status = dispatch(&apply, operation);
    block_table_finish(state->blocks);

    g_hash_table_remove_all(state->touched);
    arena_reset(state->scratch);
    apply.outcome->status = -status;
    return apply.outcome;
}
