/* content.h - the changes that make inodes and fill files. Each returns 0, or the negated status
 * for the wire, having changed nothing. */
#pragma once

#include "namenode/state/tables.h"

int content_commit(Apply *apply, const Ash__Commit *commit);
int content_clone(Apply *apply, const Ash__Clone *request, uint64_t *done_bytes);

/* Passes over any move that no longer fits. */
int content_swap(Apply *apply, const Ash__Swap *swap);
