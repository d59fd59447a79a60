#include "tests/unit/block_rig.h"

static void a_dead_node_is_replaced_and_its_return_is_trimmed(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaaa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 0, 10000, &ino);
    RigNode *victim = rig_holder(rig, id, 0);
    rig_kill(rig, victim);

    rig_run(rig, rig->settings.stale_after_ms);
    assert_int_equal(rig_status(rig)->under_replicated, 1);
    assert_int_equal(rig_status(rig)->missing, 0);
    rig_run(rig, rig->settings.dead_after_ms - rig->settings.stale_after_ms - BLOCK_TICK_MS);
    assert_int_equal(rig_copies(rig, id), 3);
    rig_run(rig, BLOCK_TICK_MS);
    assert_int_equal(rig_copies(rig, id), 4);
    assert_int_equal(rig_status(rig)->under_replicated, 0);
    assert_int_equal(rig_block(rig, id).replica_count, 3);

    rig_restart(rig, victim);
    assert_int_equal(rig_copies(rig, id), 3);
    rig_check_file(rig, ino, ino, 10000);
}

static void a_last_copy_does_not_wait(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaaa");
    uint64_t id = rig_store(rig, 0, 10, NULL);
    rig_kill(rig, rig_holder(rig, id, 0));
    rig_kill(rig, rig_holder(rig, id, 1));
    rig_run(rig, rig->settings.stale_after_ms);
    assert_int_equal(rig_copies(rig, id), 4);
}

static void a_missing_block_is_counted_and_keeps_its_locations(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    uint64_t id = rig_store(rig, 1, 10, NULL);
    RigNode *holder = rig_holder(rig, id, 0);
    rig_kill(rig, holder);
    rig_run(rig, rig->settings.dead_after_ms);
    assert_int_equal(rig_status(rig)->missing, 1);
    assert_ptr_equal(rig_holder(rig, id, 0), holder);
    rig_restart(rig, holder);
    assert_int_equal(rig_status(rig)->missing, 0);
}

static void the_most_endangered_go_first(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    for (size_t i = 0; i < 40; i++) {
        rig_store(rig, 0, 10, NULL);
    }
    uint64_t ino;
    uint64_t lone = rig_store(rig, 1, 10, &ino);
    rig_kill(rig, &rig->nodes[3 - rig_holder(rig, lone, 0)->id]);
    rig_set_replication(rig, ino, 3);
    rig_fail_over(rig);
    rig_add_nodes(rig, "a");
    rig->nodes[3].holds_copies = true;
    rig_run(rig, 2000);
    assert_int_equal(rig->nodes[3].copies_ordered, 0);

    RigNode *absent = &rig->nodes[3 - rig_holder(rig, lone, 0)->id];
    absent->capacity_bytes = 0;
    rig_restart(rig, absent);
    assert_int_equal(((Ash__Copy *)g_queue_peek_head(&rig->nodes[3].copies))->block, lone);
}

static void open_blocks_are_sealed_so_that_they_can_be_repaired(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t whole = rig_open_block(rig, 0);
    rig_write(rig, whole, rig_create(rig, 0), 0, 10);
    rig_kill(rig, &rig->nodes[1]);
    uint64_t degraded = rig_open_block(rig, 0);
    rig_write(rig, degraded, rig_create(rig, 0), 0, 10);
    assert_int_equal(rig_status(rig)->under_replicated, 1);

    rig_run(rig, 60000);
    assert_int_equal(rig_block(rig, whole).state, BLOCK_SEALED);
    assert_int_equal(rig_block(rig, degraded).state, BLOCK_OPEN);
    assert_int_equal(rig_status(rig)->under_replicated, 2);

    rig_restart(rig, &rig->nodes[1]);
    rig_run(rig, 30000);
    assert_int_equal(rig_copies(rig, degraded), 3);
    assert_int_equal(rig_status(rig)->under_replicated, 0);
}

static void a_second_rack_gets_a_replica_of_everything(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t ids[10];
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        ids[i] = rig_store(rig, 0, 10, NULL);
    }
    rig->nodes[1].capacity_bytes = rig->nodes[2].capacity_bytes = 2 * GIB;
    rig->nodes[3].capacity_bytes = 2 * GIB;
    rig_run(rig, 1000);
    rig_add_nodes(rig, "b");
    rig_run(rig, 60000);
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        assert_non_null(rig_replica(&rig->nodes[4], ids[i]));
        assert_int_equal(rig_copies(rig, ids[i]), 3);
    }
    assert_int_equal(rig->nodes[4].copies_ordered, G_N_ELEMENTS(ids));
}

static void failed_copies_are_retried_ever_more_slowly(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 1, 10, &ino);
    RigNode *target = &rig->nodes[3 - rig_holder(rig, id, 0)->id];
    target->copy_error = EIO;
    rig_set_replication(rig, ino, 2);
    rig_run(rig, 60000);
    assert_in_range(target->copies_ordered, 5, 8);

    target->copy_error = 0;
    target->holds_copies = true;
    unsigned before = target->copies_ordered;
    rig_run(rig, 150000);
    assert_int_equal(target->copies_ordered, before + 2);
    target->holds_copies = false;
    rig_settle(rig);
    assert_int_equal(rig_status(rig)->under_replicated, 0);
}

static void surplus_stays_if_a_keeper_is_lost_meanwhile(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 2, 10, &ino);
    rig->nodes[2].capacity_bytes *= 2;
    rig_run(rig, 1000);

    rig->holds_log = true;
    rig_heartbeat(rig, &rig->nodes[2], &(Ash__Heartbeat){.n_lost = 1, .lost = &id});
    rig_set_replication(rig, ino, 1);
    rig_settle(rig);
    g_tree_remove(rig->nodes[2].replicas, &id); /* Only now, so that it passes its reading back. */
    assert_int_equal(rig_copies(rig, id), 1);
    rig->holds_log = false;
    rig_run(rig, 10000);
    rig_check_file(rig, ino, ino, 10);
}

static void a_good_replica_is_not_trimmed_in_favour_of_a_rotten_one(void **state)
{
    Rig *rig = *state;
    uint64_t ids[50];
    rig_add_nodes(rig, "aa");
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        uint64_t ino;
        ids[i] = rig_store(rig, 2, 10, &ino);
        rig_replica(&rig->nodes[1 + i % 2], ids[i])->bad_chunk = 0;
        rig_set_replication(rig, ino, 1);
    }
    rig_settle(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        assert_int_equal(rig_copies(rig, ids[i]), 1);
        assert_int_equal(rig_replica(rig_holder(rig, ids[i], 0), ids[i])->bad_chunk, UINT64_MAX);
    }
}

static void a_trim_waits_for_a_busy_node_to_read_back(void **state)
{
    Rig *rig = *state;
    uint64_t inos[50];
    rig_add_nodes(rig, "aa");
    for (size_t i = 0; i < G_N_ELEMENTS(inos); i++) {
        rig_store(rig, 2, 10, &inos[i]);
    }
    rig->nodes[2].capacity_bytes *= 2;
    rig_run(rig, 1000);

    rig->nodes[2].silent = true;
    for (size_t i = 0; i < G_N_ELEMENTS(inos); i++) {
        rig_set_replication(rig, inos[i], 1);
    }
    rig_settle(rig);
    assert_int_equal(g_tree_nnodes(rig->nodes[1].replicas), G_N_ELEMENTS(inos));
    rig->nodes[2].silent = false;
    rig_settle(rig);
    assert_int_equal(g_tree_nnodes(rig->nodes[1].replicas), 0);
}

static void a_suspicion_is_checked_before_it_is_acted_on(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    uint64_t id = rig_store(rig, 0, 3 * CHUNK_BYTES, NULL);
    RigNode *node = rig_holder(rig, id, 0);
    Ash__BadReplica suspicion = {.block = id, .node = node->id};
    uint64_t index = rig->index;

    block_manager_suspect(rig->manager, &(Ash__BadReplica){.block = id, .node = 99}, rig->now_ms);
    block_manager_suspect(rig->manager, &suspicion, rig->now_ms);
    rig_settle(rig);
    assert_int_equal(rig->index, index);

    rig_replica(node, id)->bad_chunk = CHUNK_BYTES;
    block_manager_suspect(rig->manager, &suspicion, rig->now_ms);
    rig_settle(rig);
    assert_int_equal(rig_copies(rig, id), 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(rig_replica(rig_holder(rig, id, i), id)->bad_chunk, UINT64_MAX);
    }
}

static void a_verdict_that_never_comes_is_asked_for_again(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_store(rig, 0, 10, NULL);
    RigNode *node = &rig->nodes[1];
    rig_replica(node, id)->bad_chunk = 0;

    node->silent = true;
    block_manager_suspect(rig->manager, &(Ash__BadReplica){.block = id, .node = 1}, rig->now_ms);
    rig_settle(rig);
    assert_non_null(g_queue_pop_head(&node->inbox));
    node->silent = false;
    rig_run(rig, rig->settings.io_timeout_ms + BLOCK_TICK_MS);
    assert_int_equal(rig_replica(node, id)->bad_chunk, UINT64_MAX);
}

static const Ash__BlockHealth *verify(Rig *rig, uint64_t id, uint64_t wait_ms)
{
    Ash__BlockHealthRequest request = {.n_blocks = 1, .blocks = &id, .verify = true};
    block_manager_block_health(rig->manager, rig_request(rig, 1000, ASH__OP__OP_BLOCK_HEALTH),
                               &request, rig->now_ms);
    rig_settle(rig);
    assert_int_equal(rig->status, wait_ms > 0 ? RIG_NO_REPLY : 0);
    rig_run(rig, wait_ms);
    assert_int_equal(rig->status, 0);
    return ((Ash__BlockHealthReply *)rig->reply)->blocks[0];
}

static void replicas_that_are_all_damaged_are_kept_and_offered(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    uint64_t ino;
    uint64_t id = rig_store(rig, 0, 3 * CHUNK_BYTES, &ino);
    for (size_t i = 0; i < 3; i++) {
        rig_replica(rig_holder(rig, id, i), id)->bad_chunk = 0;
    }
    const Ash__BlockHealth *health = verify(rig, id, 0);
    assert_int_equal(health->corrupt, 3);
    assert_int_equal(health->live, 0);
    rig_run(rig, 60000);
    assert_int_equal(rig_status(rig)->missing, 1);
    assert_int_equal(rig_copies(rig, id), 3);

    Ash__Reply reply = ASH__REPLY__INIT;
    rig_map(rig, ino, &reply);
    block_manager_locate(rig->manager, &rig_stranger, rig->arena, &reply, rig->now_ms);
    assert_int_equal(reply.locations[0]->n_nodes, 3);

    /* Once each chunk is right somewhere, a whole replica can be pieced together. */
    rig_replica(rig_holder(rig, id, 0), id)->bad_chunk = CHUNK_BYTES;
    rig_run(rig, 70000);
    assert_int_equal(verify(rig, id, 0)->live, 3);
    assert_int_equal(rig_copies(rig, id), 3);
    rig_check_file(rig, ino, ino, 3 * CHUNK_BYTES);
}

static void verification_does_not_wait_for_ever(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_store(rig, 0, 10, NULL);
    assert_int_equal(verify(rig, id + 1, 0)->wanted, 0);
    rig->nodes[1].silent = true;
    assert_int_equal(verify(rig, id, rig->settings.io_timeout_ms)->unverified, 1);
}

/* Nodes crash, are wiped and return while leaders change, never more than one node at a time. */
static void random_faults_lose_nothing(void **state)
{
    Rig *rig = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(20);
    enum {
        FILES = 60
    };
    uint64_t inos[FILES];
    uint64_t ids[FILES];

    rig->settings.dead_after_ms = 15000;
    rig_add_nodes(rig, "aabbc");
    rig_fail_over(rig);
    for (size_t i = 0; i < FILES; i++) {
        ids[i] = rig_store(rig, 0, 5000, &inos[i]);
        RigNode *victim = &rig->nodes[g_rand_int_range(random, 1, 6)];
        RigNode *slow = &rig->nodes[g_rand_int_range(random, 1, 6)];
        slow->holds_copies = true;
        rig_kill(rig, victim);
        rig_run(rig, (uint64_t)g_rand_int_range(random, 0, 25000));
        if (g_rand_boolean(random)) {
            rig_fail_over(rig);
        }
        if (g_rand_boolean(random)) {
            g_tree_remove_all(victim->replicas);
        }
        rig_restart(rig, victim);
        slow->holds_copies = false;
        rig_run(rig, 2000);
    }
    rig_run(rig, 30000);
    assert_int_equal(rig_status(rig)->under_replicated, 0);
    for (size_t i = 0; i < FILES; i++) {
        rig_check_file(rig, inos[i], inos[i], 5000);
        assert_int_equal(rig_copies(rig, ids[i]), 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_dead_node_is_replaced_and_its_return_is_trimmed),
        RIG_TEST(a_last_copy_does_not_wait),
        RIG_TEST(a_missing_block_is_counted_and_keeps_its_locations),
        RIG_TEST(the_most_endangered_go_first),
        RIG_TEST(open_blocks_are_sealed_so_that_they_can_be_repaired),
        RIG_TEST(a_second_rack_gets_a_replica_of_everything),
        RIG_TEST(failed_copies_are_retried_ever_more_slowly),
        RIG_TEST(surplus_stays_if_a_keeper_is_lost_meanwhile),
        RIG_TEST(a_good_replica_is_not_trimmed_in_favour_of_a_rotten_one),
        RIG_TEST(a_trim_waits_for_a_busy_node_to_read_back),
        RIG_TEST(a_suspicion_is_checked_before_it_is_acted_on),
        RIG_TEST(a_verdict_that_never_comes_is_asked_for_again),
        RIG_TEST(replicas_that_are_all_damaged_are_kept_and_offered),
        RIG_TEST(verification_does_not_wait_for_ever),
        RIG_TEST(random_faults_lose_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
