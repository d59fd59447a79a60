/* permission.h - POSIX access decisions, as Linux makes them. Pure functions: any thread.
 * An ACL is the bytes of Linux's system.posix_acl_* attributes. No function here changes an ACL's
 * size, so they work in place on the caller's copy. All but acl_validate() expect a valid one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define ACL_ACCESS_XATTR "system.posix_acl_access"
#define ACL_DEFAULT_XATTR "system.posix_acl_default"
#define ACL_MAX_BYTES (4 + 8 * 500) /* About what ext4 holds. */

typedef struct {
    uint32_t uid;
    const uint32_t *gids; /* The primary group and the supplementary ones. */
    size_t gid_count;
} Credentials;

typedef struct {
    uint32_t mode; /* With the file type. */
    uint32_t uid;
    uint32_t gid;
    const uint8_t *acl; /* The access ACL; none if acl_bytes is 0. */
    size_t acl_bytes;
} Protection;

bool permission_in_group(const Credentials *caller, uint32_t gid);

/* `wanted` is R_OK, W_OK and X_OK, or'ed. Root may do anything but run a file that nobody may. */
bool permission_allows(const Credentials *caller, const Protection *inode, int wanted);

/* Whether the caller may unlink, rename or replace an entry whose inode belongs to owner_uid.
 * Returns 0, -EACCES, or -EPERM if the folder's sticky bit forbids it. */
int permission_check_remove(const Credentials *caller, const Protection *folder,
                            uint32_t owner_uid);

/* Returns 0, -EINVAL, -E2BIG, or -EOPNOTSUPP for an unknown version. */
int acl_validate(const uint8_t *acl, size_t size);

/* For setting an access ACL: puts its permissions into *mode. Returns whether the ACL says more
 * than that mode and so must be stored. */
bool acl_to_mode(const uint8_t *acl, size_t size, uint32_t *mode);

/* For chmod: puts the mode's permissions into the owner, mask (or group) and other entries. */
void acl_apply_mode(uint8_t *acl, size_t size, uint32_t mode);

/* For create: `acl` is a copy of the parent's default ACL, or has size 0, in which case the umask
 * applies instead. Turns the requested *mode into the new inode's and `acl` into its access ACL,
 * and returns whether that must be stored. A new folder also keeps the parent's default ACL as
 * its own; a symbolic link inherits nothing. */
bool acl_inherit(uint8_t *acl, size_t size, uint32_t umask_bits, uint32_t *mode);
