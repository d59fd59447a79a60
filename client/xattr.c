/* Extended attributes. The two ACLs are kept with the inode's other attributes. */
#include "client/attr.h"
#include "client/wire.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#define LOCATIONS_XATTR "user.ashlar.locations"
#define RESERVED_PREFIX "user.ashlar."

static bool is_acl(const char *name)
{
    return g_str_equal(name, ACL_ACCESS_XATTR) || g_str_equal(name, ACL_DEFAULT_XATTR);
}

static int check_name(const Op *op, const Inode *inode, const char *name, int wanted)
{
    bool writes = wanted == W_OK;
    uint32_t mode = inode->meta.mode;

    if (name[0] == '\0' || strlen(name) > XATTR_NAME_MAX) {
        return -ERANGE;
    }
    bool privileged = op->checked || op->uid == 0;
    bool owner = privileged || op->uid == inode->meta.uid;
    if (is_acl(name)) {
        return !writes || owner ? 0 : -EPERM;
    }
    if (g_str_has_prefix(name, "security.")) {
        return !writes || privileged ? 0 : -EPERM;
    }
    if (g_str_has_prefix(name, "trusted.")) {
        return privileged ? 0 : writes ? -EPERM : -ENODATA;
    }
    if (!g_str_has_prefix(name, "user.")) {
        return -EOPNOTSUPP;
    }
    if (!S_ISREG(mode) && !S_ISDIR(mode)) {
        return writes ? -EPERM : -ENODATA;
    }
    if (writes && (g_str_has_prefix(name, RESERVED_PREFIX) ||
                   (S_ISDIR(mode) && (mode & S_ISVTX) && !owner))) {
        return -EPERM;
    }
    return op_access(op, inode, wanted);
}

static GHashTable *table_of(const Ash__Reply *reply)
{
    GHashTable *table =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);

    for (size_t i = 0; i < reply->n_xattrs; i++) {
        const Ash__Xattr *xattr = reply->xattrs[i];

        g_hash_table_insert(table, g_strndup((const char *)xattr->name.data, xattr->name.len),
                            g_bytes_new(xattr->value.data, xattr->value.len));
    }
    return table;
}

static void on_xattrs(void *data, int status, const Ash__Reply *reply)
{
    /* The cache counts each inode's attributes as small, so large ones are fetched every time. */
    const size_t most_cached_bytes = 2048;
    Ashlar *fs = data;

    if (status != 0 || reply->n_attrs != 1) {
        return;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);
    Inode *inode = cache_pin(fs->cache, reply->attrs[0]->ino);

    client_apply(fs, reply);
    g_clear_pointer(&inode->xattrs, g_hash_table_unref);
    if (reply->attrs[0]->lease != 0 && ash__reply__get_packed_size(reply) <= most_cached_bytes) {
        inode->xattrs = table_of(reply);
    }
    cache_unpin(fs->cache, inode);
}

/* *table is the caller's to unref. */
static int fetch(Op *op, const Inode *inode, GHashTable **table)
{
    g_autoptr(Call) call = NULL;

    if (!inode->meta.has_xattrs) {
        *table = g_hash_table_new(g_str_hash, g_str_equal);
        return 0;
    }
    if (inode->xattrs != NULL) {
        *table = g_hash_table_ref(inode->xattrs);
        return 0;
    }
    int result = op_ask_inode(op, ASH__OP__OP_XATTRS, inode, on_xattrs, &call);
    if (result == 0) {
        *table = table_of(call_reply(call));
    }
    return result;
}

static ssize_t copy_out(const void *bytes, size_t length, void *buffer, size_t size)
{
    if (size > 0 && length > size) {
        return size >= XATTR_SIZE_MAX ? -E2BIG : -ERANGE;
    }
    if (size > 0 && length > 0) {
        memcpy(buffer, bytes, length);
    }
    return (ssize_t)length;
}

static ssize_t copy_value(GBytes *found, void *value, size_t size)
{
    return found != NULL
               ? copy_out(g_bytes_get_data(found, NULL), g_bytes_get_size(found), value, size)
               : -ENODATA;
}

static GBytes *acl_named(const Meta *meta, const char *name)
{
    return g_str_equal(name, ACL_ACCESS_XATTR) ? meta->acl : meta->default_acl;
}

ssize_t ashlar_get_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name,
                         void *value, size_t size)
{
    if (g_str_equal(name, LOCATIONS_XATTR)) {
        g_autofree char *json = NULL;
        int result = ashlar_locate_json(fs, caller, ino, &json);

        if (result < 0) {
            return result == -EISDIR || result == -EINVAL ? -ENODATA : result;
        }
        return copy_out(json, strlen(json), value, size);
    }
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(GHashTable) table = NULL;
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode) ?: check_name(&op, inode, name, R_OK);
    if (result == 0 && is_acl(name)) {
        return copy_value(acl_named(&inode->meta, name), value, size);
    }
    result = result ?: fetch(&op, inode, &table);
    return result ?: copy_value(g_hash_table_lookup(table, name), value, size);
}

ssize_t ashlar_list_xattrs(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char *names,
                           size_t size)
{
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(GHashTable) table = NULL;
    g_autoptr(GString) list = g_string_new(NULL);
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode) ?: fetch(&op, inode, &table);
    if (result < 0) {
        return result;
    }
    GList *keys = g_list_sort(g_hash_table_get_keys(table), (GCompareFunc)strcmp);
    if (inode->meta.acl != NULL) {
        keys = g_list_append(keys, (char *)ACL_ACCESS_XATTR);
    }
    if (inode->meta.default_acl != NULL) {
        keys = g_list_append(keys, (char *)ACL_DEFAULT_XATTR);
    }
    for (const GList *link = keys; link != NULL; link = link->next) {
        if (op.uid == 0 || !g_str_has_prefix(link->data, "trusted.")) {
            g_string_append_len(list, link->data, (gssize)strlen(link->data) + 1);
        }
    }
    g_list_free(keys);
    return copy_out(list->str, list->len, names, size);
}

/* A size of 0 removes it. */
static int set_acl(Op *op, Inode *inode, const char *name, const void *acl, size_t size)
{
    const size_t header_bytes = 4;
    bool is_default = g_str_equal(name, ACL_DEFAULT_XATTR);
    Credentials caller = op_credentials(op);
    g_auto(Meta) changed = {0};

    size = size == header_bytes ? 0 : size;
    int result = size > 0 ? acl_validate(acl, size) : 0;
    if (result < 0 || S_ISLNK(inode->meta.mode)) {
        return result ?: -EOPNOTSUPP;
    }
    if (is_default && !S_ISDIR(inode->meta.mode)) {
        return size > 0 ? -EACCES : 0;
    }
    if (size == 0 && acl_named(&inode->meta, name) == NULL) {
        return 0;
    }
    meta_copy(&changed, &inode->meta);
    uint32_t fields =
        meta_set_acl(&changed, op->checked ? NULL : &caller, is_default, acl, size, client_now());
    return attr_store(op, inode, &changed, fields);
}

static int change(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name,
                  const void *value, size_t size, int flags, bool remove)
{
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(Arena) arena = arena_new();
    Ash__Xattr xattr = ASH__XATTR__INIT;
    Ash__SetXattr set = ASH__SET_XATTR__INIT;
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode) ?: check_name(&op, inode, name, W_OK);
    if (result < 0 || size > XATTR_SIZE_MAX) {
        return result ?: -E2BIG;
    }
    if (is_acl(name)) {
        return set_acl(&op, inode, name, value, size);
    }
    if (remove && !inode->meta.has_xattrs) {
        return -ENODATA;
    }
    xattr.name = wire_name(name);
    xattr.value = (ProtobufCBinaryData){size, (uint8_t *)value};
    set.ino = ino;
    set.xattr = &xattr;
    set.flags = (uint32_t)flags;
    set.remove = remove;
    Remote remote = {.subjects = {inode},
                     .settle = {inode},
                     .change = wire_change(arena, ASH__CHANGE__KIND_SET_XATTR, client_now())};
    remote.change->set_xattr = &set;
    result = op_change(&op, &remote);
    g_clear_pointer(&inode->xattrs, g_hash_table_unref);
    return result;
}

int ashlar_set_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name,
                     const void *value, size_t size, int flags)
{
    return change(fs, caller, ino, name, value, size, flags, false);
}

int ashlar_remove_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name)
{
    return change(fs, caller, ino, name, NULL, 0, 0, true);
}
