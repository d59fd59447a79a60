#include "namenode/raft/codec.h"

#include <errno.h>
#include <string.h>

#include "namenode/raft/segment.h"

static GBytes *pack(const ProtobufCMessage *message)
{
    uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message));
    return g_bytes_new_take(bytes, protobuf_c_message_pack(message, bytes));
}

bool member_address_is_valid(const char *address)
{
    return address[0] != '\0' && strlen(address) <= CONSENSUS_ADDRESS_MAX_BYTES;
}

int members_find(const struct members *members, const char *address)
{
    for (size_t i = 0; i < members->count; i++) {
        if (strcmp(members->list[i].address, address) == 0) {
            return (int)i;
        }
    }
    return -1;
}

int members_find_id(const struct members *members, uint64_t id)
{
    for (size_t i = 0; i < members->count; i++) {
        if (members->list[i].id == id) {
            return (int)i;
        }
    }
    return -1;
}

bool members_add(struct members *members, uint64_t id, const char *address,
                 Consensus__Member__Role role)
{
    if (members->count == MEMBERS_CAPACITY || id == 0 || (unsigned)role > MEMBER_RETIRED ||
        !member_address_is_valid(address) || members_find(members, address) >= 0 ||
        members_find_id(members, id) >= 0) {
        return false;
    }
    struct member *member = &members->list[members->count++];
    *member = (struct member){.id = id, .role = role};
    g_strlcpy(member->address, address, sizeof member->address);
    return true;
}

GBytes *members_pack(const struct members *members)
{
    Consensus__Member rows[MEMBERS_CAPACITY], *pointers[MEMBERS_CAPACITY];
    Consensus__Members message = CONSENSUS__MEMBERS__INIT;

    for (size_t i = 0; i < members->count; i++) {
        consensus__member__init(&rows[i]);
        rows[i].id = members->list[i].id;
        rows[i].address = (char *)members->list[i].address;
        rows[i].role = members->list[i].role;
        pointers[i] = &rows[i];
    }
    message.n_members = members->count;
    message.members = pointers;
    return pack(&message.base);
}

bool members_unpack(const void *data, size_t size, struct members *members)
{
    Consensus__Members *message = consensus__members__unpack(NULL, size, data);
    if (!message) {
        return false;
    }
    bool valid = true, has_voter = false;
    members->count = 0;
    for (size_t i = 0; valid && i < message->n_members; i++) {
        const Consensus__Member *row = message->members[i];
        valid = members_add(members, row->id, row->address, row->role);
        has_voter |= row->role == MEMBER_VOTER;
    }
    consensus__members__free_unpacked(message, NULL);
    return valid && has_voter;
}

GBytes *position_pack(const struct position *position)
{
    g_autoptr(GBytes) members = members_pack(&position->members);
    Consensus__Position message = CONSENSUS__POSITION__INIT;

    message.version = CODEC_VERSION;
    message.group = position->group;
    message.index = position->index;
    message.term = position->term;
    message.members_index = position->members_index;
    message.members.data = (uint8_t *)g_bytes_get_data(members, &message.members.len);
    return pack(&message.base);
}

static bool is_log_place(uint64_t index, uint64_t term)
{
    return index <= COUNTER_MAX && term <= COUNTER_MAX && (index == 0) == (term == 0);
}

bool position_unpack(GBytes *bytes, struct position *position)
{
    Consensus__Position *message =
        consensus__position__unpack(NULL, g_bytes_get_size(bytes), g_bytes_get_data(bytes, NULL));
    if (!message) {
        return false;
    }
    *position = (struct position){.group = message->group,
                                  .index = message->index,
                                  .term = message->term,
                                  .members_index = message->members_index};
    bool valid = message->version == CODEC_VERSION && is_log_place(message->index, message->term) &&
                 message->members_index <= message->index &&
                 (message->index == 0 ||
                  members_unpack(message->members.data, message->members.len, &position->members));
    consensus__position__free_unpacked(message, NULL);
    return valid;
}

GBytes *message_pack(const Message *message)
{
    return pack(&message->base);
}

static bool entries_are_valid(const Message *message)
{
    uint64_t term = MAX(message->index_term, 1);

    for (size_t i = 0; i < message->n_entries; i++) {
        const Consensus__Entry *entry = message->entries[i];
        struct members members;
        bool known = entry->kind == RECORD_MEMBERS
                         ? i == 0 && members_unpack(entry->data.data, entry->data.len, &members)
                         : (entry->kind == RECORD_COMMAND || entry->kind == RECORD_BARRIER) &&
                               message->index + i > 0; /* entry 1 is the founders */
        if (!known || entry->term < term || entry->term > message->term) {
            return false;
        }
        term = entry->term;
    }
    return message->n_entries <= MESSAGE_ENTRIES_MAX &&
           (message->n_entries == 0 || message->kind == MESSAGE_KIND(APPEND));
}

static bool message_is_valid(const Message *message)
{
    if (message->version == 0 || message->from == 0 || !member_address_is_valid(message->address)) {
        return false;
    }
    if (message->kind == MESSAGE_KIND(ASK) || message->kind == MESSAGE_KIND(HELLO)) {
        return true;
    }
    bool is_answer =
        message->kind == MESSAGE_KIND(APPENDED) || message->kind == MESSAGE_KIND(VOTED);
    return (unsigned)message->kind <= MESSAGE_KIND(TAKE_OVER) && message->group != 0 &&
           message->term > 0 && message->term <= COUNTER_MAX &&
           (is_answer || is_log_place(message->index, message->index_term)) &&
           message->index_term <= message->term && entries_are_valid(message);
}

int message_unpack(const void *data, size_t size, Message **message)
{
    *message =
        size > CONSENSUS_MESSAGE_MAX_BYTES ? NULL : consensus__message__unpack(NULL, size, data);
    if (!*message) {
        return -EBADMSG;
    }
    if ((*message)->version > CODEC_VERSION) {
        return -EPROTONOSUPPORT;
    }
    return message_is_valid(*message) ? 0 : -EBADMSG;
}

void message_free(Message *message)
{
    consensus__message__free_unpacked(message, NULL);
}
