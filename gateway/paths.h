/* paths.h - finds and makes what a clean path names, with the caller's permissions.
 * Hadoop takes a symbolic link for an empty file, so links are followed here. */
#pragma once

#include "gateway/request.h"

/* A name in a directory. It borrows the name from the path. */
typedef struct {
    AshlarAttr dir;
    const char *name; /* Empty for the root, whose dir is itself. */
} Place;

/* A path that leads through a file gives -ENOENT, as in HDFS. */
int paths_find(Request *request, const char *path, AshlarAttr *attr);

/* The same for what must be a regular file. `wanted` is as for ashlar_access(). */
int paths_find_file(Request *request, const char *path, int wanted, AshlarAttr *attr);

/* Finds and opens. `access` is O_RDONLY or O_WRONLY. */
int paths_open(Request *request, const char *path, int access, AshlarFile **file, AshlarAttr *attr);

/* Finds the directory that holds the path's last name. -ENOTDIR if a file is in the way. */
int paths_find_place(Request *request, const char *path, Place *place);

/* The same, making the directories that are missing. */
int paths_make_place(Request *request, const char *path, mode_t mode, Place *place);

/* Whether the caller could make the path, which does not exist, and its parents. */
int paths_check_making(Request *request, const char *path);

/* Makes a directory and its parents, unless it exists. -EEXIST if something else has its name. */
int paths_make_directory(Request *request, const char *path, mode_t mode);

/* What the place's own name leads to, which may be a symbolic link. */
int paths_look(Request *request, const Place *place, AshlarAttr *attr);

/* Whether the caller may take a name of `child` out of `dir`. */
int paths_check_removal(Request *request, const AshlarAttr *dir, const AshlarAttr *child);
