/* tasks.h - carries out the NameNode's commands, in threads of its own.
 * Threading: any thread. Only tasks_free() blocks. */
#pragma once

#include "datanode/parts.h"

typedef struct Tasks Tasks;

Tasks *tasks_new(const Parts *parts);

/* The node must be stopping. */
void tasks_free(Tasks *tasks);

/* Removals have taken effect on return. The outcome of the rest becomes news. */
void tasks_obey(Tasks *tasks, const Ash__Commands *commands);

/* A read of the replica has failed: verify it. */
void tasks_suspect(Tasks *tasks, uint64_t block_id);
