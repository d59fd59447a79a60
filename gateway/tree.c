/* The operations on a whole tree: DELETE and GETCONTENTSUMMARY. Neither follows a link inside it.
 *
 * The walk keeps its own stack, since a tree may be deeper than a thread's. */
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/reply.h"

#define MAX_DEPTH 4096

/* Called for each entry, and for a directory after all that it holds. */
typedef int (*Visitor)(Request *request, const AshlarAttr *dir, const char *name,
                       const AshlarAttr *attr);

typedef struct {
    AshlarAttr dir;
    char after[ASHLAR_NAME_MAX + 1]; /* The last name met, which the level above it lists. */
} Level;

typedef struct {
    Request *request;
    Visitor visit;
    Level *level;
    bool descends;
    AshlarAttr below;
    int result;
} Scan;

/* Another client may be deleting in the same tree. */
static int unless_gone(int result)
{
    return result == -ENOENT || result == -ESTALE ? 0 : result;
}

static bool scan_entry(void *data, const char *name, const AshlarAttr *attr)
{
    Scan *scan = data;

    g_strlcpy(scan->level->after, name, sizeof scan->level->after);
    if (S_ISDIR(attr->stat.st_mode)) {
        scan->descends = true;
        scan->below = *attr;
        return false;
    }
    scan->result = unless_gone(scan->visit(scan->request, &scan->level->dir, name, attr));
    return scan->result == 0;
}

/* Lists the deepest directory up to its next subdirectory, or leaves it at its end. */
static int step(Request *request, GArray *levels, Visitor visit)
{
    Level *level = &g_array_index(levels, Level, levels->len - 1);
    g_autofree char *after = g_strdup(level->after);
    Scan scan = {.request = request, .visit = visit, .level = level};

    int result = unless_gone(ashlar_list(request->fs, &request->caller, level->dir.stat.st_ino,
                                         after, scan_entry, &scan));
    if (result < 0 || scan.result < 0) {
        return result ?: scan.result;
    }
    if (scan.descends) {
        g_array_append_vals(levels, &(Level){.dir = scan.below}, 1);
        return levels->len > MAX_DEPTH ? -ELOOP : 0;
    }
    if (levels->len > 1) {
        result = unless_gone(visit(request, &level[-1].dir, level[-1].after, &level->dir));
    }
    g_array_set_size(levels, levels->len - 1);
    return result;
}

/* Visits all that is below `top`. */
static int walk(Request *request, const AshlarAttr *top, Visitor visit)
{
    g_autoptr(GArray) levels = g_array_new(false, false, sizeof(Level));
    int result = 0;

    if (S_ISDIR(top->stat.st_mode)) {
        g_array_append_vals(levels, &(Level){.dir = *top}, 1);
    }
    while (result == 0 && levels->len > 0) {
        result = request->gateway->stopping ? -EINTR : step(request, levels, visit);
    }
    return result;
}

static int check_entry(Request *request, const AshlarAttr *dir, const char *name G_GNUC_UNUSED,
                       const AshlarAttr *attr)
{
    return paths_check_removal(request, dir, attr);
}

static int remove_entry(Request *request, const AshlarAttr *dir, const char *name,
                        const AshlarAttr *attr)
{
    return (S_ISDIR(attr->stat.st_mode) ? ashlar_rmdir : ashlar_unlink)(
        request->fs, &request->caller, dir->stat.st_ino, name);
}

/* As in HDFS, a caller who may not delete all of a tree deletes none of it. */
static int empty_tree(Request *request, const Place *place, const AshlarAttr *top)
{
    int result = paths_check_removal(request, &place->dir, top);

    if (result == 0 && request->caller.uid != 0) {
        result = walk(request, top, check_entry);
    }
    return result ?: walk(request, top, remove_entry);
}

int tree_delete(Request *request)
{
    bool recursive = false;
    AshlarAttr attr;
    Place place;

    int result = request_flag(request, "recursive", &recursive);
    result = result ?: paths_find_place(request, request->target.path, &place);
    if (result == 0 && place.name[0] == '\0') {
        return reply_boolean(request, false);
    }
    result = result ?: paths_look(request, &place, &attr);
    if (result == 0 && recursive) {
        result = empty_tree(request, &place, &attr);
    }
    result = result ?: remove_entry(request, &place.dir, place.name, &attr);
    if (unless_gone(result) < 0 && result != -ENOTDIR) {
        return result;
    }
    return reply_boolean(request, result == 0);
}

typedef struct {
    uint64_t directories;
    uint64_t files;
    uint64_t length;
    uint64_t consumed;
} Summary;

static int count_entry(Request *request, const AshlarAttr *dir G_GNUC_UNUSED,
                       const char *name G_GNUC_UNUSED, const AshlarAttr *attr)
{
    Summary *summary = request->state;
    const struct stat *stat = &attr->stat;

    summary->directories += S_ISDIR(stat->st_mode);
    summary->files += !S_ISDIR(stat->st_mode);
    if (S_ISREG(stat->st_mode)) {
        summary->length += stat->st_size;
        summary->consumed +=
            MIN((uint64_t)stat->st_size, (uint64_t)stat->st_blocks * S_BLKSIZE) * attr->replication;
    }
    return 0;
}

int tree_summarize(Request *request)
{
    const Summary *summary = request_new_state(request, sizeof *summary, NULL);
    AshlarAttr top;

    int result = paths_find(request, request->target.path, &top);
    result = result ?: walk(request, &top, count_entry) ?: count_entry(request, NULL, NULL, &top);
    if (result < 0) {
        return result;
    }
    return reply_json(request, json_pack("{s{sI sI sI si sI si}}", "ContentSummary",
                                         "directoryCount", (json_int_t)summary->directories,
                                         "fileCount", (json_int_t)summary->files, "length",
                                         (json_int_t)summary->length, "quota", -1, "spaceConsumed",
                                         (json_int_t)summary->consumed, "spaceQuota", -1));
}
