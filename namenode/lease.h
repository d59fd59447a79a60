/* lease.h - who may cache or write each inode, as proto/namenode.proto describes it.
 *
 * A table belongs to one leadership. Clients go by their session ids, which are never 0; a client
 * has leases from lease_hello() until it lapses or is dropped, and calls that name any other
 * client grant nothing. Recalls and held replies are in recall.h.
 *
 * Invariants: an inode has at most one exclusive holder, and a client's leases never end here
 * before they end by the client's own clock, unless it gives them up.
 * Threading: event-loop thread only. Nothing here does I/O or reads a clock. */
#pragma once

#include "proto/namenode.pb-c.h"

#include <glib.h>
#include <stdbool.h>

typedef struct {
    uint64_t term_ms;
    uint64_t handover_ms; /* For answering an exclusive recall, which may need a commit. */
    unsigned max_leases;  /* Of each kind, for each client. */
    unsigned max_parked;  /* Over all clients. */
} LeaseLimits;

/* Only `retry` may call back into the table. */
typedef struct {
    /* Send this if the client is connected; lease_resend() covers the case that it is not. */
    void (*recall)(void *data, uint64_t client, uint64_t id, const Ash__Recall *recall);
    /* A held reply may go. */
    void (*release)(void *data, void *request);
    /* A parked request is parked no more: start it again. */
    void (*retry)(void *data, void *request);
    /* Close the client's connection. */
    void (*lapsed)(void *data, uint64_t client);
    void *data;
} LeaseHooks;

typedef struct LeaseTable LeaseTable;

/* Recall ids start from the leadership's `term`, so a late answer to another leader matches none.
 */
LeaseTable *lease_table_new(const LeaseLimits *limits, const LeaseHooks *hooks, uint64_t term,
                            uint64_t now_ms);

/* Calls no hook. Parked and held requests remain the caller's. */
void lease_table_free(LeaseTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LeaseTable, lease_table_free)

/* ---- Clients. */

/* This client may hold leases from an earlier leader: grace lasts until it says HELLO. */
void lease_expect(LeaseTable *table, uint64_t client);
bool lease_in_grace(const LeaseTable *table, uint64_t now_ms);

/* Renews, and replaces the client's leases with the watches that it claims; the caller grants its
 * exclusive leases again. False, with nothing changed, if it has left a recall unanswered for too
 * long: it must lapse first. */
bool lease_hello(LeaseTable *table, const Ash__Hello *hello, uint64_t now_ms);

/* Sends the client's unanswered recalls again. Call it after replying to HELLO. */
void lease_resend(LeaseTable *table, uint64_t client);

/* False if the client has lapsed or must lapse: close its connection without a reply. */
bool lease_renew(LeaseTable *table, uint64_t client, uint64_t now_ms);

void lease_release(LeaseTable *table, uint64_t client, const Ash__Release *release);

/* Ends all of a client's leases at once. */
void lease_drop_client(LeaseTable *table, uint64_t client);

/* Lapses the clients whose term has run out. */
void lease_tick(LeaseTable *table, uint64_t now_ms);

/* ---- Watches. */

/* False if the client has as many as it may. */
bool lease_watch(LeaseTable *table, uint64_t client, uint64_t ino);
bool lease_is_watching(const LeaseTable *table, uint64_t client, uint64_t ino);

enum lease_cover {
    COVER_IF_WATCHED, /* By a watch that the client has already. */
    COVER_OR_WATCH,   /* The same, or else by a new watch on the inode. */
    COVER_BY_ITSELF,  /* By a watch on the inode, whatever else the client watches. */
};

/* Sets attr->lease. Every Attr that a client may cache must pass through here. */
void lease_cover(LeaseTable *table, uint64_t client, Ash__Attr *attr, enum lease_cover how);

/* The client's request has taken the inode out of `parent`. Until the reply reaches it, the client
 * takes its watch on `parent` to cover the inode still, so others' changes to it are recalled. */
void lease_note_move(LeaseTable *table, uint64_t client, uint64_t request_id, uint64_t ino,
                     uint64_t parent);

/* The client has dealt with the replies to its requests below this id. */
void lease_confirm_replies(LeaseTable *table, uint64_t client, uint64_t answered_below);

/* ---- Exclusive leases. */

enum lease_intent {
    INTENT_READ_NAMES,
    INTENT_CHANGE,
    INTENT_ACQUIRE,
};

/* Whether a request on these inodes may go ahead now. If not, whatever is in its way has been
 * recalled, and the caller parks it. */
bool lease_admit(LeaseTable *table, uint64_t client, enum lease_intent intent,
                 const uint64_t *inodes, size_t count, uint64_t now_ms);

/* False if too many are parked. */
bool lease_park(LeaseTable *table, void *request);

/* Retries the parked requests in order of arrival, if anything has moved out of their way. Call it
 * before admitting a new request, which would otherwise overtake them. */
void lease_retry_parked(LeaseTable *table);
bool lease_retry_is_due(const LeaseTable *table);

/* Bracket a change's way through the log. */
void lease_change_begin(LeaseTable *table, uint64_t client, const uint64_t *inodes, size_t count);
void lease_change_end(LeaseTable *table, const uint64_t *inodes, size_t count);

/* Whether another client's change to the inode is on its way through the log. */
bool lease_is_changing(const LeaseTable *table, uint64_t client, uint64_t ino);

enum lease_grant {
    GRANT_FILE,
    GRANT_DIRECTORY,           /* With a watch; refused if another client watches or awaits it. */
    GRANT_RECLAIMED_DIRECTORY, /* With a watch. */
};

/* Grants the exclusive lease if that needs no waiting. Send the reply, or hold it (recall.h),
 * before admitting another request. */
bool lease_grant(LeaseTable *table, uint64_t client, uint64_t ino, enum lease_grant kind);
bool lease_is_exclusive(const LeaseTable *table, uint64_t client, uint64_t ino);
