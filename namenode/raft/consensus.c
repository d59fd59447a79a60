/* consensus.c - proposing and applying entries, leadership, and the read lease.
 *
 * The lease: when an entry commits, a majority has heard from this leader since it was submitted,
 * and none of them votes within ELECTION_MS of that, even across a restart. So nobody else can lead
 * until LEASE_MS after the submission. The exception is a successor that this leader invited. A
 * handover therefore ends the leadership, and only a new entry can start it again, by which time
 * the successor's log is too short to win on an old invitation. */
#include "namenode/raft/private.h"

enum {
    PROPOSALS_MAX = 4096,
    APPLY_PER_RUN_MAX = 256, /* so that a long replay does not starve the caller's loop */
    CHORE_WAIT_MAX_MS = 5,
};

struct proposal {
    uint64_t index;
    uint64_t submitted_ms;
    void *cookie;
};

void consensus_set_time(Consensus *self, uint64_t now_ms)
{
    self->now_ms = MAX(self->now_ms, now_ms);
}

static bool is_elected(const Consensus *self)
{
    return raft_state(self->raft) == RAFT_LEADER && self->lead.successor == 0 &&
           !self->disk->failure;
}

static bool still_leads(const Consensus *self)
{
    return is_elected(self) && self->lead.term == self->ballot.term;
}

bool consensus_is_leading(const Consensus *self)
{
    return self->lead.announced && still_leads(self);
}

/* The margin is for the barrier that libraft logs, unasked, on winning an election. */
static size_t margin_bytes(const Consensus *self)
{
    return self->geometry.segment_bytes / 32;
}

bool consensus_has_room(Consensus *self, size_t bytes)
{
    return journal_reserve(self->journal, bytes + margin_bytes(self));
}

int consensus_submit(Consensus *self, enum record_kind kind, const void *data, size_t size,
                     void *cookie)
{
    if (self->lead.proposals.length >= PROPOSALS_MAX) {
        return -EAGAIN;
    }
    /* Commands stop a margin earlier still, so that reads go on when the disk is full. */
    size_t extra_bytes = kind == RECORD_COMMAND ? margin_bytes(self) : 0;
    if (!consensus_has_room(self, record_bytes(size) + extra_bytes)) {
        return self->disk->failure ? -EIO : -ENOSPC;
    }
    struct raft_entry entry;
    void *buffer = engine_entry(&entry, self->ballot.term, kind, data, size);
    entry.batch = raft_malloc(1); /* libraft insists on one; engine_step() frees it */
    int result = engine_step(self, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}});
    g_assert(result == 0);
    raft_free(buffer);

    struct proposal *proposal = g_new(struct proposal, 1);
    *proposal = (struct proposal){raft_last_index(self->raft), self->now_ms, cookie};
    g_queue_push_tail(&self->lead.proposals, proposal);
    return 0;
}

static int submit_barrier(Consensus *self)
{
    return consensus_submit(self, RECORD_BARRIER, "", 0, NULL);
}

int consensus_propose(Consensus *self, const void *data, size_t size, void *cookie, uint64_t now_ms)
{
    consensus_set_time(self, now_ms);
    if (!consensus_is_leading(self)) {
        return self->disk->failure ? -EIO : -EPERM;
    }
    if (size > self->geometry.segment_bytes / 2) {
        return -EMSGSIZE;
    }
    return consensus_submit(self, RECORD_COMMAND, data, size, cookie);
}

bool consensus_can_read(Consensus *self, uint64_t now_ms)
{
    consensus_set_time(self, now_ms);
    if (!consensus_is_leading(self)) {
        return false;
    }
    if (engine_voters(self) == 1) {
        return true;
    }
    /* Renewing at half time keeps a steady reader from ever waiting. */
    if (self->now_ms + LEASE_MS / 2 >= self->lead.lease_until_ms &&
        g_queue_is_empty(&self->lead.proposals)) {
        submit_barrier(self);
    }
    return self->now_ms < self->lead.lease_until_ms;
}

static void end_leadership(Consensus *self)
{
    bool announced = self->lead.announced;

    self->lead.term = 0;
    self->lead.announced = false;
    self->lead.lease_until_ms = 0;
    self->forgetful.id = 0;
    while (!g_queue_is_empty(&self->lead.proposals)) {
        g_autofree struct proposal *proposal = g_queue_pop_head(&self->lead.proposals);
        if (proposal->cookie) {
            self->callbacks.abandon(self->context, proposal->cookie);
        }
    }
    if (announced) {
        self->callbacks.leadership(self->context, false, self->ballot.term);
    }
}

static void follow_elections(Consensus *self)
{
    if (self->lead.term != 0 && !still_leads(self)) {
        end_leadership(self);
    }
    if (self->lead.successor != 0) {
        roster_hand_over(self);
    }
    if (self->lead.term != 0 || !is_elected(self)) {
        return;
    }
    self->lead.opening_refused = submit_barrier(self) < 0;
    if (!self->lead.opening_refused) {
        self->lead.term = self->ballot.term;
        self->lead.opening_index = raft_last_index(self->raft);
    }
}

/* A member that is about to have its store replaced does not stand for election. */
static uint64_t election_deadline(const Consensus *self)
{
    bool stands = raft_state(self->raft) != RAFT_LEADER && !self->fetch.address;
    return stands ? raft_timeout(self->raft) : UINT64_MAX;
}

static void fire_timers(Consensus *self)
{
    if (self->now_ms >= election_deadline(self)) {
        engine_step(self, (struct raft_event){.type = RAFT_TIMEOUT});
    }
    if (self->now_ms >= self->next_beat_ms) {
        self->next_beat_ms = self->now_ms + HEARTBEAT_MS;
        if (raft_state(self->raft) == RAFT_LEADER) {
            engine_beat(self);
        }
        roster_beat(self);
    }
}

static void sync_log(Consensus *self)
{
    uint64_t last = journal_last(self->journal);

    if (journal_sync(self->journal) && last > self->raft->last_stored) {
        engine_step(self, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                                              .persisted_entries.index = last});
    }
}

/* Returns the cookie of the proposal at `index`, if it was made here. */
static void *settle_proposal(Consensus *self, uint64_t index)
{
    const struct proposal *head = g_queue_peek_head(&self->lead.proposals);
    if (!head || head->index != index) {
        return NULL;
    }
    g_autofree struct proposal *proposal = g_queue_pop_head(&self->lead.proposals);
    self->lead.lease_until_ms = proposal->submitted_ms + LEASE_MS;
    return proposal->cookie;
}

static bool can_apply(const Consensus *self)
{
    return self->applied.index < MIN(self->commit_index, self->raft->last_stored) &&
           !self->fetch.address && !self->disk->failure;
}

static void apply_next(Consensus *self)
{
    struct position *applied = &self->applied;
    uint64_t index = applied->index + 1;
    struct journal_entry entry = *journal_entry(self->journal, index);
    g_autoptr(GBytes) bytes = journal_read(self->journal, index);
    if (!bytes) {
        return;
    }
    const void *data = g_bytes_get_data(bytes, NULL);
    void *cookie = settle_proposal(self, index);

    applied->group = self->ballot.group;
    applied->index = index;
    applied->term = entry.term;
    if (entry.kind == RECORD_MEMBERS) {
        members_unpack(data, entry.size, &applied->members);
        applied->members_index = index;
        engine_commit_members(self, index);
    } else if (entry.kind == RECORD_COMMAND) {
        self->callbacks.apply(self->context, index, entry.term, data, entry.size, cookie);
    }
}

bool consensus_run(Consensus *self, uint64_t now_ms, GError **error)
{
    if (!disk_report(self->disk, error)) {
        return false;
    }
    consensus_set_time(self, now_ms);
    /* A chore waits for a turn in which no entry does, so that it delays no answer that is due. */
    bool idle = journal_is_synced(self->journal) && !can_apply(self);

    fire_timers(self);
    follow_elections(self);
    sync_log(self);
    for (int count = 0; count < APPLY_PER_RUN_MAX && can_apply(self); count++) {
        apply_next(self);
    }
    if (!self->lead.announced && still_leads(self) &&
        self->applied.index >= self->lead.opening_index) {
        self->lead.announced = true;
        self->callbacks.leadership(self->context, true, self->lead.term);
    }
    if (self->fetch.address && !self->fetch.requested) {
        self->fetch.requested = true;
        self->callbacks.fetch(self->context, self->fetch.address, self->fetch.min_index);
    }
    if (idle || self->now_ms >= self->next_chore_ms) {
        self->next_chore_ms = self->now_ms + CHORE_WAIT_MAX_MS;
        journal_do_chore(self->journal);
    }
    return disk_report(self->disk, error);
}

uint64_t consensus_deadline(const Consensus *self)
{
    bool has_work = self->disk->failure || !journal_is_synced(self->journal) ||
                    journal_last(self->journal) > self->raft->last_stored || can_apply(self) ||
                    journal_has_chore(self->journal) ||
                    (self->lead.term != 0 && !still_leads(self)) ||
                    (self->lead.term == 0 && is_elected(self) && !self->lead.opening_refused) ||
                    (self->fetch.address && !self->fetch.requested);
    return has_work ? self->now_ms : MIN(self->next_beat_ms, election_deadline(self));
}
