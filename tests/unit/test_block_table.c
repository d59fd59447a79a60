#include "tests/unit/block_rig.h"

#define SEALED (-ASH__STATUS__STATUS_SEALED)

static const BlockOwner writer = {RIG_CLIENT, "writer"};

static void only_the_owner_commits_and_only_within_bounds(void **state)
{
    Rig *rig = *state;
    BlockTable *table = state_blocks(rig->state);
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_open_block(rig, 0);

    assert_int_equal(block_table_check_commit(table, &writer, id, 0, MIB), 0);
    assert_int_equal(block_table_check_commit(table, &writer, id, 1, MIB), -EINVAL);
    assert_int_equal(block_table_check_commit(table, &writer, id, UINT64_MAX, 2), -EINVAL);
    assert_int_equal(block_table_check_commit(table, &writer, id, 0, 0), -EINVAL);
    assert_int_equal(block_table_check_commit(table, &(BlockOwner){8, "writer"}, id, 0, 1), SEALED);
    assert_int_equal(block_table_check_commit(table, &(BlockOwner){RIG_CLIENT, "other"}, id, 0, 1),
                     SEALED);
    assert_false(block_table_check_swap(table, id, 0, 1));

    rig_write(rig, id, rig_create(rig, 0), 0, 5000);
    block_table_seal(table, RIG_CLIENT + 1, id);
    assert_int_equal(rig_block(rig, id).state, BLOCK_OPEN);
    rig_seal(rig, id);
    assert_int_equal(block_table_check_commit(table, &writer, id, 0, 8192), 0);
    assert_int_equal(block_table_check_commit(table, &writer, id, 8192, 1), SEALED);
}

static void a_bad_allocation_is_refused(void **state)
{
    Rig *rig = *state;
    BlockTable *table = state_blocks(rig->state);
    rig_add_nodes(rig, "aa");
    Ash__Allocation cases[] = {
        {.limit_bytes = 0, .n_nodes = 1, .nodes = (uint32_t[]){1}},
        {.limit_bytes = 100, .n_nodes = 1, .nodes = (uint32_t[]){1}},
        {.limit_bytes = 2 * GIB, .n_nodes = 1, .nodes = (uint32_t[]){1}},
        {.limit_bytes = MIB},
        {.limit_bytes = MIB, .n_nodes = 1, .nodes = (uint32_t[]){3}},
        {.limit_bytes = MIB, .n_nodes = 2, .nodes = (uint32_t[]){1, 1}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_int_equal(block_table_allocate(table, &writer, &cases[i]), -EINVAL);
    }
    assert_int_equal(block_table_next(table, 0), 0);
}

static void a_block_goes_once_it_is_sealed_and_unreferenced(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_open_block(rig, 0);
    assert_int_equal(rig_status(rig)->blocks, 0);

    uint64_t ino = rig_create(rig, 0);
    rig_write(rig, id, ino, 0, 100);
    assert_int_equal(rig_status(rig)->blocks, 1);
    rig_delete(rig, ino);
    rig_settle(rig);
    assert_int_equal(rig_copies(rig, id), 3);

    rig_seal(rig, id);
    rig_settle(rig);
    assert_false(rig_exists(rig, id));
    assert_int_equal(rig_copies(rig, id), 0);
    assert_int_equal(rig_status(rig)->blocks, 0);
    assert_int_equal(rig_status(rig)->datanodes[0]->replicas, 0);
}

static void replication_is_the_highest_among_the_files(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_open_block(rig, 0);
    const uint32_t replications[] = {5, 0, 2};
    const uint32_t wanted[] = {5, 3, 2};
    uint64_t inos[3];

    for (size_t i = 0; i < 3; i++) {
        inos[i] = rig_create(rig, replications[i]);
        rig_write(rig, id, inos[i], 0, 10);
    }
    for (size_t i = 0; i < 3; i++) {
        Block block = rig_block(rig, id);
        assert_int_equal(block_wanted(&block, 3), wanted[i]);
        rig_delete(rig, inos[i]);
    }
}

static void issued_ids_are_remembered_across_leaderships(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t first = rig_open_block(rig, 0);
    rig_seal(rig, first);
    rig_fail_over(rig);
    uint64_t second = rig_open_block(rig, 0);

    BlockTable *table = state_blocks(rig->state);
    assert_int_not_equal(first >> 32, second >> 32);
    assert_true(block_table_issued(table, first));
    assert_true(block_table_issued(table, second));
    assert_false(block_table_issued(table, first + 1));
    assert_false(block_table_issued(table, first - 1));
    assert_false(block_table_issued(table, 1));
}

static void entries_between_two_epochs_were_never_reached(void **state)
{
    Rig *rig = *state;
    BlockTable *table = state_blocks(rig->state);
    rig_add_nodes(rig, "a");
    Ash__Position seen = {.epoch = block_table_epoch(table), .index = block_table_index(table)};

    /* A leader's barrier comes before its Leadership operation. */
    block_table_begin(table, seen.index + 2);
    block_table_start_epoch(table, seen.epoch + 1);
    block_table_finish(table);
    assert_true(block_table_has_reached(table, &seen));
    seen.index++;
    assert_false(block_table_has_reached(table, &seen));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_the_owner_commits_and_only_within_bounds),
        RIG_TEST(a_bad_allocation_is_refused),
        RIG_TEST(a_block_goes_once_it_is_sealed_and_unreferenced),
        RIG_TEST(replication_is_the_highest_among_the_files),
        RIG_TEST(issued_ids_are_remembered_across_leaderships),
        RIG_TEST(entries_between_two_epochs_were_never_reached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
