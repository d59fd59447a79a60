#include "client/directory.h"

#include <string.h>

/* Measured, with the allocator's overhead. */
#define ENTRY_BYTES 128

/* The summary is a Bloom filter. With ten million names it is in doubt about one other in 450. */
#define SUMMARY_BITS_LOG2 27
#define SUMMARY_BYTES ((1 << SUMMARY_BITS_LOG2) / 8)
#define SUMMARY_PROBES 6

typedef struct {
    uint64_t ino;
    uint32_t local_changes;
    bool unknown; /* A gap in the listed range. */
    char name[];
} Entry;

struct Directory {
    GTree *entries;
    size_t local_changes;
    /* The listed range: none if `after` is NULL, and to the end if `last` is. */
    char *after;
    char *last;
    uint8_t *summary; /* If not NULL, it has every name that exists or has an entry. */
};

/* FNV-1a, since GLib's hashes have too few bits for so many names. */
static uint64_t hash_name(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (; *name != '\0'; name++) {
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    }
    return hash;
}

static size_t next_bit(uint64_t *hash)
{
    *hash = (*hash ^ *hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return *hash >> (64 - SUMMARY_BITS_LOG2);
}

static void summary_add(uint8_t *summary, const char *name)
{
    uint64_t hash = hash_name(name);

    for (unsigned i = 0; i < SUMMARY_PROBES; i++) {
        size_t bit = next_bit(&hash);
        summary[bit / 8] |= 1U << bit % 8;
    }
}

static bool summary_lacks(const uint8_t *summary, const char *name)
{
    uint64_t hash = hash_name(name);

    for (unsigned i = 0; i < SUMMARY_PROBES; i++) {
        size_t bit = next_bit(&hash);
        if (!(summary[bit / 8] & 1U << bit % 8)) {
            return true;
        }
    }
    return false;
}

static int compare_names(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

Directory *directory_new(void)
{
    Directory *directory = g_new0(Directory, 1);

    directory->entries = g_tree_new_full(compare_names, NULL, NULL, g_free);
    return directory;
}

void directory_free(Directory *directory)
{
    g_tree_unref(directory->entries);
    g_free(directory->after);
    g_free(directory->last);
    g_free(directory->summary);
    g_free(directory);
}

size_t directory_count(const Directory *directory)
{
    return (size_t)g_tree_nnodes(directory->entries);
}

size_t directory_memory_bytes(const Directory *directory)
{
    return ENTRY_BYTES * (1 + directory_count(directory)) +
           (directory->summary != NULL ? SUMMARY_BYTES : 0);
}

bool directory_has_local(const Directory *directory)
{
    return directory->local_changes > 0;
}

static bool up_to(const char *name, const char *last)
{
    return last == NULL || strcmp(name, last) <= 0;
}

static bool is_listed(const Directory *directory, const char *name)
{
    return directory->after != NULL && strcmp(name, directory->after) > 0 &&
           up_to(name, directory->last);
}

/* Whether the listed range goes on directly from this name. */
static bool continues_listing(const Directory *directory, const char *after)
{
    return directory->after != NULL && strcmp(after, directory->after) >= 0 &&
           up_to(after, directory->last);
}

static void remove_range(Directory *directory, const char *after, const char *last)
{
    g_autoptr(GPtrArray) doomed = g_ptr_array_new();

    for (GTreeNode *node = g_tree_upper_bound(directory->entries, after);
         node != NULL && up_to(g_tree_node_key(node), last); node = g_tree_node_next(node)) {
        Entry *entry = g_tree_node_value(node);
        if (entry->local_changes == 0) {
            g_ptr_array_add(doomed, entry->name);
        }
    }
    for (unsigned i = 0; i < doomed->len; i++) {
        g_tree_remove(directory->entries, doomed->pdata[i]);
    }
}

void directory_forget_all(Directory *directory)
{
    remove_range(directory, "", NULL);
    g_clear_pointer(&directory->after, g_free);
    g_clear_pointer(&directory->last, g_free);
    g_clear_pointer(&directory->summary, g_free);
}

static void start_afresh(Directory *directory)
{
    uint8_t *summary = g_steal_pointer(&directory->summary);

    if (summary == NULL && directory_known_up_to(directory) == NULL) {
        summary = g_malloc0(SUMMARY_BYTES);
        for (GTreeNode *node = g_tree_node_first(directory->entries); node != NULL;
             node = g_tree_node_next(node)) {
            summary_add(summary, g_tree_node_key(node));
        }
    }
    directory_forget_all(directory);
    directory->summary = summary;
}

static Entry *entry_for(Directory *directory, const char *name)
{
    Entry *entry = g_tree_lookup(directory->entries, name);

    if (entry == NULL) {
        size_t bytes = strlen(name) + 1;

        if (directory_count(directory) >= DIRECTORY_MAX_ENTRIES + directory->local_changes) {
            start_afresh(directory);
        }
        if (directory->summary != NULL) {
            summary_add(directory->summary, name);
        }
        entry = g_malloc0(sizeof *entry + bytes);
        memcpy(entry->name, name, bytes);
        g_tree_insert(directory->entries, entry->name, entry);
    }
    return entry;
}

bool directory_find(const Directory *directory, const char *name, uint64_t *ino)
{
    const Entry *entry = g_tree_lookup(directory->entries, name);

    *ino = entry != NULL ? entry->ino : 0;
    if (entry != NULL) {
        return !entry->unknown;
    }
    return is_listed(directory, name) ||
           (directory->summary != NULL && summary_lacks(directory->summary, name));
}

void directory_learn(Directory *directory, const char *name, uint64_t ino)
{
    Entry *entry = entry_for(directory, name);

    if (entry->local_changes > 0) {
        return;
    }
    entry->ino = ino;
    entry->unknown = false;
    if (ino == 0 && is_listed(directory, name)) {
        g_tree_remove(directory->entries, name);
    }
}

void directory_forget(Directory *directory, const char *name)
{
    Entry *entry = entry_for(directory, name);

    if (entry->local_changes > 0) {
        return;
    }
    entry->unknown = true;
    if (!is_listed(directory, name)) {
        g_tree_remove(directory->entries, name);
    }
}

void directory_begin_page(Directory *directory, const char *after, const char *last)
{
    remove_range(directory, after, last);
    if (!continues_listing(directory, after)) {
        g_free(directory->after);
        directory->after = g_strdup(after);
    } else if (directory->last == NULL || (last != NULL && up_to(last, directory->last))) {
        return;
    }
    g_free(directory->last);
    directory->last = g_strdup(last);
}

const char *directory_known_up_to(const Directory *directory)
{
    return continues_listing(directory, "") ? directory->last : "";
}

enum directory_step directory_next(const Directory *directory, const char *after, const char **name,
                                   uint64_t *ino)
{
    if (!continues_listing(directory, after)) {
        return DIRECTORY_UNKNOWN;
    }
    for (GTreeNode *node = g_tree_upper_bound(directory->entries, after); node != NULL;
         node = g_tree_node_next(node)) {
        const Entry *entry = g_tree_node_value(node);

        if (entry->unknown || !up_to(entry->name, directory->last)) {
            return DIRECTORY_UNKNOWN;
        }
        if (entry->ino != 0) {
            *name = entry->name;
            *ino = entry->ino;
            return DIRECTORY_ENTRY;
        }
    }
    return directory->last == NULL ? DIRECTORY_END : DIRECTORY_UNKNOWN;
}

void directory_begin_local(Directory *directory, const char *name, uint64_t ino)
{
    Entry *entry = entry_for(directory, name);

    entry->ino = ino;
    entry->unknown = false;
    entry->local_changes++;
    directory->local_changes++;
}

void directory_end_local(Directory *directory, const char *name)
{
    Entry *entry = g_tree_lookup(directory->entries, name);

    g_assert(entry != NULL && entry->local_changes > 0);
    entry->local_changes--;
    directory->local_changes--;
    directory_forget(directory, name);
}
