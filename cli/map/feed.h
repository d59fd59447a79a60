/* feed.h - reads a map task's input.
 *
 * A split from s to e owns each line whose first byte is at o, where s < o <= e; the first split of
 * a file also owns o = 0. So a split skips through its first newline and reads on past its end, and
 * never needs the block before it. Only those two newlines are looked for. */
#pragma once

#include "cli/map/stage.h"

/* Writes the lines that the task's splits own, unchanged, except that a newline parts two files
 * where the first lacks one. Adds to *done_bytes as it passes through the splits. */
int feed_task(const Stage *stage, const Job__Task *task, Sink sink, _Atomic uint64_t *done_bytes,
              GError **error);
