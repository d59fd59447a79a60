#include "tests/unit/block_rig.h"

#define PACKS 4
#define FILES_PER_PACK 100
#define FILES (PACKS * FILES_PER_PACK)
#define FILE_BYTES 5000
#define FILE_CHUNK_BYTES (2 * CHUNK_BYTES)
#define PACK_BYTES (FILES_PER_PACK * FILE_CHUNK_BYTES)
#define UNASKED_MS 60000

/* Writes the packs, and deletes all but one file in ten. */
static void write_packs(Rig *rig, uint64_t inos[FILES])
{
    for (size_t pack = 0; pack < PACKS; pack++) {
        uint64_t id = rig_open_block(rig, 0);
        for (size_t i = pack * FILES_PER_PACK; i < (pack + 1) * FILES_PER_PACK; i++) {
            inos[i] = rig_create(rig, 0);
            rig_write(rig, id, inos[i], 0, FILE_BYTES);
        }
        rig_seal(rig, id);
    }
    for (size_t i = 0; i < FILES; i++) {
        if (i % 10 != 0) {
            rig_delete(rig, inos[i]);
        }
    }
}

/* One file in ten is left, intact, and takes all the space that is in use. */
static void assert_compacted(Rig *rig, const uint64_t inos[FILES])
{
    for (size_t i = 0; i < FILES; i += 10) {
        rig_check_file(rig, inos[i], inos[i], FILE_BYTES);
    }
    for (uint32_t id = 1; id <= rig->node_count; id++) {
        assert_int_equal(rig_used_bytes(&rig->nodes[id]), PACKS * PACK_BYTES / 10);
    }
    assert_int_equal(rig_status(rig)->under_replicated, 0);
}

static bool compact(Rig *rig)
{
    block_manager_compact(rig->manager, rig_request(rig, 1000, ASH__OP__OP_COMPACT), rig->now_ms);
    rig_settle(rig);
    while (rig->status == RIG_NO_REPLY) {
        rig_run(rig, BLOCK_TICK_MS);
    }
    assert_int_equal(rig->status, 0);
    return ((Ash__CompactReply *)rig->reply)->busy;
}

static const Ash__Extent *first_extent(Rig *rig, uint64_t ino)
{
    return rig_map(rig, ino, NULL)->extents[0];
}

static void mostly_dead_blocks_become_one_unasked(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    rig_run(rig, UNASKED_MS);
    assert_compacted(rig, inos);
    assert_int_equal(rig_status(rig)->blocks, 1);
    assert_int_equal(first_extent(rig, inos[10])->block_offset, FILE_CHUNK_BYTES);

    uint64_t index = rig->index;
    rig_run(rig, UNASKED_MS);
    assert_int_equal(rig->index, index);
    assert_int_equal(block_table_next_to_review(state_blocks(rig->state), 0), 0);
}

static void padding_and_open_blocks_are_left_alone(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t tiny = rig_open_block(rig, 0);
    uint64_t open = rig_open_block(rig, 0);
    uint64_t ino = rig_create(rig, 0);
    for (size_t i = 0; i < 100; i++) {
        rig_write(rig, tiny, rig_create(rig, 0), 0, 1);
        rig_write(rig, open, ino, i * 10, 10);
    }
    rig_seal(rig, tiny);
    assert_false(compact(rig));
    assert_int_equal(rig->nodes[1].copies_ordered, 0);
}

static void shared_extents_stay_shared(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    uint64_t clones[20];
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    for (size_t i = 0; i < 10 * G_N_ELEMENTS(clones); i++) {
        clones[i / 10] = rig_clone(rig, inos[0]);
    }
    assert_true(compact(rig));
    assert_false(compact(rig));
    assert_compacted(rig, inos);
    for (size_t i = 0; i < G_N_ELEMENTS(clones); i++) {
        rig_check_file(rig, clones[i], inos[0], FILE_BYTES);
    }
}

static void tiny_appends_are_joined_and_files_keep_their_own_chunks(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t inos[] = {rig_create(rig, 0), rig_create(rig, 0)};
    uint64_t id = rig_open_block(rig, 0);
    for (size_t i = 0; i < 200; i++) {
        rig_write(rig, id, inos[i % 2], i / 2 * 50, 50);
    }
    rig_seal(rig, id);
    rig_run(rig, UNASKED_MS);

    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(rig_map(rig, inos[i], NULL)->n_extents, 1);
        assert_int_equal(first_extent(rig, inos[i])->block_offset, i * 2 * CHUNK_BYTES);
        rig_check_file(rig, inos[i], inos[i], 5000);
    }
    assert_int_equal(rig_used_bytes(&rig->nodes[1]), 4 * CHUNK_BYTES);
}

static void a_file_edited_at_random_keeps_a_bounded_map(void **state)
{
    Rig *rig = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    rig_add_nodes(rig, "aaa");
    uint64_t ino = rig_create(rig, 0);
    for (uint64_t offset = 0; offset < 3 * MIB; offset += MIB) {
        uint64_t id = rig_open_block(rig, 0);
        rig_write(rig, id, ino, offset, MIB);
        rig_seal(rig, id);
    }
    for (size_t round = 0; round < 10; round++) {
        uint64_t id = rig_open_block(rig, 0);
        for (size_t i = 0; i < 100; i++) {
            /* Some edits land between a copy and its swap. */
            rig->nodes[1].holds_copies = i % 20 < 10;
            rig_write(rig, id, ino, (uint64_t)g_rand_int_range(random, 0, 3 * MIB - 3000), 3000);
            rig_run(rig, 300);
        }
        rig_seal(rig, id);
        assert_in_range(rig_map(rig, ino, NULL)->n_extents, 1, 600);
        rig_check_file(rig, ino, ino, 3 * MIB);
    }
    rig_run(rig, UNASKED_MS);
    assert_in_range(rig_map(rig, ino, NULL)->n_extents, 1, 64);
    assert_in_range(rig_used_bytes(&rig->nodes[1]), 3 * MIB, 6 * MIB);
    rig_check_file(rig, ino, ino, 3 * MIB);
}

static void nothing_is_swapped_until_every_replica_exists(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    uint64_t old = first_extent(rig, inos[0])->block;
    rig->nodes[3].holds_copies = true;
    assert_true(compact(rig));
    assert_int_equal(first_extent(rig, inos[0])->block, old);

    /* The new leader knows nothing of the copy that now ends. */
    rig_fail_over(rig);
    rig->nodes[3].holds_copies = false;
    rig_settle(rig);
    for (uint32_t id = 1; id <= 3; id++) {
        assert_int_equal(rig_used_bytes(&rig->nodes[id]), PACKS * PACK_BYTES);
    }
    rig_run(rig, UNASKED_MS);
    assert_compacted(rig, inos);
}

static void a_failed_copy_leaks_nothing_and_is_tried_again(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    rig->nodes[2].copy_error = EIO;
    rig_run(rig, UNASKED_MS);
    assert_in_range(rig->nodes[2].copies_ordered, 1, 3);
    assert_int_equal(rig_used_bytes(&rig->nodes[1]), PACKS * PACK_BYTES);

    rig->nodes[2].copy_error = 0;
    rig_run(rig, UNASKED_MS);
    assert_compacted(rig, inos);
}

static void a_ruined_block_does_not_stall_the_others(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    uint64_t ruined = first_extent(rig, inos[0])->block;
    for (uint32_t id = 1; id <= 3; id++) {
        rig_replica(&rig->nodes[id], ruined)->bad_chunk = 0;
    }
    rig_run(rig, UNASKED_MS);
    assert_int_equal(rig_copies(rig, ruined), 3);
    assert_int_equal(rig_status(rig)->blocks, 2);
}

static void a_full_cluster_compacts_in_its_reserve(void **state)
{
    Rig *rig = *state;
    uint64_t inos[FILES];
    Ash__Allocation *placement;
    rig_add_nodes(rig, "aaa");
    write_packs(rig, inos);
    for (uint32_t id = 1; id <= 3; id++) {
        rig->nodes[id].reserve_bytes = PACK_BYTES / 8;
        rig->nodes[id].capacity_bytes = PACKS * PACK_BYTES + PACK_BYTES / 8;
    }
    rig_run(rig, 1000);
    assert_int_equal(rig_place(rig, &rig_stranger, (Ash__Allocate){0}, &placement), NO_NODES);
    rig_settle(rig);
    assert_int_equal(rig_place(rig, &rig_stranger, (Ash__Allocate){0}, &placement), 0);
    rig_run(rig, UNASKED_MS);
    assert_compacted(rig, inos);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(mostly_dead_blocks_become_one_unasked),
        RIG_TEST(padding_and_open_blocks_are_left_alone),
        RIG_TEST(shared_extents_stay_shared),
        RIG_TEST(tiny_appends_are_joined_and_files_keep_their_own_chunks),
        RIG_TEST(a_file_edited_at_random_keeps_a_bounded_map),
        RIG_TEST(nothing_is_swapped_until_every_replica_exists),
        RIG_TEST(a_failed_copy_leaks_nothing_and_is_tried_again),
        RIG_TEST(a_ruined_block_does_not_stall_the_others),
        RIG_TEST(a_full_cluster_compacts_in_its_reserve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
