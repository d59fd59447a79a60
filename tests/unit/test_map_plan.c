#include "cli/map/plan.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define TASK_BYTES 100

static void add(Plan *plan, const char *path, uint64_t length, uint64_t file_size, uint64_t block)
{
    static const char *const hosts[][2] = {{"x", "y"}, {"z", "x"}, {"y", "x"}};
    const AshlarSplit split = {.path = path,
                               .length = length,
                               .file_size = file_size,
                               .block = block,
                               .host_count = 2,
                               .hosts = hosts[block]};

    plan_add(plan, &split);
}

static void assert_tasks(enum grouping grouping, const char *expected)
{
    g_autoptr(Plan) plan = plan_new();
    g_autoptr(GString) text = g_string_new(NULL);

    add(plan, "a", 10, 10, 2);
    add(plan, "b", 50, 50, 1);
    add(plan, "c", 20, 20, 0);
    add(plan, "D", 5, 500, 0);
    add(plan, "e", 60, 60, 1);
    add(plan, "f", 30, 30, 0);
    plan_group(plan, grouping, TASK_BYTES);
    for (unsigned i = 0; i < plan->tasks->len; i++) {
        const PlannedTask *task = &g_array_index(plan->tasks, PlannedTask, i);

        for (size_t k = 0; k < task->split_count; k++) {
            g_string_append(text, task->splits[k]->path);
        }
        g_string_append_printf(text, "@%s ", task->hosts);
    }
    assert_string_equal(text->str, expected);
}

static void neighbours_share_a_task_where_most_of_them_lie(void **state G_GNUC_UNUSED)
{
    assert_tasks(GROUP_IN_ORDER, "abc@x,z D@x,y ef@x,z ");
}

static void files_on_the_same_hosts_share_a_task(void **state G_GNUC_UNUSED)
{
    assert_tasks(GROUP_BY_BLOCK, "D@x,y cfa@x,y b@x,z e@x,z ");
}

static void whole_files_share_nothing(void **state G_GNUC_UNUSED)
{
    assert_tasks(GROUP_NOTHING, "a@x,y b@x,z c@x,y D@x,y e@x,z f@x,y ");
}

static void files_in_a_task_are_bounded(void **state G_GNUC_UNUSED)
{
    g_autoptr(Plan) plan = plan_new();

    for (int i = 0; i < 100000; i++) {
        add(plan, "empty", 0, 0, 0);
    }
    plan_group(plan, GROUP_BY_BLOCK, TASK_BYTES);
    assert_int_equal(plan->tasks->len, 100000 / PLAN_MAX_TASK_FILES + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_share_a_task_where_most_of_them_lie),
        cmocka_unit_test(files_on_the_same_hosts_share_a_task),
        cmocka_unit_test(whole_files_share_nothing),
        cmocka_unit_test(files_in_a_task_are_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
