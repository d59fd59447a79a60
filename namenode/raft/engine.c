/* engine.c - steps libraft, and carries out what each step asks for, in the safe order: the term
 * and vote are synced, entries are logged, and only then do messages leave. */
#include "namenode/raft/private.h"

static const int raft_roles[] = {
    [MEMBER_JOINING] = RAFT_STANDBY,
    [MEMBER_VOTER] = RAFT_VOTER,
    [MEMBER_RETIRED] = RAFT_SPARE,
};

static const Consensus__Member__Role member_roles[] = {
    [RAFT_STANDBY] = MEMBER_JOINING,
    [RAFT_VOTER] = MEMBER_VOTER,
    [RAFT_SPARE] = MEMBER_RETIRED,
};

/* For calls that can fail only for lack of memory, on which GLib aborts too. */
static void must(int result)
{
    g_assert(result == 0);
}

static struct raft_configuration to_configuration(const struct members *members)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (size_t i = 0; i < members->count; i++) {
        const struct member *member = &members->list[i];
        must(raft_configuration_add(&configuration, member->id, member->address,
                                    raft_roles[member->role]));
    }
    return configuration;
}

static struct members to_members(const struct raft_configuration *configuration)
{
    struct members members = {0};
    for (unsigned i = 0; i < configuration->n; i++) {
        const struct raft_server *server = &configuration->servers[i];
        members_add(&members, server->id, server->address, member_roles[server->role]);
    }
    return members;
}

void *engine_entry(struct raft_entry *entry, uint64_t term, enum record_kind kind, const void *data,
                   size_t size)
{
    *entry = (struct raft_entry){
        .term = term,
        .type = kind == RECORD_COMMAND ? RAFT_COMMAND : RAFT_BARRIER,
        .buf = {(void *)data, size},
    };
    if (kind != RECORD_MEMBERS) {
        return NULL;
    }
    struct members members;
    bool valid = members_unpack(data, size, &members);
    g_assert(valid);
    struct raft_configuration configuration = to_configuration(&members);
    entry->type = RAFT_CHANGE;
    must(raft_configuration_encode(&configuration, &entry->buf));
    raft_configuration_close(&configuration);
    return entry->buf.base;
}

static void log_entry(Consensus *self, uint64_t index, const struct raft_entry *entry)
{
    if (entry->type != RAFT_CHANGE) {
        journal_append(self->journal, index, entry->term,
                       entry->type == RAFT_COMMAND ? RECORD_COMMAND : RECORD_BARRIER,
                       entry->buf.base, entry->buf.len);
        return;
    }
    /* A step logs at most one membership, and libraft has just adopted it. */
    struct members members = to_members(&self->raft->configuration);
    g_autoptr(GBytes) bytes = members_pack(&members);
    journal_append(self->journal, index, entry->term, RECORD_MEMBERS, g_bytes_get_data(bytes, NULL),
                   g_bytes_get_size(bytes));
}

static void save_ballot(Consensus *self)
{
    if (self->ballot.term != self->raft->current_term ||
        self->ballot.voted_for != self->raft->voted_for) {
        self->ballot.term = self->raft->current_term;
        self->ballot.voted_for = self->raft->voted_for;
        ballot_save(self->disk, &self->ballot_file, &self->ballot);
    }
}

int engine_step(Consensus *self, struct raft_event event)
{
    struct raft *raft = self->raft;
    bool was_leader = raft_state(raft) == RAFT_LEADER;
    struct raft_update update;

    event.time = self->now_ms;
    int result = raft_step(raft, &event, &update);
    if (result != 0) {
        return result;
    }
    /* libraft lets a sole voter lead again in its old term. It could then give two entries the same
     * index and term, if a joining member received one that a crash here lost. */
    if (!was_leader && raft_state(raft) == RAFT_LEADER && engine_voters(self) == 1) {
        raft->current_term++;
        raft->voted_for = raft->id;
        update.messages.n = 0;
    }
    save_ballot(self);
    if (update.flags & RAFT_UPDATE_ENTRIES) {
        for (unsigned i = 0; i < update.entries.n; i++) {
            log_entry(self, update.entries.index + i, &update.entries.batch[i]);
        }
        raft_free(update.entries.batch[0].batch);
    }
    for (unsigned i = 0; i < update.messages.n && !self->disk->failure; i++) {
        send_from_engine(self, &update.messages.batch[i]);
    }
    self->commit_index = MAX(self->commit_index, raft_commit_index(raft));
    return 0;
}

static struct raft_snapshot_metadata checkpoint_metadata(const Consensus *self)
{
    return (struct raft_snapshot_metadata){
        .index = self->checkpoint.index,
        .term = self->checkpoint.term,
        .configuration = to_configuration(&self->checkpoint.members),
        .configuration_index = self->checkpoint.members_index,
    };
}

/* libraft needs every entry's term, but the data only of memberships. */
static void list_entries(Consensus *self, struct raft_entry *entries, GPtrArray *buffers)
{
    uint64_t first = journal_first(self->journal);

    for (uint64_t index = first; index <= journal_last(self->journal); index++) {
        const struct journal_entry *entry = journal_entry(self->journal, index);
        if (entry->kind != RECORD_MEMBERS) {
            engine_entry(&entries[index - first], entry->term, entry->kind, NULL, 0);
            continue;
        }
        g_autoptr(GBytes) bytes = journal_read(self->journal, index);
        if (!bytes) {
            return;
        }
        g_ptr_array_add(buffers, engine_entry(&entries[index - first], entry->term, entry->kind,
                                              g_bytes_get_data(bytes, NULL), entry->size));
    }
}

void engine_start(Consensus *self)
{
    uint64_t first = journal_first(self->journal);
    unsigned count = (unsigned)(journal_last(self->journal) + 1 - first);
    g_autofree struct raft_entry *entries = g_new(struct raft_entry, count);
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(raft_free);

    engine_stop(self);
    self->raft = g_new0(struct raft, 1);
    must(raft_init(self->raft, NULL, NULL, self->ballot.id, self->address));
    raft_seed(self->raft, self->seed++);
    raft_set_election_timeout(self->raft, ELECTION_MS);
    raft_set_heartbeat_timeout(self->raft, HEARTBEAT_MS);
    raft_set_max_inflight_entries(self->raft, MESSAGE_ENTRIES_MAX);
    raft_set_pre_vote(self->raft, true);

    list_entries(self, entries, buffers);
    if (self->disk->failure) {
        return;
    }
    struct raft_snapshot_metadata metadata = checkpoint_metadata(self);
    must(engine_step(self, (struct raft_event){
                               .type = RAFT_START,
                               .start = {.term = self->ballot.term,
                                         .voted_for = self->ballot.voted_for,
                                         .metadata = metadata.index > 0 ? &metadata : NULL,
                                         .start_index = first,
                                         .entries = entries,
                                         .n_entries = count},
                           }));
}

void engine_stop(Consensus *self)
{
    if (self->raft) {
        raft_close(self->raft, NULL);
        g_clear_pointer(&self->raft, g_free);
    }
}

/* At each timeout libraft stops streaming to every peer that was silent since the last, even one it
 * did not speak to. So the leader's timeouts come at a steady pace, and each reaches every peer. */
void engine_beat(Consensus *self)
{
    raft_set_heartbeat_timeout(self->raft, 0);
    must(engine_step(self, (struct raft_event){.type = RAFT_TIMEOUT}));
    raft_set_heartbeat_timeout(self->raft, HEARTBEAT_MS);
}

void engine_commit_members(Consensus *self, uint64_t index)
{
    if (self->raft->configuration_uncommitted_index == index) {
        struct members members = to_members(&self->raft->configuration);
        must(engine_step(self, (struct raft_event){
                                   .type = RAFT_CONFIGURATION,
                                   .configuration = {index, to_configuration(&members)},
                               }));
    }
}

void engine_note_checkpoint(Consensus *self)
{
    unsigned trailing = (unsigned)(self->checkpoint.index + 1 - journal_first(self->journal));
    must(engine_step(self, (struct raft_event){
                               .type = RAFT_SNAPSHOT,
                               .snapshot = {checkpoint_metadata(self), trailing},
                           }));
}

size_t engine_voters(const Consensus *self)
{
    size_t count = 0;
    for (unsigned i = 0; i < self->raft->configuration.n; i++) {
        count += self->raft->configuration.servers[i].role == RAFT_VOTER;
    }
    return count;
}

uint64_t engine_match_index(const Consensus *self, uint64_t id)
{
    raft_index index;
    return raft_match_index(self->raft, id, &index) == 0 ? index : 0;
}

bool engine_log_holds(const Consensus *self, uint64_t index, uint64_t term)
{
    const struct journal_entry *entry = journal_entry(self->journal, index);
    return entry ? entry->term == term
                 : index == self->checkpoint.index && term == self->checkpoint.term;
}
