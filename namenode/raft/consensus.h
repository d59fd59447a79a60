/* consensus.h - the NameNode's replicated log. A single NameNode is a group of one.
 *
 * Driving it: call consensus_run() at the end of every loop iteration, after proposing, and again
 * when consensus_deadline() arrives. It syncs whatever the iteration logged, so requests that come
 * during one sync share the next.
 *
 * Time: `now_ms` is CLOCK_BOOTTIME, read afresh for each call. The read lease is unsafe on a time
 * that was cached before the message or request in hand arrived.
 *
 * The store: save consensus_position() in the same transaction as each checkpoint, and hand it back
 * to consensus_open(). It holds the applied index, its term and the membership, so a copy of the
 * store carries all that a peer needs. Only entries that are durable here are applied, so the store
 * may be checkpointed between any two calls.
 *
 * Identity: a member's id is drawn at random when its folder is formatted, and messages name the id
 * that they are for. A member that lost its folder is therefore a stranger at a known address: it
 * cannot vote as its former self, and the leader replaces the one with the other unasked. A group
 * is founded only once every founder has said that it belongs to none. The server has nothing to do
 * for this, except never to format the log without the store, or the store without the log.
 *
 * Threading: one thread. Any call may block on the disk; none touches the network. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CONSENSUS_ENTRY_MAX_BYTES (4u << 20)
#define CONSENSUS_MESSAGE_MAX_BYTES (CONSENSUS_ENTRY_MAX_BYTES + 4096)
#define CONSENSUS_MEMBERS_MAX 9
#define CONSENSUS_ADDRESS_MAX_BYTES 300

typedef struct Consensus Consensus;

/* Arguments are borrowed for the call. `send` is called from any function here and must not call
 * back. The others are called only from consensus_run(), and may call anything except
 * consensus_run(), consensus_receive(), consensus_fetched() and consensus_free(). */
struct consensus_callbacks {
    /* Pass one message to consensus_receive() at `address`. It may be dropped (no connection, full
     * queue). Try to write it at once: then the peers sync while the leader does. */
    void (*send)(void *context, const char *address, const void *data, size_t size);
    /* Apply a committed entry. `cookie` is the proposer's, or NULL if it was proposed elsewhere or
     * abandoned. Indexes rise but skip the log's own entries. */
    void (*apply)(void *context, uint64_t index, uint64_t term, const void *data, size_t size,
                  void *cookie);
    /* Leadership ended with this proposal undecided: it may yet be applied, or never. */
    void (*abandon)(void *context, void *cookie);
    /* True: this member leads, and has applied all that was ever committed. False: it has stopped,
     * and every proposal has been abandoned. The two alternate. */
    void (*leadership)(void *context, bool leading, uint64_t term);
    /* This member is too far behind for the log. Replace the store, durably, with a copy of the
     * peer's latest checkpoint, unless that is below `min_index`; then call consensus_fetched().
     * Nothing is applied meanwhile. */
    void (*fetch)(void *context, const char *address, uint64_t min_index);
};

struct consensus_options {
    const char *address;         /* HOST:PORT, spelt as in `founders` or consensus_add() */
    const char *const *founders; /* NULL-terminated, in the same order everywhere; used only until
                                  * the folder belongs to a group. Others wait to be added. */
    GBytes *position;            /* from the store; NULL if it has no checkpoint */
    uint32_t seed;               /* for election timeouts: different on each member */
    struct consensus_callbacks callbacks;
    void *context;
};

/* Create the folder `path` with an empty log and a new id. Returns whether it did. The caller
 * keeps other processes out of the folder. */
bool consensus_format(const char *path, GError **error);

/* Copies the options. consensus_run() replays what follows the position, and a group of one leads
 * as soon as that is done. Returns NULL for an unformatted, damaged or newer folder. */
Consensus *consensus_open(const char *path, const struct consensus_options *options,
                          uint64_t now_ms, GError **error);

/* Calls no callback: cookies that are still out stay with the caller. */
void consensus_free(Consensus *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Consensus, consensus_free)

/* Fire timers, sync the log, apply what is committed, and do a bounded amount of housekeeping.
 * False means that the disk failed or is damaged. That is final, as a failed sync cannot be
 * retried: report the error and stop. A full disk is not such a failure. */
bool consensus_run(Consensus *self, uint64_t now_ms, GError **error);

/* When consensus_run() is next due; in the past if there is work now. Any call may change it. */
uint64_t consensus_deadline(const Consensus *self);

/* Log a copy of `data`. On 0, a cookie that is not NULL comes back once, by `apply` or `abandon`.
 * Otherwise nothing was logged: -EPERM if not leading, -EMSGSIZE, -EAGAIN while too many entries
 * await a majority, -ENOSPC until there is space or a checkpoint frees some of the log, or -EIO. */
int consensus_propose(Consensus *self, const void *data, size_t size, void *cookie,
                      uint64_t now_ms);

/* Take a message from a peer that is authenticated as a node. Returns 0, -EBADMSG if it is
 * malformed, -EPROTONOSUPPORT if it is of a newer version, or -EXDEV if it is of another group. */
int consensus_receive(Consensus *self, const void *data, size_t size, uint64_t now_ms);

/* Whether the store is certain to be current, so that a read may be answered from it. A leader that
 * is asked renews its lease: hold the read, and ask again after each consensus_run(). */
bool consensus_can_read(Consensus *self, uint64_t now_ms);

/* Where the store stands, inside `apply` counting the entry in hand. The caller unrefs it. It also
 * moves with the log's own entries: checkpoint when consensus_applied_index() has changed. */
GBytes *consensus_position(const Consensus *self);
uint64_t consensus_applied_index(const Consensus *self);

/* The index in a position, or 0 if it is malformed. */
uint64_t consensus_position_index(GBytes *position);

/* The store is durable at `position`, so the log before it may go. */
void consensus_checkpointed(Consensus *self, GBytes *position, uint64_t now_ms);

/* Answer `fetch` with the position in the installed copy, or with NULL if the store is as it was.
 * After NULL, `fetch` is called again in a while. */
void consensus_fetched(Consensus *self, GBytes *position, uint64_t now_ms);

/* The address of the member that is believed to lead, or NULL. Valid until the next call. */
const char *consensus_leader(const Consensus *self);

struct consensus_member {
    uint64_t id;
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
    bool leader;
    bool voter;     /* false while it catches up */
    bool reachable; /* heard from lately; only the leader hears from everyone */
};

/* Lists the members as of the last applied entry, and returns their number. */
size_t consensus_members(const Consensus *self, uint64_t now_ms,
                         struct consensus_member members[CONSENSUS_MEMBERS_MAX]);

/* These start a change; watch consensus_members() for the outcome. Each returns 0, -EPERM if not
 * leading, or -EBUSY while another change is under way. */

/* Add the running NameNode at `address`, if it answers within ten seconds. It votes once it has
 * caught up. -EEXIST if it is a member, -EINVAL for a bad address, -E2BIG if the group is full. */
int consensus_add(Consensus *self, const char *address, uint64_t now_ms);

/* -ENOENT if it is no member, -EINVAL if it is the leader (transfer first), -EHOSTUNREACH if the
 * rest would lack a reachable majority, or -ENOSPC. */
int consensus_remove(Consensus *self, const char *address, uint64_t now_ms);

/* Hand over to `address`, or to the best placed voter if NULL. Leadership ends at once, and comes
 * back if the other does not take over. -ENOENT if there is no such other voter, -EHOSTUNREACH if
 * it is silent. */
int consensus_transfer(Consensus *self, const char *address, uint64_t now_ms);

/* Steps down, so that the next leader's term is above `term`. Does nothing if not leading. */
void consensus_pass_term(Consensus *self, uint64_t term, uint64_t now_ms);

/* The disk is short of space: from now on, keep none of the log for peers that lag. */
void consensus_spare_disk(Consensus *self);
