/* directory.h - what a client knows of the names in one directory.
 *
 * It knows single names from lookups, and one range of names from listings; inside that range, a
 * name with no entry does not exist. A *local* name is one that this client has created or removed
 * and not yet committed. Nothing that the NameNode says, and no forgetting, touches it until then.
 * Threading: the caller's lock. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Past this many entries it starts afresh, so a huge directory takes bounded memory. If it knew
 * every name, it keeps a summary that still shows most others to be absent: otherwise each create
 * in such a directory would have to ask the NameNode. */
#define DIRECTORY_MAX_ENTRIES 131072

typedef struct Directory Directory;

Directory *directory_new(void);
void directory_free(Directory *directory);
size_t directory_count(const Directory *directory);
size_t directory_memory_bytes(const Directory *directory);
bool directory_has_local(const Directory *directory);

/* Whether the name is known. *ino is then 0 if it does not exist. */
bool directory_find(const Directory *directory, const char *name, uint64_t *ino);

void directory_learn(Directory *directory, const char *name, uint64_t ino);
void directory_forget(Directory *directory, const char *name);
void directory_forget_all(Directory *directory);

/* Begins a page of a listing, which covers the names past `after` up to `last`, or to the end if
 * that is NULL. Follow it with directory_learn() for each of them. */
void directory_begin_page(Directory *directory, const char *after, const char *last);

/* Where a listing would have to go on from for every name to become known; NULL if all are. */
const char *directory_known_up_to(const Directory *directory);

enum directory_step {
    DIRECTORY_ENTRY,
    DIRECTORY_END,
    DIRECTORY_UNKNOWN,
};

/* The first existing name past `after`. It lasts until the directory next changes. */
enum directory_step directory_next(const Directory *directory, const char *after, const char **name,
                                   uint64_t *ino);

/* Each local change is ended once, committed or not. After the last, the name is unknown. */
void directory_begin_local(Directory *directory, const char *name, uint64_t ino);
void directory_end_local(Directory *directory, const char *name);
