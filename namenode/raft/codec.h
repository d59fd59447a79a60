/* codec.h - memberships, positions and messages as bytes (consensus.proto). Whatever is unpacked
 * here has been checked well enough for libraft, which trusts its input. */
#pragma once

#include "namenode/raft/consensus.h"
#include "namenode/raft/consensus.pb-c.h"

enum {
    CODEC_VERSION = 1,
    MEMBERS_CAPACITY = CONSENSUS_MEMBERS_MAX + 1, /* one may be retired */
    MESSAGE_ENTRIES_MAX = 128,
};

#define MEMBER_JOINING CONSENSUS__MEMBER__ROLE__JOINING
#define MEMBER_VOTER CONSENSUS__MEMBER__ROLE__VOTER
#define MEMBER_RETIRED CONSENSUS__MEMBER__ROLE__RETIRED
#define MESSAGE_KIND(name) CONSENSUS__MESSAGE__KIND__##name

typedef Consensus__Message Message;

struct member {
    uint64_t id;
    Consensus__Member__Role role;
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
};

struct members {
    size_t count;
    struct member list[MEMBERS_CAPACITY];
};

struct position {
    uint64_t group;
    uint64_t index;
    uint64_t term;
    uint64_t members_index;
    struct members members;
};

bool member_address_is_valid(const char *address);

/* False if the list is full, or the id or address is invalid or taken. */
bool members_add(struct members *members, uint64_t id, const char *address,
                 Consensus__Member__Role role);

/* The place of a member in the list, or -1. */
int members_find(const struct members *members, const char *address);
int members_find_id(const struct members *members, uint64_t id);

GBytes *members_pack(const struct members *members);
bool members_unpack(const void *data, size_t size, struct members *members);

GBytes *position_pack(const struct position *position);
bool position_unpack(GBytes *bytes, struct position *position);

GBytes *message_pack(const Message *message);

/* Returns 0, -EBADMSG or -EPROTONOSUPPORT. The caller frees *message, if set, in any case. */
int message_unpack(const void *data, size_t size, Message **message);
void message_free(Message *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_free)
