#include "client/io/stash.h"
#include "common/units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

typedef struct {
    Stash *stash;
    Source *sources[2]; /* of blocks 1 and 2 */
} Fixture;

static int set_up(void **state)
{
    Fixture *fixture = g_new(Fixture, 1);
    Ash__Location location = ASH__LOCATION__INIT;

    fixture->stash = stash_new();
    for (size_t i = 0; i < G_N_ELEMENTS(fixture->sources); i++) {
        location.block = i + 1;
        location.length = GIB;
        fixture->sources[i] = source_new(&location);
    }
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    g_autofree Fixture *fixture = *state;

    stash_free(fixture->stash);
    source_unref(fixture->sources[0]);
    source_unref(fixture->sources[1]);
    return 0;
}

/* Each byte of the unit holds its KiB's number. */
static Unit *add_ready(Fixture *fixture, uint64_t offset, size_t length, uint64_t now_ms)
{
    Unit *unit = stash_add(fixture->stash, fixture->sources[0], offset, length, now_ms);
    uint8_t *data = g_malloc(length);

    assert_non_null(unit);
    for (size_t at = 0; at < length; at += KIB) {
        memset(data + at, (int)((offset + at) / KIB), KIB);
    }
    stash_fill(fixture->stash, unit, g_bytes_new_take(data, length), now_ms);
    return unit;
}

static void a_unit_serves_its_own_range_until_read_through(void **state)
{
    Fixture *fixture = *state;
    Unit *unit = add_ready(fixture, 8 * KIB, 8 * KIB, 0);

    assert_null(stash_find(fixture->stash, 2, 8 * KIB, 1));
    assert_null(stash_find(fixture->stash, 1, 8 * KIB - 1, 2));
    assert_null(stash_find(fixture->stash, 1, 16 * KIB - 1, 2));

    g_autoptr(GBytes) late = stash_read(fixture->stash, unit, 12 * KIB, 4 * KIB, 0);

    assert_ptr_equal(stash_find(fixture->stash, 1, 8 * KIB, 8 * KIB), unit);

    g_autoptr(GBytes) early = stash_read(fixture->stash, unit, 8 * KIB, 4 * KIB, 0);

    assert_null(stash_find(fixture->stash, 1, 8 * KIB, 1));
    assert_int_equal(*(const uint8_t *)g_bytes_get_data(late, NULL), 12);
    assert_int_equal(*(const uint8_t *)g_bytes_get_data(early, NULL), 8);
}

static void a_full_stash_keeps_what_is_about_to_be_read(void **state)
{
    Fixture *fixture = *state;
    Source *other = fixture->sources[1];

    for (uint64_t offset = 0; offset < STASH_MAX_BYTES; offset += MIB) {
        add_ready(fixture, offset, MIB, 0);
    }
    assert_null(stash_add(fixture->stash, other, 0, MIB, STASH_KEEP_MS - 1));

    g_bytes_unref(stash_read(fixture->stash, stash_find(fixture->stash, 1, MIB, 1), MIB, 1, 0));
    assert_non_null(stash_add(fixture->stash, other, 0, MIB, STASH_KEEP_MS - 1));
    assert_null(stash_find(fixture->stash, 1, MIB, 1));
    assert_non_null(stash_find(fixture->stash, 1, 0, 1));

    assert_non_null(stash_add(fixture->stash, other, MIB, MIB, STASH_KEEP_MS));
    assert_null(stash_find(fixture->stash, 1, 0, 1));
}

static void a_claim_takes_queued_units_of_one_block_in_order(void **state)
{
    Fixture *fixture = *state;
    Unit *first = stash_add(fixture->stash, fixture->sources[0], 0, MIB, 0);
    Unit *other = stash_add(fixture->stash, fixture->sources[1], 0, MIB, 0);
    Unit *second = stash_add(fixture->stash, fixture->sources[0], MIB, MIB, 0);
    Unit *units[4];

    assert_int_equal(stash_claim(fixture->stash, units, 4), 2);
    assert_ptr_equal(units[0], first);
    assert_ptr_equal(units[1], second);
    assert_int_equal(stash_claim(fixture->stash, units, 4), 1);
    assert_ptr_equal(units[0], other);
    assert_int_equal(stash_claim(fixture->stash, units, 4), 0);
}

static void a_unit_being_fetched_is_neither_replaced_nor_expired(void **state)
{
    Fixture *fixture = *state;
    Unit *unit;

    add_ready(fixture, MIB, 4 * KIB, 0);
    stash_add(fixture->stash, fixture->sources[0], 0, 4 * KIB, 0);
    assert_int_equal(stash_claim(fixture->stash, &unit, 1), 1);
    assert_null(stash_add(fixture->stash, fixture->sources[0], 0, MIB, 0));
    stash_expire(fixture->stash, STASH_IDLE_MS);
    assert_null(stash_find(fixture->stash, 1, MIB, 1));
    assert_ptr_equal(stash_find(fixture->stash, 1, 0, 1), unit);

    stash_fill(fixture->stash, unit, NULL, 0);
    assert_null(stash_find(fixture->stash, 1, 0, 1));
}

static void bytes_beyond_a_unit_s_source_are_not_served_from_it(void **state)
{
    Fixture *fixture = *state;
    Ash__Location location = ASH__LOCATION__INIT;

    location.block = 1;
    location.offset = 10;
    location.length = 90;
    Source *narrow = source_new(&location);
    assert_non_null(stash_add(fixture->stash, narrow, 0, 4 * KIB, 0));
    assert_null(stash_add(fixture->stash, narrow, 0, 4 * KIB, 0));
    assert_non_null(stash_find(fixture->stash, 1, 10, 90));
    assert_null(stash_find(fixture->stash, 1, 9, 1));
    assert_null(stash_find(fixture->stash, 1, 100, 1));
    assert_non_null(stash_add(fixture->stash, fixture->sources[0], 0, 4 * KIB, 0));
    source_unref(narrow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(bytes_beyond_a_unit_s_source_are_not_served_from_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_unit_serves_its_own_range_until_read_through, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_full_stash_keeps_what_is_about_to_be_read, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_claim_takes_queued_units_of_one_block_in_order, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_unit_being_fetched_is_neither_replaced_nor_expired,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
