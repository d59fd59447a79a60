/* cache.h - the inodes that a client knows, and the watches that vouch for them.
 *
 * Replies and recalls are applied in the order in which they arrive. Whatever a reply says of an
 * inode is stored, so that the call that asked can use it; it is *fresh*, and so good for later
 * calls too, only while the watch that came with it stands. Each watch has a serial number that
 * things cached under it carry, so ending a watch forgets them all in one step.
 * Ownership: a pinned inode stays; the rest go, least recently used first, past CACHE_MAX_BYTES.
 * Threading: the client's lock. Nothing here blocks. */
#pragma once

#include "client/directory.h"
#include "client/meta.h"
#include "client/rangemap.h"

#define CACHE_MAX_BYTES (UINT64_C(96) << 20)

typedef struct Cache Cache;
typedef struct Lane Lane;

typedef struct {
    uint64_t ino;
    /* With this client's uncommitted changes. The mode is 0 if nothing is known. */
    Meta meta;
    uint64_t version;   /* Of the committed data, which `extents` describes. */
    RangeMap extents;   /* Of Source. */
    GHashTable *xattrs; /* Name to GBytes; NULL unless they have been fetched. */
    bool changed;       /* For ashlar_take_changed(). */
    bool guessed;       /* Only the commit will tell whether meta.stored_bytes is right. */
    unsigned misses;    /* Lookups in this directory that had to ask. */

    /* Changes on their way: commit.h. */
    bool unborn;    /* Created here, and not yet known to the NameNode. */
    GQueue batches; /* Oldest first. */
    Lane *lane;
    uint64_t next_version; /* The version once they are all committed. */
    unsigned changing;     /* Requests in flight that local changes must not overtake. */
    unsigned abandoned;    /* Those of them that nobody waits for, which no change may overtake. */
    uint64_t promised;     /* With write_behind, a close has returned for batches up to this. */
    int error;             /* Of the last failure, which `failures` counts. */
    unsigned failures;
    bool unreported; /* Whoever made the change was no longer there to be told. */

    /* The exclusive lease: lease.h. */
    bool exclusive;
    bool acquiring;
    unsigned yielding;
    uint64_t held_used_ms;
    GList held_link;

    unsigned handles;
    GArray *lock_owners;

    /* The cache's own. */
    unsigned pins;
    GList idle_link;
    size_t weight;
    uint64_t cover;
    uint64_t cover_serial;
    uint64_t read_index;
    uint64_t read_connection;
    Directory *names;
    uint64_t names_serial;
} Inode;

Cache *cache_new(void);
void cache_free(Cache *cache);

/* Finds or adds an inode. */
Inode *cache_pin(Cache *cache, uint64_t ino);
void cache_unpin(Cache *cache, Inode *inode);

/* NULL if it is not there. Good until the cache next changes. */
Inode *cache_peek(Cache *cache, uint64_t ino);

/* For an inode that this client is about to create: it is known to be empty. */
void cache_begin_new(Inode *inode);

/* Whether its attributes can be used without asking, given that the session's lease holds. */
bool cache_is_fresh(Cache *cache, const Inode *inode);

/* Whether a change to the inode, or to a name in the directory, would be recalled. If so, that
 * stays true for at least a lease term, so that a caller can cache it too. */
bool cache_vouch(Cache *cache, const Inode *inode, uint64_t now_ms);
bool cache_vouch_names(Cache *cache, const Inode *dir, uint64_t now_ms);

/* The fresh names of a directory, and its local ones. */
Directory *cache_names(Cache *cache, Inode *dir);

/* Call this before cache_apply() for the reply to a LIST. */
void cache_begin_page(Cache *cache, uint64_t dir, const char *after, const Ash__Reply *reply,
                      uint64_t now_ms);

/* Takes the attributes, names and maps of a reply, and the watches that came with it. */
void cache_apply(Cache *cache, const Ash__Reply *reply, uint64_t now_ms);

void cache_recall(Cache *cache, const Ash__Recall *recall);
void cache_forget(Inode *inode);

/* Counts the connections. No lease has lapsed while it stays the same. */
uint64_t cache_connection(const Cache *cache);

/* Recalls may have been missed: nothing is fresh any more. Keeps, and adds to the HELLO, the
 * watches that were vouched for since `used_ms`. */
void cache_reconnect(Cache *cache, uint64_t used_ms, Arena *arena, Ash__Hello *hello);

/* Ends the watches that are not worth keeping and adds them to the RELEASE. Until
 * cache_released(), replies that still grant them are not believed. */
void cache_release_idle(Cache *cache, uint64_t now_ms, uint64_t lease_term_ms, Arena *arena,
                        Ash__Release *release);
void cache_released(Cache *cache, const uint64_t *watches, size_t count);

/* A name from the wire as a string. Returns `text`. */
const char *cache_name_text(ProtobufCBinaryData name, char text[ASHLAR_NAME_MAX + 1]);
