/* wire.h - builds the Change messages that more than one call needs. They live in the arena, and
 * borrow from their arguments. */
#pragma once

#include "client/meta.h"

ProtobufCBinaryData wire_name(const char *name);

/* The caller fills in the member that `kind` names. */
Ash__Change *wire_change(Arena *arena, Ash__Change__KindCase kind, struct timespec time);

/* Sets these Ash__Field bits of the inode from `meta`. */
Ash__Change *wire_commit(Arena *arena, uint64_t ino, const Meta *meta, uint32_t fields);
Ash__Change *wire_create(Arena *arena, uint64_t ino, const Meta *meta, uint64_t dir,
                         const char *name);
Ash__Change *wire_unlink(Arena *arena, uint64_t dir, const char *name, bool directory,
                         struct timespec time);
