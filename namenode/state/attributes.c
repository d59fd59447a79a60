#include "namenode/state/attributes.h"

#include "common/settings.h"
#include "namenode/state/access.h"
#include "proto/permission.h"

#include <errno.h>

#define NANOS_PER_SECOND 1000000000
#define SET_ID_BITS (S_ISUID | S_ISGID)
#define TIME_FIELDS (ASH__FIELD__FIELD_ATIME | ASH__FIELD__FIELD_MTIME)
#define OWNER_FIELDS (ASH__FIELD__FIELD_UID | ASH__FIELD__FIELD_GID)
#define ACCESS_FIELDS (ASH__FIELD__FIELD_MODE | ASH__FIELD__FIELD_ACL)
#define KNOWN_FIELDS (ASH__FIELD__FIELD_TIMES_ARE_NOW * 2u - 1)

/* How far a user's "now" may be from the leader's. It allows for skew and for a late commit. */
#define CLOCK_SLACK_SECONDS 600

static bool sets(const Ash__AttrChange *change, uint32_t fields)
{
    return (change->fields & fields) != 0;
}

static Timestamp timestamp(const Ash__Time *time)
{
    return time ? (Timestamp){time->seconds, time->nanos} : (Timestamp){0};
}

static Timestamp leader_time(const Apply *apply)
{
    return (Timestamp){(int64_t)(apply->time_ms / 1000), apply->time_ms % 1000 * 1000000};
}

/* Someone who may only say "now" gets the leader's time in place of any other. */
static Timestamp plausible_now(const Apply *apply, Timestamp claimed)
{
    Timestamp now = leader_time(apply);
    bool near = claimed.seconds >= now.seconds - CLOCK_SLACK_SECONDS &&
                claimed.seconds <= now.seconds + CLOCK_SLACK_SECONDS;

    return near ? claimed : now;
}

int attributes_take_time(Apply *apply, const Ash__Time *time)
{
    Timestamp taken = time ? timestamp(time) : leader_time(apply);

    if (taken.nanos >= NANOS_PER_SECOND) {
        return -EINVAL;
    }
    if (!apply->actor->trusted) {
        taken = plausible_now(apply, taken);
    }
    apply->change_time = taken;
    return 0;
}

static int check_acl(const Inode *inode, ProtobufCBinaryData acl)
{
    if (acl.len == 0) {
        return 0;
    }
    return S_ISLNK(inode->mode) ? -EOPNOTSUPP : acl_validate(acl.data, acl.len);
}

/* Whether the values make sense for this type of inode, whoever asks. */
static int check_values(const Inode *inode, const Ash__AttrChange *change)
{
    if (sets(change, ~KNOWN_FIELDS) ||
        (sets(change, ASH__FIELD__FIELD_MODE) && change->mode > ALLPERMS) ||
        (sets(change, ASH__FIELD__FIELD_UID) && change->uid == (uid_t)-1) ||
        (sets(change, ASH__FIELD__FIELD_GID) && change->gid == (gid_t)-1) ||
        (sets(change, ASH__FIELD__FIELD_REPLICATION) &&
         change->replication > SETTINGS_MAX_REPLICATION) ||
        (sets(change, ASH__FIELD__FIELD_ATIME) &&
         timestamp(change->atime).nanos >= NANOS_PER_SECOND) ||
        (sets(change, ASH__FIELD__FIELD_MTIME) &&
         timestamp(change->mtime).nanos >= NANOS_PER_SECOND)) {
        return -EINVAL;
    }
    int status = sets(change, ASH__FIELD__FIELD_ACL) ? check_acl(inode, change->acl) : 0;
    if (status == 0 && sets(change, ASH__FIELD__FIELD_DEFAULT_ACL) && change->default_acl.len > 0) {
        return S_ISDIR(inode->mode) ? check_acl(inode, change->default_acl) : -EACCES;
    }
    return status;
}

/* The kernel clears set-id bits ahead of a write with a chmod, in the writer's name. */
static bool only_clears_set_id(const Inode *inode, const Ash__AttrChange *change, bool writing)
{
    uint32_t mode = inode->mode & ALLPERMS;
    bool same_acl =
        !sets(change, ASH__FIELD__FIELD_ACL) ||
        (change->acl.len == inode->acl.size &&
         (change->acl.len == 0 || memcmp(change->acl.data, inode->acl.data, change->acl.len) == 0));

    return S_ISREG(inode->mode) && sets(change, ASH__FIELD__FIELD_MODE) && same_acl &&
           (change->mode | (mode & SET_ID_BITS)) == mode && (writing || change->mode != mode);
}

static int check_stranger(const Ash__Actor *actor, const Inode *inode,
                          const Ash__AttrChange *change, bool writing)
{
    bool may_write = access_allows(actor, inode, W_OK);

    if (sets(change,
             OWNER_FIELDS | ASH__FIELD__FIELD_DEFAULT_ACL | ASH__FIELD__FIELD_REPLICATION) ||
        (sets(change, ACCESS_FIELDS) &&
         !(may_write && only_clears_set_id(inode, change, writing))) ||
        (sets(change, TIME_FIELDS) && !sets(change, ASH__FIELD__FIELD_TIMES_ARE_NOW))) {
        return -EPERM;
    }
    /* Even a change of nothing would stamp the ctime. */
    return may_write ? 0 : -EACCES;
}

static int check_permission(const Ash__Actor *actor, const Inode *inode,
                            const Ash__AttrChange *change, bool writing)
{
    if (!access_is_owner(actor, inode)) {
        return check_stranger(actor, inode, change, writing);
    }
    if (sets(change, ASH__FIELD__FIELD_UID) && change->uid != inode->uid &&
        !access_is_root(actor)) {
        return -EPERM;
    }
    if (sets(change, ASH__FIELD__FIELD_GID) && change->gid != inode->gid &&
        !access_in_group(actor, change->gid)) {
        return -EPERM;
    }
    return 0;
}

/* Keeps the mode and the access ACL in step. Where a change gives both, the mode wins. */
static void set_access(State *state, Inode *inode, const Ash__AttrChange *change)
{
    StoreBytes source = sets(change, ASH__FIELD__FIELD_ACL)
                            ? (StoreBytes){change->acl.data, change->acl.len}
                            : inode->acl;

    if (sets(change, ASH__FIELD__FIELD_MODE)) {
        inode->mode = (inode->mode & S_IFMT) | change->mode;
    }
    inode->acl = (StoreBytes){0};
    if (source.size == 0) {
        return;
    }
    ProtobufCBinaryData acl = arena_bytes(state->scratch, source.data, source.size);
    if (sets(change, ASH__FIELD__FIELD_MODE)) {
        acl_apply_mode(acl.data, acl.len, inode->mode);
    }
    if (acl_to_mode(acl.data, acl.len, &inode->mode)) {
        inode->acl = (StoreBytes){acl.data, acl.len};
    }
}

static Timestamp granted_time(const Apply *apply, bool owner, const Ash__Time *time)
{
    return owner ? timestamp(time) : plausible_now(apply, timestamp(time));
}

static void set_values(const Apply *apply, Inode *inode, const Ash__AttrChange *change)
{
    bool owner = access_is_owner(apply->actor, inode);

    if (sets(change, ASH__FIELD__FIELD_UID)) {
        inode->uid = change->uid;
    }
    if (sets(change, ASH__FIELD__FIELD_GID)) {
        inode->gid = change->gid;
    }
    if (sets(change, ACCESS_FIELDS)) {
        set_access(apply->state, inode, change);
    }
    if (sets(change, ASH__FIELD__FIELD_DEFAULT_ACL)) {
        inode->default_acl = (StoreBytes){change->default_acl.data, change->default_acl.len};
    }
    if (sets(change, ASH__FIELD__FIELD_ATIME)) {
        inode->atime = granted_time(apply, owner, change->atime);
    }
    if (sets(change, ASH__FIELD__FIELD_MTIME)) {
        inode->mtime = granted_time(apply, owner, change->mtime);
    }
}

/* Without group execute, a member's set-gid bit grants nothing, and Linux leaves it. */
static void clear_set_id(const Ash__Actor *actor, Inode *inode)
{
    inode->mode &= ~S_ISUID;
    if ((inode->mode & S_IXGRP) || !access_in_group(actor, inode->gid)) {
        inode->mode &= ~S_ISGID;
    }
}

int attributes_create(const Apply *apply, const Inode *dir, Inode *inode,
                      const Ash__AttrChange *change)
{
    const Ash__Actor *actor = apply->actor;
    bool inherits_group = dir->mode & S_ISGID;

    if (!inherits_group && !access_is_root(actor) && actor->n_gids == 0) {
        return -EPERM;
    }
    inode->uid = actor->uid;
    inode->gid = inherits_group ? dir->gid : actor->n_gids > 0 ? actor->gids[0] : 0;
    inode->replication = dir->replication;
    inode->atime = inode->mtime = apply->change_time;

    int status = check_values(inode, change);
    if (status == 0) {
        status = check_permission(actor, inode, change, false);
    }
    if (status < 0) {
        return status;
    }
    set_values(apply, inode, change);
    /* Only a directory inherits the bit, and so may have it without its owner being a member. */
    if (!S_ISDIR(inode->mode) && !access_in_group(actor, inode->gid)) {
        inode->mode &= ~S_ISGID;
    }
    return 0;
}

int attributes_change(const Apply *apply, Inode *inode, const Ash__AttrChange *change, bool writing)
{
    const Ash__Actor *actor = apply->actor;
    int status = check_values(inode, change);

    if (status == 0) {
        status = check_permission(actor, inode, change, writing);
    }
    if (status < 0) {
        return status;
    }
    /* An owner's mode stands: it could have been set just after the write or the chown. */
    bool chooses_mode = access_is_owner(actor, inode) && sets(change, ASH__FIELD__FIELD_MODE);
    bool loses_set_id = (writing && !access_is_root(actor)) ||
                        (sets(change, OWNER_FIELDS) && !actor->trusted && !S_ISDIR(inode->mode));

    set_values(apply, inode, change);
    if (loses_set_id && !chooses_mode) {
        clear_set_id(actor, inode);
    }
    if (sets(change, ACCESS_FIELDS) && !access_in_group(actor, inode->gid)) {
        inode->mode &= ~S_ISGID;
    }
    return 0;
}
