#include "tests/unit/block_rig.h"

#include <string.h>

static void assert_health(Rig *rig, uint32_t id, const char *health)
{
    assert_string_equal(rig_status(rig)->datanodes[id - 1]->state, health);
}

static void a_silent_node_goes_stale_then_dead(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    rig->nodes[1].silent = true;

    rig_run(rig, rig->settings.stale_after_ms - BLOCK_TICK_MS);
    assert_health(rig, 1, "live");
    rig_run(rig, BLOCK_TICK_MS);
    assert_health(rig, 1, "stale");
    rig_run(rig, rig->settings.dead_after_ms - rig->settings.stale_after_ms);
    assert_health(rig, 1, "dead");
    assert_health(rig, 2, "live");
    rig->nodes[1].silent = false;
    rig_run(rig, 1000);
    assert_health(rig, 1, "live");
}

static void a_pause_of_the_leader_is_not_held_against_nodes(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "a");
    rig->now_ms += 2 * rig->settings.dead_after_ms;
    assert_health(rig, 1, "live");
}

static void bad_messages_are_refused(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "a");
    RigNode twin = rig->nodes[1];
    twin.instance++;
    rig_register(rig, &twin);
    assert_int_equal(rig->status, EEXIST);

    twin = rig->nodes[1];
    twin.rack = "\xff";
    rig_register(rig, &twin);
    assert_int_equal(rig->status, EINVAL);

    block_manager_heartbeat(rig->manager, rig_request(rig, twin.link, ASH__OP__OP_HEARTBEAT),
                            &(Ash__Heartbeat){0}, rig->now_ms);
    assert_int_equal(rig->status, EPROTO);

    Ash__Replica *replicas[] = {&(Ash__Replica){.block = 9}, &(Ash__Replica){.block = 8}};
    const Ash__BlockReport pages[] = {
        {.first = 50, .last = UINT64_MAX},
        {.last = 5, .n_replicas = 1, .replicas = replicas},
        {.last = 10, .n_replicas = 2, .replicas = replicas},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++) {
        block_manager_report(rig->manager,
                             rig_request(rig, rig->nodes[1].link, ASH__OP__OP_BLOCK_REPORT),
                             &pages[i], rig->now_ms);
        assert_int_equal(rig->status, EINVAL);
    }
    assert_false(rig_status(rig)->deletion_halted);
}

static void safe_mode_holds_deletion_until_every_node_is_accounted_for(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 4, 100, &ino);
    rig_kill(rig, &rig->nodes[4]);
    rig_fail_over(rig);
    rig_delete(rig, ino);

    rig_run(rig, rig->settings.stale_after_ms - BLOCK_TICK_MS);
    assert_true(rig_status(rig)->safe_mode);
    assert_int_equal(rig_copies(rig, id), 4);
    rig_run(rig, BLOCK_TICK_MS);
    assert_false(rig_status(rig)->safe_mode);
    assert_int_equal(rig_copies(rig, id), 1);

    rig_restart(rig, &rig->nodes[4]);
    assert_int_equal(rig_copies(rig, id), 0);
}

static void old_metadata_halts_deletion_for_good(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t ino;
    uint64_t old = rig_store(rig, 0, 100, &ino);
    rig_fail_over(rig);
    rig_create(rig, 0);
    rig_run(rig, 1000);
    Ash__Position seen = rig->nodes[1].seen;

    rig_new_leader(rig, false);
    for (uint32_t id = 1; id <= 3; id++) {
        rig_restart(rig, &rig->nodes[id]);
    }
    assert_non_null(strstr(rig_status(rig)->halt_reason, "dn1 has seen"));
    assert_int_equal(rig->nodes[1].seen.epoch, seen.epoch);

    for (uint32_t id = 1; id <= 3; id++) {
        rig->nodes[id].seen.term = 0;
    }
    rig_fail_over(rig);
    rig_delete(rig, ino);
    rig_run(rig, 60000);
    assert_true(rig_status(rig)->deletion_halted);
    assert_int_equal(rig_copies(rig, old), 3);
    block_manager_compact(rig->manager, rig_request(rig, 1000, ASH__OP__OP_COMPACT), rig->now_ms);
    assert_int_equal(rig->status, ECANCELED);
}

static void a_position_past_the_end_of_its_epoch_halts(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "a");
    rig_fail_over(rig);
    assert_false(rig_status(rig)->deletion_halted);
    rig->nodes[1].seen.index += 5;
    rig_fail_over(rig);
    assert_true(rig_status(rig)->deletion_halted);
}

static void an_unknown_block_halts_and_saves_even_known_garbage(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t garbage = rig_open_block(rig, 0);
    rig_seal(rig, garbage);
    rig_settle(rig);
    rig_make_replica(&rig->nodes[1], garbage);
    rig_make_replica(&rig->nodes[3], garbage + 1);

    rig_fail_over(rig);
    assert_true(rig_status(rig)->deletion_halted);
    assert_int_equal(rig_copies(rig, garbage) + rig_copies(rig, garbage + 1), 2);
}

static void a_wiped_node_loses_its_locations_and_is_refilled(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    /* More than one step of a scan can look at. */
    enum {
        BLOCKS = 4200
    };
    for (size_t i = 0; i < BLOCKS; i++) {
        rig_store(rig, 0, 1, NULL);
    }
    uint64_t open = rig_open_block(rig, 0);
    rig_write(rig, open, rig_create(rig, 0), 0, 1);
    RigNode *wiped = &rig->nodes[2];
    g_tree_remove_all(wiped->replicas);
    wiped->holds_copies = true;

    rig_restart(rig, wiped);
    assert_int_equal(rig_status(rig)->datanodes[1]->replicas, 0);
    assert_int_equal(rig_status(rig)->under_replicated, BLOCKS + 1);
    assert_in_range(wiped->copies_ordered, 1, 16);

    wiped->holds_copies = false;
    rig_settle(rig);
    assert_int_equal(rig_status(rig)->under_replicated, 0);
    assert_int_equal(wiped->copies_ordered, BLOCKS + 1);
}

static void a_longer_replica_is_valid_and_a_shorter_one_is_replaced(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 0, 2 * CHUNK_BYTES, &ino);
    g_byte_array_set_size(rig_replica(&rig->nodes[1], id)->bytes, 3 * CHUNK_BYTES);
    g_byte_array_set_size(rig_replica(&rig->nodes[2], id)->bytes, CHUNK_BYTES);

    rig_fail_over(rig);
    assert_int_equal(rig->nodes[1].copies_ordered, 0);
    assert_int_equal(rig->nodes[2].copies_ordered, 1);
    rig_check_file(rig, ino, ino, 2 * CHUNK_BYTES);
}

/* The node registers again, and lists its replicas; the report is for the test to send. */
static Ash__BlockReport *list_now(Rig *rig, RigNode *node)
{
    node->holds_report = true;
    rig_register(rig, node);
    rig_settle(rig);
    return rig_list(rig, node);
}

static void a_report_does_not_condemn_what_was_written_after_it(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t growing = rig_open_block(rig, 0);
    uint64_t unwritten = rig_open_block(rig, 0);
    rig_write(rig, growing, rig_create(rig, 0), 0, 10);
    const Ash__BlockReport *report = list_now(rig, &rig->nodes[1]);

    rig_write(rig, growing, rig_create(rig, 0), 0, 10);
    rig_seal(rig, growing);
    rig_store(rig, 0, 10, NULL);
    rig_send_report(rig, &rig->nodes[1], report);
    rig_settle(rig);
    assert_int_equal(rig_status(rig)->datanodes[0]->replicas, 3);
    assert_int_equal(rig->nodes[1].copies_ordered, 0);
    assert_int_equal(rig_block(rig, unwritten).state, BLOCK_OPEN);
}

static void a_report_does_not_revive_a_replica_that_is_being_removed(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 0, 10, &ino);
    RigNode *node = &rig->nodes[1];
    rig_run(rig, 1000);
    const Ash__BlockReport *report = rig_list(rig, node);

    rig_set_replication(rig, ino, 2);
    node->capacity_bytes /= 2;
    rig_heartbeat(rig, node, NULL);
    rig_settle(rig);
    assert_null(rig_replica(node, id));

    /* Were it believed, the replica on this emptiest node would be kept in place of a real one. */
    node->capacity_bytes *= 4;
    rig_heartbeat(rig, node, NULL);
    rig_send_report(rig, node, report);
    rig_run(rig, 10000);
    assert_int_equal(rig_copies(rig, id), 2);
    rig_check_file(rig, ino, ino, 10);
}

static void a_finished_write_may_prove_short_or_garbage(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    RigNode *node = &rig->nodes[1];
    uint64_t abandoned = rig_open_block(rig, 0);
    rig_seal(rig, abandoned);
    uint64_t id = rig_store(rig, 0, 2 * CHUNK_BYTES, NULL);
    rig_settle(rig);
    rig_make_replica(node, abandoned);

    Ash__Replica *written[] = {&(Ash__Replica){.block = abandoned},
                               &(Ash__Replica){.block = id, .length = CHUNK_BYTES}};
    rig_heartbeat(rig, node, &(Ash__Heartbeat){.n_written = 2, .written = written});
    rig_settle(rig);
    assert_null(rig_replica(node, abandoned));
    assert_int_equal(node->copies_ordered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_silent_node_goes_stale_then_dead),
        RIG_TEST(a_pause_of_the_leader_is_not_held_against_nodes),
        RIG_TEST(bad_messages_are_refused),
        RIG_TEST(safe_mode_holds_deletion_until_every_node_is_accounted_for),
        RIG_TEST(old_metadata_halts_deletion_for_good),
        RIG_TEST(a_position_past_the_end_of_its_epoch_halts),
        RIG_TEST(an_unknown_block_halts_and_saves_even_known_garbage),
        RIG_TEST(a_wiped_node_loses_its_locations_and_is_refilled),
        RIG_TEST(a_longer_replica_is_valid_and_a_shorter_one_is_replaced),
        RIG_TEST(a_report_does_not_condemn_what_was_written_after_it),
        RIG_TEST(a_report_does_not_revive_a_replica_that_is_being_removed),
        RIG_TEST(a_finished_write_may_prove_short_or_garbage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
