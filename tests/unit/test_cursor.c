#include "fuse-client/cursor.h"

#include <glib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* Each entry's name is its position. */
static Cursor *cursor_after(unsigned count)
{
    Cursor *cursor = cursor_new();

    for (unsigned position = 1; position <= count; position++) {
        g_autofree char *name = g_strdup_printf("%u", position);
        cursor_note(cursor, position, name);
    }
    return cursor;
}

static void expect(const Cursor *cursor, uint64_t position, const char *name, uint64_t skip)
{
    uint64_t found_skip = 0;

    assert_string_equal(cursor_seek(cursor, position, &found_skip), name);
    assert_int_equal(found_skip, skip);
}

static void unseen_position_is_reached_by_counting(void **state G_GNUC_UNUSED)
{
    Cursor *cursor = cursor_new();

    expect(cursor, 0, "", 0);
    expect(cursor, 7, "", 7);
    cursor_note(cursor, 8, "h");
    expect(cursor, 7, "", 7);
    expect(cursor, 10, "h", 2);
    cursor_free(cursor);
}

static void later_positions_last_until_the_directory_changes(void **state G_GNUC_UNUSED)
{
    Cursor *cursor = cursor_after(10);

    cursor_note(cursor, 3, "3");
    expect(cursor, 9, "9", 0);
    cursor_note(cursor, 4, "new");
    expect(cursor, 3, "3", 0);
    expect(cursor, 9, "new", 5);
    cursor_free(cursor);
}

static void long_listing_keeps_few_names_and_every_position(void **state G_GNUC_UNUSED)
{
    const unsigned count = 25 * CURSOR_EXACT + 1;
    Cursor *cursor = cursor_after(count);
    unsigned exact = 0;

    for (unsigned position = 1; position <= count; position++) {
        uint64_t skip = 0;
        const char *name = cursor_seek(cursor, position, &skip);

        assert_int_equal(g_ascii_strtoull(name, NULL, 10) + skip, position);
        assert_true(skip == 0 || position <= count - CURSOR_EXACT);
        exact += skip == 0;
    }
    assert_true(exact <= 2 * CURSOR_EXACT);
    cursor_free(cursor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unseen_position_is_reached_by_counting),
        cmocka_unit_test(later_positions_last_until_the_directory_changes),
        cmocka_unit_test(long_listing_keeps_few_names_and_every_position),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
