/* ashlar.h - libashlar, the client of an Ashlar cluster.
 *
 * Files are named by inode number, as in FUSE; ashlar_resolve() turns a path into one. Numbers are
 * never reused and need no releasing. One that no longer exists gives -ESTALE.
 *
 * Errors: calls return 0 (or a count) or a negated errno, and print nothing. A cluster that stays
 * out of reach for io_timeout gives -EIO.
 * Threading: every call may be made from any thread, and may block. */
#ifndef ASHLAR_H
#define ASHLAR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>
#include <sys/uio.h>

#define ASHLAR_ROOT UINT64_C(1)
#define ASHLAR_NAME_MAX 255
#define ASHLAR_FILE_MAX ((UINT64_C(1) << 63) - 1)

typedef struct Ashlar Ashlar;
typedef struct AshlarFile AshlarFile;

/* Who makes a call. New files belong to uid and gid. A `user` identity is always itself, whatever
 * is given here. NULL stands for the calling process, with a umask of 022. */
typedef struct {
    uint32_t uid;
    uint32_t gid;
    const uint32_t *groups;
    size_t group_count;
    uint32_t umask;
    /* Permissions have been checked already, as by the kernel for a mount; groups is not needed. */
    bool checked;
    /* If not NULL and set by another thread, a call that has stalled for two seconds, or waits for
     * a lock, gives -EINTR. A change that was already sent still takes effect. */
    const atomic_bool *interrupted;
} AshlarCaller;

typedef struct {
    struct stat stat;
    uint32_t replication;
    uint64_t parent;   /* its directory; 0 for the root, or if it has several or none */
    uint64_t valid_ms; /* how long the caller may cache this, unless it is recalled */
} AshlarAttr;

/* ---- Connecting */

/* What another client changed. A caller that caches must forget these and then call
 * ashlar_recall_done(), from any thread and without waiting on any call to this library: the
 * other client's change does not return until then. */
typedef struct {
    uint64_t dir;
    const char *name;
    uint64_t old_ino; /* what the name led to; 0 if nothing, UINT64_MAX if that is not known */
} AshlarRecalledName;

typedef struct {
    const uint64_t *inodes;
    size_t inode_count;
    const AshlarRecalledName *names;
    size_t name_count;
} AshlarRecall;

void ashlar_recall_done(AshlarRecall *recall);

typedef struct {
    const char *config;    /* a configuration folder; NULL for $ASHLAR_CONFIG, then /etc/ashlar */
    const char *namenodes; /* HOST[:PORT],... in place of the folder's; may be NULL */
    uint64_t timeout_ms;   /* to reach a leader; 0 for the folder's mount_timeout */
    bool write_behind;     /* close, mkdir and unlink return before they are durable */
    /* Both may be NULL. They run on any thread, and must not block or call into the library, except
     * for ashlar_recall_done(). */
    void (*recall)(void *data, AshlarRecall *recall);
    void (*notice)(void *data, const char *text); /* something worth a line in a log */
    void *data;
} AshlarOptions;

/* Starts threads, so fork before this. On failure *message, to be freed with free(), says why. */
int ashlar_connect(const AshlarOptions *options, Ashlar **result, char **message);

/* Commits what is pending, closes any files still open and frees fs. Returns the first error. */
int ashlar_disconnect(Ashlar *fs);

/* ---- Names. Where a call takes an AshlarAttr to fill, it may be NULL. */

/* Walk a path from `start`, or from the root if it begins with a slash. Symbolic links on the way
 * are followed within the cluster, and so is one at the end if `follow` says so. */
int ashlar_resolve(Ashlar *fs, const AshlarCaller *caller, uint64_t start, const char *path,
                   bool follow, AshlarAttr *attr);

/* valid_ms covers the name as well. */
int ashlar_lookup(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name,
                  AshlarAttr *attr);

/* Return false to stop. It may call into the library. */
typedef bool (*AshlarEntryFunc)(void *data, const char *name, const AshlarAttr *attr);

/* Visit the entries that follow `after` ("" for all) in byte order, without "." and "..". */
int ashlar_list(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *after,
                AshlarEntryFunc visit, void *data);

/* Make whatever the type bits of mode say. rdev is for devices, target for symbolic links. */
int ashlar_make(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name, mode_t mode,
                dev_t rdev, const char *target, AshlarAttr *attr);

int ashlar_link(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, uint64_t dir,
                const char *name, AshlarAttr *attr);
int ashlar_unlink(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name);
int ashlar_rmdir(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name);

/* flags: 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
int ashlar_rename(Ashlar *fs, const AshlarCaller *caller, uint64_t from_ino, const char *from_name,
                  uint64_t to_ino, const char *to_name, unsigned flags);

/* Make durable every entry created in the directory so far. */
int ashlar_sync_dir(Ashlar *fs, const AshlarCaller *caller, uint64_t dir);

/* ---- Attributes */

int ashlar_stat(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarAttr *attr);

/* mask: R_OK, W_OK and X_OK. */
int ashlar_access(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, int mask);

enum {
    ASHLAR_SET_MODE = 1,
    ASHLAR_SET_UID = 2,
    ASHLAR_SET_GID = 4,
    ASHLAR_SET_SIZE = 8,
    ASHLAR_SET_ATIME = 16, /* either time's tv_nsec may be UTIME_NOW */
    ASHLAR_SET_MTIME = 32,
};

/* `file` is the open file that the call came through, or NULL. While this client has the file open
 * for writing, the change may wait for the file's next commit. */
int ashlar_set_attr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarFile *file,
                    unsigned fields, const struct stat *values, AshlarAttr *attr);

/* For the owner. A directory passes it on to new entries. 0 is the cluster's setting. */
int ashlar_set_replication(Ashlar *fs, const AshlarCaller *caller, uint64_t ino,
                           uint32_t replication);

/* *target is to be freed with free(). */
int ashlar_read_link(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char **target);

/* As getxattr(2) and its kin: a size of 0 asks for the size. The two system.posix_acl names are the
 * inode's ACLs. user.ashlar.locations reads as ashlar_locate_json() and is not listed. */
ssize_t ashlar_get_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name,
                         void *value, size_t size);
ssize_t ashlar_list_xattrs(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char *names,
                           size_t size);
int ashlar_set_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name,
                     const void *value, size_t size, int flags);
int ashlar_remove_xattr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *name);

/* Sizes are what files can hold: raw space divided by the replication setting. */
int ashlar_statfs(Ashlar *fs, const AshlarCaller *caller, struct statvfs *space);

/* ---- Files */

/* flags: the access mode, O_APPEND and O_TRUNC. */
int ashlar_open(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, int flags, AshlarFile **file);

/* As open(2) with O_CREAT; flags may also have O_EXCL. Without it, a name that turns out to exist
 * is opened with its permissions checked, or gives -ESTALE if caller->checked: look it up again. */
int ashlar_create(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *name,
                  mode_t mode, int flags, AshlarFile **file, AshlarAttr *attr);

/* As O_TMPFILE: a new file, open for reading and writing, that inherits from the directory but has
 * no name. Unless it is published, it goes as a deleted file does, also if this client dies. */
int ashlar_create_unnamed(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, mode_t mode,
                          AshlarFile **file, AshlarAttr *attr);

/* Commit such a file, then give it its first name in one step. A name that is taken gives -EEXIST,
 * unless `replace` is set: then what it led to is unlinked in that same step. */
int ashlar_publish(AshlarFile *file, const AshlarCaller *caller, uint64_t dir, const char *name,
                   bool replace);

/* Whether bytes that the caller cached from this file may be out of date: true unless no other
 * client has changed it since the last time this was asked. Does not block. */
bool ashlar_take_changed(AshlarFile *file);

/* Short only at the end of the file. */
ssize_t ashlar_read(AshlarFile *file, const AshlarCaller *caller, void *buffer, size_t size,
                    uint64_t offset);

/* The same without a copy: on success `deliver` has been called once, with memory that lasts until
 * it returns. */
typedef void (*AshlarDeliverFunc)(void *data, const struct iovec *parts, size_t count);
ssize_t ashlar_read_parts(AshlarFile *file, const AshlarCaller *caller, size_t size,
                          uint64_t offset, AshlarDeliverFunc deliver, void *data);

/* Fetch nothing past `end` before it is asked for. For a reader of one split. */
void ashlar_limit_readahead(AshlarFile *file, uint64_t end);

/* Pass as the offset to write at the file's true end, atomically among all clients. A file opened
 * with O_APPEND still writes wherever it is told. */
#define ASHLAR_APPEND UINT64_MAX

/* Writes all or nothing. Once a commit has failed, writes and flushes through every handle that was
 * then open fail too. */
ssize_t ashlar_write(AshlarFile *file, const AshlarCaller *caller, const void *buffer, size_t size,
                     uint64_t offset);

/* mode: 0, or FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE and FALLOC_FL_ZERO_RANGE as fallocate(2)
 * combines them. Space is never set aside, since no write is in place. */
int ashlar_allocate(AshlarFile *file, const AshlarCaller *caller, int mode, uint64_t offset,
                    uint64_t length);

/* whence: SEEK_DATA or SEEK_HOLE. Returns the offset. */
int64_t ashlar_seek(AshlarFile *file, const AshlarCaller *caller, uint64_t offset, int whence);

/* As copy_file_range(2), sharing the stored bytes. Returns the count, which may be short.
 * to_offset may be ASHLAR_APPEND. */
int64_t ashlar_clone(AshlarFile *from, uint64_t from_offset, AshlarFile *to, uint64_t to_offset,
                     uint64_t length, const AshlarCaller *caller);

/* What close(2) of one descriptor needs: as ashlar_sync(), unless the handle is read-only and did
 * not create the file, or write_behind is on. */
int ashlar_flush(AshlarFile *file, const AshlarCaller *caller);

/* Make all that this client has written to the file durable, and visible to every other. */
int ashlar_sync(AshlarFile *file, const AshlarCaller *caller);

/* Flushes, and frees the handle whatever the result. */
int ashlar_close(AshlarFile *file, const AshlarCaller *caller);

/* ---- Locks, which hold across clients */

typedef struct {
    int type;       /* F_RDLCK, F_WRLCK or F_UNLCK */
    bool flock;     /* the flock(2) kind, which fcntl(2) locks do not see */
    uint64_t owner; /* any number that is unique in this client */
    uint64_t first;
    uint64_t last; /* inclusive; UINT64_MAX for no end */
    pid_t pid;
} AshlarLock;

/* -EAGAIN if it conflicts and `wait` is false. Unlocking commits the file first; it costs nothing
 * when that owner holds no lock on the file, so it suits every close. */
int ashlar_lock(AshlarFile *file, const AshlarCaller *caller, const AshlarLock *lock, bool wait);

/* Replace *lock with one that conflicts, or set its type to F_UNLCK. */
int ashlar_test_lock(AshlarFile *file, const AshlarCaller *caller, AshlarLock *lock);

/* ---- Where data lies */

typedef struct {
    uint64_t offset;
    uint64_t length;
    uint64_t block;
    size_t replica_count; /* live ones */
    const char *const *nodes;
    const char *const *hosts;
} AshlarSpan;

/* Visit the committed spans of a file in order, without holes; neighbours in one block are merged.
 * Return false to stop. */
typedef bool (*AshlarSpanFunc)(void *data, const AshlarSpan *span);
int ashlar_locate(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarSpanFunc visit,
                  void *data);

/* The same as a JSON array, to be freed with free(). */
int ashlar_locate_json(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char **json);

/* The input of one task: about a block of a file, and the hosts with a live replica of most of it.
 * A file's splits cover it without a gap; an empty file has one. */
typedef struct {
    const char *path;
    uint64_t ino;
    uint64_t offset;
    uint64_t length;
    uint64_t file_size;
    bool gzip; /* Its name ends in .gz, so it is not cut. */
    uint64_t block;
    size_t host_count;
    const char *const *hosts;
} AshlarSplit;

/* Visit the splits of a file, or of the regular files at any depth of a directory in byte order.
 * Names in it that start with "." or "_" are skipped. `path` only labels the results. With
 * whole_files no file is cut. Return false to stop. On failure *culprit, to be freed with free(),
 * is the path at fault. */
typedef bool (*AshlarSplitFunc)(void *data, const AshlarSplit *split);
int ashlar_splits(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *path,
                  bool whole_files, AshlarSplitFunc visit, void *data, char **culprit);

/* The cluster's block_size. */
uint64_t ashlar_block_size(Ashlar *fs);

/* What this client has read from DataNodes on its own host and on others, in whole chunks. */
typedef struct {
    uint64_t local_bytes;
    uint64_t remote_bytes;
} AshlarTraffic;

AshlarTraffic ashlar_traffic(Ashlar *fs);

#endif
