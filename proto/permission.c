/* An ACL is a u32 version, then entries {u16 tag, u16 permissions, u32 id}, little-endian, in
 * rising order of tag. */
#include "proto/permission.h"

#include "common/bytes.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>

#define FIRST_ENTRY 4
#define ENTRY_BYTES 8
#define AT_PERMISSIONS 2
#define AT_ID 4
#define MINIMAL_BYTES (FIRST_ENTRY + 3 * ENTRY_BYTES) /* Owner, group, other: just a mode. */
#define RWX 07u

static unsigned tag_of(const uint8_t *entry)
{
    return bytes_get_u16(entry);
}

static unsigned permissions_of(const uint8_t *entry)
{
    return bytes_get_u16(entry + AT_PERMISSIONS);
}

static bool grants(unsigned permissions, int wanted)
{
    return (wanted & ~permissions & RWX) == 0;
}

bool permission_in_group(const Credentials *caller, uint32_t gid)
{
    for (size_t i = 0; i < caller->gid_count; i++) {
        if (caller->gids[i] == gid) {
            return true;
        }
    }
    return false;
}

/* For a caller that is not the owner. The mode's group bits are the ACL's mask. */
static bool acl_allows(const Credentials *caller, const Protection *inode, int wanted)
{
    unsigned mask = inode->mode >> 3;
    bool in_some_group = false;

    for (size_t at = FIRST_ENTRY; at < inode->acl_bytes; at += ENTRY_BYTES) {
        const uint8_t *entry = inode->acl + at;
        unsigned tag = tag_of(entry);
        uint32_t id = tag == ACL_GROUP_OBJ ? inode->gid : bytes_get_u32(entry + AT_ID);
        bool granted = grants(permissions_of(entry) & mask, wanted);

        if (tag == ACL_USER && id == caller->uid) {
            return granted;
        }
        if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) && permission_in_group(caller, id)) {
            if (granted) {
                return true;
            }
            in_some_group = true;
        }
    }
    return !in_some_group && grants(inode->mode, wanted);
}

bool permission_allows(const Credentials *caller, const Protection *inode, int wanted)
{
    if (caller->uid == 0) {
        return !(wanted & X_OK) || S_ISDIR(inode->mode) || (inode->mode & 0111) != 0;
    }
    if (caller->uid == inode->uid) {
        return grants(inode->mode >> 6, wanted);
    }
    /* Linux ignores an ACL whose mask is empty, and the mount must agree with the NameNode. */
    if (inode->acl_bytes > 0 && (inode->mode & S_IRWXG) != 0) {
        return acl_allows(caller, inode, wanted);
    }
    return grants(permission_in_group(caller, inode->gid) ? inode->mode >> 3 : inode->mode, wanted);
}

int permission_check_remove(const Credentials *caller, const Protection *folder, uint32_t owner_uid)
{
    if (!permission_allows(caller, folder, W_OK | X_OK)) {
        return -EACCES;
    }
    bool owns = caller->uid == 0 || caller->uid == folder->uid || caller->uid == owner_uid;
    return (folder->mode & S_ISVTX) && !owns ? -EPERM : 0;
}

static bool entry_is_valid(const uint8_t *entry, unsigned previous_tag)
{
    unsigned tag = tag_of(entry);
    bool known = tag != 0 && tag <= ACL_OTHER && (tag & (tag - 1)) == 0;

    if (!known || permissions_of(entry) > RWX) {
        return false;
    }
    if (tag == ACL_USER || tag == ACL_GROUP) {
        return tag >= previous_tag && bytes_get_u32(entry + AT_ID) != (uint32_t)ACL_UNDEFINED_ID;
    }
    return tag > previous_tag;
}

int acl_validate(const uint8_t *acl, size_t size)
{
    unsigned required = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;
    unsigned previous_tag = 0;
    unsigned seen = 0;

    if (size > ACL_MAX_BYTES) {
        return -E2BIG;
    }
    if (size % ENTRY_BYTES != FIRST_ENTRY) {
        return -EINVAL;
    }
    if (bytes_get_u32(acl) != POSIX_ACL_XATTR_VERSION) {
        return -EOPNOTSUPP;
    }
    for (size_t at = FIRST_ENTRY; at < size; at += ENTRY_BYTES) {
        if (!entry_is_valid(acl + at, previous_tag)) {
            return -EINVAL;
        }
        previous_tag = tag_of(acl + at);
        seen |= previous_tag;
    }
    if (seen & (ACL_USER | ACL_GROUP)) {
        required |= ACL_MASK;
    }
    return (seen & required) == required ? 0 : -EINVAL;
}

/* Where the permissions lie that mirror the mode's bits at `shift`. The owner's entry is first and
 * the others' last; just before that comes the mask or, if there is none, the owning group. */
static size_t mirror_offset(size_t size, unsigned shift)
{
    size_t entry = shift == 6 ? FIRST_ENTRY : size - (shift == 3 ? 2 : 1) * ENTRY_BYTES;

    return entry + AT_PERMISSIONS;
}

bool acl_to_mode(const uint8_t *acl, size_t size, uint32_t *mode)
{
    *mode &= ~ACCESSPERMS;
    for (unsigned shift = 0; shift <= 6; shift += 3) {
        *mode |= (uint32_t)bytes_get_u16(acl + mirror_offset(size, shift)) << shift;
    }
    return size > MINIMAL_BYTES;
}

void acl_apply_mode(uint8_t *acl, size_t size, uint32_t mode)
{
    for (unsigned shift = 0; size > 0 && shift <= 6; shift += 3) {
        bytes_put_u16(acl + mirror_offset(size, shift), (mode >> shift) & RWX);
    }
}

bool acl_inherit(uint8_t *acl, size_t size, uint32_t umask_bits, uint32_t *mode)
{
    uint32_t allowed = UINT32_MAX;

    if (size == 0) {
        *mode &= ~(umask_bits & ACCESSPERMS);
        return false;
    }
    bool must_store = acl_to_mode(acl, size, &allowed);
    *mode &= allowed;
    acl_apply_mode(acl, size, *mode);
    return must_store;
}
