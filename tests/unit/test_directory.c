#include "client/directory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define UNKNOWN UINT64_MAX

static int setup(void **state)
{
    *state = directory_new();
    return 0;
}

static int teardown(void **state)
{
    directory_free(*state);
    return 0;
}

static uint64_t find(const Directory *directory, const char *name)
{
    uint64_t ino = 0;

    return directory_find(directory, name, &ino) ? ino : UNKNOWN;
}

/* The inode after a name, 0 at the end, or UNKNOWN. */
static uint64_t next(const Directory *directory, const char *after)
{
    const char *name = NULL;
    uint64_t ino = 0;

    return directory_next(directory, after, &name, &ino) == DIRECTORY_UNKNOWN ? UNKNOWN : ino;
}

static void only_a_listing_shows_that_other_names_are_absent(void **state)
{
    directory_learn(*state, "b", 2);
    directory_learn(*state, "x", 0);
    assert_int_equal(find(*state, "a"), UNKNOWN);
    assert_int_equal(find(*state, "x"), 0);
    assert_int_equal(next(*state, ""), UNKNOWN);

    directory_begin_page(*state, "", "c");
    directory_learn(*state, "c", 3);
    assert_int_equal(find(*state, "a"), 0);
    assert_int_equal(find(*state, "b"), 0);
    assert_int_equal(find(*state, "d"), UNKNOWN);
    assert_int_equal(next(*state, ""), 3);
    assert_int_equal(next(*state, "c"), UNKNOWN);
    assert_string_equal(directory_known_up_to(*state), "c");

    directory_begin_page(*state, "c", NULL);
    assert_int_equal(next(*state, "c"), 0);
    assert_int_equal(find(*state, "a"), 0);
    assert_null(directory_known_up_to(*state));
}

static void a_page_that_leaves_a_gap_starts_a_new_range(void **state)
{
    directory_begin_page(*state, "", "c");
    directory_begin_page(*state, "m", NULL);
    assert_int_equal(find(*state, "f"), UNKNOWN);
    assert_int_equal(find(*state, "n"), 0);
    assert_string_equal(directory_known_up_to(*state), "");
}

static void a_recalled_name_is_a_gap_in_the_listing(void **state)
{
    directory_begin_page(*state, "", NULL);
    directory_learn(*state, "a", 1);
    directory_learn(*state, "c", 3);
    directory_forget(*state, "b");
    assert_int_equal(find(*state, "b"), UNKNOWN);
    assert_int_equal(next(*state, "a"), UNKNOWN);

    directory_learn(*state, "b", 0);
    assert_int_equal(next(*state, "a"), 3);
}

static void a_local_name_outlives_everything_until_it_is_committed(void **state)
{
    directory_begin_local(*state, "new", 7);
    directory_learn(*state, "new", 0);
    directory_forget(*state, "new");
    directory_forget_all(*state);
    directory_begin_page(*state, "", NULL);
    assert_int_equal(find(*state, "new"), 7);

    directory_begin_local(*state, "new", 0);
    directory_end_local(*state, "new");
    assert_int_equal(find(*state, "new"), 0);
    assert_true(directory_has_local(*state));

    directory_end_local(*state, "new");
    assert_int_equal(find(*state, "new"), UNKNOWN);
    assert_false(directory_has_local(*state));
}

static void a_huge_directory_stays_bounded_and_never_denies_a_name(void **state)
{
    directory_begin_page(*state, "", NULL);
    for (uint64_t i = 1; i <= DIRECTORY_MAX_ENTRIES + 10; i++) {
        g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, i);
        directory_learn(*state, name, i);
    }
    assert_true(directory_count(*state) <= DIRECTORY_MAX_ENTRIES);
    for (uint64_t i = 1; i <= DIRECTORY_MAX_ENTRIES + 10; i++) {
        g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, i);
        assert_int_equal(find(*state, name), i <= DIRECTORY_MAX_ENTRIES ? UNKNOWN : i);
    }

    assert_int_equal(find(*state, "new"), 0);
    directory_forget(*state, "new");
    assert_int_equal(find(*state, "new"), UNKNOWN);
    assert_int_equal(find(*state, "other"), 0);
    directory_forget_all(*state);
    assert_int_equal(find(*state, "other"), UNKNOWN);
}

static void a_huge_directory_that_was_never_known_whole_denies_nothing(void **state)
{
    directory_begin_page(*state, "0", NULL);
    for (uint64_t i = 1; i <= DIRECTORY_MAX_ENTRIES + 10; i++) {
        g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, i);
        directory_learn(*state, name, i);
    }
    assert_int_equal(find(*state, "+"), UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_a_listing_shows_that_other_names_are_absent, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_page_that_leaves_a_gap_starts_a_new_range, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_recalled_name_is_a_gap_in_the_listing, setup, teardown),
        cmocka_unit_test_setup_teardown(a_local_name_outlives_everything_until_it_is_committed,
                                        setup, teardown),
        cmocka_unit_test_setup_teardown(a_huge_directory_stays_bounded_and_never_denies_a_name,
                                        setup, teardown),
        cmocka_unit_test_setup_teardown(a_huge_directory_that_was_never_known_whole_denies_nothing,
                                        setup, teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
