#include "namenode/state/namespace.h"

#include "namenode/state/access.h"
#include "namenode/state/directory.h"
#include "namenode/state/orphan.h"

#include <errno.h>
#include <stdio.h>

/* Linux's protected_hardlinks: a link would keep another's file alive, or reachable, against its
 * owner's will. */
static bool may_link_to(const Ash__Actor *actor, const Inode *inode)
{
    bool set_id =
        (inode->mode & S_ISUID) || (inode->mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);

    return access_is_owner(actor, inode) ||
           (S_ISREG(inode->mode) && !set_id && access_allows(actor, inode, R_OK | W_OK));
}

/* Whether the actor may take this name away, expecting a directory or anything but one. */
static int check_removal(const Apply *apply, const DirEntry *entry, bool directory)
{
    if (entry->child.ino == 0) {
        return -ENOENT;
    }
    int status = access_check_remove(apply->actor, entry->dir, &entry->child);
    if (status == 0 && directory != S_ISDIR(entry->child.mode)) {
        return directory ? -ENOTDIR : -EISDIR;
    }
    return status;
}

static int find_link_entry(const Apply *apply, const Ash__Link *link, const Inode *inode,
                           Inode *dir, DirEntry *entry)
{
    int status = directory_find_free(apply, link->dir, link->name, inode->mode, dir, entry);

    if (status == -EEXIST && link->replace && inode->nlink == 0) {
        return check_removal(apply, entry, false);
    }
    return status;
}

int namespace_link(Apply *apply, const Ash__Link *link)
{
    Inode inode;
    Inode dir;
    DirEntry entry;
    int status = access_load(apply, link->ino, &inode);

    if (status == 0) {
        status = find_link_entry(apply, link, &inode, &dir, &entry);
    }
    if (status != 0) {
        return status;
    }
    if (S_ISDIR(inode.mode) || !may_link_to(apply->actor, &inode)) {
        return -EPERM;
    }
    if (inode.nlink == 0 && !orphan_is_unnamed(apply->state, &inode)) {
        return -ENOENT;
    }
    if (inode.nlink >= DIRECTORY_LINKS_MAX) {
        return -EMLINK;
    }
    if (inode.nlink == 0) {
        orphan_adopt(apply->state, &inode);
    }
    directory_set_name(apply, &entry, inode.ino);
    if (entry.child.ino != 0) {
        directory_drop_link(apply, &entry);
    }
    directory_add_link(apply->state, &dir, &inode);
    inode_save_changed(apply, &inode);
    inode_save_changed(apply, &dir);
    return 0;
}

static int check_empty(State *state, const Inode *inode)
{
    return S_ISDIR(inode->mode) && !directory_is_empty(state, inode->ino) ? -ENOTEMPTY : 0;
}

int namespace_unlink(Apply *apply, const Ash__Unlink *removal)
{
    Inode dir;
    DirEntry entry;
    int status = directory_load(apply, removal->dir, &dir);

    if (status == 0) {
        status = directory_find(apply->state, &dir, removal->name, &entry);
    }
    if (status == 0 && removal->ino != 0 && entry.child.ino != 0 &&
        (entry.child.ino != removal->ino ||
         (removal->checks_version && entry.child.version != removal->version))) {
        status = -ASH__STATUS__STATUS_CONFLICT;
    }
    if (status == 0) {
        status = check_removal(apply, &entry, removal->directory);
    }
    if (status == 0) {
        status = check_empty(apply->state, &entry.child);
    }
    if (status < 0) {
        return status;
    }
    directory_set_name(apply, &entry, 0);
    directory_drop_link(apply, &entry);
    inode_save_changed(apply, &dir);
    return 0;
}

typedef struct {
    Inode dirs[2]; /* Within one directory, both entries point at the first. */
    DirEntry from;
    DirEntry to;
    bool exchange;
} Renaming;

static int find_entries(const Apply *apply, const Ash__Rename *request, Renaming *renaming)
{
    Inode *from_dir = &renaming->dirs[0];
    Inode *to_dir = &renaming->dirs[request->to_dir != request->from_dir];
    int status = directory_load(apply, request->from_dir, from_dir);

    if (status == 0 && to_dir != from_dir) {
        status = directory_load(apply, request->to_dir, to_dir);
    }
    if (status == 0) {
        status = directory_find(apply->state, from_dir, request->from_name, &renaming->from);
    }
    if (status == 0 && renaming->from.child.ino == 0) {
        return -ENOENT;
    }
    if (status == 0) {
        status = directory_find(apply->state, to_dir, request->to_name, &renaming->to);
    }
    if (status < 0) {
        return status;
    }
    if (renaming->to.child.ino == 0) {
        return renaming->exchange ? -ENOENT : 0;
    }
    return request->flags == RENAME_NOREPLACE ? -EEXIST : 0;
}

/* Returns `refusal` if the other entry's directory is this entry's child, or lies below it. */
static int check_not_above(State *state, const DirEntry *entry, const DirEntry *other, int refusal)
{
    if (!S_ISDIR(entry->child.mode)) {
        return 0;
    }
    Inode dir = *other->dir;
    for (unsigned depth = 0; depth < ACCESS_ANCESTORS_MAX; depth++) {
        if (dir.ino == entry->child.ino) {
            return refusal;
        }
        if (dir.ino == entry->dir->ino || dir.ino == STATE_ROOT_INO) {
            return 0;
        }
        if (inode_peek(state, dir.parent, &dir) < 0) {
            store_damaged(state->inodes);
            return -EIO;
        }
    }
    return -ELOOP;
}

/* A directory that changes parent has its ".." rewritten, and adds to the new parent's links. */
static int check_reparenting(const Apply *apply, const DirEntry *entry, const DirEntry *other)
{
    if (entry->dir == other->dir || !S_ISDIR(entry->child.mode)) {
        return 0;
    }
    if (!access_allows(apply->actor, &entry->child, W_OK)) {
        return -EACCES;
    }
    return S_ISDIR(other->child.mode) ? 0 : directory_check_room(other->dir, entry->child.mode);
}

static int check_renaming(const Apply *apply, const Renaming *renaming)
{
    const DirEntry *from = &renaming->from;
    const DirEntry *to = &renaming->to;
    int status = access_check_remove(apply->actor, from->dir, &from->child);

    if (status < 0) {
        return status;
    }
    if (to->child.ino == 0) {
        status = access_allows(apply->actor, to->dir, W_OK | X_OK) ? 0 : -EACCES;
    } else {
        status = check_removal(apply, to, S_ISDIR((renaming->exchange ? to : from)->child.mode));
    }
    if (status == 0) {
        status = check_reparenting(apply, from, to);
    }
    if (status < 0) {
        return status;
    }
    return renaming->exchange ? check_reparenting(apply, to, from)
                              : check_empty(apply->state, &to->child);
}

static void move_child(Apply *apply, DirEntry *from, const DirEntry *to)
{
    directory_set_name(apply, to, from->child.ino);
    directory_move_link(apply->state, from->dir, to->dir, &from->child);
    inode_save_changed(apply, &from->child);
}

static void carry_out(Apply *apply, Renaming *renaming)
{
    DirEntry *from = &renaming->from;
    DirEntry *to = &renaming->to;

    if (renaming->exchange) {
        move_child(apply, to, from);
    } else {
        directory_set_name(apply, from, 0);
        if (to->child.ino != 0) {
            directory_drop_link(apply, to);
        }
    }
    move_child(apply, from, to);
    inode_save_changed(apply, from->dir);
    if (to->dir != from->dir) {
        inode_save_changed(apply, to->dir);
    }
}

int namespace_rename(Apply *apply, const Ash__Rename *request)
{
    Renaming renaming = {.exchange = request->flags == RENAME_EXCHANGE};

    if (request->flags != 0 && request->flags != RENAME_NOREPLACE && !renaming.exchange) {
        return -EINVAL;
    }
    int status = find_entries(apply, request, &renaming);
    if (status == 0) {
        status = check_not_above(apply->state, &renaming.from, &renaming.to, -EINVAL);
    }
    if (status == 0) {
        status = check_not_above(apply->state, &renaming.to, &renaming.from,
                                 renaming.exchange ? -EINVAL : -ENOTEMPTY);
    }
    /* POSIX: with two names of one file, both stay. */
    if (status < 0 || renaming.from.child.ino == renaming.to.child.ino) {
        return status;
    }
    status = check_renaming(apply, &renaming);
    if (status == 0) {
        carry_out(apply, &renaming);
    }
    return status;
}
