/* op.h - one call into the library: who makes it, how long it may take, and what it has pinned.
 *
 *     g_auto(Op) op = op_begin(fs, caller);
 *
 * takes the client's lock until the end of the scope. Any function here that returns an int may
 * release the lock while it waits, and returns 0 or an errno fit for the caller. */
#pragma once

#include "client/client.h"

#define OP_MAX_PINS 8

typedef struct {
    Ashlar *fs;
    uint32_t uid;
    uint32_t gid;
    uint32_t *gids; /* NULL if there is only `gid`. */
    size_t gid_count;
    uint32_t umask_bits;
    bool checked;
    Wait wait;
    Inode *pins[OP_MAX_PINS];
    size_t pin_count;
} Op;

Op op_begin(Ashlar *fs, const AshlarCaller *caller);
void op_end(Op *op);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Op, op_end)

/* Borrows from the Op. */
Credentials op_credentials(const Op *op);

/* The inode stays until op_end(). */
Inode *op_pin(Op *op, uint64_t ino);

int op_await_lease(Op *op);

/* Makes sure that its attributes are no older than this call. */
int op_refresh(Op *op, Inode *inode);

/* Pins and refreshes. */
int op_inode(Op *op, uint64_t ino, Inode **inode);

/* -EACCES unless the caller has R_OK, W_OK and X_OK as asked. Does not wait. */
int op_access(const Op *op, const Inode *inode, int wanted);

/* As commit_settle(), after which the call has its full time again. */
int op_settle(Op *op, Inode *inode);

/* Sends a request and waits. *call, unless `call` is NULL, is the caller's to free. If `done` is
 * NULL the reply goes into the cache; otherwise that is for `done`, which always runs, and must
 * take the lock. */
int op_ask(Op *op, Ash__Op code, Ash__Request *request, CallDone done, void *data, Call **call);
int op_ask_inode(Op *op, Ash__Op code, const Inode *inode, CallDone done, Call **call);

/* A change made at the NameNode at once. */
typedef struct {
    /* What it changes, or the directories that it changes names in. Until it is answered, no local
     * change is made to these. */
    Inode *subjects[2];
    /* What must be committed first. */
    Inode *settle[2];
    bool want_directory; /* Ask for the exclusive lease on the first subject. */
    Ash__Change *change;
    uint64_t value; /* Set from the result. */
} Remote;

int op_change(Op *op, Remote *remote);

/* `attr` may be NULL. Does not wait. */
void op_describe(Op *op, const Inode *inode, AshlarAttr *attr);

/* The same for an inode reached by a name, which valid_ms must cover too. */
void op_describe_entry(Op *op, Inode *dir, const char *name, const Inode *inode, AshlarAttr *attr);
