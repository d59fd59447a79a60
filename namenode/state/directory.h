/* directory.h - names, and the link counts and parents that follow from them.
 *
 *   names  (dir, name) -> ino
 *   links  (ino, dir)  -> how many of its names are in dir; only while it has several
 *
 * The functions that change a name update the inodes in memory, and the caller saves them. */
#pragma once

#include "namenode/state/inode.h"

#define DIRECTORY_LINKS_MAX 65000 /* To one file, as on ext4. */

/* A name in a directory, and what it leads to. */
typedef struct {
    Inode *dir;
    ProtobufCBinaryData name;
    Inode child; /* Its ino is 0 if there is no such name. */
} DirEntry;

/* 0, -EINVAL or -ENAMETOOLONG. */
int directory_check_name(ProtobufCBinaryData name);

StoreKey *directory_key(StoreKey *key, uint64_t dir, ProtobufCBinaryData name);

/* Loads a directory that the actor may search, in order to change it. -ENOENT if it is removed. */
int directory_load(const Apply *apply, uint64_t ino, Inode *dir);

/* Fills in the entry, whether or not the name exists. Fails for a name that cannot. */
int directory_find(State *state, Inode *dir, ProtobufCBinaryData name, DirEntry *entry);

/* directory_load() and directory_find(), for a name that the actor is about to give to an inode of
 * this mode. Also -EEXIST, -EACCES or -EMLINK. */
int directory_find_free(const Apply *apply, uint64_t ino, ProtobufCBinaryData name, uint32_t mode,
                        Inode *dir, DirEntry *entry);

/* -EMLINK if the directory's link count cannot count one more inode of this mode. */
int directory_check_room(const Inode *dir, uint32_t mode);

bool directory_is_empty(State *state, uint64_t dir);

/* Points the entry's name at `ino`, or removes it if that is 0, and stamps the directory's mtime.
 */
void directory_set_name(Apply *apply, const DirEntry *entry, uint64_t ino);

/* These account for a name that `child` gains in `dir`, or that moves. */
void directory_add_link(State *state, Inode *dir, Inode *child);
void directory_move_link(State *state, Inode *from, Inode *to, Inode *child);

/* Accounts for the entry's child losing that name, and saves it: as an orphan if it has no other.
 */
void directory_drop_link(Apply *apply, DirEntry *entry);
