/* call.h - a connection to the leader, and each request on it from arrival to reply.
 *
 * A call can outlive its connection, since it may be in the log, parked or held. It therefore names
 * its caller by number, and a client that resends it on a new connection takes it over.
 * Ownership: the leader owns both. A handler ends its call exactly once, now or later, with
 * call_finish(), call_fail() or call_free(). */
#pragma once

#include "namenode/leader.h"

typedef struct Call Call;

typedef struct {
    Leader *leader;
    uint64_t number;
    Link *link;
    Ash__Actor actor;
    BlockCaller block_caller;
    uint64_t client; /* Its session, or 0. */
    bool greeting;   /* Its HELLO is in the log. */
    GQueue urgent;   /* Calls that wait to start, but not for the end of grace. */
    GQueue ordinary; /* The rest. */
    char *gateway;   /* The HOST:PORT that it announced, or NULL. */
    uint64_t gateway_until_ms;
} Caller;

typedef void (*Handler)(Call *call, Caller *caller);

struct Call {
    Leader *leader;
    GList in_leader;
    uint64_t caller;
    uint64_t client; /* Not 0 once it is among the leader's started calls. */
    uint64_t id;
    Ash__Op op;
    Handler handler;
    size_t size_bytes;
    Arena *arena;
    union {
        void *message;
        Ash__Request *request;
    };
    Ash__Reply reply;
    union {
        struct {
            uint64_t *inodes; /* Those that a CHANGE was admitted to. */
            size_t n_inodes;
        };
        uint64_t give_up_ms;   /* When a LOCK stops waiting. */
        uint64_t term_to_pass; /* Of a RECOVER. */
    };
};

void calls_init(Leader *leader);

/* Frees every call and caller, and closes their links. */
void calls_clear(Leader *leader);

Caller *caller_new(Leader *leader, Link *link);

/* For when its link has closed. */
void caller_free(Caller *caller);

/* NULL if there is no use in writing to it any more. */
Caller *caller_find(const Leader *leader, uint64_t number);

/* NULL if the frame's message is malformed. `descriptor` is NULL if none is expected. */
Call *call_new(Caller *caller, const Frame *frame, const ProtobufCMessageDescriptor *descriptor,
               Handler handler);

/* Enters the call under its caller's session. False if an earlier copy is still under way: that
 * one then answers on this connection, and this one is freed. */
bool call_claim_id(Call *call, Caller *caller);

/* Calls the handler, or frees the call if its caller has gone. A parked call is run again. */
void call_run(Call *call);

/* Whether the call may go ahead on these inodes. If not, it has been parked or refused. */
bool call_admit(Call *call, enum lease_intent intent, const uint64_t *inodes, size_t count);

/* Logs the request; `done` gets the call. False if it is too large, and has been refused. */
bool call_log(Call *call, const Caller *caller, Ash__Allocation *placement, BatcherDone done);

/* Sends call->reply, or a Failure if `status` is not 0. It may have either sign. */
void call_finish(Call *call, int status);
void call_fail(Call *call, int status, const char *text);

/* Answers with another kind of message. */
void call_answer(Call *call, const ProtobufCMessage *message);

/* Answers with Progress. `lacking` is NULL if the goal is reached. */
void call_progress(Call *call, const char *lacking);

/* Sends nothing. */
void call_free(Call *call);
