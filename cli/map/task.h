/* task.h - one attempt at one task, the same on every engine:
 *
 *     map only   splits > mapper > part
 *     map        splits > mapper > sort [> combiner > sort] > map file
 *     reduce     map files > merge [> reducer] > part
 *
 * Threading: any thread. It blocks until the task ends or a stop is requested. */
#pragma once

#include "cli/map/stage.h"

#define JOB_VERSION 1

/* How many times the longest line that can be sorted goes into the sort memory. */
#define TASK_LINES_IN_MEMORY 8

/* Adds to *done_bytes as it reads its splits. The result is for task_outcome_free(). */
Job__Outcome *task_run(Ashlar *fs, const Job__Task *task, _Atomic uint64_t *done_bytes);

/* An outcome for a task that could not be run. */
Job__Outcome *task_outcome_of_failure(const char *failure);

void task_outcome_free(Job__Outcome *outcome);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job__Outcome, task_outcome_free)

/* A message as an engine carries it. The caller frees it. */
char *task_encode(const ProtobufCMessage *message);

/* NULL if the text is no such message. The result is for protobuf_c_message_free_unpacked(). */
void *task_decode(const ProtobufCMessageDescriptor *descriptor, const char *text);
