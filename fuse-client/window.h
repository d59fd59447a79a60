/* window.h - the moments in which the kernel may hold what has been recalled.
 *
 * A reply that was computed before a recall can reach the kernel after the invalidation. So recalls
 * leave their times here, and a reply that one has overtaken is not cached. Times lie in hashed
 * slots, which bounds the memory; a collision only causes needless care.
 *
 * A recalled name is *overdue* if the recall was answered before the kernel could be told. While
 * any is, a path may lead to the wrong inode, and a request is refused with ESTALE, which makes the
 * kernel walk the path again, asking for every name. It does that once, so a thread that has been
 * given ESTALE is excused until its system call has been served.
 * Threading: any thread. No I/O, and the caller supplies the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How long a caller inside the kernel is allowed for acting on what it has just learnt. */
#define WINDOW_SETTLE_MS 500

enum window_event {
    WINDOW_INODE_RECALLED, /* The key is an inode number. */
    WINDOW_INODE_MOVED,    /* Likewise: it has lost a name. */
    WINDOW_NAME_RECALLED,  /* The key is from window_name_key(). */
    WINDOW_EVENTS,
};

typedef struct Window Window;

Window *window_new(void);
void window_free(Window *window);

uint64_t window_name_key(uint64_t dir, const char *name);
void window_note(Window *window, enum window_event event, uint64_t key, uint64_t now_ms);

/* Whether the event may have happened at `since_ms` or later; or within WINDOW_SETTLE_MS. */
bool window_since(Window *window, enum window_event event, uint64_t key, uint64_t since_ms);
bool window_lately(Window *window, enum window_event event, uint64_t key, uint64_t now_ms);

void window_begin_overdue(Window *window, uint64_t recalled_ms);
void window_end_overdue(Window *window, uint64_t now_ms);

/* Whether a request may have come by way of an overdue name. If so, and `since_ms` is not NULL, it
 * is set to when the first such name was recalled. */
bool window_is_open(Window *window, uint64_t now_ms, uint64_t *since_ms);

/* The thread has been given ESTALE. */
void window_excuse(Window *window, pid_t thread, uint64_t now_ms);

/* Whether ESTALE might reach the thread's program. `last` says that this request ends its system
 * call, and the excuse with it. */
bool window_is_excused(Window *window, pid_t thread, bool last, uint64_t now_ms);
