/* client.h - a model of a client: client.c keeps its session, beliefs.c what it has been told, and
 * work.c makes its requests. It follows proto/namenode.proto, and in its timing libashlar. */
#pragma once

#include "proto/arena.h"
#include "tests/sim/oracle.h"

enum {
    LOCKS = 2, /* The root's fcntl lock and its flock. */
    RECENT = 4,
};

typedef struct {
    uint64_t id;
    Ash__Op op;
    Arena *arena;
    Ash__Request message;
    uint64_t moment; /* The oracle's, when it began. */
    uint64_t began_ms;
    uint64_t subject; /* An inode whose exclusive lease it asks for or relies on. */
    bool guarded;     /* It is a commit under that lease. */
} Request;

typedef struct {
    const Fact *fact;
    uint64_t value;
    uint64_t cover;
} Cached;

typedef struct {
    uint64_t ino;
    bool releasing;
} Watch;

/* An exclusive lease. */
typedef struct {
    uint64_t ino;
    bool is_file;
    uint64_t version;
    uint64_t recall; /* The id to answer once its commit is through, or 0. */
    bool doubtful;   /* It may have been another client's for a while, before it was reclaimed. */
} Hold;

typedef struct {
    Host *host;
    uint64_t session;
    bool established;
    uint64_t next_id;
    GQueue unanswered;

    Link *link;
    bool welcomed;
    bool hello_unanswered; /* Some NameNode may have acted on a HELLO since the last welcome. */
    Address hint;

    /* By its own clock. */
    uint64_t deadline_ms; /* For the next attempt, or for an answer. */
    uint64_t renewal_sent_ms;
    uint64_t lease_until_ms;
    uint64_t next_work_ms;

    /* By the world's: the sending of the latest renewal, and of the latest that succeeded. */
    uint64_t called_ms;
    uint64_t heard_ms;

    bool renewing;
    uint64_t seen_index;
    uint64_t next_ino;

    GArray *cache;
    GArray *watches;
    GArray *holds;
    Ash__Lock__Type locks[LOCKS];
    uint64_t open_ino;
    uint64_t recent[2][RECENT]; /* Directories, then files. */
    uint64_t changed_ms;        /* When the last CHANGE that was acknowledged began. */
} Client;

typedef struct {
    unsigned changes, replays, recalls, reclaims, locks, expiries;
    unsigned long cached_reads;
} Tally;

extern Client clients[CLIENTS];
extern Tally tally;

/* ---- client.c */

void clients_begin(void);
void clients_end(void);

/* Starts again with no memory, as after a crash or a GOODBYE. */
void client_restart(Client *client, bool says_goodbye);

bool client_has_lease(const Client *client);

/* The caller fills in the body, and then sends it. */
Request *request_new(Ash__Op op, Ash__Request__BodyCase body);
void client_send(Client *client, Request *request);
void client_answer(Client *client, uint64_t recall_id);

/* ---- beliefs.c */

const Cached *beliefs_cached(const Client *client, const Fact *fact);
Hold *beliefs_hold(const Client *client, uint64_t ino);
void beliefs_drop_hold(Client *client, const Hold *hold);
void beliefs_release_watch(Client *client, Watch *watch);

void beliefs_reclaim(Client *client, Arena *arena, Ash__Hello *hello);
void beliefs_welcome(Client *client, const Ash__Reply *reply);
void beliefs_learn(Client *client, const Request *request, const Ash__Reply *reply);
void beliefs_recall(Client *client, const Ash__Recall *recall, uint64_t id);

/* Checks what every client would say if a program asked it now. */
void beliefs_audit(void);

/* ---- work.c */

void work_start(Client *client);

/* `reply` is NULL unless the status is 0. */
void work_finish(Client *client, const Request *request, int status, const Ash__Reply *reply);

/* Whether a commit under the lease on `ino` is unanswered. */
bool work_relies_on(const Client *client, uint64_t ino);
