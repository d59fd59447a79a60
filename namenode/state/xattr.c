#include "namenode/state/xattr.h"

#include "namenode/state/access.h"

#include <errno.h>
#include <sys/xattr.h>

#define CAPABILITIES_NAME "security.capability"

enum space {
    SPACE_USER,
    SPACE_TRUSTED,
    SPACE_SECURITY
};

static const char *const prefixes[] = {
    [SPACE_USER] = "user.",
    [SPACE_TRUSTED] = "trusted.",
    [SPACE_SECURITY] = "security.",
};

/* Returns an `enum space`, or -errno for a name that cannot be stored. */
static int space_of(StoreBytes name)
{
    if (name.size == 0 || name.size > XATTR_NAME_MAX_BYTES) {
        return -ERANGE;
    }
    if (memchr(name.data, '\0', name.size)) {
        return -EINVAL;
    }
    for (size_t space = 0; space < G_N_ELEMENTS(prefixes); space++) {
        size_t size = strlen(prefixes[space]);
        if (name.size >= size && memcmp(name.data, prefixes[space], size) == 0) {
            return name.size > size ? (int)space : -EINVAL;
        }
    }
    return -EOPNOTSUPP;
}

static int check_writer(const Ash__Actor *actor, const Inode *inode, StoreBytes name)
{
    int space = space_of(name);

    if (space < 0) {
        return space;
    }
    if (space != SPACE_USER) {
        return actor->trusted ? 0 : -EPERM;
    }
    /* The mode of a link or a device does not say who may use space on the filesystem. */
    if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode)) {
        return -EPERM;
    }
    if (S_ISDIR(inode->mode) && (inode->mode & S_ISVTX) && !access_is_owner(actor, inode)) {
        return -EPERM;
    }
    return access_allows(actor, inode, W_OK) ? 0 : -EACCES;
}

/* Takes the attribute out of the inode's totals, and returns whether it exists. */
static bool discount(State *state, Inode *inode, const StoreKey *key, size_t name_bytes)
{
    StoreBytes value;

    if (inode->xattr_name_bytes == 0 || !store_get(state->xattrs, key, &value)) {
        return false;
    }
    inode->xattr_name_bytes -= name_bytes + 1;
    inode->xattr_value_bytes -= value.size;
    return true;
}

static int write_row(State *state, Inode *inode, const Ash__SetXattr *request)
{
    const Ash__Xattr *xattr = request->xattr;
    const StoreKey *key =
        store_key_append(STORE_KEY(inode->ino), xattr->name.data, xattr->name.len);
    bool exists = discount(state, inode, key, xattr->name.len);

    if (!exists && (request->remove || (request->flags & XATTR_REPLACE))) {
        return -ENODATA;
    }
    if (request->remove) {
        store_delete(state->xattrs, key);
        return 0;
    }
    if (exists && (request->flags & XATTR_CREATE)) {
        return -EEXIST;
    }
    inode->xattr_name_bytes += xattr->name.len + 1;
    inode->xattr_value_bytes += xattr->value.len;
    if (inode->xattr_name_bytes > XATTR_NAMES_MAX_BYTES ||
        inode->xattr_value_bytes > XATTR_VALUES_MAX_BYTES) {
        return -ENOSPC;
    }
    store_put(state->xattrs, key, xattr->value.data, xattr->value.len);
    return 0;
}

int xattr_set(Apply *apply, const Ash__SetXattr *request)
{
    const Ash__Xattr *xattr = request->xattr;
    Inode inode;

    if (!xattr || (request->flags & ~(XATTR_CREATE | XATTR_REPLACE))) {
        return -EINVAL;
    }
    if (xattr->value.len > XATTR_VALUE_MAX_BYTES) {
        return -E2BIG;
    }
    int status = access_load(apply, request->ino, &inode);
    if (status == 0) {
        status =
            check_writer(apply->actor, &inode, (StoreBytes){xattr->name.data, xattr->name.len});
    }
    if (status == 0) {
        status = write_row(apply->state, &inode, request);
    }
    if (status == 0) {
        inode_save_changed(apply, &inode);
    }
    return status;
}

void xattr_drop_capabilities(const Apply *apply, Inode *inode)
{
    if (apply->actor->trusted) {
        return;
    }
    size_t name_bytes = strlen(CAPABILITIES_NAME);
    const StoreKey *key = store_key_append(STORE_KEY(inode->ino), CAPABILITIES_NAME, name_bytes);
    if (discount(apply->state, inode, key, name_bytes)) {
        store_delete(apply->state->xattrs, key);
    }
}

static StoreBytes name_in(StoreRow row)
{
    size_t name_bytes = MIN(row.key.size - sizeof(uint64_t), XATTR_NAME_MAX_BYTES);

    return (StoreBytes){row.key.data + sizeof(uint64_t), name_bytes};
}

size_t xattr_drop_all(State *state, const Inode *inode)
{
    size_t count = 0;
    StoreRow row;

    while (inode->xattr_name_bytes > 0 &&
           store_first(state->xattrs, STORE_KEY(inode->ino), 1, &row)) {
        StoreBytes name = name_in(row);
        if (!store_delete(state->xattrs,
                          store_key_append(STORE_KEY(inode->ino), name.data, name.size))) {
            store_damaged(state->xattrs);
        }
        count++;
    }
    return count;
}

void xattr_list(State *state, const Ash__Actor *actor, const Inode *inode, Arena *arena,
                Ash__Reply *reply)
{
    const bool visible[] = {
        [SPACE_USER] = access_allows(actor, inode, R_OK),
        [SPACE_TRUSTED] = actor->trusted,
        [SPACE_SECURITY] = true,
    };
    g_autoptr(StoreScan) scan = store_scan(state->xattrs, STORE_KEY(inode->ino), 1);

    for (StoreRow row; store_scan_next(scan, &row);) {
        StoreBytes name = name_in(row);
        int space = space_of(name);
        if (space >= 0 && visible[space]) {
            Ash__Xattr *xattr = arena_message(arena, &ash__xattr__descriptor);
            xattr->name = arena_bytes(arena, name.data, name.size);
            xattr->value = arena_bytes(arena, row.value.data, row.value.size);
            arena_append(arena, reply, xattrs, xattr);
        }
    }
}
