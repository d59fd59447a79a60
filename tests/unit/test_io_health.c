#include "client/io/health.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define IO_TIMEOUT_MS 60000

static void a_penalty_doubles_while_failures_recur(void **state G_GNUC_UNUSED)
{
    Penalty penalty = {0};

    assert_true(penalty_impose(&penalty, 1000));
    assert_false(penalty_impose(&penalty, 2000));
    assert_true(penalty_runs(&penalty, 1000 + PENALTY_FIRST_MS - 1));
    assert_false(penalty_runs(&penalty, 1000 + PENALTY_FIRST_MS));

    assert_true(penalty_impose(&penalty, penalty.until_ms));
    assert_int_equal(penalty.length_ms, 2 * PENALTY_FIRST_MS);
    for (int i = 0; i < 100; i++) {
        penalty_impose(&penalty, penalty.until_ms);
    }
    assert_int_equal(penalty.length_ms, PENALTY_MAX_MS);

    penalty_impose(&penalty, penalty.until_ms + PENALTY_MAX_MS);
    assert_int_equal(penalty.length_ms, PENALTY_FIRST_MS);
}

static void reads_prefer_this_host_and_leave_the_doubtful_for_last(void **state G_GNUC_UNUSED)
{
    NodeHealth replicas[] = {
        {.id = 1, .same_host = true, .shunned.until_ms = 2000},
        {.id = 2, .suspect.until_ms = 2000},
        {.id = 3, .shunned.until_ms = 1000},
        {.id = 4},
        {.id = 5, .same_host = true},
        {.id = 6, .same_host = true},
    };
    const uint32_t expected[] = {5, 3, 4, 1, 2, 6};

    health_rank(replicas, G_N_ELEMENTS(replicas), 5, 1000);
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        assert_int_equal(replicas[i].id, expected[i]);
    }
}

static void reads_wait_longer_for_a_slow_node_and_in_later_passes(void **state G_GNUC_UNUSED)
{
    const NodeHealth quick = {0};
    NodeHealth slow = {0};
    uint64_t first_ms = health_read_patience_ms(&quick, 0, IO_TIMEOUT_MS);

    health_answered(&slow, 400);
    assert_in_range(first_ms, 100, 1000);
    assert_true(health_read_patience_ms(&slow, 0, IO_TIMEOUT_MS) > first_ms);
    assert_true(health_read_patience_ms(&quick, 1, IO_TIMEOUT_MS) > first_ms);
    assert_int_equal(health_read_patience_ms(&quick, 1000, IO_TIMEOUT_MS), IO_TIMEOUT_MS / 2);
}

static void writes_leave_time_for_more_tries_within_io_timeout(void **state G_GNUC_UNUSED)
{
    const uint64_t timeouts_ms[] = {1000, 10000, IO_TIMEOUT_MS};

    for (size_t i = 0; i < G_N_ELEMENTS(timeouts_ms); i++) {
        uint64_t first_ms = health_write_patience_ms(0, timeouts_ms[i]);
        uint64_t second_ms = health_write_patience_ms(1, timeouts_ms[i]);

        assert_true(second_ms > first_ms);
        assert_true(first_ms + second_ms <= timeouts_ms[i] / 2);
        assert_int_equal(health_write_patience_ms(1000, timeouts_ms[i]), timeouts_ms[i] / 2);
    }
}

static void retries_start_at_once_and_slow_to_a_bound(void **state G_GNUC_UNUSED)
{
    assert_int_equal(health_backoff_ms(2), 0);
    assert_true(health_backoff_ms(3) > 0);
    assert_true(health_backoff_ms(4) > health_backoff_ms(3));
    assert_in_range(health_backoff_ms(UINT32_MAX), 100, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_penalty_doubles_while_failures_recur),
        cmocka_unit_test(reads_prefer_this_host_and_leave_the_doubtful_for_last),
        cmocka_unit_test(reads_wait_longer_for_a_slow_node_and_in_later_passes),
        cmocka_unit_test(writes_leave_time_for_more_tries_within_io_timeout),
        cmocka_unit_test(retries_start_at_once_and_slow_to_a_bound),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
