/* oracle.h - the one true history of the namespace, and what it allows a client to see.
 *
 * The oracle sees every operation that any NameNode applies, and after each new one it reads the
 * whole namespace from that NameNode's store. It fails the run by itself if
 *   - NameNodes apply different operations, or get different outcomes or stores from them;
 *   - a request takes effect twice, or although its client was told that it had failed;
 *   - a leader would answer a read although the leader of a later term has. */
#pragma once

#include "proto/namenode.pb-c.h"
#include "tests/sim/world.h"

/* Every directory has the same few names, each a digit. */
enum {
    NAMES = 3,
    ITS_ATTRIBUTES = NAMES,
};

/* What one name leads to, or a digest of one inode's attributes, through time. 0 is absent. */
typedef struct Fact Fact;

void oracle_begin(void);
void oracle_end(void);
void oracle_note_start(const Host *host);

ProtobufCBinaryData oracle_name(unsigned name);
uint64_t oracle_digest(const Ash__Attr *attr);

/* `what` is a name in the directory `ino`, or ITS_ATTRIBUTES. */
Fact *oracle_fact(uint64_t ino, unsigned what);
bool oracle_exists(uint64_t ino);

/* Counts the changes that have been acknowledged. A read notes it when it begins. */
uint64_t oracle_moment(void);

/* Promise 4: the value must be no older than the changes that were acknowledged by `moment`. */
void oracle_check_read(const Fact *fact, uint64_t value, uint64_t moment, const char *reader);

/* A client has the answer to a request that goes through the log. `reply` is NULL for a refusal. */
void oracle_acknowledge(uint64_t client, uint64_t id, const Ash__Reply *reply);

/* When the session was closed, by the world's clock; 0 if it has not been. */
uint64_t oracle_closed_ms(uint64_t client);
