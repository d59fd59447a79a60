/* cursor.h - turns the kernel's directory offsets into names, by which a listing resumes.
 *
 * A position counts the entries given so far. The latest CURSOR_EXACT positions are all remembered,
 * so a listing that goes on from one is right however the directory has changed. Older ones are
 * thinned out, and reached by counting from the nearest that is left.
 * Threading: one thread at a time, as the kernel reads a directory handle. */
#pragma once

#include <stdint.h>

#define CURSOR_EXACT 4096

typedef struct Cursor Cursor;

Cursor *cursor_new(void);
void cursor_free(Cursor *cursor);

/* The name to list after, good until the next cursor_note(), and in *skip how many of the entries
 * that follow it lie before `position`. */
const char *cursor_seek(const Cursor *cursor, uint64_t position, uint64_t *skip);

/* `name` is the last of the first `position` entries. */
void cursor_note(Cursor *cursor, uint64_t position, const char *name);
