#include "fuse-client/cursor.h"

#include <glib.h>
#include <stdbool.h>

#define MAX_MARKS (2 * CURSOR_EXACT)

typedef struct {
    uint64_t position;
    char *name;
} Mark;

struct Cursor {
    GArray *marks; /* In order of position. */
};

static Mark *mark_at(const Cursor *cursor, unsigned index)
{
    return &g_array_index(cursor->marks, Mark, index);
}

static void mark_clear(void *mark)
{
    g_free(((Mark *)mark)->name);
}

Cursor *cursor_new(void)
{
    Cursor *cursor = g_new(Cursor, 1);

    cursor->marks = g_array_new(false, true, sizeof(Mark));
    g_array_set_clear_func(cursor->marks, mark_clear);
    return cursor;
}

void cursor_free(Cursor *cursor)
{
    g_array_unref(cursor->marks);
    g_free(cursor);
}

static unsigned count_up_to(const Cursor *cursor, uint64_t position)
{
    unsigned low = 0;

    for (unsigned high = cursor->marks->len; low < high;) {
        unsigned middle = low + (high - low) / 2;

        if (mark_at(cursor, middle)->position <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const char *cursor_seek(const Cursor *cursor, uint64_t position, uint64_t *skip)
{
    unsigned count = count_up_to(cursor, position);
    const Mark *nearest = count > 0 ? mark_at(cursor, count - 1) : &(Mark){0, ""};

    *skip = position - nearest->position;
    return nearest->name;
}

/* Drops every second mark of the older half. */
static void thin_out(Cursor *cursor)
{
    const unsigned older = MAX_MARKS - CURSOR_EXACT;

    for (unsigned kept = 0; kept < older / 2; kept++) {
        Mark dropped = *mark_at(cursor, kept);

        *mark_at(cursor, kept) = *mark_at(cursor, 2 * kept + 1);
        *mark_at(cursor, 2 * kept + 1) = dropped;
    }
    g_array_remove_range(cursor->marks, older / 2, older / 2);
}

void cursor_note(Cursor *cursor, uint64_t position, const char *name)
{
    unsigned before = count_up_to(cursor, position - 1);

    if (before < cursor->marks->len) {
        const Mark *known = mark_at(cursor, before);

        if (known->position == position && g_str_equal(known->name, name)) {
            return;
        }
        /* The directory may have changed, so later entries are numbered anew. */
        g_array_set_size(cursor->marks, before);
    }
    if (cursor->marks->len == MAX_MARKS) {
        thin_out(cursor);
    }
    g_array_append_vals(cursor->marks, &(Mark){position, g_strdup(name)}, 1);
}
