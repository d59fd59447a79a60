/* item.h - copies one thing that is not a folder.
 *
 * A file's time is set last, so one with its source's size and time is complete, and is left alone.
 * A large file, and anything that replaces something, is made under a hidden name beside its own
 * and then renamed. A later run keeps as much of that draft as matches the source.
 *
 * Threading: any thread. Everything blocks, until a stop is requested. */
#pragma once

#include "cli/copy/side.h"

#define ITEM_BUFFER_BYTES ((size_t)1 << 20)
#define ITEM_LARGE_BYTES ((off_t)4 << 20)

typedef struct {
    _Atomic uint64_t copied_bytes;
    _Atomic uint64_t kept_bytes; /* Found in place. */
    _Atomic uint64_t items;
} Tally;

/* `buffer` has twice ITEM_BUFFER_BYTES. */
int item_copy(Node *from, Node *to, uint8_t *buffer, Tally *tally, GError **error);

/* Makes `to` another name of `existing`. */
int item_link(Node *existing, Node *to, GError **error);

/* The mode and times and, for root, the owner. */
int item_set_attributes(const Node *to, const struct stat *from);
