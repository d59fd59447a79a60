#include "client/io/plan.h"
#include "common/units.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define BLOCK (128 * MIB)

static void a_piece_needs_room_and_a_cut_needs_an_empty_block(void **state G_GNUC_UNUSED)
{
    BlockView block = {.room_end = BLOCK, .sent_bytes = BLOCK - MIB};
    LaneView lane = {.head_bytes = MIB};

    assert_true(plan_head_fits(&lane, &block));
    assert_false(plan_head_fits(&lane, NULL));
    block.sent_bytes += 4 * KIB;
    assert_false(plan_head_fits(&lane, &block));
    assert_true(plan_finishes(&lane, &block, 0));

    lane.head_cuts = true;
    block.sent_bytes = MIB;
    assert_false(plan_head_fits(&lane, &block));
    block.sent_bytes = 0;
    assert_true(plan_head_fits(&lane, &block));
}

static void room_that_shrank_below_what_was_sent_is_none(void **state G_GNUC_UNUSED)
{
    const BlockView block = {.room_end = MIB, .sent_bytes = 2 * MIB};

    assert_int_equal(plan_room(&block), 0);
    assert_true(plan_finishes(&(LaneView){0}, &block, 0));
}

static void small_pieces_wait_to_share_the_next_sync(void **state G_GNUC_UNUSED)
{
    BlockView block = {.room_end = BLOCK};
    LaneView lane = {.is_pack = true, .head_bytes = 4 * KIB, .queued_bytes = 8 * KIB};

    assert_false(plan_sends(&lane, &block));
    lane.queued_wanted = 1;
    assert_true(plan_sends(&lane, &block));
    block.awaited = true;
    assert_false(plan_sends(&lane, &block));
    lane.queued_bytes = PLAN_FLOW_BYTES;
    assert_true(plan_sends(&lane, &block));
}

static void a_stream_sends_behind_its_sync(void **state G_GNUC_UNUSED)
{
    const BlockView block = {.room_end = BLOCK, .awaited = true};

    assert_true(plan_sends(&(LaneView){.head_bytes = 4 * KIB}, &block));
    assert_false(plan_sends(&(LaneView){0}, &block));
}

static void one_sync_is_outstanding_at_a_time(void **state G_GNUC_UNUSED)
{
    assert_true(plan_syncs(&(BlockView){.wanted_bytes = MIB}));
    assert_true(plan_syncs(&(BlockView){.doubted = true}));
    assert_false(plan_syncs(&(BlockView){.wanted_bytes = MIB, .awaited = true}));
    assert_false(plan_syncs(&(BlockView){.wanted_bytes = MIB, .synced_bytes = MIB}));
}

static void an_idle_or_degraded_pack_ends(void **state G_GNUC_UNUSED)
{
    BlockView block = {.room_end = BLOCK, .opened_ms = 1000};
    const LaneView lane = {.is_pack = true, .used_ms = 5000};

    assert_false(plan_finishes(&lane, &block, 5000 + PLAN_PACK_IDLE_MS - 1));
    assert_true(plan_finishes(&lane, &block, 5000 + PLAN_PACK_IDLE_MS));
    block.degraded = true;
    assert_false(plan_finishes(&lane, &block, 1000 + PLAN_DEGRADED_MS - 1));
    assert_true(plan_finishes(&lane, &block, 1000 + PLAN_DEGRADED_MS));
}

static void a_closed_stream_ends_after_its_last_piece(void **state G_GNUC_UNUSED)
{
    const BlockView block = {.room_end = BLOCK};

    assert_false(plan_finishes(&(LaneView){.closed = true, .head_bytes = MIB}, &block, 0));
    assert_true(plan_finishes(&(LaneView){.closed = true}, &block, 0));
}

static void only_a_growing_stream_with_space_opens_ahead(void **state G_GNUC_UNUSED)
{
    const BlockView nearly_full = {.room_end = BLOCK, .sent_bytes = 120 * MIB};
    const BlockView half_full = {.room_end = BLOCK, .sent_bytes = 64 * MIB};
    const BlockView cramped = {.room_end = 64 * MIB, .sent_bytes = 60 * MIB};

    assert_true(plan_opens_ahead(&(LaneView){0}, &nearly_full, BLOCK));
    assert_false(plan_opens_ahead(&(LaneView){0}, &half_full, BLOCK));
    assert_false(plan_opens_ahead(&(LaneView){0}, &cramped, BLOCK));
    assert_false(plan_opens_ahead(&(LaneView){.closed = true}, &nearly_full, BLOCK));
    assert_false(plan_opens_ahead(&(LaneView){.is_pack = true}, &nearly_full, BLOCK));
}

static void demand_counts_what_is_buffered_up_to_one_block(void **state G_GNUC_UNUSED)
{
    const LaneView lane = {.queued_bytes = 2 * MIB};

    assert_int_equal(plan_demand(&lane, MIB, 1, BLOCK), 3 * MIB + 4 * KIB);
    assert_int_equal(plan_demand(&lane, MIB, 1, MIB), MIB);
    assert_int_equal(plan_demand(&lane, 0, UINT64_MAX, BLOCK), BLOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_piece_needs_room_and_a_cut_needs_an_empty_block),
        cmocka_unit_test(room_that_shrank_below_what_was_sent_is_none),
        cmocka_unit_test(small_pieces_wait_to_share_the_next_sync),
        cmocka_unit_test(a_stream_sends_behind_its_sync),
        cmocka_unit_test(one_sync_is_outstanding_at_a_time),
        cmocka_unit_test(an_idle_or_degraded_pack_ends),
        cmocka_unit_test(a_closed_stream_ends_after_its_last_piece),
        cmocka_unit_test(only_a_growing_stream_with_space_opens_ahead),
        cmocka_unit_test(demand_counts_what_is_buffered_up_to_one_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
