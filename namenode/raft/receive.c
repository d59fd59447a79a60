/* receive.c - passes peers' messages to libraft, except those that it would mishandle. */
#include "namenode/raft/private.h"

#include "common/log.h"

enum {
    VOTE_RESULT_VERSION = 2, /* from which libraft heeds `pre_vote` */
    DENIAL_MS = 5000,
};

static int deliver(Consensus *self, const Message *message, struct raft_message incoming)
{
    incoming.server_id = message->from;
    incoming.server_address = message->address;
    struct raft_event event = {.type = RAFT_RECEIVE, .receive.message = &incoming};
    return engine_step(self, event) == 0 ? 0 : -EBADMSG;
}

/* `append` has no entries yet; they are the message's from number `skip` on. */
static int deliver_entries(Consensus *self, const Message *message,
                           struct raft_append_entries append, size_t skip)
{
    struct raft_entry entries[MESSAGE_ENTRIES_MAX];
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(raft_free);
    size_t bytes = 0;

    append.entries = entries;
    for (size_t i = skip; i < message->n_entries; i++) {
        const Consensus__Entry *row = message->entries[i];
        g_ptr_array_add(buffers, engine_entry(&entries[append.n_entries++], row->term, row->kind,
                                              row->data.data, row->data.len));
        bytes += record_bytes(row->data.len);
    }
    if (bytes > 0 && !consensus_has_room(self, bytes)) {
        append.n_entries = 0; /* the leader sends them again */
    }
    /* libraft frees the batch if it wants no entry, and engine_step() does otherwise. */
    void *batch = append.n_entries > 0 ? raft_malloc(1) : NULL;
    for (unsigned i = 0; i < append.n_entries; i++) {
        entries[i].batch = batch;
    }
    /* A membership is proposed only when the one before is committed. libraft must know that first:
     * it is the one to fall back on if the new one is overwritten. */
    uint64_t pending = self->raft->configuration_uncommitted_index;
    if (append.n_entries > 0 && entries[0].type == RAFT_CHANGE && pending != 0 &&
        pending <= append.prev_log_index &&
        engine_log_holds(self, append.prev_log_index, append.prev_log_term)) {
        engine_commit_members(self, pending);
    }
    return deliver(self, message,
                   (struct raft_message){.type = RAFT_APPEND_ENTRIES, .append_entries = append});
}

static void want_store(Consensus *self, const Message *message)
{
    if (!self->fetch.address && self->now_ms >= self->fetch.not_before_ms) {
        self->fetch.address = g_strdup(message->address);
        self->fetch.min_index = message->index;
    }
}

static int receive_append(Consensus *self, const Message *message)
{
    /* libraft's own answer to an old term has an undefined index, which the sender would believe if
     * it has since been elected again. Ours says nothing but the term. */
    if (message->term < self->ballot.term) {
        send_kind(self, message->from, message->address, MESSAGE_KIND(APPENDED));
        return 0;
    }
    if (message->term == self->ballot.term && raft_state(self->raft) == RAFT_LEADER) {
        return -EBADMSG;
    }
    self->no_vote_until_ms = self->now_ms + ELECTION_MS;

    struct raft_append_entries append = {
        .term = message->term,
        .prev_log_index = message->index,
        .prev_log_term = message->index_term,
        .leader_commit = message->commit,
    };
    bool needs_store = message->kind == MESSAGE_KIND(COMPACTED) &&
                       message->index > self->applied.index &&
                       !engine_log_holds(self, message->index, message->index_term);
    if (needs_store) {
        want_store(self, message);
    }
    /* All up to the checkpoint is committed, so it matches the leader's log, though libraft cannot
     * tell for entries that are trimmed. Saying so also keeps up contact during a fetch. */
    size_t skip = 0;
    if (needs_store || message->index < self->checkpoint.index) {
        skip = needs_store ? 0 : self->checkpoint.index - message->index;
        append.prev_log_index = self->checkpoint.index;
        append.prev_log_term = self->checkpoint.term;
    }
    return deliver_entries(self, message, append, skip);
}

/* A peer whose folder was put back from an old copy denies, again and again, what it confirmed. */
static bool keeps_denying(Consensus *self, const Message *message)
{
    if (self->forgetful.id == 0) {
        self->forgetful = (struct contact){message->from, self->now_ms};
    }
    if (self->forgetful.id != message->from ||
        self->now_ms < self->forgetful.heard_ms + DENIAL_MS) {
        return false;
    }
    self->forgetful.id = 0;
    return true;
}

static int receive_appended(Consensus *self, const Message *message)
{
    bool is_current = message->term == self->ballot.term;
    uint64_t match = is_current ? engine_match_index(self, message->from) : 0;
    struct raft_message incoming = {
        .type = RAFT_APPEND_ENTRIES_RESULT,
        .append_entries_result = {.term = message->term,
                                  .rejected = message->rejected,
                                  .last_log_index = MAX(message->index, match)},
    };
    /* A late rejection must not take libraft back beyond what the peer has confirmed since: it
     * would never send that peer another entry. Only a new term makes it forget a confirmation. */
    if (message->rejected > 0 && message->rejected <= match) {
        if (!keeps_denying(self, message)) {
            return 0;
        }
        log_warning("NameNode %s has lost entries that it had confirmed; calling an election so "
                    "that it is sent them again",
                    message->address);
        incoming.append_entries_result.term++;
    } else if (self->forgetful.id == message->from && message->rejected == 0) {
        self->forgetful.id = 0;
    }
    return deliver(self, message, incoming);
}

void consensus_pass_term(Consensus *self, uint64_t term, uint64_t now_ms)
{
    /* As if a peer had answered from that term. */
    struct raft_message answer = {
        .type = RAFT_APPEND_ENTRIES_RESULT,
        .server_id = self->ballot.id,
        .server_address = self->address,
        .append_entries_result.term = MAX(term, self->ballot.term + 1),
    };

    consensus_set_time(self, now_ms);
    if (consensus_is_leading(self)) {
        engine_step(self, (struct raft_event){.type = RAFT_RECEIVE, .receive.message = &answer});
    }
}

static int receive_vote(Consensus *self, const Message *message)
{
    struct raft *raft = self->raft;
    if (!message->invited &&
        (self->now_ms < self->no_vote_until_ms || raft_state(raft) == RAFT_LEADER)) {
        return 0;
    }
    /* libraft votes only if its own log makes it a voter. The entry that does so may be one that
     * only the candidate has, and then nobody could ever be elected. So it is shown a membership in
     * which it votes; the candidate counts only those of its own. */
    struct raft_configuration actual = raft->configuration;
    struct raft_server voter = {.id = raft->id, .address = raft->address, .role = RAFT_VOTER};
    if (raft_state(raft) == RAFT_FOLLOWER) {
        raft->configuration = (struct raft_configuration){.servers = &voter, .n = 1};
    }
    int result = deliver(self, message,
                         (struct raft_message){
                             .type = RAFT_REQUEST_VOTE,
                             .request_vote = {.term = message->term,
                                              .candidate_id = message->from,
                                              .last_log_index = message->index,
                                              .last_log_term = message->index_term,
                                              .disrupt_leader = true, /* decided above */
                                              .pre_vote = message->pre_vote},
                         });
    raft->configuration = actual;
    return result;
}

static int receive_voted(Consensus *self, const Message *message)
{
    /* Outside a pre-vote, libraft would take the term that one only proposed for a real one. */
    if (raft_state(self->raft) != RAFT_CANDIDATE ||
        message->pre_vote != self->raft->candidate_state.in_pre_vote) {
        return 0;
    }
    return deliver(self, message,
                   (struct raft_message){
                       .type = RAFT_REQUEST_VOTE_RESULT,
                       .request_vote_result = {.version = VOTE_RESULT_VERSION,
                                               .term = message->term,
                                               .vote_granted = message->granted,
                                               .pre_vote = message->pre_vote},
                   });
}

static int receive_take_over(Consensus *self, const Message *message)
{
    if (self->fetch.address) {
        return 0;
    }
    return deliver(self, message,
                   (struct raft_message){
                       .type = RAFT_TIMEOUT_NOW,
                       .timeout_now = {.term = message->term,
                                       .last_log_index = message->index,
                                       .last_log_term = message->index_term},
                   });
}

static int (*const handlers[])(Consensus *, const Message *) = {
    [MESSAGE_KIND(APPEND)] = receive_append,     [MESSAGE_KIND(COMPACTED)] = receive_append,
    [MESSAGE_KIND(APPENDED)] = receive_appended, [MESSAGE_KIND(VOTE)] = receive_vote,
    [MESSAGE_KIND(VOTED)] = receive_voted,       [MESSAGE_KIND(TAKE_OVER)] = receive_take_over,
};

int consensus_receive(Consensus *self, const void *data, size_t size, uint64_t now_ms)
{
    g_autoptr(Message) message = NULL;
    int result = message_unpack(data, size, &message);
    if (result < 0 || self->disk->failure || message->from == self->ballot.id) {
        return result;
    }
    if (message->group != 0 && self->ballot.group != 0 && message->group != self->ballot.group) {
        return -EXDEV;
    }
    consensus_set_time(self, now_ms);

    if (message->kind == MESSAGE_KIND(HELLO)) {
        if (message->to == self->ballot.id) {
            roster_hello(self, message);
        }
        return 0;
    }
    if (message->kind == MESSAGE_KIND(ASK) || message->to != self->ballot.id) {
        send_kind(self, message->from, message->address, MESSAGE_KIND(HELLO));
        return 0;
    }
    if (self->ballot.group == 0) {
        self->ballot.group = message->group;
        ballot_save(self->disk, &self->ballot_file, &self->ballot);
    }
    roster_note_contact(self, message->from);
    return handlers[message->kind](self, message);
}
