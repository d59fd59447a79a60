/* Commits, clones, swaps and purges, and the block references that follow from them. */
#include "tests/unit/state_fixture.h"

#define FILE_MODE (S_IFREG | 0644)
#define SEALED ASH__STATUS__STATUS_SEALED

static uint64_t live_bytes(uint64_t id)
{
    Block block;

    return block_table_get(state_blocks(fixture.state), id, &block) ? block_live_bytes(&block) : 0;
}

static bool block_exists(uint64_t id)
{
    Block block;

    return block_table_get(state_blocks(fixture.state), id, &block);
}

static int resize(uint64_t ino, uint64_t keep_bytes, uint64_t size)
{
    return commit_data(ino,
                       MESSAGE(DataChange, data_change, .keep_bytes = keep_bytes, .size = size));
}

/* A block that compaction has filled. */
static uint64_t build_block(uint64_t length)
{
    uint64_t id = allocate_block() + 1;
    Ash__ReplicaChange *copied = MESSAGE(ReplicaChange, replica_change, .block = id, .node = 1);

    apply(OPERATION(BLOCK,
                    .block = MESSAGE(BlockOperation, block_operation, .halt = "",
                                     .build = MESSAGE(BuildBlock, build_block, .length = length))));
    apply(OPERATION(BLOCK, .block = MESSAGE(BlockOperation, block_operation, .halt = "",
                                            .n_replicas = 1, .replicas = &copied)));
    return id;
}

static void swap(StateExtent from, uint64_t to_block, uint64_t to_offset)
{
    Ash__Move *move =
        MESSAGE(Move, move, .ino = from.ino, .offset = from.offset, .length = from.length,
                .from_block = from.block, .from_offset = from.block_offset, .to_offset = to_offset);

    assert_int_equal(apply(OPERATION(SWAP, .swap = MESSAGE(Swap, swap, .to_block = to_block,
                                                           .n_moves = 1, .moves = &move))),
                     0);
}

/* A file of one-byte extents with holes between. */
static uint64_t make_comb(uint64_t block, size_t extents)
{
    uint64_t file = make(ROOT, "comb", FILE_MODE);

    for (size_t i = 0; i < extents; i++) {
        assert_int_equal(write_extent(file, 2 * i, 1, block, i), 0);
    }
    return file;
}

static void neighbours_merge_only_if_adjacent_in_file_and_block(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t block = allocate_block();

    assert_int_equal(write_extent(file, 0, 10, block, 0), 0);
    assert_int_equal(write_extent(file, 20, 10, block, 20), 0);
    assert_int_equal(write_extent(file, 30, 10, block, 50), 0);
    assert_int_equal(map_of(file, 0, UINT64_MAX)->n_extents, 3);
    assert_int_equal(write_extent(file, 10, 10, block, 10), 0);

    Ash__Map *map = map_of(file, 5, UINT64_MAX);
    assert_int_equal(map->n_extents, 2);
    assert_int_equal(map->extents[0]->block_offset, 5);
    assert_int_equal(map->extents[0]->length, 25);
    assert_int_equal(attr_of(file)->version, 4);
}

static void a_refused_commit_leaves_nothing(void **unused G_GNUC_UNUSED)
{
    uint64_t block = allocate_block();
    Ash__Extent *extents[] = {
        MESSAGE(Extent, extent, .length = 10, .block = block),
        MESSAGE(Extent, extent, .offset = 10, .length = 10, .block = block + 1),
    };
    Ash__DataChange *data =
        MESSAGE(DataChange, data_change, .n_extents = 2, .extents = extents, .size = 20);
    Ash__Create *create = MESSAGE(Create, create, .dir = ROOT, .name = text("f"), .type = S_IFREG);
    Ash__Commit *commit =
        MESSAGE(Commit, commit, .ino = fixture.next_ino, .create = create, .data = data);

    assert_int_equal(change(CHANGE(COMMIT, .commit = commit)), SEALED);
    assert_int_equal(resolve(ROOT, "f"), 0);
    assert_int_equal(live_bytes(block), 0);

    data->n_extents = 1;
    assert_int_equal(change(CHANGE(COMMIT, .commit = commit)), 0);
    assert_int_equal(list_dir(ROOT, "", 1)->maps[0]->extents[0]->block, block);
    commit->create = NULL;
    commit->attr = ATTR(.fields = FIELD(MODE), .mode = 0777);
    assert_int_equal(change(CHANGE(COMMIT, .commit = commit)), ASH__STATUS__STATUS_CONFLICT);
    assert_int_equal(attr_of(commit->ino)->mode, S_IFREG);
    data->n_extents = STATE_EXTENTS_PER_CHANGE_MAX + 1;
    assert_int_equal(change(CHANGE(COMMIT, .commit = commit)), E2BIG);
}

static void sizes_reach_the_largest_offset_and_never_wrap(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t copy = make(ROOT, "copy", FILE_MODE);
    uint64_t block = allocate_block();

    assert_int_equal(write_extent(file, INT64_MAX - 1, 2, block, 0), EFBIG);
    assert_int_equal(write_extent(file, UINT64_MAX, 2, block, 0), EFBIG);
    assert_int_equal(write_extent(file, 0, 2, block, UINT64_MAX), EINVAL);
    assert_int_equal(write_extent(file, 0, 0, block, 0), EINVAL);
    assert_int_equal(write_extent(ROOT, 0, 1, block, 0), EISDIR);
    assert_int_equal(write_extent(file, INT64_MAX - 1, 1, block, 0), 0);
    assert_int_equal(map_of(file, UINT64_MAX, UINT64_MAX)->n_extents, 0);
    assert_int_equal(clone_range(file, 0, copy, 1, UINT64_MAX), EFBIG);
    assert_int_equal(clone_range(file, 0, copy, 0, UINT64_MAX), 0);
    assert_int_equal(attr_of(copy)->size, INT64_MAX);
    assert_int_equal(attr_of(copy)->stored_bytes, 1);
    assert_int_equal(clone_range(file, 0, file, 5, 6), EINVAL);
}

static void
a_commit_names_only_its_own_blocks_within_their_sealed_length(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t block = allocate_block();

    assert_int_equal(write_extent(file, 0, 4096, block, 0), 0);
    seal_block(block);
    assert_int_equal(write_extent(file, 4096, 1, block, 4096), SEALED);
    /* This replaces the block's only reference, which must not delete it. */
    assert_int_equal(write_extent(file, 0, 4096, block, 0), 0);
    assert_int_equal(live_bytes(block), 4096);

    assert_int_equal(open_session(++fixture.client, "host"), 0);
    assert_int_equal(write_extent(file, 0, 1, block, 0), SEALED);
    assert_int_equal(resize(file, 0, 0), 0);
    assert_false(block_exists(block));
}

static void a_block_wants_the_highest_replication_of_its_files(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t copy = make(ROOT, "copy", FILE_MODE);
    uint64_t id = allocate_block();
    Block block;

    assert_int_equal(write_extent(file, 0, 10, id, 0), 0);
    assert_int_equal(clone_range(file, 0, copy, 0, 10), 0);
    assert_int_equal(set_attr(copy, ATTR(.fields = FIELD(REPLICATION), .replication = 5)), 0);
    block_table_get(state_blocks(fixture.state), id, &block);
    assert_int_equal(block_wanted(&block, 3), 5);
    assert_int_equal(resize(copy, 0, 0), 0);
    block_table_get(state_blocks(fixture.state), id, &block);
    assert_int_equal(block_wanted(&block, 3), 3);
}

static void a_swap_moves_only_what_is_unchanged_and_keeps_times(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t block = allocate_block();
    uint64_t packed = build_block(4096);
    const StateExtent planned = {file, 0, 30, block, 100};

    assert_int_equal(write_extent(file, 0, 30, block, 100), 0);
    assert_int_equal(write_extent(file, 10, 10, block, 200), 0);
    assert_int_equal(change(CHANGE(COMMIT, .time = MESSAGE(Time, time, .seconds = 5),
                                   .commit = MESSAGE(Commit, commit, .ino = file))),
                     0);
    swap(planned, packed, 4090);
    assert_int_equal(fixture.outcome->n_inodes, 0);
    swap(planned, packed, 0);
    assert_int_equal(fixture.outcome->n_inodes, 1);

    Ash__Map *map = map_of(file, 0, 30);
    assert_int_equal(map->extents[0]->block, packed);
    assert_int_equal(map->extents[1]->block, block);
    assert_int_equal(map->extents[2]->block_offset, 20);
    assert_int_equal(attr_of(file)->version, 2);
    assert_int_equal(attr_of(file)->ctime->seconds, 5);
}

static void a_huge_truncation_shows_at_once_and_is_finished_later(void **unused G_GNUC_UNUSED)
{
    const uint64_t left = 100;
    const uint64_t comb_bytes = 2 * (STATE_EXTENTS_PER_CHANGE_MAX + left);
    uint64_t block = allocate_block();
    uint64_t comb = make_comb(block, comb_bytes / 2);
    uint64_t other = make(ROOT, "other", FILE_MODE);

    assert_int_equal(write_extent(other, 0, 1, allocate_block(), 0), 0);
    assert_int_equal(resize(comb, 0, 0), 0);
    assert_int_equal(live_bytes(block), left);
    assert_int_equal(map_of(comb, 0, UINT64_MAX)->n_extents, 0);

    /* Growing by either way must not bring the old bytes back. */
    assert_int_equal(resize(comb, UINT64_MAX, comb_bytes - left), 0);
    assert_int_equal(map_of(comb, 0, UINT64_MAX)->n_extents, 0);
    assert_int_equal(clone_range(other, 0, comb, comb_bytes - left / 2, 1), 0);
    assert_int_equal(map_of(comb, 0, UINT64_MAX)->n_extents, 1);

    checkpoint();
    reopen();
    assert_true(state_has_tails(fixture.state));
    apply(OPERATION(PURGE, .purge = MESSAGE(Purge, purge, .n_inodes = 0)));
    assert_false(state_has_tails(fixture.state));
    assert_int_equal(live_bytes(block), 0);
    assert_int_equal(attr_of(comb)->stored_bytes, 1);
}

static void maps_clones_and_purges_of_a_huge_file_go_in_steps(void **unused G_GNUC_UNUSED)
{
    const uint64_t step_bytes = 2 * (uint64_t)STATE_EXTENTS_PER_CHANGE_MAX;
    uint64_t block = allocate_block();
    uint64_t comb = make_comb(block, STATE_EXTENTS_PER_CHANGE_MAX + 10);
    uint64_t copy = make(ROOT, "copy", FILE_MODE);
    StateOrphan orphan;

    seal_block(block);
    assert_int_equal(map_of(comb, 0, UINT64_MAX)->n_extents, 1024);
    assert_int_equal(map_of(comb, 0, UINT64_MAX)->length, 2048);
    assert_int_equal(list_dir(ROOT, "", 10)->n_maps, 0);
    assert_int_equal(clone_range(comb, 0, copy, 0, UINT64_MAX), 0);
    assert_int_equal(fixture.outcome->results[0]->value, step_bytes);
    assert_int_equal(attr_of(copy)->size, step_bytes);
    assert_int_equal(state_next_fragmented(fixture.state, comb), copy);
    assert_int_equal(resize(copy, 0, 0), 0);
    assert_int_equal(state_next_fragmented(fixture.state, comb), 0);

    assert_int_equal(unlink_name(ROOT, "comb"), 0);
    purge(comb);
    assert_int_equal(live_bytes(block), 10);
    assert_int_equal(try_stat(comb), ESTALE);
    assert_int_equal(state_orphans(fixture.state, NULL, &orphan, 1), 1);
    assert_true(orphan.purging);
    purge(comb);
    assert_false(block_exists(block));
    assert_int_equal(state_orphans(fixture.state, NULL, &orphan, 1), 0);
    assert_int_equal(state_next_fragmented(fixture.state, 0), 0);
}

/* The model says, for each byte of each file, where in which block it lies. */
#define MODEL_FILES 3
#define MODEL_BYTES 400
#define MODEL_STEPS 4000

typedef struct {
    uint64_t block; /* 0 in a hole. */
    uint64_t offset;
} Place;

typedef struct {
    uint64_t ino;
    uint32_t size;
    Place bytes[MODEL_BYTES];
} ModelFile;

typedef struct {
    GRand *random;
    ModelFile files[MODEL_FILES];
    Place next; /* The end of the open block. */
    uint64_t first_block;
    uint64_t last_block;
} Model;

static uint32_t below(Model *model, uint32_t limit)
{
    return g_rand_int_range(model->random, 0, (gint32)limit);
}

static void fill(ModelFile *file, uint64_t start, uint64_t end, Place place)
{
    for (uint64_t i = start; i < end; i++) {
        file->bytes[i] = place.block ? (Place){place.block, place.offset + i - start} : (Place){0};
    }
}

static void random_commit(Model *model, ModelFile *file)
{
    Ash__DataChange *data = MESSAGE(DataChange, data_change);
    uint64_t offset = below(model, MODEL_BYTES);

    data->keep_bytes = below(model, 8) ? file->size : below(model, MODEL_BYTES);
    data->size = below(model, 8) ? MODEL_BYTES : below(model, MODEL_BYTES);
    fill(file, data->keep_bytes, MODEL_BYTES, (Place){0});
    for (uint32_t count = below(model, 4); count > 0; count--) {
        Ash__Extent *extent = arena_message(fixture.arena, &ash__extent__descriptor);
        Place place = below(model, 5) ? model->next : (Place){0};

        extent->offset =
            offset < MODEL_BYTES && below(model, 2) ? offset : below(model, MODEL_BYTES);
        extent->length = 1 + below(model, MIN(40, MODEL_BYTES - extent->offset));
        extent->block = place.block;
        extent->block_offset = place.offset;
        arena_append(fixture.arena, data, extents, extent);
        offset = extent->offset + extent->length;
        model->next.offset += extent->length;
        fill(file, extent->offset, offset, place);
    }
    fill(file, data->size, MODEL_BYTES, (Place){0});
    file->size = data->size;
    assert_int_equal(commit_data(file->ino, data), 0);
}

static void random_clone(Model *model, ModelFile *to)
{
    ModelFile *from = &model->files[below(model, MODEL_FILES)];
    uint32_t source = below(model, MODEL_BYTES);
    uint32_t target = below(model, MODEL_BYTES);
    uint32_t asked = below(model, MODEL_BYTES - target);
    uint32_t length = source < from->size ? MIN(asked, from->size - source) : 0;
    bool overlaps = from == to && source < target + length && target < source + length;

    assert_int_equal(clone_range(from->ino, source, to->ino, target, asked), overlaps ? EINVAL : 0);
    if (!overlaps && length > 0) {
        assert_int_equal(fixture.outcome->results[0]->value, length);
        memcpy(&to->bytes[target], &from->bytes[source], length * sizeof(Place));
        to->size = MAX(to->size, target + length);
    }
}

/* The file changes between the plan and the swap. */
static void random_swap(Model *model, ModelFile *file)
{
    StateExtent plan;

    if (state_file_extents(fixture.state, file->ino,
                           &(StateExtent){.offset = below(model, MODEL_BYTES)}, &plan, 1) == 0) {
        return;
    }
    random_commit(model, file);
    model->last_block = build_block(4096);
    swap(plan, model->last_block, 7);
    for (uint64_t i = 0; i < plan.length; i++) {
        Place *place = &file->bytes[plan.offset + i];
        if (place->block == plan.block && place->offset == plan.block_offset + i) {
            *place = (Place){model->last_block, 7 + i};
        }
    }
}

static void check_file(const ModelFile *file)
{
    Ash__Map *map = map_of(file->ino, 0, UINT64_MAX);
    ModelFile seen = {0};
    uint64_t stored_bytes = 0;

    for (size_t i = 0; i < map->n_extents; i++) {
        const Ash__Extent *extent = map->extents[i];
        assert_in_range(extent->offset + extent->length, 1, file->size);
        if (extent->offset > 0) {
            Place before = seen.bytes[extent->offset - 1];
            assert_false(before.block == extent->block &&
                         before.offset + 1 == extent->block_offset);
        }
        fill(&seen, extent->offset, extent->offset + extent->length,
             (Place){extent->block, extent->block_offset});
        stored_bytes += extent->length;
    }
    assert_memory_equal(seen.bytes, file->bytes, sizeof seen.bytes);
    assert_int_equal(attr_of(file->ino)->size, file->size);
    assert_int_equal(attr_of(file->ino)->stored_bytes, stored_bytes);
}

static void check_block(const Model *model, uint64_t block)
{
    uint64_t expected = 0;
    uint64_t listed = 0;
    StateExtent extent;

    for (size_t i = 0; i < (size_t)MODEL_FILES * MODEL_BYTES; i++) {
        expected += model->files[i / MODEL_BYTES].bytes[i % MODEL_BYTES].block == block;
    }
    for (const StateExtent *after = NULL;
         state_block_extents(fixture.state, block, after, &extent, 1) == 1; after = &extent) {
        assert_int_equal(extent.block, block);
        listed += extent.length;
    }
    assert_int_equal(listed, expected);
    assert_int_equal(live_bytes(block), expected);
}

static void random_step(Model *model)
{
    ModelFile *file = &model->files[below(model, MODEL_FILES)];
    uint32_t choice = below(model, 100);

    if (choice < 60) {
        random_commit(model, file);
    } else if (choice < 88) {
        random_clone(model, file);
    } else if (choice < 92) {
        random_swap(model, file);
    } else if (choice < 96) {
        assert_int_equal(
            set_attr(file->ino, ATTR(.fields = FIELD(REPLICATION), .replication = below(model, 4))),
            0);
    } else if (choice < 99) {
        seal_block(model->next.block);
        model->last_block = allocate_block();
        model->next = (Place){model->last_block, 0};
    } else {
        checkpoint();
        reopen();
    }
}

/* ASHLAR_TEST_SEED replays a run. */
static void random_changes_match_a_model(void **unused G_GNUC_UNUSED)
{
    const char *given = g_getenv("ASHLAR_TEST_SEED");
    uint32_t seed = given ? (uint32_t)g_ascii_strtoull(given, NULL, 10) : g_random_int();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Model model = {.random = random};

    print_message("ASHLAR_TEST_SEED=%u\n", seed);
    model.first_block = model.last_block = model.next.block = allocate_block();
    for (int i = 0; i < MODEL_FILES; i++) {
        model.files[i].ino = make(ROOT, arena_printf(fixture.arena, "%d", i), FILE_MODE);
    }
    for (int step = 1; step <= MODEL_STEPS; step++) {
        arena_reset(fixture.arena);
        random_step(&model);
        for (int i = 0; i < MODEL_FILES; i++) {
            check_file(&model.files[i]);
        }
        for (uint64_t id = model.first_block; step % 50 == 0 && id <= model.last_block; id++) {
            check_block(&model, id);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(neighbours_merge_only_if_adjacent_in_file_and_block),
        STATE_TEST(a_refused_commit_leaves_nothing),
        STATE_TEST(sizes_reach_the_largest_offset_and_never_wrap),
        STATE_TEST(a_commit_names_only_its_own_blocks_within_their_sealed_length),
        STATE_TEST(a_block_wants_the_highest_replication_of_its_files),
        STATE_TEST(a_swap_moves_only_what_is_unchanged_and_keeps_times),
        STATE_TEST(a_huge_truncation_shows_at_once_and_is_finished_later),
        STATE_TEST(maps_clones_and_purges_of_a_huge_file_go_in_steps),
        STATE_TEST(random_changes_match_a_model),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
