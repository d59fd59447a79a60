/* datadir.h - a daemon's data folder, and the marker file that says whose it is.
 * A folder that is refused is never written to. Everything here blocks. */
#pragma once

#include <glib.h>

#define DATADIR_MARKER "ashlar.folder"
#define DATADIR_VERSION 1

enum datadir_kind {
    DATADIR_NAMENODE,
    DATADIR_DATANODE,
};

typedef struct {
    enum datadir_kind kind;
    const char *cluster_id;
    const char *node_name;
} DataDirOwner;

/* Read-only for callers. */
typedef struct {
    char *path;
    char *id; /* A random UUID, new each time the folder is formatted. */
    int fd;   /* The folder itself, for openat() and fsync(). It holds the lock. */
} DataDir;

/* Prepares an absent or empty folder (lost+found is allowed). Returns 0, -EEXIST if it is
 * prepared already, -ENOTEMPTY, or another -errno. */
int datadir_format(const char *path, const DataDirOwner *owner, GError **error);

/* Checks the marker and locks the folder until datadir_close(). The error's code is ENOENT if it
 * is absent or unprepared, EXDEV if it belongs to another cluster, node or kind of daemon,
 * EPROTONOSUPPORT if its format is newer, EBADMSG if the marker is damaged, EBUSY if in use. */
DataDir *datadir_open(const char *path, const DataDirOwner *owner, GError **error);

void datadir_close(DataDir *dir);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DataDir, datadir_close)
