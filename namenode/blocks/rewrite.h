/* rewrite.h - carrying out one plan: make a block, have it copied, swap the extents, seal it.
 *
 * The new block is in the table before any node hears of it, and every way out seals it. A sealed
 * block that nothing refers to is deleted, and a new leader seals what the last one left, so a
 * rewrite that fails at any point leaks nothing. The old blocks go with their last reference. */
#pragma once

#include "namenode/blocks/plan.h"

typedef struct Rewrite Rewrite;

enum rewrite_result {
    REWRITE_RUNNING,
    REWRITE_DONE,
    REWRITE_OUTDATED, /* A source was deleted meanwhile. */
    REWRITE_FAILED,
};

/* Takes the plan. There must be no other rewrite. */
Rewrite *rewrite_start(BlockManager *manager, Plan *plan);
void rewrite_free(Rewrite *rewrite);

void rewrite_block_changed(Rewrite *rewrite, const Block *before, const Block *after);

/* Returns false if the copy was not this rewrite's. */
bool rewrite_copy_ended(Rewrite *rewrite, uint64_t block_id, int status);

enum rewrite_result rewrite_step(BlockManager *manager, Rewrite *rewrite);
