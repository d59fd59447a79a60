/* plan.h - turns the input's splits into map tasks. No I/O. One thread. */
#pragma once

#include "cli/map/job.pb-c.h"
#include "client/ashlar.h"

#include <glib.h>

#define PLAN_MAX_TASK_FILES 8192

typedef struct {
    Job__Split **splits;
    size_t split_count;
    uint64_t bytes;
    const char *hosts; /* Joined by commas: those that hold most of it. */
} PlannedTask;

typedef struct {
    GPtrArray *splits;
    GArray *tasks; /* Of PlannedTask. */
    GStringChunk *strings;
    uint64_t bytes;
    uint64_t files;
} Plan;

enum grouping {
    GROUP_NOTHING,
    GROUP_IN_ORDER, /* Only neighbours in the input share a task. */
    GROUP_BY_BLOCK,
};

Plan *plan_new(void);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* An AshlarSplitFunc. */
bool plan_add(void *data, const AshlarSplit *split);

/* Makes the tasks, once. Files that are one split each share a task of up to task_bytes. */
void plan_group(Plan *plan, enum grouping grouping, uint64_t task_bytes);
