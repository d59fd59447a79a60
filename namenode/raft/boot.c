/* boot.c - formats and opens the log, and keeps it lined up with the store. */
#include "namenode/raft/private.h"

#include <openssl/rand.h>

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"

enum {
    FETCH_RETRY_MS = 1000
};

/* 128 MiB of trailing log is about a million operations: enough to outlast a peer's restart, and
 * the copying of a large store. */
static const struct log_geometry default_geometry = {
    .segment_bytes = 2 * CONSENSUS_ENTRY_MAX_BYTES,
    .trailing_segments = 16,
};

bool boot_format(Disk *disk, uint64_t id, struct log_geometry geometry, GError **error)
{
    /* The ballot comes last: a folder that has one is whole. */
    if (journal_create(disk, geometry.segment_bytes)) {
        ballot_create(disk, id);
    }
    return disk_report(disk, error);
}

bool consensus_format(const char *path, GError **error)
{
    uint64_t id;
    if (RAND_bytes((unsigned char *)&id, sizeof id) != 1) {
        error_set(error, EIO, "cannot draw a random id for the log in %s", path);
        return false;
    }
    g_autoptr(Disk) disk = disk_new(&disk_posix_ops, NULL, path);
    return files_make_empty_dir(path, 0700, error) == 0 &&
           boot_format(disk, id | 1, default_geometry, error);
}

static bool read_position(Consensus *self, GBytes *bytes, struct position *position)
{
    if (!position_unpack(bytes, position)) {
        return disk_fail(self->disk, EBADMSG,
                         "the store's position is damaged, or from a newer version of Ashlar");
    }
    if (position->index > 0 && position->group != self->ballot.group) {
        return disk_fail(self->disk, EXDEV, "the store belongs to a different log");
    }
    return true;
}

static void release_log(Consensus *self)
{
    bool trails = self->applied.members.count > 1 && !self->sparing_disk;
    journal_release(self->journal, self->checkpoint.index,
                    trails ? self->geometry.trailing_segments : 1);
}

void consensus_spare_disk(Consensus *self)
{
    if (!self->sparing_disk) {
        self->sparing_disk = true;
        release_log(self);
    }
}

static bool holds_members(Consensus *self, uint64_t index)
{
    g_autoptr(GBytes) bytes = journal_read(self->journal, index);
    struct members members;

    return bytes &&
           members_unpack(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &members);
}

/* libraft asserts all this. Checksums do not notice files from different copies of a folder. */
static bool check_log(Consensus *self)
{
    const struct ballot *ballot = &self->ballot;
    uint64_t term = 1;
    bool fits = ballot->id != 0 && ballot->term <= COUNTER_MAX &&
                (ballot->term > 0 || ballot->voted_for == 0);

    for (uint64_t i = journal_first(self->journal); fits && i <= journal_last(self->journal); i++) {
        const struct journal_entry *entry = journal_entry(self->journal, i);
        term = i > self->checkpoint.index ? MAX(term, self->checkpoint.term) : term;
        fits = entry->term >= term && entry->term <= ballot->term &&
               (entry->kind == RECORD_MEMBERS ? holds_members(self, i) : i > 1);
        term = entry->term;
    }
    return fits || disk_fail(self->disk, EBADMSG,
                             "its entries and its ballot do not fit together; they must come from "
                             "the same copy of the folder");
}

/* Starts libraft on a store that stands at the checkpoint. A log that does not reach that far, or
 * disagrees there, holds nothing committed that the store lacks. */
static void resume(Consensus *self)
{
    const struct position *store = &self->checkpoint;
    const struct journal_entry *entry = journal_entry(self->journal, store->index);
    uint64_t first = journal_first(self->journal);

    if (first > store->index + 1) {
        disk_fail(self->disk, ESTALE,
                  "it starts at entry %" PRIu64 ", but the store ends at entry %" PRIu64
                  "; they must come from the same copy of the folder",
                  first, store->index);
        return;
    }
    self->applied = *store;
    self->commit_index = MAX(self->commit_index, store->index);
    release_log(self);
    if (store->term > self->ballot.term) {
        self->ballot.term = store->term;
        self->ballot.voted_for = 0;
        ballot_save(self->disk, &self->ballot_file, &self->ballot);
    }
    if (first <= store->index && (!entry || entry->term != store->term)) {
        journal_reset(self->journal, store->index);
    }
    if (journal_sync(self->journal) && check_log(self)) {
        engine_start(self);
    }
}

static bool check_addresses(Consensus *self)
{
    struct members founders = {0};

    if (!member_address_is_valid(self->address)) {
        return disk_fail(self->disk, EINVAL, "'%s' is not an address", self->address);
    }
    for (size_t i = 0; self->founders[i]; i++) {
        if (i == CONSENSUS_MEMBERS_MAX ||
            !members_add(&founders, i + 1, self->founders[i], MEMBER_VOTER)) {
            return disk_fail(self->disk, EINVAL,
                             "a group has at most %d NameNodes, each at an address of its own",
                             CONSENSUS_MEMBERS_MAX);
        }
    }
    return true;
}

/* Peers know a member by its address. This also stops a copy of its folder from acting beside it.
 * A group of one may move, to an address that is given as a founder's. */
static void check_not_moved(Consensus *self)
{
    const struct raft_configuration *group = &self->raft->configuration;
    bool may_move = group->n == 1 && g_strv_contains((const char **)self->founders, self->address);

    for (unsigned i = 0; !may_move && i < group->n; i++) {
        const struct raft_server *server = &group->servers[i];
        if (server->id == self->ballot.id && server->role != RAFT_SPARE &&
            strcmp(server->address, self->address) != 0) {
            disk_fail(self->disk, EADDRNOTAVAIL, "it belongs to the NameNode at %s, not %s",
                      server->address, self->address);
        }
    }
}

static void load(Consensus *self, GBytes *position)
{
    if (!check_addresses(self) || !ballot_open(self->disk, &self->ballot_file, &self->ballot)) {
        return;
    }
    self->journal = journal_open(self->disk, self->ballot.id, self->geometry.segment_bytes);
    if (!self->journal) {
        return;
    }
    roster_finish_founding(self);
    if (!position || read_position(self, position, &self->checkpoint)) {
        resume(self);
    }
    if (self->disk->failure) {
        return;
    }
    check_not_moved(self);
    bool founds_alone =
        g_strv_length(self->founders) == 1 && g_str_equal(self->founders[0], self->address);
    if (self->ballot.group == 0 && !founds_alone) {
        log_info("this NameNode is in no group yet: it waits until every founder is running, or "
                 "for 'ashlar namenode add %s'",
                 self->address);
    }
}

Consensus *boot_open(Disk *disk, struct log_geometry geometry,
                     const struct consensus_options *options, uint64_t now_ms, GError **error)
{
    g_autoptr(Consensus) self = g_new(Consensus, 1);
    *self = (Consensus){
        .disk = disk,
        .geometry = geometry,
        .ballot_file.handle = -1,
        .address = g_strdup(options->address),
        .founders = g_strdupv((char **)options->founders),
        .seed = options->seed,
        .callbacks = options->callbacks,
        .context = options->context,
        .now_ms = now_ms,
        .next_beat_ms = now_ms,
        /* It may have acknowledged a leader's entry just before it stopped. */
        .no_vote_until_ms = now_ms + ELECTION_MS,
    };
    load(self, options->position);
    return disk_report(disk, error) ? g_steal_pointer(&self) : NULL;
}

Consensus *consensus_open(const char *path, const struct consensus_options *options,
                          uint64_t now_ms, GError **error)
{
    return boot_open(disk_new(&disk_posix_ops, NULL, path), default_geometry, options, now_ms,
                     error);
}

void consensus_free(Consensus *self)
{
    if (!self) {
        return;
    }
    engine_stop(self);
    g_clear_pointer(&self->journal, journal_free);
    disk_close(self->disk, &self->ballot_file);
    disk_free(self->disk);
    g_queue_clear_full(&self->lead.proposals, g_free);
    g_free(self->address);
    g_strfreev(self->founders);
    g_free(self->fetch.address);
    g_free(self->newcomer);
    g_free(self);
}

GBytes *consensus_position(const Consensus *self)
{
    return position_pack(&self->applied);
}

uint64_t consensus_applied_index(const Consensus *self)
{
    return self->applied.index;
}

uint64_t consensus_position_index(GBytes *position)
{
    struct position unpacked;
    return position_unpack(position, &unpacked) ? unpacked.index : 0;
}

void consensus_checkpointed(Consensus *self, GBytes *position, uint64_t now_ms)
{
    struct position stored;

    consensus_set_time(self, now_ms);
    if (self->disk->failure || !read_position(self, position, &stored) ||
        stored.index <= self->checkpoint.index) {
        return;
    }
    g_assert(stored.index <= self->applied.index);
    self->checkpoint = stored;
    engine_note_checkpoint(self);
    release_log(self);
}

void consensus_fetched(Consensus *self, GBytes *position, uint64_t now_ms)
{
    g_assert(self->fetch.requested);
    consensus_set_time(self, now_ms);
    g_clear_pointer(&self->fetch.address, g_free);
    self->fetch.requested = false;

    if (!position) {
        self->fetch.not_before_ms = self->now_ms + FETCH_RETRY_MS;
    } else if (!self->disk->failure && read_position(self, position, &self->checkpoint)) {
        resume(self);
    }
}
