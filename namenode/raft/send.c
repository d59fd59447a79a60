/* send.c - turns libraft's messages into ours, filling in the entries from the journal. */
#include "namenode/raft/private.h"

void send_message(Consensus *self, uint64_t to, const char *address, Message *message)
{
    /* libraft replies even to a retired member, if a late answer of its arrives. */
    if (self->disk->failure || strcmp(address, RETIRED_ADDRESS) == 0) {
        return;
    }
    message->version = CODEC_VERSION;
    message->group = self->ballot.group;
    message->from = self->ballot.id;
    message->to = to;
    message->address = self->address;
    message->term = MAX(message->term, self->ballot.term);
    g_autoptr(GBytes) bytes = message_pack(message);
    self->callbacks.send(self->context, address, g_bytes_get_data(bytes, NULL),
                         g_bytes_get_size(bytes));
}

void send_kind(Consensus *self, uint64_t to, const char *address, Consensus__Message__Kind kind)
{
    Message message = CONSENSUS__MESSAGE__INIT;
    message.kind = kind;
    send_message(self, to, address, &message);
}

/* How many of the `available` entries from `first` go in one message. A membership always starts a
 * message, because libraft takes a message's first index for that of any membership in it. */
static size_t count_to_send(const Consensus *self, uint64_t first, size_t available)
{
    size_t bytes = 0;

    for (size_t count = 0; count < available; count++) {
        const struct journal_entry *entry = journal_entry(self->journal, first + count);
        bytes += record_bytes(entry->size);
        if (count > 0 &&
            (entry->kind == RECORD_MEMBERS || bytes > self->geometry.segment_bytes / 8)) {
            return count;
        }
    }
    return available;
}

static void send_entries(Consensus *self, const struct raft_message *outgoing, Message message,
                         size_t count)
{
    Consensus__Entry rows[MESSAGE_ENTRIES_MAX], *pointers[MESSAGE_ENTRIES_MAX];
    g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

    for (size_t i = 0; i < count; i++) {
        const struct journal_entry *entry = journal_entry(self->journal, message.index + 1 + i);
        GBytes *data = journal_read(self->journal, message.index + 1 + i);
        if (!data) {
            return;
        }
        g_ptr_array_add(held, data);
        consensus__entry__init(&rows[i]);
        rows[i].term = entry->term;
        rows[i].kind = entry->kind;
        rows[i].data.data = (uint8_t *)g_bytes_get_data(data, &rows[i].data.len);
        pointers[i] = &rows[i];
    }
    message.n_entries = count;
    message.entries = pointers;
    send_message(self, outgoing->server_id, outgoing->server_address, &message);
}

static void send_append(Consensus *self, const struct raft_message *outgoing)
{
    const struct raft_append_entries *append = &outgoing->append_entries;
    uint64_t last = append->prev_log_index + append->n_entries;
    Message message = CONSENSUS__MESSAGE__INIT;

    message.kind = MESSAGE_KIND(APPEND);
    message.index = append->prev_log_index;
    message.index_term = append->prev_log_term;
    message.commit = append->leader_commit;
    for (;;) {
        size_t count = count_to_send(self, message.index + 1, last - message.index);
        send_entries(self, outgoing, message, count);
        message.index += count;
        if (message.index == last) {
            return;
        }
        message.index_term = journal_entry(self->journal, message.index)->term;
    }
}

/* The journal trims itself between checkpoints, so libraft may ask for entries that are gone. */
static bool is_still_in_log(const Consensus *self, const struct raft_append_entries *append)
{
    return append->n_entries == 0 || append->prev_log_index + 1 >= journal_first(self->journal);
}

void send_from_engine(Consensus *self, const struct raft_message *outgoing)
{
    Message message = CONSENSUS__MESSAGE__INIT;

    if (outgoing->type == RAFT_APPEND_ENTRIES && is_still_in_log(self, &outgoing->append_entries)) {
        send_append(self, outgoing);
        return;
    }
    switch (outgoing->type) {
    case RAFT_APPEND_ENTRIES:
    case RAFT_INSTALL_SNAPSHOT:
        message.kind = MESSAGE_KIND(COMPACTED);
        message.index = self->checkpoint.index;
        message.index_term = self->checkpoint.term;
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        message.kind = MESSAGE_KIND(APPENDED);
        message.index = outgoing->append_entries_result.last_log_index;
        message.rejected = outgoing->append_entries_result.rejected;
        break;
    case RAFT_REQUEST_VOTE:
        message.kind = MESSAGE_KIND(VOTE);
        message.term = outgoing->request_vote.term;
        message.index = outgoing->request_vote.last_log_index;
        message.index_term = outgoing->request_vote.last_log_term;
        message.pre_vote = outgoing->request_vote.pre_vote;
        message.invited = outgoing->request_vote.disrupt_leader;
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        /* libraft echoes the term of a pre-vote. send_message() raises it to ours, or a candidate
         * with the best log and an old term would never learn why it is refused. */
        message.kind = MESSAGE_KIND(VOTED);
        message.term = outgoing->request_vote_result.term;
        message.pre_vote = outgoing->request_vote_result.pre_vote;
        message.granted = outgoing->request_vote_result.vote_granted;
        break;
    case RAFT_TIMEOUT_NOW: /* roster.c does the handing over */
        g_assert_not_reached();
    }
    send_message(self, outgoing->server_id, outgoing->server_address, &message);
}
