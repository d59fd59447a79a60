/* remarks.h - what a task's commands write to standard error, in bounded memory: the last few
 * lines, and the sums of Hadoop Streaming's `reporter:counter:GROUP,NAME,AMOUNT`. One thread. */
#pragma once

#include "cli/map/job.pb-c.h"

#include <glib.h>

/* As Hadoop's limit. Lines about further counters are ordinary remarks. */
#define REMARKS_MAX_COUNTERS 120

typedef struct Remarks Remarks;

Remarks *remarks_new(void);
void remarks_free(Remarks *remarks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Remarks, remarks_free)

void remarks_add(Remarks *remarks, const char *bytes, size_t size);

/* Adds to a counter. Returns FALSE if there are too many. */
gboolean remarks_count(Remarks *remarks, const char *name, int64_t amount);

/* Sets `said` and the counters, in order of name. They last until the remarks change. */
void remarks_describe(Remarks *remarks, Job__Outcome *outcome);
