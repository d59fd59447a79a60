/* private.h - the state of a Consensus, shared by the files that make it up:
 *
 *   boot.c       opening, and lining the log up with the store
 *   consensus.c  proposing, applying, leadership and the read lease
 *   engine.c     steps libraft, and logs what it asks to have logged
 *   send.c       libraft's messages to bytes
 *   receive.c    bytes to libraft's messages
 *   roster.c     founding the group, and changing its members
 *
 * libraft decides elections, replication and commitment. It never installs a snapshot, since the
 * copy that is fetched is newer than the one announced: it is restarted on the new store instead.
 *
 * A failure is recorded in the Disk. From then on nothing is stepped, sent or applied. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <raft.h>
#include <string.h>

#include "namenode/raft/ballot.h"
#include "namenode/raft/boot.h"
#include "namenode/raft/codec.h"
#include "namenode/raft/journal.h"

enum {
    HEARTBEAT_MS = 100,
    /* A follower stands after one to two of these without a leader, and votes after one. */
    ELECTION_MS = 600,
    /* Shorter by a margin for clocks that run at different rates. */
    LEASE_MS = ELECTION_MS * 4 / 5,
};

/* A replaced member gives up its address, which must be unique, to its successor. */
#define RETIRED_ADDRESS "(retired)"

struct contact {
    uint64_t id;
    uint64_t heard_ms;
};

struct Consensus {
    Disk *disk;
    struct log_geometry geometry;
    DiskFile ballot_file;
    struct ballot ballot;
    Journal *journal;
    struct raft *raft;

    char *address;
    GStrv founders;
    uint32_t seed;
    struct consensus_callbacks callbacks;
    void *context;

    uint64_t now_ms;
    uint64_t next_beat_ms;
    uint64_t next_chore_ms;
    uint64_t no_vote_until_ms; /* a leader's lease may rest on this member until then */

    bool sparing_disk;

    struct position checkpoint;
    struct position applied;
    uint64_t commit_index; /* unlike libraft's, it never goes back */

    struct {
        uint64_t term;          /* 0 unless elected */
        uint64_t opening_index; /* the barrier whose application starts the service */
        bool opening_refused;   /* no room for that barrier; it is tried again at each beat */
        bool announced;
        GQueue proposals; /* struct proposal, by index */
        uint64_t lease_until_ms;
        uint64_t successor; /* the member that is being handed over to */
        uint64_t handover_until_ms;
    } lead;

    struct {
        char *address; /* set from the decision to fetch until the answer */
        uint64_t min_index;
        bool requested;
        uint64_t not_before_ms;
    } fetch;

    struct contact forgetful; /* a peer that has denied having what it confirmed, and since when */
    struct contact contacts[2 * MEMBERS_CAPACITY];
    uint64_t founder_ids[CONSENSUS_MEMBERS_MAX];
    char *newcomer; /* the address that is being added */
    uint64_t newcomer_until_ms;
};

/* consensus.c */
void consensus_set_time(Consensus *self, uint64_t now_ms);
bool consensus_is_leading(const Consensus *self);
bool consensus_has_room(Consensus *self, size_t bytes);
int consensus_submit(Consensus *self, enum record_kind kind, const void *data, size_t size,
                     void *cookie);

/* engine.c */
void engine_start(Consensus *self); /* from the checkpoint, in place of any earlier instance */
void engine_stop(Consensus *self);
int engine_step(Consensus *self, struct raft_event event); /* 0 or a libraft code */
void engine_beat(Consensus *self);
void engine_commit_members(Consensus *self, uint64_t index);
void engine_note_checkpoint(Consensus *self);
size_t engine_voters(const Consensus *self);
uint64_t engine_match_index(const Consensus *self, uint64_t id);
bool engine_log_holds(const Consensus *self, uint64_t index, uint64_t term);

/* Fills in a libraft entry that refers to `data`. Free the result after the entry's last use. */
void *engine_entry(struct raft_entry *entry, uint64_t term, enum record_kind kind, const void *data,
                   size_t size);

/* send.c */
void send_message(Consensus *self, uint64_t to, const char *address, Message *message);
void send_kind(Consensus *self, uint64_t to, const char *address, Consensus__Message__Kind kind);
void send_from_engine(Consensus *self, const struct raft_message *outgoing);

/* roster.c */
void roster_note_contact(Consensus *self, uint64_t id);
void roster_hello(Consensus *self, const Message *hello);
void roster_beat(Consensus *self);
void roster_hand_over(Consensus *self);
void roster_finish_founding(Consensus *self);
