/* state.h - the NameNode's state machine: the namespace, extents, sessions, locks and block table.
 *
 * The same operations in the same order give the same state on every NameNode. There is no clock,
 * randomness or network here. Any field of an operation or a read may be hostile.
 *
 * Checkpoints and failures are the store's: ask store_check(state_store(state)) before acting on an
 * outcome or sending what was read.
 *
 * Threading: the thread that opened it. */
#pragma once

#include "namenode/state/operation.pb-c.h"
#include "namenode/state/store.h"
#include "proto/arena.h"

/* For Entry.version. Whoever unpacks an entry refuses a newer one. */
#define STATE_ENTRY_VERSION 1

#define STATE_ROOT_INO 1
#define STATE_INODES_PER_RANGE 65536
#define STATE_CHANGES_MAX 1024
#define STATE_EXTENTS_PER_CHANGE_MAX 8192
#define STATE_NAME_MAX_BYTES 255

typedef struct State State;
typedef struct BlockTable BlockTable;

/* `path` is a file made by store_format(). The state is that of its last checkpoint. */
State *state_open(const char *path, GError **error);
void state_close(State *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, state_close)

/* Both live as long as the state. */
Store *state_store(State *state);
BlockTable *state_blocks(State *state);

/* Applies one operation of the entry at `index`. The outcome lives in the arena. */
Ash__Outcome *state_apply(State *state, const Ash__Operation *operation, uint64_t index,
                          Arena *arena);

/* ---- Reads for clients. Each returns 0 or -errno, -ESTALE for an inode that is gone, and appends
 * to the reply, with arena_append(), what namenode.proto promises for that request. Leases,
 * locations and nodes are left to the caller. */

extern const Ash__Actor state_trusted_actor;

int state_stat(State *state, const Ash__Actor *actor, uint64_t ino, Arena *arena,
               Ash__Reply *reply);
int state_lookup(State *state, const Ash__Actor *actor, const Ash__Lookup *lookup, Arena *arena,
                 Ash__Reply *reply);
/* An actor that may read the directory but not search it gets only each inode's number and type,
 * with a parent of 0. A page may be short without being the end. */
int state_list(State *state, const Ash__Actor *actor, const Ash__List *list, Arena *arena,
               Ash__Reply *reply);
int state_map(State *state, const Ash__Actor *actor, const Ash__MapRange *range, Arena *arena,
              Ash__Reply *reply);
int state_xattrs(State *state, const Ash__Actor *actor, uint64_t ino, Arena *arena,
                 Ash__Reply *reply);
/* Sets reply->conflict if the session could not take the lock now. */
int state_test_lock(State *state, const Ash__Actor *actor, uint64_t client,
                    const Ash__LockRequest *request, Arena *arena, Ash__Reply *reply);

/* Whether the actor can reach the inode and has `wanted` (R_OK, W_OK, X_OK or 0) on it. Returns 0,
 * -EACCES or -ESTALE. */
int state_check_access(State *state, const Ash__Actor *actor, uint64_t ino, int wanted);

/* The same for an exclusive lease: may it commit data to this file, or create in this directory?
 * -EINVAL for any other type. */
int state_check_writer(State *state, const Ash__Actor *actor, uint64_t ino);

/* ---- Reads for the NameNode itself, which check no permission. */

typedef struct {
    uint32_t mode;
    uint32_t nlink;
    uint32_t replication;
    uint64_t parent; /* As in Attr. */
    uint64_t size;
} StateInode;

bool state_inode(State *state, uint64_t ino, StateInode *inode);

/* The inode that a name leads to, or 0. */
uint64_t state_resolve(State *state, uint64_t dir, ProtobufCBinaryData name);

/* Orphans included. */
uint64_t state_inode_count(State *state);

/* Empty before the first Leadership. Valid until the next state_apply() or checkpoint. */
StoreBytes state_token_key(State *state);

/* As last logged. */
uint64_t state_token_clock_ms(State *state);

/* As last logged, or "". The caller frees it. */
char *state_namenodes(State *state);

/* The identity that opened a session, for the caller to free; NULL if there is no such session. */
char *state_session_identity(State *state, uint64_t client);

/* Every session's client id, as uint64_t. The caller unrefs it. */
GArray *state_sessions(State *state);

/* Whether logging this request would only replay it, so that it need not wait or be placed. */
bool state_was_applied(State *state, uint64_t client, uint64_t id);

typedef struct {
    uint64_t index; /* Of the entry that took its last name. */
    uint64_t ino;
    uint64_t time_ms; /* That operation's. */
    uint64_t parent;
    uint64_t stored_bytes;
    bool purging; /* Half purged: finish it, whatever its age. */
} StateOrphan;

/* The listings below fill at most `limit` items and return their number. They resume after the
 * item `after`, which may point into the array, or start at the beginning if it is NULL. */

/* Oldest first. */
size_t state_orphans(State *state, const StateOrphan *after, StateOrphan *orphans, size_t limit);

typedef struct {
    uint64_t ino;
    uint64_t offset; /* In the file. */
    uint64_t length;
    uint64_t block;
    uint64_t block_offset;
} StateExtent;

/* The extents that lie in a block, by block_offset. Those of clones overlap. */
size_t state_block_extents(State *state, uint64_t block, const StateExtent *after,
                           StateExtent *extents, size_t limit);

/* A file's extents, by offset. */
size_t state_file_extents(State *state, uint64_t ino, const StateExtent *after,
                          StateExtent *extents, size_t limit);

/* Whether a truncation has left extents past the end of some file, for a Purge to remove. Until
 * then the two listings above include them. */
bool state_has_tails(State *state);
/* The next file above `after_ino` that has many short extents, or 0. A file that is full of holes
 * is among them, although rewriting it gains nothing. */
uint64_t state_next_fragmented(State *state, uint64_t after_ino);
