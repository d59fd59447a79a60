/* copy.h - builds a replica out of ranges of others: repair and compaction. Blocks; any thread. */
#pragma once

#include "datanode/draft.h"
#include "datanode/parts.h"

/* The length of the replica that the command describes. Returns 0, or -EINVAL if a range lies
 * outside its location or the result would be larger than any block. */
int copy_length(const Ash__Copy *copy, uint64_t *length_bytes);

/* Fills and publishes a draft from draft_claim_copy(). Returns 0 or -errno. */
int copy_run(const Parts *parts, const Ash__Copy *copy, Draft *draft, GError **error);
