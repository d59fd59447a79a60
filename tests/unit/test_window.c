#include "fuse-client/window.h"

#include <glib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define THREAD 4321

static int set_up(void **state)
{
    *state = window_new();
    return 0;
}

static int tear_down(void **state)
{
    window_free(*state);
    return 0;
}

static void recall_overtakes_only_requests_that_had_begun(void **state)
{
    assert_false(window_since(*state, WINDOW_INODE_RECALLED, 7, 0));
    window_note(*state, WINDOW_INODE_RECALLED, 7, 1000);
    window_note(*state, WINDOW_INODE_RECALLED, 7, 900);

    assert_true(window_since(*state, WINDOW_INODE_RECALLED, 7, 1000));
    assert_false(window_since(*state, WINDOW_INODE_RECALLED, 7, 1001));
    assert_false(window_since(*state, WINDOW_INODE_RECALLED, 8, 1000));
    assert_false(window_since(*state, WINDOW_INODE_MOVED, 7, 1000));
}

static void recalled_name_settles(void **state)
{
    uint64_t key = window_name_key(5, "f");

    window_note(*state, WINDOW_NAME_RECALLED, key, 100);
    assert_true(window_lately(*state, WINDOW_NAME_RECALLED, key, 100));
    assert_true(window_lately(*state, WINDOW_NAME_RECALLED, key, 100 + WINDOW_SETTLE_MS));
    assert_false(window_lately(*state, WINDOW_NAME_RECALLED, key, 101 + WINDOW_SETTLE_MS));
    assert_false(window_lately(*state, WINDOW_NAME_RECALLED, window_name_key(6, "f"), 100));
}

static void window_outlasts_the_last_overdue_name(void **state)
{
    uint64_t since_ms = 0;

    assert_false(window_is_open(*state, 1000, NULL));
    window_begin_overdue(*state, 1000);
    window_begin_overdue(*state, 1100);
    window_end_overdue(*state, 1200);
    assert_true(window_is_open(*state, 9000, &since_ms));
    assert_int_equal(since_ms, 1000);

    window_end_overdue(*state, 9000);
    assert_true(window_is_open(*state, 9000 + WINDOW_SETTLE_MS - 1, NULL));
    assert_false(window_is_open(*state, 9000 + WINDOW_SETTLE_MS, NULL));

    window_begin_overdue(*state, 20000);
    assert_true(window_is_open(*state, 20000, &since_ms));
    assert_int_equal(since_ms, 20000);
}

static void excuse_covers_one_system_call(void **state)
{
    assert_false(window_is_excused(*state, THREAD, false, 1000));
    window_excuse(*state, THREAD, 1000);
    assert_false(window_is_excused(*state, THREAD + 1, true, 1000));
    assert_true(window_is_excused(*state, THREAD, false, 1001));
    assert_true(window_is_excused(*state, THREAD, true, 1002));
    assert_false(window_is_excused(*state, THREAD, true, 1003));
}

static void unused_excuse_lapses(void **state)
{
    window_excuse(*state, THREAD, 1000);
    assert_false(window_is_excused(*state, THREAD, true, 60 * 60 * 1000));
}

static void thread_without_an_id_is_never_refused(void **state)
{
    assert_true(window_is_excused(*state, 0, true, 1000));
}

#define WINDOW_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WINDOW_TEST(recall_overtakes_only_requests_that_had_begun),
        WINDOW_TEST(recalled_name_settles),
        WINDOW_TEST(window_outlasts_the_last_overdue_name),
        WINDOW_TEST(excuse_covers_one_system_call),
        WINDOW_TEST(unused_excuse_lapses),
        WINDOW_TEST(thread_without_an_id_is_never_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
