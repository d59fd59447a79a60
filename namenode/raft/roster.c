/* roster.c - founds the group, and changes its members one voter at a time.
 *
 * The first founder asks the others who they are, and writes entry 1 once all have said that they
 * belong to no group. So founders that lost their folders cannot start afresh while one survives.
 *
 * A newcomer joins without a vote. The leader promotes it when it has caught up. A stranger at a
 * silent member's address retires that member and joins in the same entry, so that a change of
 * leader cannot leave the replacement half done and forgotten. */
#include "namenode/raft/private.h"

#include "common/log.h"

enum {
    NEWCOMER_WAIT_MS = 10000
};

void roster_note_contact(Consensus *self, uint64_t id)
{
    struct contact *slot = &self->contacts[0];
    for (size_t i = 1; i < G_N_ELEMENTS(self->contacts) && slot->id != id; i++) {
        struct contact *other = &self->contacts[i];
        if (other->id == id || other->heard_ms < slot->heard_ms) {
            slot = other;
        }
    }
    *slot = (struct contact){id, self->now_ms};
}

static bool is_reachable(const Consensus *self, uint64_t id, uint64_t now_ms)
{
    for (size_t i = 0; i < G_N_ELEMENTS(self->contacts); i++) {
        if (self->contacts[i].id == id) {
            return now_ms < self->contacts[i].heard_ms + ELECTION_MS;
        }
    }
    return id == self->ballot.id;
}

/* ---- Founding ---- */

static bool is_founding(const Consensus *self)
{
    return self->ballot.group == 0 && g_strcmp0(self->founders[0], self->address) == 0;
}

void roster_finish_founding(Consensus *self)
{
    if (self->ballot.group == 0 && journal_last(self->journal) > 0) {
        self->ballot.group = self->ballot.id;
        self->ballot.term = 1;
        ballot_save(self->disk, &self->ballot_file, &self->ballot);
    }
}

static void try_to_found(Consensus *self)
{
    struct members members = {0};

    self->founder_ids[0] = self->ballot.id;
    for (size_t i = 0; self->founders[i]; i++) {
        if (!members_add(&members, self->founder_ids[i], self->founders[i], MEMBER_VOTER)) {
            return;
        }
    }
    g_autoptr(GBytes) bytes = members_pack(&members);
    if (journal_append(self->journal, 1, 1, RECORD_MEMBERS, g_bytes_get_data(bytes, NULL),
                       g_bytes_get_size(bytes)) &&
        journal_sync(self->journal)) {
        roster_finish_founding(self);
        engine_start(self);
    }
}

static void hear_founder(Consensus *self, const Message *hello)
{
    for (size_t i = 1; self->founders[i]; i++) {
        if (strcmp(self->founders[i], hello->address) == 0) {
            self->founder_ids[i] = hello->group == 0 ? hello->from : 0;
        }
    }
    try_to_found(self);
}

/* ---- Changes ---- */

/* When this returns 0, the applied membership is the latest. */
static int check_can_change(const Consensus *self)
{
    if (!consensus_is_leading(self)) {
        return -EPERM;
    }
    return self->raft->configuration_uncommitted_index != 0 ? -EBUSY : 0;
}

static int change(Consensus *self, struct members *members)
{
    size_t voters = 0, reachable = 0;

    for (size_t i = 0; i < members->count; i++) {
        struct member *member = &members->list[i];
        if (member->id == self->ballot.id) { /* a group of one may have moved */
            g_strlcpy(member->address, self->address, sizeof member->address);
        }
        if (member->role == MEMBER_VOTER) {
            voters++;
            reachable += is_reachable(self, member->id, self->now_ms);
        }
    }
    if (reachable <= voters / 2) {
        return -EHOSTUNREACH;
    }
    g_autoptr(GBytes) bytes = members_pack(members);
    return consensus_submit(self, RECORD_MEMBERS, g_bytes_get_data(bytes, NULL),
                            g_bytes_get_size(bytes), NULL);
}

static int drop(Consensus *self, size_t place)
{
    struct members members = self->applied.members;
    members.list[place] = members.list[--members.count];
    return change(self, &members);
}

static void admit(Consensus *self, const Message *hello)
{
    struct members members = self->applied.members;
    int place = members_find(&members, hello->address);

    if (members_find(&members, RETIRED_ADDRESS) >= 0 ||
        strcmp(hello->address, self->address) == 0) {
        return;
    }
    if (place >= 0) {
        struct member *former = &members.list[place];
        if (is_reachable(self, former->id, self->now_ms)) {
            return;
        }
        former->role = MEMBER_RETIRED;
        g_strlcpy(former->address, RETIRED_ADDRESS, sizeof former->address);
    } else if (g_strcmp0(hello->address, self->newcomer) != 0) {
        return;
    }
    if (!members_add(&members, hello->from, hello->address, MEMBER_JOINING) ||
        change(self, &members) < 0) {
        return;
    }
    if (place >= 0) {
        log_warning("NameNode %s has lost its folder, and joins as a new member", hello->address);
    } else {
        g_clear_pointer(&self->newcomer, g_free);
    }
}

void roster_hello(Consensus *self, const Message *hello)
{
    if (is_founding(self)) {
        hear_founder(self, hello);
    } else if (check_can_change(self) == 0) {
        admit(self, hello);
    }
}

static bool has_caught_up(const Consensus *self, uint64_t id)
{
    uint64_t match = engine_match_index(self, id);
    return is_reachable(self, id, self->now_ms) && match >= self->applied.members_index &&
           match + MESSAGE_ENTRIES_MAX >= journal_last(self->journal);
}

/* Whatever cannot be done now is tried again at the next beat. */
static void finish_changes(Consensus *self)
{
    struct members members = self->applied.members;

    for (size_t i = 0; i < members.count; i++) {
        struct member *member = &members.list[i];
        if (member->role == MEMBER_RETIRED) {
            drop(self, i);
            return;
        }
        if (member->role == MEMBER_JOINING && has_caught_up(self, member->id)) {
            member->role = MEMBER_VOTER;
            change(self, &members);
            return;
        }
    }
}

void roster_beat(Consensus *self)
{
    if (is_founding(self)) {
        for (size_t i = 1; self->founders[i]; i++) {
            send_kind(self, 0, self->founders[i], MESSAGE_KIND(ASK));
        }
        try_to_found(self);
    }
    if (!consensus_is_leading(self) || self->now_ms >= self->newcomer_until_ms) {
        g_clear_pointer(&self->newcomer, g_free);
    }
    if (self->newcomer) {
        send_kind(self, 0, self->newcomer, MESSAGE_KIND(ASK));
    }
    if (check_can_change(self) == 0) {
        finish_changes(self);
    }
}

int consensus_add(Consensus *self, const char *address, uint64_t now_ms)
{
    consensus_set_time(self, now_ms);
    int result = check_can_change(self);
    if (result < 0) {
        return result;
    }
    if (!member_address_is_valid(address)) {
        return -EINVAL;
    }
    if (members_find(&self->applied.members, address) >= 0 || strcmp(address, self->address) == 0) {
        return -EEXIST;
    }
    if (self->applied.members.count >= CONSENSUS_MEMBERS_MAX) {
        return -E2BIG;
    }
    if (self->newcomer && strcmp(self->newcomer, address) != 0) {
        return -EBUSY;
    }
    g_free(self->newcomer);
    self->newcomer = g_strdup(address);
    self->newcomer_until_ms = self->now_ms + NEWCOMER_WAIT_MS;
    send_kind(self, 0, address, MESSAGE_KIND(ASK));
    return 0;
}

int consensus_remove(Consensus *self, const char *address, uint64_t now_ms)
{
    consensus_set_time(self, now_ms);
    int result = check_can_change(self);
    if (result < 0) {
        return result;
    }
    if (strcmp(address, self->address) == 0) {
        return -EINVAL;
    }
    int place = members_find(&self->applied.members, address);
    if (place < 0 || self->applied.members.list[place].id == self->ballot.id) {
        return -ENOENT;
    }
    return drop(self, (size_t)place);
}

/* ---- Handing over ---- */

int consensus_transfer(Consensus *self, const char *address, uint64_t now_ms)
{
    consensus_set_time(self, now_ms);
    int result = check_can_change(self);
    if (result < 0) {
        return result;
    }
    uint64_t best = 0;
    result = -ENOENT;
    for (size_t i = 0; i < self->applied.members.count; i++) {
        const struct member *member = &self->applied.members.list[i];
        if (member->role != MEMBER_VOTER || member->id == self->ballot.id ||
            (address && strcmp(address, member->address) != 0)) {
            continue;
        }
        result = -EHOSTUNREACH;
        if (is_reachable(self, member->id, self->now_ms) &&
            (best == 0 || engine_match_index(self, member->id) > engine_match_index(self, best))) {
            best = member->id;
        }
    }
    self->lead.successor = best;
    self->lead.handover_until_ms = self->now_ms + ELECTION_MS;
    return best != 0 ? 0 : result;
}

/* libraft's own transfer invites the successor before it has the whole log, and only once. */
void roster_hand_over(Consensus *self)
{
    int place = members_find_id(&self->applied.members, self->lead.successor);
    uint64_t last = journal_last(self->journal);

    if (raft_state(self->raft) != RAFT_LEADER || self->now_ms >= self->lead.handover_until_ms) {
        self->lead.successor = 0;
    } else if (place >= 0 && engine_match_index(self, self->lead.successor) == last) {
        Message message = CONSENSUS__MESSAGE__INIT;
        message.kind = MESSAGE_KIND(TAKE_OVER);
        message.index = last;
        message.index_term = self->ballot.term;
        send_message(self, self->lead.successor, self->applied.members.list[place].address,
                     &message);
    }
}

/* ---- Reporting ---- */

static uint64_t leader_id(const Consensus *self, const char **address)
{
    raft_id id = 0;
    raft_leader(self->raft, &id, address);
    bool is_current =
        id == self->ballot.id ? self->lead.successor == 0 : self->now_ms < self->no_vote_until_ms;
    return is_current ? id : 0;
}

const char *consensus_leader(const Consensus *self)
{
    const char *address = NULL;
    return leader_id(self, &address) != 0 ? address : NULL;
}

size_t consensus_members(const Consensus *self, uint64_t now_ms,
                         struct consensus_member members[CONSENSUS_MEMBERS_MAX])
{
    const char *leader_address;
    uint64_t leader = leader_id(self, &leader_address);
    size_t count = 0;

    for (size_t i = 0; i < self->applied.members.count && count < CONSENSUS_MEMBERS_MAX; i++) {
        const struct member *member = &self->applied.members.list[i];
        if (member->role == MEMBER_RETIRED) {
            continue;
        }
        members[count] = (struct consensus_member){
            .id = member->id,
            .leader = member->id == leader,
            .voter = member->role == MEMBER_VOTER,
            .reachable = is_reachable(self, member->id, now_ms),
        };
        g_strlcpy(members[count].address,
                  member->id == self->ballot.id ? self->address : member->address,
                  sizeof members[count].address);
        count++;
    }
    return count;
}
