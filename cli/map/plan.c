#include "cli/map/plan.h"

#include <stdlib.h>

typedef struct {
    Job__Split split;
    uint64_t block;
    const char *hosts; /* Equal lists are one string. */
} Located;

Plan *plan_new(void)
{
    Plan *plan = g_new0(Plan, 1);

    plan->splits = g_ptr_array_new_with_free_func(g_free);
    plan->tasks = g_array_new(FALSE, FALSE, sizeof(PlannedTask));
    plan->strings = g_string_chunk_new(1 << 16);
    return plan;
}

void plan_free(Plan *plan)
{
    g_ptr_array_unref(plan->splits);
    g_array_unref(plan->tasks);
    g_string_chunk_free(plan->strings);
    g_free(plan);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *join_hosts(Plan *plan, const AshlarSplit *split)
{
    g_autofree const char **hosts = g_new0(const char *, split->host_count + 1);

    for (size_t i = 0; i < split->host_count; i++) {
        hosts[i] = split->hosts[i];
    }
    qsort(hosts, split->host_count, sizeof *hosts, compare_strings);
    g_autofree char *joined = g_strjoinv(",", (char **)hosts);
    return g_string_chunk_insert_const(plan->strings, joined);
}

bool plan_add(void *data, const AshlarSplit *split)
{
    Plan *plan = data;
    Located *located = g_new(Located, 1);

    *located = (Located){JOB__SPLIT__INIT, split->block, join_hosts(plan, split)};
    located->split.path = g_string_chunk_insert(plan->strings, split->path);
    located->split.ino = split->ino;
    located->split.offset = split->offset;
    located->split.length = split->length;
    located->split.file_size = split->file_size;
    located->split.gzip = split->gzip;
    g_ptr_array_add(plan->splits, located);
    plan->bytes += split->length;
    plan->files += split->offset == 0;
    return true;
}

static bool is_whole_file(const Located *located)
{
    return located->split.length == located->split.file_size;
}

/* The splits of large files stay in order, and go first, so that small tasks even out the end. */
static int compare_places(const void *left, const void *right)
{
    const Located *a = *(Located *const *)left;
    const Located *b = *(Located *const *)right;

    if (!is_whole_file(a) || !is_whole_file(b)) {
        return is_whole_file(a) - is_whole_file(b);
    }
    return strcmp(a->hosts, b->hosts) ?: (a->block > b->block) - (a->block < b->block);
}

/* Boyer and Moore's vote, weighted by size, which finds a majority if there is one. */
static const char *main_hosts(const PlannedTask *task)
{
    const char *leader = "";
    int64_t lead = 0;

    for (size_t i = 0; i < task->split_count; i++) {
        const Located *located = (const Located *)task->splits[i];
        int64_t size = (int64_t)located->split.length;

        lead += located->hosts == leader ? size : -size;
        if (lead < 0) {
            leader = located->hosts;
            lead = -lead;
        }
    }
    return leader;
}

static bool can_join(const PlannedTask *task, const Located *next, enum grouping grouping,
                     uint64_t task_bytes)
{
    const Located *first = (const Located *)task->splits[0];

    return grouping != GROUP_NOTHING && is_whole_file(first) && is_whole_file(next) &&
           (grouping == GROUP_IN_ORDER || first->hosts == next->hosts) &&
           task->split_count < PLAN_MAX_TASK_FILES &&
           task->bytes + next->split.length <= task_bytes;
}

void plan_group(Plan *plan, enum grouping grouping, uint64_t task_bytes)
{
    if (grouping == GROUP_BY_BLOCK) {
        g_ptr_array_sort(plan->splits, compare_places);
    }
    for (unsigned at = 0; at < plan->splits->len;) {
        PlannedTask task = {.splits = (Job__Split **)&plan->splits->pdata[at]};

        do {
            task.bytes += task.splits[task.split_count++]->length;
            at++;
        } while (at < plan->splits->len &&
                 can_join(&task, plan->splits->pdata[at], grouping, task_bytes));
        task.hosts = main_hosts(&task);
        g_array_append_val(plan->tasks, task);
    }
}
