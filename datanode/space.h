/* space.h - how much a data folder may still take, and which folder a new replica goes to.
 * Pure functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint64_t capacity_bytes; /* 0: the whole disk. */
    uint64_t block_size_bytes;
} SpacePolicy;

typedef struct {
    uint64_t disk_bytes;
    uint64_t disk_free_bytes; /* As last measured, less what was written since. */
    uint64_t used_bytes;      /* By replicas. */
    uint64_t promised_bytes;  /* Set aside for writes, and not yet written. */
} Space;

/* Copies may use a reserve that clients may not, so that a full cluster can still compact. */
enum space_user {
    SPACE_CLIENT,
    SPACE_OWED, /* Bytes that a client has accepted, and has no block for. */
    SPACE_COPY,
};

/* What a replica of that length takes on disk. The unwritten part of its table is a hole. */
uint64_t space_footprint(uint64_t length_bytes);

uint64_t space_capacity(const Space *space, const SpacePolicy *policy);

/* How much more data fits, in whole chunks, allowing for its checksums. */
uint64_t space_room(const Space *space, const SpacePolicy *policy, enum space_user user);

/* What a writer asks a folder for. */
typedef struct {
    uint64_t limit_bytes;
    uint64_t least_bytes;
    bool pack;
    uint64_t owed_bytes;
} SpaceWish;

/* How much of `room_bytes` to set aside for a new write, beside so many others. No two writers are
 * promised the same room, so each gets a share that leaves some for those who come later. */
uint64_t space_share(uint64_t room_bytes, size_t other_writers, const SpaceWish *wish);

/* Picks among the folders with room for wanted_bytes, in proportion to their room, by a `draw` in
 * [0, 1). Failing that, the emptiest. Returns its index, or -1 if all are full. */
ssize_t space_choose(const uint64_t *rooms, size_t count, uint64_t wanted_bytes, double draw);
