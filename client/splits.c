/* How files divide into tasks. Splits follow the spans that a file really has, not multiples of
 * block_size, so they still match its blocks after a fault or a change of that setting. */
#include "client/io/source.h"
#include "client/op.h"
#include "common/units.h"

#include <linux/limits.h>

/* A smaller span is not worth a task, so an overwrite here and there does not cut a split. */
#define LEAST_SPLIT_BYTES MIB

typedef struct {
    Ashlar *fs;
    const AshlarCaller *caller;
    bool whole_files;
    AshlarSplitFunc visit;
    void *data;

    GString *path; /* After an error, where it arose. */
    int result;
    bool stopped;

    AshlarSplit split;
    uint64_t main_span_bytes;
    const char *hosts[SETTINGS_MAX_REPLICATION];
} Walk;

static void end_split(Walk *walk, uint64_t end)
{
    AshlarSplit *split = &walk->split;

    split->length = end - split->offset;
    walk->stopped = !walk->visit(walk->data, split);
    split->offset = end;
    walk->main_span_bytes = 0;
}

static bool starts_split(const Walk *walk, const AshlarSpan *span)
{
    uint64_t so_far = span->offset - walk->split.offset;

    return !walk->whole_files && !walk->split.gzip && walk->main_span_bytes > 0 &&
           span->block != walk->split.block && so_far >= LEAST_SPLIT_BYTES &&
           (span->length >= LEAST_SPLIT_BYTES || so_far >= ashlar_block_size(walk->fs));
}

static bool add_span(void *data, const AshlarSpan *span)
{
    Walk *walk = data;

    if (span->offset >= walk->split.file_size) {
        return false; /* It has grown since it was listed. */
    }
    if (starts_split(walk, span)) {
        end_split(walk, span->offset);
    }
    if (span->length > walk->main_span_bytes) {
        walk->main_span_bytes = span->length;
        walk->split.block = span->block;
        walk->split.host_count = MIN(span->replica_count, G_N_ELEMENTS(walk->hosts));
        memcpy(walk->hosts, span->hosts, walk->split.host_count * sizeof *span->hosts);
    }
    return !walk->stopped;
}

/* A listing has just said where its small files lie, which saves a request for each. */
static bool locate_from_cache(Walk *walk)
{
    g_auto(Op) op = op_begin(walk->fs, walk->caller);
    AshlarSplit *split = &walk->split;
    Range range = {.end = split->file_size};

    if (split->file_size > LEAST_SPLIT_BYTES ||
        !rangemap_find(&op_pin(&op, split->ino)->extents, &range) || range.object == NULL) {
        return false;
    }
    const Source *source = range.object;
    split->block = source->block;
    split->host_count = source->live;
    for (size_t i = 0; i < source->live; i++) {
        walk->hosts[i] = pool_node_host(walk->fs->pool, source->nodes[i]);
    }
    return true;
}

static int split_file(Walk *walk, const struct stat *file, bool listed)
{
    int result = 0;

    walk->split = (AshlarSplit){.path = walk->path->str,
                                .ino = file->st_ino,
                                .file_size = file->st_size,
                                .gzip = g_str_has_suffix(walk->path->str, ".gz"),
                                .hosts = walk->hosts};
    if (file->st_size > 0 && !(listed && locate_from_cache(walk))) {
        result = ashlar_locate(walk->fs, walk->caller, file->st_ino, add_span, walk);
    }
    if (result == 0 && !walk->stopped) {
        end_split(walk, file->st_size);
    }
    return result;
}

static int split_folder(Walk *walk, uint64_t ino);

static bool add_entry(void *data, const char *name, const AshlarAttr *attr)
{
    Walk *walk = data;
    size_t folder_length = walk->path->len;

    if (name[0] == '.' || name[0] == '_') {
        return true;
    }
    g_string_append_printf(walk->path, "%s%s", g_str_has_suffix(walk->path->str, "/") ? "" : "/",
                           name);
    if (S_ISDIR(attr->stat.st_mode)) {
        walk->result = split_folder(walk, attr->stat.st_ino);
    } else if (S_ISREG(attr->stat.st_mode)) {
        walk->result = split_file(walk, &attr->stat, true);
    }
    if (walk->result == 0) {
        g_string_truncate(walk->path, folder_length);
    }
    return walk->result == 0 && !walk->stopped;
}

static int split_folder(Walk *walk, uint64_t ino)
{
    if (walk->path->len >= PATH_MAX) {
        return -ENAMETOOLONG; /* Which also bounds the recursion. */
    }
    return ashlar_list(walk->fs, walk->caller, ino, "", add_entry, walk) ?: walk->result;
}

int ashlar_splits(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, const char *path,
                  bool whole_files, AshlarSplitFunc visit, void *data, char **culprit)
{
    g_autoptr(GString) where = g_string_new(path);
    Walk walk = {fs, caller, whole_files, visit, data, .path = where};
    AshlarAttr attr;

    int result = ashlar_stat(fs, caller, ino, &attr);
    if (result == 0 && S_ISDIR(attr.stat.st_mode)) {
        result = split_folder(&walk, ino);
    } else if (result == 0) {
        result = S_ISREG(attr.stat.st_mode) ? split_file(&walk, &attr.stat, false) : -EINVAL;
    }
    if (result < 0) {
        *culprit = strdup(where->str);
    }
    return result;
}

uint64_t ashlar_block_size(Ashlar *fs)
{
    return fs->settings->block_size_bytes;
}
