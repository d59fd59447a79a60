/* leader.h - finds the NameNode that leads, by asking each in turn and following their hints.
 * Threading: a finder belongs to one thread, which it blocks. */
#pragma once

#include "proto/conn.h"
#include "proto/namenodes.h"
#include "proto/types.pb-c.h"

/* A plain value. `config` must outlive it. */
typedef struct {
    const Config *config;
    const char *local_host; /* The address to connect from, or NULL; the caller may set it. */
    NameNodes known;        /* The cluster's own word; empty until it has been heard or loaded. */
    Address members[2 * SETTINGS_MAX_NAMENODES]; /* Those that are asked. */
    size_t member_count;
    size_t next;
    Address hint; /* Asked before the next member, unless its host is empty. */
    unsigned misses;
    NameNodes saved; /* What the configuration folder holds, or could not be made to. */
} LeaderFinder;

/* Starts with the list saved in the configuration folder, and the `namenodes` setting. The caller
 * may replace members and member_count. */
void leader_finder_init(LeaderFinder *finder, const Config *config);

/* Takes the leader's list, and saves it if it is new. Fails only if it could not be saved, and the
 * setting lacks one of its addresses. */
bool leader_finder_learn(LeaderFinder *finder, const char *namenodes, GError **error);

/* The leader has gone silent: ask all the others before it. */
void leader_finder_pass_over(LeaderFinder *finder);

/* Sends a connection's first request to the likeliest NameNode, pausing briefly first if all have
 * just been tried. Returns the connection if that one leads, whatever reply->status is; the reply's
 * message lasts until the next conn_receive(). Otherwise NULL, with an error that names the
 * address, and whose code is EACCES if a certificate was refused. Takes a few seconds at most. */
Conn *leader_try(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                 uint64_t deadline_ms, GError **error);

/* Tries until the deadline, or until a certificate is refused, and then also treats a reply whose
 * status is not 0 as an error. A leader has `patience_ms` more than usual to answer. */
Conn *leader_call(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request, Frame *reply,
                  uint64_t patience_ms, uint64_t deadline_ms, GError **error);

/* Turns a reply whose status is not 0 into an error with the NameNode's words. Returns -errno. */
int leader_failure(const Frame *reply, GError **error);
