#include "client/meta.h"

#include <errno.h>

#define PERMISSION_BITS 07777u
#define SECTOR_BYTES 512
/* cp and stdio size their buffers by this, and each write through a mount costs a request. */
#define FILE_IO_BYTES (1 << 20)
#define SMALL_IO_BYTES 4096

void meta_clear(Meta *meta)
{
    g_clear_pointer(&meta->target, g_bytes_unref);
    g_clear_pointer(&meta->acl, g_bytes_unref);
    g_clear_pointer(&meta->default_acl, g_bytes_unref);
}

static GBytes *share(GBytes *bytes)
{
    return bytes != NULL ? g_bytes_ref(bytes) : NULL;
}

static void replace(GBytes **bytes, const void *data, size_t size)
{
    GBytes *copy = size > 0 ? g_bytes_new(data, size) : NULL;

    g_clear_pointer(bytes, g_bytes_unref);
    *bytes = copy;
}

static ProtobufCBinaryData view(GBytes *bytes)
{
    ProtobufCBinaryData data = {0};

    if (bytes != NULL) {
        data.data = (uint8_t *)g_bytes_get_data(bytes, &data.len);
    }
    return data;
}

void meta_copy(Meta *to, const Meta *from)
{
    meta_clear(to);
    *to = *from;
    to->target = share(from->target);
    to->acl = share(from->acl);
    to->default_acl = share(from->default_acl);
}

static struct timespec time_from_wire(const Ash__Time *time)
{
    return time != NULL ? (struct timespec){time->seconds, time->nanos} : (struct timespec){0};
}

void meta_from_wire(Meta *to, const Ash__Attr *attr)
{
    meta_clear(to);
    *to = (Meta){
        .mode = attr->mode,
        .uid = attr->uid,
        .gid = attr->gid,
        .nlink = attr->nlink,
        .replication = attr->replication,
        .has_xattrs = attr->has_xattrs,
        .size = attr->size,
        .stored_bytes = attr->stored_bytes,
        .rdev = attr->rdev,
        .parent = attr->parent,
        .atime = time_from_wire(attr->atime),
        .mtime = time_from_wire(attr->mtime),
        .ctime = time_from_wire(attr->ctime),
    };
    replace(&to->target, attr->target.data, attr->target.len);
    replace(&to->acl, attr->acl.data, attr->acl.len);
    replace(&to->default_acl, attr->default_acl.data, attr->default_acl.len);
}

static void drop_foreign_setgid(Meta *meta, const Credentials *caller)
{
    if (caller != NULL && caller->uid != 0 && !permission_in_group(caller, meta->gid)) {
        meta->mode &= ~(uint32_t)S_ISGID;
    }
}

void meta_create(Meta *to, const Meta *parent, const Credentials *caller, bool checked,
                 uint32_t umask_bits, uint32_t mode, const char *target, struct timespec now)
{
    bool inherits_group = parent->mode & S_ISGID;

    meta_clear(to);
    *to = (Meta){
        .mode = mode,
        .uid = caller->uid,
        .gid = inherits_group ? parent->gid : caller->gids[0],
        .nlink = S_ISDIR(mode) ? 2 : 1,
        .replication = parent->replication,
        .atime = now,
        .mtime = now,
        .ctime = now,
    };
    if (S_ISLNK(mode)) {
        to->mode = S_IFLNK | 0777;
        to->size = strlen(target);
        replace(&to->target, target, to->size);
        return;
    }

    ProtobufCBinaryData inherited = view(parent->default_acl);
    g_autofree uint8_t *acl = g_memdup2(inherited.data, inherited.len);
    if (acl_inherit(acl, inherited.len, umask_bits, &to->mode)) {
        replace(&to->acl, acl, inherited.len);
    }
    if (S_ISDIR(mode)) {
        to->default_acl = share(parent->default_acl);
        to->mode = (to->mode & ~(uint32_t)(S_ISUID | S_ISGID)) | (inherits_group ? S_ISGID : 0);
    } else if (!checked && (to->mode & S_IXGRP)) {
        drop_foreign_setgid(to, caller);
    }
}

Ash__Time *meta_time_to_wire(Arena *arena, struct timespec time)
{
    Ash__Time *wire = arena_message(arena, &ash__time__descriptor);

    wire->seconds = time.tv_sec;
    wire->nanos = (uint32_t)time.tv_nsec;
    return wire;
}

Ash__AttrChange *meta_to_wire(Arena *arena, const Meta *meta, uint32_t fields)
{
    Ash__AttrChange *change = arena_message(arena, &ash__attr_change__descriptor);

    change->fields = fields;
    change->mode = meta->mode & PERMISSION_BITS;
    change->uid = meta->uid;
    change->gid = meta->gid;
    change->replication = meta->replication;
    change->atime = meta_time_to_wire(arena, meta->atime);
    change->mtime = meta_time_to_wire(arena, meta->mtime);
    if (fields & ASH__FIELD__FIELD_ACL) {
        change->acl = view(meta->acl);
    }
    if (fields & ASH__FIELD__FIELD_DEFAULT_ACL) {
        change->default_acl = view(meta->default_acl);
    }
    return change;
}

void meta_to_stat(const Meta *meta, uint64_t ino, struct stat *stat)
{
    *stat = (struct stat){
        .st_ino = ino,
        .st_mode = meta->mode,
        .st_nlink = meta->nlink,
        .st_uid = meta->uid,
        .st_gid = meta->gid,
        .st_rdev = meta->rdev,
        .st_size = (off_t)meta->size,
        .st_blksize = S_ISREG(meta->mode) ? FILE_IO_BYTES : SMALL_IO_BYTES,
        .st_blocks =
            (blkcnt_t)((MIN(meta->stored_bytes, meta->size) + SECTOR_BYTES - 1) / SECTOR_BYTES),
        .st_atim = meta->atime,
        .st_mtim = meta->mtime,
        .st_ctim = meta->ctime,
    };
}

Protection meta_protection(const Meta *meta)
{
    ProtobufCBinaryData acl = view(meta->acl);

    return (Protection){meta->mode, meta->uid, meta->gid, acl.data, acl.len};
}

static bool sets_chosen_time(unsigned fields, const struct stat *values)
{
    return ((fields & ASHLAR_SET_ATIME) && values->st_atim.tv_nsec != UTIME_NOW) ||
           ((fields & ASHLAR_SET_MTIME) && values->st_mtim.tv_nsec != UTIME_NOW);
}

int meta_check_set(const Meta *meta, const Credentials *caller, unsigned fields,
                   const struct stat *values)
{
    if (caller->uid == 0) {
        return 0;
    }
    if (caller->uid != meta->uid) {
        Protection protection = meta_protection(meta);

        if ((fields & (ASHLAR_SET_MODE | ASHLAR_SET_UID | ASHLAR_SET_GID)) ||
            sets_chosen_time(fields, values)) {
            return -EPERM;
        }
        bool touches = fields & (ASHLAR_SET_ATIME | ASHLAR_SET_MTIME);
        return touches && !permission_allows(caller, &protection, W_OK) ? -EACCES : 0;
    }
    bool gives_away = (fields & ASHLAR_SET_UID) && values->st_uid != meta->uid;
    bool foreign_group = (fields & ASHLAR_SET_GID) && values->st_gid != meta->gid &&
                         !permission_in_group(caller, values->st_gid);
    return gives_away || foreign_group ? -EPERM : 0;
}

static uint32_t drop_set_ids(Meta *meta)
{
    /* Without group execute, the setgid bit gives no privilege. */
    uint32_t bits = meta->mode & (S_ISUID | (meta->mode & S_IXGRP ? S_ISGID : 0));

    meta->mode &= ~bits;
    return bits != 0 ? ASH__FIELD__FIELD_MODE : 0;
}

static uint32_t set_mode(Meta *meta, const Credentials *caller, uint32_t mode)
{
    meta->mode = (meta->mode & S_IFMT) | (mode & PERMISSION_BITS);
    drop_foreign_setgid(meta, caller);
    if (meta->acl == NULL) {
        return ASH__FIELD__FIELD_MODE;
    }
    ProtobufCBinaryData old = view(meta->acl);
    g_autofree uint8_t *acl = g_memdup2(old.data, old.len);
    acl_apply_mode(acl, old.len, meta->mode);
    replace(&meta->acl, acl, old.len);
    return ASH__FIELD__FIELD_MODE | ASH__FIELD__FIELD_ACL;
}

uint32_t meta_set(Meta *meta, const Credentials *caller, unsigned fields, const struct stat *values,
                  struct timespec now)
{
    uint32_t changed = 0;

    if (fields & ASHLAR_SET_UID) {
        meta->uid = values->st_uid;
        changed |= ASH__FIELD__FIELD_UID;
    }
    if (fields & ASHLAR_SET_GID) {
        meta->gid = values->st_gid;
        changed |= ASH__FIELD__FIELD_GID;
    }
    if (changed != 0 && caller != NULL && !S_ISDIR(meta->mode)) {
        changed |= drop_set_ids(meta);
    }
    if (fields & ASHLAR_SET_MODE) {
        changed |= set_mode(meta, caller, values->st_mode);
    }
    if (fields & ASHLAR_SET_ATIME) {
        meta->atime = values->st_atim.tv_nsec == UTIME_NOW ? now : values->st_atim;
        changed |= ASH__FIELD__FIELD_ATIME;
    }
    if (fields & ASHLAR_SET_MTIME) {
        meta->mtime = values->st_mtim.tv_nsec == UTIME_NOW ? now : values->st_mtim;
        changed |= ASH__FIELD__FIELD_MTIME;
    }
    if ((fields & (ASHLAR_SET_ATIME | ASHLAR_SET_MTIME)) && !sets_chosen_time(fields, values)) {
        changed |= ASH__FIELD__FIELD_TIMES_ARE_NOW;
    }
    meta->ctime = now;
    return changed;
}

uint32_t meta_set_acl(Meta *meta, const Credentials *caller, bool is_default, const void *acl,
                      size_t size, struct timespec now)
{
    meta->ctime = now;
    if (is_default) {
        replace(&meta->default_acl, acl, size);
        return ASH__FIELD__FIELD_DEFAULT_ACL;
    }
    bool says_more = false;
    if (size > 0) {
        says_more = acl_to_mode(acl, size, &meta->mode);
        drop_foreign_setgid(meta, caller);
    }
    replace(&meta->acl, acl, says_more ? size : 0);
    return ASH__FIELD__FIELD_MODE | ASH__FIELD__FIELD_ACL;
}

uint32_t meta_written(Meta *meta, uint32_t uid, struct timespec now)
{
    meta->mtime = now;
    meta->ctime = now;
    return ASH__FIELD__FIELD_MTIME | ASH__FIELD__FIELD_TIMES_ARE_NOW |
           (uid != 0 ? drop_set_ids(meta) : 0);
}
