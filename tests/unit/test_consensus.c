/* One behaviour of the group at a time. Times are those of the fake clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>

#include "namenode/raft/codec.h"
#include "tests/unit/fake_group.h"

static Node *follower_of(Group *group, const Node *leader)
{
    return &group->nodes[leader == &group->nodes[0]];
}

static void commit_many(Group *group, Node *leader, int count)
{
    for (int i = 0; i < count; i++) {
        assert_int_equal(node_propose(leader), 0);
        group_advance(group, 20);
        node_checkpoint(leader);
    }
}

static void count_bytes(void *context, uint64_t index G_GNUC_UNUSED, uint64_t term G_GNUC_UNUSED,
                        const void *data G_GNUC_UNUSED, size_t size, void *cookie G_GNUC_UNUSED)
{
    *(size_t *)context += size;
}

static void expect_to_lead(void *context G_GNUC_UNUSED, bool leading, uint64_t term G_GNUC_UNUSED)
{
    assert_true(leading);
}

static void remove_folder(const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        assert_int_equal(g_unlink(file), 0);
    }
    assert_int_equal(g_rmdir(path), 0);
}

static void one_member_in_a_real_folder_leads_at_once_and_replays(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = g_dir_make_tmp("ashlar-consensus-XXXXXX", NULL);
    g_autofree char *data = g_malloc0(CONSENSUS_ENTRY_MAX_BYTES + 1);
    g_autoptr(GError) error = NULL;
    size_t applied_bytes = 0;
    struct consensus_options options = {
        .address = "here:1",
        .founders = (const char *[]){"here:1", NULL},
        .callbacks = {.apply = count_bytes, .leadership = expect_to_lead},
        .context = &applied_bytes,
    };
    assert_null(consensus_open(path, &options, 0, &error));
    assert_int_equal(error->code, ENOENT);
    assert_true(consensus_format(path, NULL));
    assert_false(consensus_format(path, NULL));

    Consensus *consensus = consensus_open(path, &options, 0, NULL);
    assert_true(consensus_run(consensus, 0, NULL) && consensus_can_read(consensus, 0));
    assert_int_equal(consensus_propose(consensus, data, CONSENSUS_ENTRY_MAX_BYTES + 1, NULL, 0),
                     -EMSGSIZE);
    assert_int_equal(consensus_propose(consensus, data, CONSENSUS_ENTRY_MAX_BYTES, NULL, 0), 0);
    assert_true(consensus_run(consensus, 0, NULL));
    g_autoptr(GBytes) position = consensus_position(consensus);
    assert_int_equal(consensus_propose(consensus, data, CONSENSUS_ENTRY_MAX_BYTES - 1, NULL, 0), 0);
    assert_true(consensus_run(consensus, 0, NULL));
    assert_int_equal(applied_bytes, 2 * CONSENSUS_ENTRY_MAX_BYTES - 1);
    consensus_free(consensus);

    applied_bytes = 0;
    options.position = position;
    options.address = "moved:1";
    assert_null(consensus_open(path, &options, 0, NULL));
    options.founders = (const char *[]){"moved:1", NULL};
    consensus = consensus_open(path, &options, 0, NULL);
    assert_true(consensus_run(consensus, 0, NULL) && consensus_can_read(consensus, 0));
    assert_int_equal(applied_bytes, CONSENSUS_ENTRY_MAX_BYTES - 1);
    assert_string_equal(consensus_leader(consensus), "moved:1");
    consensus_free(consensus);
    remove_folder(path);
}

static void a_cut_off_leader_gives_way(void **state G_GNUC_UNUSED)
{
    enum {
        ROUNDS = 21
    };
    g_autoptr(Group) group = group_new(1, 3);
    int quick = 0;

    for (int round = 0; round < ROUNDS; round++) {
        group_converge(group);
        Node *old = group_await_reader(group);
        uint64_t cut_ms = group->now_ms;
        group_isolate(group, old, true);
        assert_int_equal(node_propose(old), 0);
        while (group_await_reader(group) == old) {
            group_advance(group, 1);
        }
        quick += group->now_ms - cut_ms < 1250; /* the longest election timeout, and a vote */
        group_advance(group, 1000);
        assert_int_equal(node_propose(old), -EPERM);
        assert_int_equal(old->unanswered, 0);
        group_isolate(group, old, false);
    }
    assert_true(quick > ROUNDS * 3 / 4);
}

static void a_paused_leaders_lease_ends_before_another_begins(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < 20; seed++) {
        g_autoptr(Group) group = group_new(seed, 3);
        group_converge(group);
        Node *old = group_await_reader(group);
        old->paused_until_ms = UINT64_MAX;
        assert_ptr_not_equal(group_await_reader(group), old);
        assert_false(consensus_can_read(old->consensus, node_now(old)));
    }
}

static void an_idle_group_writes_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(2, 3);
    Node *leader = group_await_reader(group);
    group_advance(group, 1000);
    unsigned writes = leader->disk->writes;
    group_advance(group, 10000);
    assert_int_equal(leader->disk->writes, writes);
    assert_null(group_reader(group));
    group_advance(group, 20);
    assert_ptr_equal(group_reader(group), leader);
}

/* Whether `voter` answers a candidate whose log is better than any. */
static bool answers_a_candidate(Group *group, Node *voter, const Node *candidate)
{
    Message message = CONSENSUS__MESSAGE__INIT;
    message.version = CODEC_VERSION;
    message.kind = MESSAGE_KIND(VOTE);
    message.group = group->nodes[0].id;
    message.from = candidate->id;
    message.to = voter->id;
    message.address = (char *)candidate->address;
    message.term = message.index = message.index_term = 1000;
    g_autoptr(GBytes) bytes = message_pack(&message);

    unsigned sent = group->packets.length;
    assert_int_equal(consensus_receive(voter->consensus, g_bytes_get_data(bytes, NULL),
                                       g_bytes_get_size(bytes), node_now(voter)),
                     0);
    return group->packets.length > sent;
}

static void votes_are_withheld_while_a_lease_may_run(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(9, 3);
    group_converge(group);
    Node *leader = group_await_reader(group), *voter = follower_of(group, leader);

    assert_false(answers_a_candidate(group, voter, leader));
    group_isolate(group, voter, true);
    node_stop(voter, true);
    node_start(voter);
    group_advance(group, 550);
    assert_false(answers_a_candidate(group, voter, leader));
    group_advance(group, 50);
    assert_true(answers_a_candidate(group, voter, leader));
}

static void a_member_put_back_from_an_old_copy_catches_up(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(10, 3);
    group_converge(group);
    Node *leader = group_await_reader(group), *member = follower_of(group, leader);
    GByteArray *segment = fake_disk_file(member->disk, "log-000000000001")->durable;
    g_autofree uint8_t *old = g_memdup2(segment->data, segment->len);

    commit_many(group, leader, 5);
    memcpy(segment->data, old, segment->len);
    node_stop(member, true);
    node_start(member);
    group_converge(group);
    assert_int_equal(member->store.index, group->acknowledged_index);
}

static void a_ballot_older_than_its_log_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(11, 1);
    g_autoptr(GError) error = NULL;
    Node *node = &group->nodes[0];
    GByteArray *ballot = fake_disk_file(node->disk, "ballot")->cached;
    group_converge(group);
    g_autofree uint8_t *old = g_memdup2(ballot->data, ballot->len);

    node_stop(node, false);
    node_start(node);
    group_converge(group);
    node_stop(node, false);
    memcpy(ballot->data, old, ballot->len);
    struct consensus_options options = {.address = node->address, .founders = group->founders};
    assert_null(boot_open(fake_disk_attach(node->disk),
                          (struct log_geometry){GROUP_SEGMENT_BYTES, 2}, &options, 0, &error));
    assert_non_null(strstr(error->message, "same copy of the folder"));
}

static void a_wiped_member_returns_as_a_new_one(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(3, 3);
    Node *leader = group_await_reader(group);
    commit_many(group, leader, 200);
    node_wipe(follower_of(group, leader));
    group_await_members(group, 3);
    group_converge(group);
    assert_int_equal(group->fetches, 1);
}

static void a_late_answer_from_a_retired_member_gets_no_reply(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(11, 3);
    group_converge(group);
    Node *leader = group_await_reader(group), *member = follower_of(group, leader);
    Message late = CONSENSUS__MESSAGE__INIT;
    late.version = CODEC_VERSION;
    late.kind = MESSAGE_KIND(APPENDED);
    late.group = group->nodes[0].id;
    late.from = member->id;
    late.to = leader->id;
    late.address = member->address;
    late.index = consensus_applied_index(leader->consensus) + 1;
    g_autoptr(GBytes) position = consensus_position(leader->consensus);
    struct position applied;
    assert_true(position_unpack(position, &applied));
    late.term = applied.term;
    g_autoptr(GBytes) bytes = message_pack(&late);

    node_wipe(member);
    assert_int_equal(node_propose(leader), 0);
    while (consensus_add(leader->consensus, leader->address, node_now(leader)) != -EBUSY) {
        group_advance(group, 1);
    }
    group_advance(group, 1);
    assert_int_equal(consensus_receive(leader->consensus, g_bytes_get_data(bytes, NULL),
                                       g_bytes_get_size(bytes), node_now(leader)),
                     0);
    group_await_members(group, 3);
}

static void wiped_founders_neither_vote_nor_found_again(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(4, 3);
    group_converge(group);
    node_stop(&group->nodes[2], true);
    node_wipe(&group->nodes[0]);
    node_wipe(&group->nodes[1]);
    group_advance(group, 10000);
    node_start(&group->nodes[2]);
    group_advance(group, 10000);
    assert_false(group->nodes[0].leading || group->nodes[1].leading || group->nodes[2].leading);
}

static void a_group_grows_hands_over_and_shrinks(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(5, 1);
    Node *first = group_await_reader(group), *second = &group->nodes[1], *third = &group->nodes[2];
    commit_many(group, first, 100);
    assert_int_equal(consensus_transfer(first->consensus, NULL, node_now(first)), -ENOENT);
    assert_int_equal(consensus_add(first->consensus, "", node_now(first)), -EINVAL);
    assert_int_equal(consensus_add(first->consensus, second->address, node_now(first)), 0);
    assert_int_equal(consensus_add(first->consensus, third->address, node_now(first)), -EBUSY);
    group_await_members(group, 2);
    assert_int_equal(consensus_add(first->consensus, third->address, node_now(first)), 0);
    group_await_members(group, 3);

    assert_int_equal(consensus_remove(first->consensus, first->address, node_now(first)), -EINVAL);
    assert_int_equal(node_propose(first), 0);
    assert_int_equal(consensus_transfer(first->consensus, third->address, node_now(first)), 0);
    group_advance(group, 100);
    assert_ptr_equal(group_reader(group), third);
    assert_string_equal(consensus_leader(second->consensus), third->address);

    node_stop(first, true);
    group_advance(group, 1000);
    assert_int_equal(consensus_remove(third->consensus, second->address, node_now(third)),
                     -EHOSTUNREACH);
    assert_int_equal(consensus_remove(third->consensus, first->address, node_now(third)), 0);
    group_await_members(group, 2);
    group_converge(group);
}

static void a_full_disk_refuses_changes_and_then_recovers(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(6, 1);
    Node *leader = group_await_reader(group);
    int result;
    leader->disk->full = true;
    while ((result = node_propose(leader)) == 0) {
        group_advance(group, 1);
    }
    assert_int_equal(result, -ENOSPC);
    node_stop(leader, true);
    node_start(leader);
    assert_ptr_equal(group_await_reader(group), leader);
    leader->disk->full = false;
    commit_many(group, leader, 100);
}

static void mangled_messages_never_crash(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) captured = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(Group) group = group_new(7, 3);
    group->captured = captured;
    group_converge(group);
    group->captured = NULL;
    Node *node = follower_of(group, group_await_reader(group));
    unsigned refused = 0;

    for (int round = 0; round < 20000; round++) {
        GBytes *original = captured->pdata[group_pick(group, captured->len)];
        size_t size = g_bytes_get_size(original);
        g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(original, NULL), size);
        bytes[group_pick(group, (unsigned)size)] = (uint8_t)group_pick(group, 256);
        size -= group_chance(group, 0.2) ? group_pick(group, (unsigned)size) : 0;
        refused += consensus_receive(node->consensus, bytes, size, node_now(node)) == -EBADMSG;
    }
    assert_true(refused > 1000);
}

static void other_versions_and_groups_are_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(Group) group = group_new(8, 1);
    Node *node = group_await_reader(group);
    Message message = CONSENSUS__MESSAGE__INIT;
    message.from = message.group = 2;
    message.address = group->nodes[1].address;

    for (message.version = CODEC_VERSION; message.version <= CODEC_VERSION + 1; message.version++) {
        g_autoptr(GBytes) bytes = message_pack(&message);
        assert_int_equal(consensus_receive(node->consensus, g_bytes_get_data(bytes, NULL),
                                           g_bytes_get_size(bytes), node_now(node)),
                         message.version == CODEC_VERSION ? -EXDEV : -EPROTONOSUPPORT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_member_in_a_real_folder_leads_at_once_and_replays),
        cmocka_unit_test(a_cut_off_leader_gives_way),
        cmocka_unit_test(a_paused_leaders_lease_ends_before_another_begins),
        cmocka_unit_test(an_idle_group_writes_nothing),
        cmocka_unit_test(votes_are_withheld_while_a_lease_may_run),
        cmocka_unit_test(a_member_put_back_from_an_old_copy_catches_up),
        cmocka_unit_test(a_ballot_older_than_its_log_is_refused),
        cmocka_unit_test(a_wiped_member_returns_as_a_new_one),
        cmocka_unit_test(a_late_answer_from_a_retired_member_gets_no_reply),
        cmocka_unit_test(wiped_founders_neither_vote_nor_found_again),
        cmocka_unit_test(a_group_grows_hands_over_and_shrinks),
        cmocka_unit_test(a_full_disk_refuses_changes_and_then_recovers),
        cmocka_unit_test(mangled_messages_never_crash),
        cmocka_unit_test(other_versions_and_groups_are_refused),
    };
    g_setenv("ASHLAR_LOG", "error", false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
