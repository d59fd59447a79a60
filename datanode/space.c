#include "datanode/space.h"

#include "common/units.h"
#include "proto/replica.h"

/* Left free on the disk, for the filesystem and for whatever else lives there. */
#define MARGIN_MAX_BYTES (256 * MIB)
#define MARGIN_SHARE 64

#define RESERVE_MAX_BLOCKS 2
#define RESERVE_SHARE 8

#define STREAM_SHARE 2
#define PACK_SHARE 16

static uint64_t less(uint64_t amount, uint64_t taken)
{
    return amount > taken ? amount - taken : 0;
}

static uint64_t margin(const Space *space)
{
    return MIN(space->disk_bytes / MARGIN_SHARE, MARGIN_MAX_BYTES);
}

uint64_t space_footprint(uint64_t length_bytes)
{
    return chunk_ceil(replica_crc_position(length_bytes)) + length_bytes;
}

uint64_t space_capacity(const Space *space, const SpacePolicy *policy)
{
    uint64_t disk_bytes = space->disk_bytes - margin(space);

    return policy->capacity_bytes ? MIN(policy->capacity_bytes, disk_bytes) : disk_bytes;
}

uint64_t space_room(const Space *space, const SpacePolicy *policy, enum space_user user)
{
    uint64_t capacity = space_capacity(space, policy);
    uint64_t room =
        MIN(less(capacity, space->used_bytes), less(space->disk_free_bytes, margin(space)));

    room = less(room, space->promised_bytes);
    if (user != SPACE_COPY) {
        uint64_t reserve =
            MIN(capacity / RESERVE_SHARE, RESERVE_MAX_BLOCKS * policy->block_size_bytes);

        room = less(room, user == SPACE_OWED ? reserve / 2 : reserve);
    }
    return chunk_floor(less(room, space_footprint(room) - room));
}

uint64_t space_share(uint64_t room_bytes, size_t other_writers, const SpaceWish *wish)
{
    uint64_t share = room_bytes / (2 * other_writers + (wish->pack ? PACK_SHARE : STREAM_SHARE));
    uint64_t least = MAX(wish->least_bytes, MIB);

    return chunk_floor(MIN(MAX(share, least), MIN(room_bytes, wish->limit_bytes)));
}

ssize_t space_choose(const uint64_t *rooms, size_t count, uint64_t wanted_bytes, double draw)
{
    ssize_t emptiest = -1;
    double total = 0;

    for (size_t i = 0; i < count; i++) {
        total += rooms[i] >= wanted_bytes ? (double)rooms[i] : 0;
        if (rooms[i] > (emptiest < 0 ? 0 : rooms[emptiest])) {
            emptiest = (ssize_t)i;
        }
    }
    double point = draw * total;
    for (size_t i = 0; i < count; i++) {
        point -= rooms[i] >= wanted_bytes ? (double)rooms[i] : 0;
        if (point < 0) {
            return (ssize_t)i;
        }
    }
    return emptiest;
}
