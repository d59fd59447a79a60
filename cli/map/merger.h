/* merger.h - merges any number of runs within a bound on memory, in several passes if need be.
 * What it writes goes to one nameless file in $TMPDIR, so nothing outlives the process. */
#pragma once

#include "cli/map/run.h"

typedef struct Merger Merger;

Merger *merger_new(size_t memory_bytes);
void merger_free(Merger *merger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merger, merger_free)

/* The run's file must stay open until the merger is drained. */
void merger_add(Merger *merger, const Run *run);

/* Writes the source's records to the temporary file, and adds them as a run. */
int merger_spill(Merger *merger, RecordSource source, void *data, GError **error);

bool merger_is_empty(const Merger *merger);

/* A RecordSource. */
int merger_drain(void *data, RecordSink sink, GError **error);
