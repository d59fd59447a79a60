/* session.h - the leader's view of the sessions in the store: which connection each uses, when it
 * was last heard, and which inodes it has open. */
#pragma once

#include "namenode/call.h"

/* Takes the sessions from the store. Each gets a whole client_timeout from now. */
void sessions_init(Leader *leader);

/* Ends those that have been silent for client_timeout. */
void sessions_expire(Leader *leader);

/* The client's connection, or NULL. */
Caller *session_caller(const Leader *leader, uint64_t client);

/* Every session has dealt with the recalls of the log up to this index. */
uint64_t sessions_seen_index(const Leader *leader);
bool sessions_have_open(const Leader *leader, uint64_t ino);

void session_hello(Call *call, Caller *caller);
void session_renew(Call *call, Caller *caller);
void session_release(Call *call, Caller *caller);
void session_goodbye(Call *call, Caller *caller);
