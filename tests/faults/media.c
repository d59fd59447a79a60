#include "tests/faults/media.h"

#include <stdbool.h>

#define SECTOR_BYTES 512

typedef struct {
    enum {
        CHANGE_WRITE,
        CHANGE_RESIZE,
        CHANGE_RENAME
    } kind;
    size_t offset;
    size_t size;
    uint8_t *bytes;
    char *from;
    char *to;
    Node *child;
} Change;

/* What becomes of one node's unsynced changes. */
enum fate {
    FATE_ALL_LOST,
    FATE_CUT_SHORT, /* They reach the disk in order, up to one that is torn. */
    FATE_SCATTERED, /* Any of their sectors do. */
    FATE_COUNT,
};

/* Every node, oldest first, so that a seed decides the same way each time. */
static GQueue nodes = G_QUEUE_INIT;

static void change_free(void *pointer)
{
    Change *change = pointer;

    g_clear_pointer(&change->child, node_unref);
    g_free(change->bytes);
    g_free(change->from);
    g_free(change->to);
    g_free(change);
}

static Contents contents_new(void)
{
    return (Contents){g_byte_array_new(),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, node_unref)};
}

static void contents_clear(Contents *contents)
{
    g_byte_array_unref(contents->bytes);
    g_hash_table_unref(contents->names);
}

static void add_name(void *name, void *child, void *names)
{
    g_hash_table_insert(names, g_strdup(name), node_ref(child));
}

static Contents contents_copy(const Contents *contents)
{
    Contents copy = contents_new();

    g_byte_array_append(copy.bytes, contents->bytes->data, contents->bytes->len);
    g_hash_table_foreach(contents->names, add_name, copy.names);
    return copy;
}

static void resize(GByteArray *bytes, size_t size)
{
    size_t before = bytes->len;

    g_byte_array_set_size(bytes, size);
    if (size > before) {
        memset(bytes->data + before, 0, size - before);
    }
}

static void put(GByteArray *bytes, size_t offset, const uint8_t *data, size_t size)
{
    resize(bytes, MAX(bytes->len, offset + size));
    memcpy(bytes->data + offset, data, size);
}

static void apply(void *pointer, void *target)
{
    const Change *change = pointer;
    Contents *contents = target;

    if (change->kind == CHANGE_WRITE) {
        put(contents->bytes, change->offset, change->bytes, change->size);
    } else if (change->kind == CHANGE_RESIZE) {
        resize(contents->bytes, change->size);
    }
    if (change->from) {
        g_hash_table_remove(contents->names, change->from);
    }
    if (change->to) {
        add_name(change->to, change->child, contents->names);
    }
}

static void record(Node *node, Change change)
{
    g_queue_push_tail(&node->unsynced, g_memdup2(&change, sizeof change));
    apply(&change, &node->visible);
}

Node *node_new(mode_t mode)
{
    Node *node = g_rc_box_new0(Node);

    *node = (Node){.mode = mode, .visible = contents_new(), .durable = contents_new()};
    g_queue_push_tail(&nodes, node);
    return node;
}

Node *node_ref(Node *node)
{
    return g_rc_box_acquire(node);
}

static void node_clear(void *pointer)
{
    Node *node = pointer;

    g_queue_remove(&nodes, node);
    g_queue_clear_full(&node->unsynced, change_free);
    contents_clear(&node->visible);
    contents_clear(&node->durable);
}

void node_unref(void *node)
{
    g_rc_box_release_full(node, node_clear);
}

void node_write(Node *file, size_t offset, const void *bytes, size_t size)
{
    record(file, (Change){CHANGE_WRITE, offset, size, .bytes = g_memdup2(bytes, size)});
}

void node_resize(Node *file, size_t size)
{
    record(file, (Change){CHANGE_RESIZE, .size = size});
}

void node_rename(Node *folder, const char *from, const char *to, Node *child)
{
    record(folder, (Change){CHANGE_RENAME, .from = g_strdup(from), .to = g_strdup(to),
                            .child = node_ref(child)});
}

void node_sync(Node *node)
{
    g_queue_foreach(&node->unsynced, apply, &node->durable);
    g_queue_clear_full(&node->unsynced, change_free);
}

/* Some of a write's sectors reach the disk, and the file's new size may do so without them. */
static void tear(const Change *write, GByteArray *bytes, GRand *random)
{
    size_t end = write->offset + write->size;
    double share = g_rand_double(random);

    if (g_rand_boolean(random)) {
        resize(bytes, MAX(bytes->len, end));
    }
    for (size_t start = write->offset, next; start < end; start = next) {
        next = MIN(end, start - start % SECTOR_BYTES + SECTOR_BYTES);
        if (g_rand_double(random) < share) {
            put(bytes, start, write->bytes + (start - write->offset), next - start);
        }
    }
}

static unsigned lose_unsynced(Node *node, GRand *random)
{
    enum fate fate = g_rand_int_range(random, 0, FATE_COUNT);
    unsigned count = node->unsynced.length;
    unsigned whole = fate == FATE_CUT_SHORT ? g_rand_int_range(random, 0, (int)count + 1) : 0;
    unsigned place = 0;

    for (GList *item = node->unsynced.head; item; item = item->next, place++) {
        Change *change = item->data;
        bool is_torn = fate == FATE_SCATTERED || (fate == FATE_CUT_SHORT && place == whole);

        if (place < whole) {
            apply(change, &node->durable);
        } else if (is_torn && change->kind == CHANGE_WRITE) {
            tear(change, node->durable.bytes, random);
        }
    }
    g_queue_clear_full(&node->unsynced, change_free);
    contents_clear(&node->visible);
    node->visible = contents_copy(&node->durable);
    return count - whole;
}

unsigned media_cut_power(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GPtrArray) changed = g_ptr_array_new_with_free_func(node_unref);
    unsigned lost = 0;

    for (GList *item = nodes.head; item; item = item->next) {
        Node *node = item->data;

        if (node->unsynced.length > 0) {
            g_ptr_array_add(changed, node_ref(node));
        }
    }
    for (guint i = 0; i < changed->len; i++) {
        lost += lose_unsynced(changed->pdata[i], random);
    }
    return lost;
}
