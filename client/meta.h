/* meta.h - an inode's attributes as a client keeps them, and POSIX's rules for making and changing
 * them. Pure functions. */
#pragma once

#include "client/ashlar.h"
#include "proto/arena.h"
#include "proto/namenode.pb-c.h"
#include "proto/permission.h"

typedef struct {
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t nlink;
    uint32_t replication;
    bool has_xattrs;
    uint64_t size;
    uint64_t stored_bytes;
    uint64_t rdev;
    uint64_t parent;
    struct timespec atime;
    struct timespec mtime;
    struct timespec ctime;
    /* Each is NULL or holds a reference. */
    GBytes *target;
    GBytes *acl;
    GBytes *default_acl;
} Meta;

void meta_clear(Meta *meta);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Meta, meta_clear)

/* `to` is zeroed or holds a Meta, which is replaced. The same goes for the next two. */
void meta_copy(Meta *to, const Meta *from);
void meta_from_wire(Meta *to, const Ash__Attr *attr);

/* A new inode in `parent`, with what it inherits. `mode` has the type; target may be NULL.
 * `checked` says that the kernel has already dealt with the setgid bit. */
void meta_create(Meta *to, const Meta *parent, const Credentials *caller, bool checked,
                 uint32_t umask_bits, uint32_t mode, const char *target, struct timespec now);

/* The Ash__Field bits that describe a new inode. */
#define META_ALL_FIELDS                                                                            \
    (ASH__FIELD__FIELD_MODE | ASH__FIELD__FIELD_UID | ASH__FIELD__FIELD_GID |                      \
     ASH__FIELD__FIELD_ATIME | ASH__FIELD__FIELD_MTIME | ASH__FIELD__FIELD_ACL |                   \
     ASH__FIELD__FIELD_DEFAULT_ACL | ASH__FIELD__FIELD_REPLICATION)

Ash__Time *meta_time_to_wire(Arena *arena, struct timespec time);
Ash__AttrChange *meta_to_wire(Arena *arena, const Meta *meta, uint32_t fields);
void meta_to_stat(const Meta *meta, uint64_t ino, struct stat *stat);
Protection meta_protection(const Meta *meta);

/* Whether the caller may set these ASHLAR_SET_ fields, other than the size: 0, -EPERM or -EACCES.
 */
int meta_check_set(const Meta *meta, const Credentials *caller, unsigned fields,
                   const struct stat *values);

/* The rest change `meta` and return the Ash__Field bits of what they changed. `caller` is NULL if
 * the kernel has already dealt with the set-id bits. */
uint32_t meta_set(Meta *meta, const Credentials *caller, unsigned fields, const struct stat *values,
                  struct timespec now);

/* The ACL must be valid, or have size 0 to remove it. */
uint32_t meta_set_acl(Meta *meta, const Credentials *caller, bool is_default, const void *acl,
                      size_t size, struct timespec now);

/* For a write or a truncation by that user. */
uint32_t meta_written(Meta *meta, uint32_t uid, struct timespec now);
