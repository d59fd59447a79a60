#include "namenode/state/inode.h"

#include "namenode/state/varint.h"
#include "proto/permission.h"

#include <errno.h>

/* From 2026 on, at a pace that keeps inode numbers exact in JSON (under 2^53) for forty years. */
#define RANGES_BEGIN_MS UINT64_C(1767225600000)
#define RANGES_END_MS (UINT64_C(1) << 48)
#define RANGE_EVERY_MS 10

enum column {
    COLUMN_FLAGS,
    COLUMN_MODE,
    COLUMN_UID,
    COLUMN_GID,
    COLUMN_NLINK,
    COLUMN_REPLICATION,
    COLUMN_PARENT,
    COLUMN_SIZE,
    COLUMN_STORED_BYTES,
    COLUMN_EXTENT_COUNT,
    COLUMN_VERSION,
    COLUMN_RDEV,
    COLUMN_XATTR_NAME_BYTES,
    COLUMN_XATTR_VALUE_BYTES,
    COLUMN_ORPHAN_INDEX,
    COLUMN_ATIME_SECONDS,
    COLUMN_ATIME_NANOS,
    COLUMN_MTIME_SECONDS,
    COLUMN_MTIME_NANOS,
    COLUMN_CTIME_SECONDS,
    COLUMN_CTIME_NANOS,
    COLUMN_TARGET_BYTES,
    COLUMN_ACL_BYTES,
    COLUMN_DEFAULT_ACL_BYTES,
    COLUMN_COUNT,
};

enum {
    FLAG_PURGING = 1,
    FLAG_FRAGMENTED = 2
};

#define RECORD_MAX_BYTES                                                                           \
    (COLUMN_COUNT * VARINT_MAX_BYTES + INODE_TARGET_MAX_BYTES + 2 * ACL_MAX_BYTES)

static size_t put_string(uint8_t *record, size_t size, StoreBytes string)
{
    g_assert(string.size <= RECORD_MAX_BYTES - size);
    if (string.size > 0) {
        memcpy(record + size, string.data, string.size);
    }
    return size + string.size;
}

static size_t encode(const Inode *inode, uint8_t record[RECORD_MAX_BYTES])
{
    const uint64_t columns[COLUMN_COUNT] = {
        [COLUMN_FLAGS] =
            (inode->purging ? FLAG_PURGING : 0) | (inode->fragmented ? FLAG_FRAGMENTED : 0),
        [COLUMN_MODE] = inode->mode,
        [COLUMN_UID] = inode->uid,
        [COLUMN_GID] = inode->gid,
        [COLUMN_NLINK] = inode->nlink,
        [COLUMN_REPLICATION] = inode->replication,
        [COLUMN_PARENT] = inode->parent,
        [COLUMN_SIZE] = inode->size,
        [COLUMN_STORED_BYTES] = inode->stored_bytes,
        [COLUMN_EXTENT_COUNT] = inode->extent_count,
        [COLUMN_VERSION] = inode->version,
        [COLUMN_RDEV] = inode->rdev,
        [COLUMN_XATTR_NAME_BYTES] = inode->xattr_name_bytes,
        [COLUMN_XATTR_VALUE_BYTES] = inode->xattr_value_bytes,
        [COLUMN_ORPHAN_INDEX] = inode->orphan_index,
        [COLUMN_ATIME_SECONDS] = (uint64_t)inode->atime.seconds,
        [COLUMN_ATIME_NANOS] = inode->atime.nanos,
        [COLUMN_MTIME_SECONDS] = (uint64_t)inode->mtime.seconds,
        [COLUMN_MTIME_NANOS] = inode->mtime.nanos,
        [COLUMN_CTIME_SECONDS] = (uint64_t)inode->ctime.seconds,
        [COLUMN_CTIME_NANOS] = inode->ctime.nanos,
        [COLUMN_TARGET_BYTES] = inode->target.size,
        [COLUMN_ACL_BYTES] = inode->acl.size,
        [COLUMN_DEFAULT_ACL_BYTES] = inode->default_acl.size,
    };
    size_t size = varint_pack(columns, COLUMN_COUNT, record);

    size = put_string(record, size, inode->target);
    size = put_string(record, size, inode->acl);
    return put_string(record, size, inode->default_acl);
}

static bool take_string(StoreBytes *record, uint64_t size, size_t max_bytes, StoreBytes *string)
{
    if (size > MIN(record->size, max_bytes)) {
        return false;
    }
    *string = (StoreBytes){record->data, size};
    *record = (StoreBytes){record->data + size, record->size - size};
    return true;
}

static bool decode(uint64_t ino, StoreBytes record, Inode *inode)
{
    uint64_t columns[COLUMN_COUNT];

    if (!varint_unpack(&record, columns, COLUMN_COUNT)) {
        return false;
    }
    *inode = (Inode){
        .ino = ino,
        .purging = columns[COLUMN_FLAGS] & FLAG_PURGING,
        .fragmented = columns[COLUMN_FLAGS] & FLAG_FRAGMENTED,
        .mode = columns[COLUMN_MODE],
        .uid = columns[COLUMN_UID],
        .gid = columns[COLUMN_GID],
        .nlink = columns[COLUMN_NLINK],
        .replication = columns[COLUMN_REPLICATION],
        .parent = columns[COLUMN_PARENT],
        .size = columns[COLUMN_SIZE],
        .stored_bytes = columns[COLUMN_STORED_BYTES],
        .extent_count = columns[COLUMN_EXTENT_COUNT],
        .version = columns[COLUMN_VERSION],
        .rdev = columns[COLUMN_RDEV],
        .xattr_name_bytes = columns[COLUMN_XATTR_NAME_BYTES],
        .xattr_value_bytes = columns[COLUMN_XATTR_VALUE_BYTES],
        .orphan_index = columns[COLUMN_ORPHAN_INDEX],
        .atime = {(int64_t)columns[COLUMN_ATIME_SECONDS], columns[COLUMN_ATIME_NANOS]},
        .mtime = {(int64_t)columns[COLUMN_MTIME_SECONDS], columns[COLUMN_MTIME_NANOS]},
        .ctime = {(int64_t)columns[COLUMN_CTIME_SECONDS], columns[COLUMN_CTIME_NANOS]},
    };
    inode->loaded_parent = inode_parent(inode);
    return take_string(&record, columns[COLUMN_TARGET_BYTES], INODE_TARGET_MAX_BYTES,
                       &inode->target) &&
           take_string(&record, columns[COLUMN_ACL_BYTES], ACL_MAX_BYTES, &inode->acl) &&
           take_string(&record, columns[COLUMN_DEFAULT_ACL_BYTES], ACL_MAX_BYTES,
                       &inode->default_acl);
}

int inode_peek(State *state, uint64_t ino, Inode *inode)
{
    StoreBytes record;

    if (store_get(state->inodes, STORE_KEY(ino), &record)) {
        if (decode(ino, record, inode)) {
            return inode->purging ? -ESTALE : 0;
        }
        store_damaged(state->inodes);
    }
    *inode = (Inode){0};
    return -ESTALE;
}

static void keep_string(State *state, StoreBytes *string)
{
    if (string->size > 0) {
        string->data = arena_bytes(state->scratch, string->data, string->size).data;
    }
}

int inode_load(State *state, uint64_t ino, Inode *inode)
{
    int status = inode_peek(state, ino, inode);

    keep_string(state, &inode->target);
    keep_string(state, &inode->acl);
    keep_string(state, &inode->default_acl);
    return status;
}

uint64_t inode_parent(const Inode *inode)
{
    return inode->nlink > 0 ? inode->parent : 0;
}

static Ash__TouchedInode *touch(Apply *apply, const Inode *inode)
{
    Ash__TouchedInode *touched = g_hash_table_lookup(apply->state->touched, &inode->ino);

    if (!touched) {
        touched = arena_message(apply->arena, &ash__touched_inode__descriptor);
        touched->ino = inode->ino;
        touched->old_parent = inode->loaded_parent;
        arena_append(apply->arena, apply->outcome, inodes, touched);
        g_hash_table_insert(apply->state->touched, &touched->ino, touched);
    }
    touched->new_parent = inode_parent(inode);
    return touched;
}

Ash__TouchedInode *inode_save(Apply *apply, const Inode *inode)
{
    uint8_t record[RECORD_MAX_BYTES];
    size_t size = encode(inode, record);

    store_put(apply->state->inodes, STORE_KEY(inode->ino), record, size);
    return touch(apply, inode);
}

Ash__TouchedInode *inode_save_changed(Apply *apply, Inode *inode)
{
    inode->ctime = apply->change_time;
    return inode_save(apply, inode);
}

static uint64_t retired_bit(uint64_t ino)
{
    return UINT64_C(1) << ino % 64;
}

void inode_delete(Apply *apply, const Inode *inode)
{
    State *state = apply->state;
    const StoreKey *word = STORE_KEY(inode->ino / 64);

    store_put_number(state->retired, word,
                     store_get_number(state->retired, word) | retired_bit(inode->ino));
    store_delete(state->inodes, STORE_KEY(inode->ino));
    touch(apply, inode);
}

/* Never 0, which is a range that nobody has. */
static uint64_t grantee(const Ash__Actor *actor)
{
    return actor->trusted ? 1 : (uint64_t)actor->uid + 2;
}

/* Ranges follow the clock as well as each other. A NameNode started from old metadata therefore
 * gives no number a second meaning, which would turn a mount's open file into somebody else's. */
static uint64_t next_range(const Apply *apply)
{
    uint64_t age_ms = CLAMP(apply->time_ms, RANGES_BEGIN_MS, RANGES_END_MS) - RANGES_BEGIN_MS;
    StoreRow last;
    bool any = store_before(apply->state->ranges, STORE_KEY(UINT64_MAX), 0, &last);

    /* Range 0 is the root's. */
    return MAX(age_ms / RANGE_EVERY_MS, (any ? store_key_number(last.key, 0) : 0) + 1);
}

void inode_reserve_range(Apply *apply)
{
    uint64_t range = next_range(apply);

    store_put_number(apply->state->ranges, STORE_KEY(range), grantee(apply->actor));
    apply->outcome->first_ino = range * STATE_INODES_PER_RANGE;
    apply->outcome->inode_count = STATE_INODES_PER_RANGE;
}

int inode_check_number(const Apply *apply, uint64_t ino)
{
    State *state = apply->state;
    uint64_t holder = store_get_number(state->ranges, STORE_KEY(ino / STATE_INODES_PER_RANGE));

    if (holder == 0) {
        return -EINVAL;
    }
    if (!apply->actor->trusted && holder != grantee(apply->actor)) {
        return -EPERM;
    }
    if (store_get(state->inodes, STORE_KEY(ino), NULL) ||
        store_get_number(state->retired, STORE_KEY(ino / 64)) & retired_bit(ino)) {
        return -EEXIST;
    }
    return 0;
}
