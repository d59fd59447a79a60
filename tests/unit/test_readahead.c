#include "client/readahead.h"
#include "common/units.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void reading_in_order_fetches_each_byte_once_and_stays_bounded(void **state G_GNUC_UNUSED)
{
    Readahead readahead = {0};
    uint64_t fetched = 0;

    for (uint64_t offset = 0; offset < 100 * MIB; offset += 128 * KIB) {
        uint64_t start = 0;
        uint64_t length = readahead_note(&readahead, offset, 128 * KIB, &start);

        if (length > 0) {
            assert_true(fetched == 0 || start == fetched);
            fetched = start + length;
            assert_true(fetched <= offset + 128 * KIB + READAHEAD_MAX_BYTES);
        }
    }
    assert_int_equal(fetched, 100 * MIB + READAHEAD_MAX_BYTES);
}

static void small_random_reads_fetch_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Readahead readahead = {0};
    uint64_t start = 0;

    for (int i = 0; i < 10000; i++) {
        uint64_t offset = 4 * KIB * g_rand_int_range(random, 0, 1 << 18);
        assert_int_equal(readahead_note(&readahead, offset, 4 * KIB, &start), 0);
    }
}

static void reads_a_little_out_of_order_keep_the_run(void **state G_GNUC_UNUSED)
{
    Readahead readahead = {0};
    const uint64_t order[] = {0, 2, 1, 3, 5, 4};
    uint64_t start = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        readahead_note(&readahead, order[i] * MIB, MIB, &start);
    }
    assert_int_equal(readahead.run_bytes, 6 * MIB);
    assert_int_equal(readahead_note(&readahead, 500 * MIB, 4 * KIB, &start), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_in_order_fetches_each_byte_once_and_stays_bounded),
        cmocka_unit_test(small_random_reads_fetch_nothing),
        cmocka_unit_test(reads_a_little_out_of_order_keep_the_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
