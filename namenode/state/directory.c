#include "namenode/state/directory.h"

#include "namenode/state/access.h"
#include "namenode/state/orphan.h"

#include <errno.h>

int directory_check_name(ProtobufCBinaryData name)
{
    if (name.len > STATE_NAME_MAX_BYTES) {
        return -ENAMETOOLONG;
    }
    if (name.len == 0 || memchr(name.data, '/', name.len) || memchr(name.data, '\0', name.len) ||
        (name.len <= 2 && memcmp(name.data, "..", name.len) == 0)) {
        return -EINVAL;
    }
    return 0;
}

StoreKey *directory_key(StoreKey *key, uint64_t dir, ProtobufCBinaryData name)
{
    return store_key_append(store_key_set(key, &dir, 1), name.data, name.len);
}

uint64_t state_resolve(State *state, uint64_t dir, ProtobufCBinaryData name)
{
    StoreKey key;

    if (directory_check_name(name) < 0) {
        return 0;
    }
    return store_get_number(state->names, directory_key(&key, dir, name));
}

int directory_load(const Apply *apply, uint64_t ino, Inode *dir)
{
    int status = access_load(apply, ino, dir);

    if (status < 0) {
        return status;
    }
    if (!S_ISDIR(dir->mode)) {
        return -ENOTDIR;
    }
    if (!access_allows(apply->actor, dir, X_OK)) {
        return -EACCES;
    }
    return dir->nlink == 0 ? -ENOENT : 0;
}

int directory_find(State *state, Inode *dir, ProtobufCBinaryData name, DirEntry *entry)
{
    *entry = (DirEntry){.dir = dir, .name = name};

    uint64_t ino = state_resolve(state, dir->ino, name);
    if (ino == 0) {
        return directory_check_name(name);
    }
    if (inode_load(state, ino, &entry->child) < 0) {
        store_damaged(state->inodes);
        return -EIO;
    }
    return 0;
}

int directory_check_room(const Inode *dir, uint32_t mode)
{
    return S_ISDIR(mode) && dir->nlink == UINT32_MAX ? -EMLINK : 0;
}

int directory_find_free(const Apply *apply, uint64_t ino, ProtobufCBinaryData name, uint32_t mode,
                        Inode *dir, DirEntry *entry)
{
    int status = directory_load(apply, ino, dir);

    if (status == 0) {
        status = directory_find(apply->state, dir, name, entry);
    }
    if (status < 0) {
        return status;
    }
    if (entry->child.ino != 0) {
        return -EEXIST;
    }
    return access_allows(apply->actor, dir, W_OK | X_OK) ? directory_check_room(dir, mode)
                                                         : -EACCES;
}

bool directory_is_empty(State *state, uint64_t dir)
{
    StoreRow row;

    return !store_first(state->names, STORE_KEY(dir), 1, &row);
}

void directory_set_name(Apply *apply, const DirEntry *entry, uint64_t ino)
{
    Ash__TouchedName *touched = arena_message(apply->arena, &ash__touched_name__descriptor);
    StoreKey key;

    store_put_number(apply->state->names, directory_key(&key, entry->dir->ino, entry->name), ino);
    entry->dir->mtime = apply->change_time;

    touched->dir = entry->dir->ino;
    touched->name = arena_bytes(apply->arena, entry->name.data, entry->name.len);
    touched->old_ino = entry->child.ino;
    touched->new_ino = ino;
    arena_append(apply->arena, apply->outcome, names, touched);
}

static void count_links(State *state, uint64_t ino, uint64_t dir, int change)
{
    const StoreKey *key = STORE_KEY(ino, dir);

    store_put_number(state->links, key, store_get_number(state->links, key) + change);
}

void directory_add_link(State *state, Inode *dir, Inode *child)
{
    if (child->nlink == 0) {
        child->parent = dir->ino;
        child->nlink = S_ISDIR(child->mode) ? 2 : 1;
        dir->nlink += S_ISDIR(child->mode);
        return;
    }
    if (child->nlink == 1) {
        count_links(state, child->ino, child->parent, 1);
        child->parent = 0;
    }
    count_links(state, child->ino, dir->ino, 1);
    child->nlink++;
}

void directory_move_link(State *state, Inode *from, Inode *to, Inode *child)
{
    if (child->parent == 0) {
        count_links(state, child->ino, from->ino, -1);
        count_links(state, child->ino, to->ino, 1);
        return;
    }
    child->parent = to->ino;
    from->nlink -= S_ISDIR(child->mode);
    to->nlink += S_ISDIR(child->mode);
}

/* The inode is down to one name, so its record says where that is again. */
static void restore_parent(State *state, Inode *child)
{
    StoreRow link;

    if (!store_first(state->links, STORE_KEY(child->ino), 1, &link)) {
        store_damaged(state->links);
        return;
    }
    child->parent = store_key_number(link.key, 1);
    count_links(state, child->ino, child->parent, -1);
}

void directory_drop_link(Apply *apply, DirEntry *entry)
{
    Inode *child = &entry->child;

    if (child->parent != 0) {
        entry->dir->nlink -= S_ISDIR(child->mode);
        orphan_make(apply, child, entry->name);
        return;
    }
    count_links(apply->state, child->ino, entry->dir->ino, -1);
    if (--child->nlink == 1) {
        restore_parent(apply->state, child);
    }
    inode_save_changed(apply, child);
}
