/* Changes to the namespace. A change is made locally, and committed later, when this client holds
 * the directory and may put the commit off: a file that is being opened, or anything with
 * write_behind. Otherwise it is made at the NameNode, which has the last word on what exists. */
#include "client/names.h"

#include "client/commit.h"
#include "client/lease.h"
#include "client/lookup.h"
#include "client/wire.h"

#include <limits.h>
#include <stdio.h>

/* Bounds what write_behind has promised and not yet stored. */
#define MAX_QUEUED_BATCHES 4096

static int reserve_inode(Op *op, uint64_t *ino)
{
    Ashlar *fs = op->fs;

    if (session_check_space(fs->session) < 0) {
        return -ENOSPC;
    }
    while (fs->next_ino == fs->end_ino) {
        Ash__Request request = ASH__REQUEST__INIT;
        g_autoptr(Call) call = NULL;

        int result = op_ask(op, ASH__OP__OP_RESERVE_INODES, &request, NULL, NULL, &call);
        if (result < 0 || call_reply(call)->inode_count == 0) {
            return result ?: -EIO;
        }
        if (fs->next_ino == fs->end_ino) {
            fs->next_ino = call_reply(call)->first_ino;
            fs->end_ino = fs->next_ino + call_reply(call)->inode_count;
        }
    }
    *ino = fs->next_ino++;
    return 0;
}

/* Whether the cache says that the name leads to `ino`, and nobody else can change that. */
static bool can_change_locally(Ashlar *fs, Inode *dir, const char *name, uint64_t ino)
{
    uint64_t known = 0;

    return directory_find(cache_names(fs->cache, dir), name, &known) && known == ino &&
           dir->meta.nlink > 0 && lease_is_held(fs, dir);
}

static int check_absent(Op *op, Inode *dir, const char *name)
{
    Inode *existing = NULL;

    return lookup_child(op, dir, name, &existing)
               ?: existing != NULL ? -EEXIST
                                   : op_access(op, dir, W_OK);
}

static int check_making(const Op *op, const Making *making)
{
    uint32_t mode = making->mode;

    if (S_ISLNK(mode)) {
        size_t length = making->target != NULL ? strlen(making->target) : 0;
        return length == 0 ? -ENOENT : length >= PATH_MAX ? -ENAMETOOLONG : 0;
    }
    if (S_ISCHR(mode) || S_ISBLK(mode)) {
        return op->checked || op->uid == 0 ? 0 : -EPERM;
    }
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ? 0 : -EINVAL;
}

int names_make(Op *op, Inode *dir, const char *name, const Making *making, Inode **made)
{
    Ashlar *fs = op->fs;
    uint64_t ino = 0;

    int result = check_making(op, making);
    result = result ?: commit_catch_up(fs, MAX_QUEUED_BATCHES, &op->wait);
    result = result ?: reserve_inode(op, &ino);
    result = result ?: name != NULL ? check_absent(op, dir, name) : op_access(op, dir, W_OK | X_OK);
    if (result < 0) {
        return result;
    }

    Inode *inode = *made = op_pin(op, ino);
    Credentials caller = op_credentials(op);
    meta_create(&inode->meta, &dir->meta, &caller, op->checked, op->umask_bits, making->mode,
                making->target, client_now());
    inode->meta.rdev = S_ISCHR(making->mode) || S_ISBLK(making->mode) ? making->rdev : 0;
    inode->meta.parent = name != NULL ? dir->ino : 0;
    cache_begin_new(inode);

    if (name != NULL && (making->opens || fs->options.write_behind) &&
        can_change_locally(fs, dir, name, 0)) {
        commit_name(fs, BATCH_CREATE, dir, name, inode);
        if (!making->opens) {
            commit_freeze(fs, inode);
        }
        return 0;
    }
    g_autoptr(Arena) arena = arena_new();
    g_auto(Meta) meta = {0};
    meta_copy(&meta, &inode->meta);
    return op_change(op, &(Remote){.subjects = {dir},
                                   .want_directory = name != NULL,
                                   .change = wire_create(arena, ino, &meta, dir->ino, name)});
}

int ashlar_make(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino, const char *name,
                mode_t mode, dev_t rdev, const char *target, AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    Making making = {.mode = mode, .rdev = rdev, .target = target};
    Inode *dir = NULL;
    Inode *inode = NULL;

    int result =
        lookup_directory(&op, dir_ino, name, &dir) ?: names_make(&op, dir, name, &making, &inode);
    if (result == 0) {
        op_describe_entry(&op, dir, name, inode, attr);
    }
    return result;
}

int ashlar_link(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, uint64_t dir_ino,
                const char *name, AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(Arena) arena = arena_new();
    Ash__Link link = ASH__LINK__INIT;
    Inode *dir = NULL;
    Inode *inode = NULL;

    int result = lookup_directory(&op, dir_ino, name, &dir) ?: op_inode(&op, ino, &inode);
    result = result ?: check_absent(&op, dir, name);
    if (result < 0) {
        return result;
    }
    link.ino = ino;
    link.dir = dir_ino;
    link.name = wire_name(name);
    Remote remote = {.subjects = {dir, inode},
                     .settle = {inode},
                     .change = wire_change(arena, ASH__CHANGE__KIND_LINK, client_now())};
    remote.change->link = &link;

    result = op_change(&op, &remote) ?: op_refresh(&op, inode);
    if (result == 0) {
        op_describe_entry(&op, dir, name, inode, attr);
    }
    return result;
}

static int check_removal(const Op *op, const Inode *dir, const Inode *inode)
{
    Credentials caller = op_credentials(op);
    Protection protection = meta_protection(&dir->meta);

    return op->checked ? 0 : permission_check_remove(&caller, &protection, inode->meta.uid);
}

int ashlar_publish(AshlarFile *file, const AshlarCaller *caller, uint64_t dir_ino, const char *name,
                   bool replace)
{
    g_auto(Op) op = op_begin(file->fs, caller);
    g_autoptr(Arena) arena = arena_new();
    Ash__Link link = ASH__LINK__INIT;
    Inode *dir = NULL;
    Inode *old = NULL;

    int result = op_settle(&op, file->inode) ?: file_error(file);
    result = result ?: lookup_directory(&op, dir_ino, name, &dir);
    result = result ?: lookup_child(&op, dir, name, &old);
    if (result == 0 && old == NULL) {
        result = op_access(&op, dir, W_OK);
    } else if (result == 0) {
        result = replace ? check_removal(&op, dir, old) : -EEXIST;
    }
    if (result != 0) {
        return result;
    }
    link.ino = file->inode->ino;
    link.dir = dir_ino;
    link.name = wire_name(name);
    /* A name that appeared meanwhile may be one that the caller has no right to remove. */
    link.replace = replace && (old != NULL || !(dir->meta.mode & S_ISVTX));
    Remote remote = {.subjects = {dir, file->inode},
                     .settle = {old},
                     .change = wire_change(arena, ASH__CHANGE__KIND_LINK, client_now())};
    remote.change->link = &link;
    return op_change(&op, &remote);
}

static bool can_remove_locally(Ashlar *fs, Inode *dir, const char *name, Inode *inode)
{
    if (!fs->options.write_behind || !cache_is_fresh(fs->cache, inode) ||
        !can_change_locally(fs, dir, name, inode->ino)) {
        return false;
    }
    if (!S_ISDIR(inode->meta.mode)) {
        return inode->meta.nlink == 1;
    }
    const char *first = NULL;
    uint64_t ino = 0;
    return directory_next(cache_names(fs->cache, inode), "", &first, &ino) == DIRECTORY_END &&
           lease_is_held(fs, inode);
}

static int remove_name(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino, const char *name,
                       bool directory)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *dir = NULL;
    Inode *inode = NULL;

    int result = lookup_directory(&op, dir_ino, name, &dir);
    if (result == 0 && fs->options.write_behind && op_access(&op, dir, W_OK) == 0) {
        result = commit_catch_up(fs, MAX_QUEUED_BATCHES, &op.wait) ?: lease_try_directory(&op, dir);
    }
    result = result ?: lookup_child(&op, dir, name, &inode);
    result = result ?: inode != NULL ? check_removal(&op, dir, inode) : -ENOENT;
    if (result != 0) {
        return result;
    }
    if (directory != S_ISDIR(inode->meta.mode)) {
        return directory ? -ENOTDIR : -EISDIR;
    }
    if (can_remove_locally(fs, dir, name, inode)) {
        commit_name(fs, BATCH_UNLINK, dir, name, inode);
        commit_freeze(fs, inode);
        return 0;
    }
    g_autoptr(Arena) arena = arena_new();
    return op_change(
        &op, &(Remote){.subjects = {dir, directory ? inode : NULL},
                       .settle = {directory || inode->unborn ? inode : NULL},
                       .change = wire_unlink(arena, dir_ino, name, directory, client_now())});
}

int ashlar_unlink(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name)
{
    return remove_name(fs, caller, dir, name, false);
}

int ashlar_rmdir(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name)
{
    return remove_name(fs, caller, dir, name, true);
}

/* A directory that moves to another parent has its ".." changed. */
static int check_move(const Op *op, const Inode *from_dir, const Inode *inode, const Inode *to_dir)
{
    bool reparents = S_ISDIR(inode->meta.mode) && from_dir != to_dir;

    return check_removal(op, from_dir, inode) ?: reparents ? op_access(op, inode, W_OK) : 0;
}

/* A file whose writes are lost must not take the place of a good one. */
static int store_before_moving(Op *op, Inode *inode)
{
    unsigned failures = inode->failures;

    return op_settle(op, inode) ?: commit_take_unreported(inode)
               ?: inode->failures != failures ? inode->error : 0;
}

int ashlar_rename(Ashlar *fs, const AshlarCaller *caller, uint64_t from_ino, const char *from_name,
                  uint64_t to_ino, const char *to_name, unsigned flags)
{
    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) {
        return -EINVAL;
    }
    g_auto(Op) op = op_begin(fs, caller);
    Inode *from_dir = NULL;
    Inode *to_dir = NULL;
    Inode *moved = NULL;
    Inode *replaced = NULL;

    int result = lookup_directory(&op, from_ino, from_name, &from_dir);
    result = result ?: lookup_directory(&op, to_ino, to_name, &to_dir);
    result = result ?: lookup_child(&op, from_dir, from_name, &moved);
    result = result ?: lookup_child(&op, to_dir, to_name, &replaced);
    result = result ?: moved != NULL ? check_move(&op, from_dir, moved, to_dir) : -ENOENT;
    if (result == 0 && replaced == NULL) {
        result = op_access(&op, to_dir, W_OK);
    } else if (result == 0) {
        result = flags == RENAME_EXCHANGE ? check_move(&op, to_dir, replaced, from_dir)
                                          : check_removal(&op, to_dir, replaced);
    }
    result = result ?: store_before_moving(&op, moved);
    if (result < 0) {
        return result;
    }

    g_autoptr(Arena) arena = arena_new();
    Ash__Rename rename = ASH__RENAME__INIT;
    rename.from_dir = from_ino;
    rename.from_name = wire_name(from_name);
    rename.to_dir = to_ino;
    rename.to_name = wire_name(to_name);
    rename.flags = flags;
    /* The data goes first, so that after a crash the new name never has less than was written. */
    Remote remote = {.subjects = {from_dir, to_dir},
                     .settle = {moved, replaced},
                     .change = wire_change(arena, ASH__CHANGE__KIND_RENAME, client_now())};
    remote.change->rename = &rename;
    return op_change(&op, &remote);
}

int ashlar_sync_dir(Ashlar *fs, const AshlarCaller *caller, uint64_t dir)
{
    g_auto(Op) op = op_begin(fs, caller);

    int result = op_settle(&op, op_pin(&op, dir)) ?: commit_catch_up(fs, 0, &op.wait);
    if (result == 0) {
        result = fs->unreported_error;
        fs->unreported_error = 0;
    }
    return result;
}
