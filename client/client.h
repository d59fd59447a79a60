/* client.h - the state behind libashlar's handles.
 *
 * One lock guards all of it, the cache included. It is never held across a wait for the network,
 * and is taken before the session's, the writer's and the reader's own.
 *
 * Threads besides the callers': the session's two; one that ticks (connect.c); workers that commit
 * in the background (commit.c); and workers that give leases back (lease.c). */
#pragma once

#include "client/batch.h"
#include "client/io/reader.h"
#include "client/readahead.h"

#include <errno.h>

struct Ashlar {
    /* Fixed once connected. */
    Config *config;
    AshlarOptions options;
    Session *session;
    const Settings *settings;
    Pool *pool;
    Writer *writer;
    Reader *reader;
    GThread *ticker;
    GThreadPool *committers;
    GThreadPool *yielders;

    GMutex lock;
    GCond changed; /* A commit or a change has ended, or a lease has come or gone. */
    GCond tick;
    bool stopping;
    Cache *cache;
    GHashTable *files; /* Every open AshlarFile. */
    uint64_t next_ino; /* Up to end_ino, reserved for this client. */
    uint64_t end_ino;
    int recalls; /* Given to the caller and not yet done. Atomic, outside the lock. */

    /* commit.c's. */
    GQueue open_batches;
    GHashTable *pending; /* Every inode that has batches. */
    Lane *shared_lane;   /* With write_behind. */
    uint64_t last_batch;
    int unreported_error; /* Of a commit that no open file could be told about. */

    /* lease.c's. */
    GQueue held;
    uint64_t refused_dir;
    uint64_t refused_ms;
};

struct AshlarFile {
    Ashlar *fs;
    Inode *inode;
    bool readable;
    bool writable;
    bool changed_by_open; /* It created or truncated the file. */
    unsigned failures;    /* The inode's, when this was opened. */
    Outlet outlet;
    Readahead readahead;
    uint64_t readahead_end; /* 0 for the end of the file. */
};

/* The error that stays with a handle once a commit has failed, or 0. */
static inline int file_error(const AshlarFile *file)
{
    return file->failures != file->inode->failures ? file->inode->error : 0;
}

void client_notice(Ashlar *fs, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* What a caller is told of a status from the session, the writer or the reader. */
int client_errno(int status);

struct timespec client_now(void);

/* Applies a reply to the cache and takes its leases. The lock is held. */
void client_apply(Ashlar *fs, const Ash__Reply *reply);
