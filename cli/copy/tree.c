#include "cli/copy/tree.h"

#include "cli/progress.h"
#include "cli/stop.h"
#include "common/error.h"

#include <inttypes.h>
#include <linux/limits.h>

/* Neighbours go to one worker, so they stay neighbours in a block, and one fetch brings them. */
#define BATCH_ITEMS 64
#define MAX_WAITING_BATCHES 4096
#define WAIT_US (50 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    Node *from;
    Node *to;
    GError *error;
} Pair;

struct Copier {
    GThreadPool *workers;
    GAsyncQueue *finished; /* Of batches, which are arrays of Pairs. */
    unsigned unfinished;
    GArray *batch;
    off_t batch_bytes;

    GArray *folders;      /* Parents first. */
    GArray *links;        /* From the copy that has the data, to a further name of it. */
    GHashTable *first_of; /* The first copy of each source with several names. */
    const Node *top;      /* Of the copy that is being walked. */

    Tally tally;
    uint64_t found_items;
    uint64_t found_bytes;
    unsigned failures;
};

typedef struct {
    Copier *copier;
    const Node *from;
    const Node *to;
} Folder;

static void pair_clear(void *data)
{
    Pair *pair = data;

    node_free(pair->from);
    node_free(pair->to);
    g_clear_error(&pair->error);
}

static GArray *pairs_new(void)
{
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(Pair));

    g_array_set_clear_func(pairs, pair_clear);
    return pairs;
}

static void pairs_add(GArray *pairs, const Node *from, const Node *to)
{
    Pair pair = {node_copy(from), node_copy(to), NULL};

    g_array_append_val(pairs, pair);
}

static void copy_batch(void *item, void *data)
{
    GArray *batch = item;
    Copier *copier = data;
    g_autofree uint8_t *buffer = g_malloc(2 * ITEM_BUFFER_BYTES);

    for (unsigned i = 0; i < batch->len && !stop_requested; i++) {
        Pair *pair = &g_array_index(batch, Pair, i);
        int result = item_copy(pair->from, pair->to, buffer, &copier->tally, &pair->error);

        copier->tally.items += result == 0;
        if (result == -ENOSPC || result == -EDQUOT || result == -EROFS ||
            (result == -EIO && g_str_has_prefix(pair->error->message, "cannot create"))) {
            stop_request();
        }
    }
    g_async_queue_push(copier->finished, batch);
}

Copier *copier_new(unsigned workers)
{
    Copier *copier = g_new0(Copier, 1);

    copier->workers = g_thread_pool_new(copy_batch, copier, (int)workers, FALSE, NULL);
    copier->finished = g_async_queue_new();
    copier->batch = pairs_new();
    copier->folders = pairs_new();
    copier->links = pairs_new();
    copier->first_of =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)node_free);
    return copier;
}

static void report(Copier *copier, const GError *error)
{
    if (error != NULL && error->code != ECANCELED) {
        progress_say("%s", error->message);
        copier->failures++;
    }
}

static bool check(Copier *copier, int result, const char *verb, const Node *node)
{
    g_autoptr(GError) error = NULL;

    if (result < 0) {
        error_set_errno(&error, -result, "cannot %s %s", verb, node->path);
    }
    report(copier, error);
    return result >= 0;
}

static void show_progress(const Copier *copier)
{
    uint64_t done = copier->tally.copied_bytes + copier->tally.kept_bytes;
    g_autofree char *size = g_format_size_full(done, G_FORMAT_SIZE_IEC_UNITS);

    progress_show(done, copier->found_bytes, "%" PRIu64 " of %" PRIu64 " files, %s",
                  (uint64_t)copier->tally.items, copier->found_items, size);
}

/* Takes the batches that are done, and waits until no more than `most` are not. */
static void collect(Copier *copier, unsigned most)
{
    GArray *batch;

    do {
        if (progress_is_due()) {
            show_progress(copier);
        }
        batch =
            g_async_queue_timeout_pop(copier->finished, copier->unfinished > most ? WAIT_US : 0);
        for (unsigned i = 0; batch != NULL && i < batch->len; i++) {
            report(copier, g_array_index(batch, Pair, i).error);
        }
        if (batch != NULL) {
            g_array_unref(batch);
            copier->unfinished--;
        }
    } while (batch != NULL || copier->unfinished > most);
}

static void submit_batch(Copier *copier)
{
    g_thread_pool_push(copier->workers, copier->batch, NULL);
    copier->unfinished++;
    copier->batch = pairs_new();
    copier->batch_bytes = 0;
    collect(copier, MAX_WAITING_BATCHES);
}

static void add_item(Copier *copier, const Node *from, const Node *to)
{
    off_t size = S_ISREG(from->stat.st_mode) ? from->stat.st_size : 0;

    copier->found_items++;
    if (from->stat.st_nlink > 1) {
        g_autofree char *key =
            g_strdup_printf("%p %ju %ju", (const void *)from->side, (uintmax_t)from->stat.st_dev,
                            (uintmax_t)from->stat.st_ino);
        const Node *first = g_hash_table_lookup(copier->first_of, key);

        if (first != NULL) {
            pairs_add(copier->links, first, to);
            return;
        }
        g_hash_table_insert(copier->first_of, g_steal_pointer(&key), node_copy(to));
    }
    pairs_add(copier->batch, from, to);
    copier->found_bytes += size;
    copier->batch_bytes += size;
    if (copier->batch->len == BATCH_ITEMS || copier->batch_bytes >= ITEM_LARGE_BYTES) {
        submit_batch(copier);
    }
}

/* It stays private, and writable, until it is full. */
bool copier_make_folder(Copier *copier, Node *to)
{
    int result = S_ISDIR(to->stat.st_mode) ? 0 : to->side->find(to);

    if (result == -ENOENT) {
        result = to->side->make(to, S_IFDIR | S_IRWXU, 0, NULL);
    } else if (result == 0 && !S_ISDIR(to->stat.st_mode)) {
        result = -ENOTDIR;
    } else if (result == 0 && (to->stat.st_mode & S_IRWXU) != S_IRWXU) {
        to->stat.st_mode |= S_IRWXU;
        result = to->side->set(to, ASHLAR_SET_MODE, &to->stat);
    }
    return check(copier, result, "create", to);
}

static void add(Copier *copier, const Node *from, Node *to);

static bool add_entry(void *data, const char *name, const struct stat *status)
{
    const Folder *folder = data;
    g_autoptr(Node) from = node_child(folder->from, name);
    g_autoptr(Node) to = node_child(folder->to, name);

    if (status != NULL) {
        from->stat = *status;
    }
    if (status != NULL || check(folder->copier, from->side->find(from), "read", from)) {
        add(folder->copier, from, to);
    }
    return !stop_requested;
}

static void add(Copier *copier, const Node *from, Node *to)
{
    if (!S_ISDIR(from->stat.st_mode)) {
        add_item(copier, from, to);
    } else if (node_is_same(from, copier->top)) {
        progress_say("%s is the copy itself, and is left out", from->path);
        copier->failures++;
    } else if (check(copier, strlen(from->path) < PATH_MAX ? 0 : -ENAMETOOLONG, "read", from) &&
               copier_make_folder(copier, to)) {
        pairs_add(copier->folders, from, to);
        check(copier, from->side->list(from, add_entry, &(Folder){copier, from, to}), "read", from);
    }
}

void copier_add(Copier *copier, const Node *from, Node *to)
{
    copier->top = to;
    if (!S_ISDIR(from->stat.st_mode) || copier_make_folder(copier, to)) {
        add(copier, from, to);
    }
}

unsigned copier_finish(Copier *copier, Tally *tally)
{
    submit_batch(copier);
    collect(copier, 0);
    g_thread_pool_free(copier->workers, FALSE, TRUE);
    for (unsigned i = 0; i < copier->links->len && !stop_requested; i++) {
        Pair *link = &g_array_index(copier->links, Pair, i);

        copier->tally.items += item_link(link->from, link->to, &link->error) == 0;
        report(copier, link->error);
    }
    for (unsigned i = copier->folders->len; i-- > 0 && !stop_requested;) {
        const Pair *folder = &g_array_index(copier->folders, Pair, i);

        check(copier, item_set_attributes(folder->to, &folder->from->stat), "change", folder->to);
    }
    progress_clear();

    unsigned failures = copier->failures;
    *tally = copier->tally;
    g_async_queue_unref(copier->finished);
    g_array_unref(copier->batch);
    g_array_unref(copier->folders);
    g_array_unref(copier->links);
    g_hash_table_unref(copier->first_of);
    g_free(copier);
    return failures;
}
