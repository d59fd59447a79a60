/* ashlar cp: decides what is copied to where. The copying is in copy/. */
#include "cli/command.h"
#include "cli/copy/tree.h"
#include "cli/place.h"
#include "cli/progress.h"
#include "cli/stop.h"
#include "common/clock.h"
#include "common/error.h"

#include <inttypes.h>
#include <linux/limits.h>
#include <stdlib.h>

#define DEFAULT_JOBS "4"
#define MAX_JOBS 256

/* `cp tree new` makes new/, and the same command again would then make new/tree. So a folder that
 * was made as the copy of another says of which, and the second run goes on with it. */
#define ORIGIN_ATTRIBUTE "user.ashlar_cp.source"

typedef struct {
    Place *place;
    Copier *copier;
    Node *folder; /* The destination's parent, or NULL if the destination is a folder. */
    Node *destination;
    bool as_named;
} Copy;

/* What is in another cluster's mount is, to this cluster, a local file. */
static Node *find_operand(Place *place, const char *operand, GError **error)
{
    g_autoptr(Node) node = g_new0(Node, 1);
    AshlarAttr attr = {0};

    *node =
        (Node){&side_cluster, place->fs, .path = g_strdup(operand), .name = place_name(operand)};
    int result = place_find(place, operand, true, &attr, error);
    node->stat = attr.stat;
    if (result == -EXDEV) {
        g_clear_error(error);
        node->side = &side_local;
        result = stat(operand, &node->stat) < 0 ? error_set_errno(error, errno, "%s", operand) : 0;
    }
    return result < 0 ? NULL : g_steal_pointer(&node);
}

static int find_destination(Copy *copy, const char *operand, GError **error)
{
    g_autofree char *parent = place_parent(operand);
    g_autofree char *name = place_name(operand);
    g_autoptr(GError) absence = NULL;
    g_autoptr(Node) found = find_operand(copy->place, operand, &absence);

    if (found != NULL && S_ISDIR(found->stat.st_mode)) {
        copy->destination = g_steal_pointer(&found);
        return 0;
    }
    copy->folder = find_operand(copy->place, parent, error);
    if (copy->folder == NULL) {
        return -(*error)->code;
    }
    copy->destination = node_child(copy->folder, name);
    return 0;
}

static char *origin_of(const Node *source)
{
    return place_is_cluster_path(source->path) ? g_canonicalize_filename(source->path + 1, "/")
                                               : g_canonicalize_filename(source->path, NULL);
}

static bool is_copy_of(const Node *folder, const Node *source)
{
    g_autofree char *origin = origin_of(source);
    char value[PATH_MAX] = "";

    return folder->side->get_xattr(folder, ORIGIN_ATTRIBUTE, value, sizeof value - 1) > 0 &&
           g_str_equal(value, origin);
}

static void add_source(const Copy *copy, const Node *source)
{
    Node *destination = copy->destination;
    g_autofree char *origin = origin_of(source);
    bool nameless = g_str_equal(source->name, ".") || g_str_equal(source->name, "..") ||
                    g_str_equal(source->name, "/");

    if (copy->folder == NULL && !copy->as_named && !nameless) {
        g_autoptr(Node) inside = node_child(destination, source->name);

        copier_add(copy->copier, source, inside);
        return;
    }
    if (copy->folder != NULL && S_ISDIR(source->stat.st_mode)) {
        if (!copier_make_folder(copy->copier, destination)) {
            return;
        }
        /* Where that cannot be kept, a second run needs -T. */
        destination->side->set_xattr(destination, ORIGIN_ATTRIBUTE, origin);
    }
    copier_add(copy->copier, source, destination);
}

/* Before anything is copied, so that a mistyped name costs nothing. */
static int find_sources(const Copy *copy, char **operands, int count, GPtrArray *sources,
                        GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    const char *destination = operands[count];

    for (int i = 0; i < count; i++) {
        Node *source = find_operand(copy->place, operands[i], error);
        if (source == NULL) {
            return -(*error)->code;
        }
        g_ptr_array_add(sources, source);
        if (!g_hash_table_add(names, source->name)) {
            return error_set(error, EEXIST, "two sources are named %s", source->name);
        }
        bool is_folder = S_ISDIR(source->stat.st_mode);
        if (copy->folder != NULL &&
            (count > 1 || (!is_folder && g_str_has_suffix(destination, "/")))) {
            return error_set(error, ENOTDIR, "%s is not a folder", destination);
        }
        if (copy->folder == NULL && copy->as_named && !is_folder) {
            return error_set(error, EISDIR, "%s is a folder", destination);
        }
    }
    return 0;
}

static int run(Copy *copy, const GPtrArray *sources, unsigned jobs)
{
    uint64_t start_ms = clock_now_ms();
    const Node *folder = copy->folder ?: copy->destination;
    Tally tally;

    if (sources->len == 1 && copy->folder == NULL && is_copy_of(folder, sources->pdata[0])) {
        copy->as_named = true;
    }
    stop_catch_signals();
    copy->copier = copier_new(jobs);
    for (unsigned i = 0; i < sources->len && !stop_requested; i++) {
        add_source(copy, sources->pdata[i]);
    }
    unsigned failures = copier_finish(copy->copier, &tally);
    int result = folder->side->sync(folder);
    if (result < 0) {
        program_fail("cannot write to %s: %s", folder->path, g_strerror(-result));
    }
    if (result < 0 || failures > 0 || stop_requested) {
        return program_fail("the copy is incomplete; the same command will go on with it");
    }
    g_autofree char *copied = g_format_size_full(tally.copied_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *kept = g_format_size_full(tally.kept_bytes, G_FORMAT_SIZE_IEC_UNITS);
    uint64_t files = tally.items;

    progress_say("%" PRIu64 " file%s in %.1f s: %s copied, %s already there", files,
                 command_plural(files), (double)(clock_now_ms() - start_ms) / 1000, copied, kept);
    return EXIT_SUCCESS;
}

/* The destination decides the cluster, if it is in one. */
static Place *open_cluster(const Invocation *call, GError **error)
{
    const char *destination = call->argv[call->argc - 1];
    g_autofree char *parent = place_parent(destination);
    const char *chosen = place_is_in_cluster(parent)        ? parent
                         : place_is_in_cluster(destination) ? destination
                                                            : NULL;

    for (int i = 1; chosen == NULL && i < call->argc - 1; i++) {
        chosen = place_is_in_cluster(call->argv[i]) ? call->argv[i] : NULL;
    }
    return place_open_write_behind(chosen ?: parent, call->config, error);
}

int command_cp(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *jobs_text = NULL;
    gboolean as_named = FALSE;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"no-target-directory", 'T', 0, G_OPTION_ARG_NONE, &as_named,
         "Make DEST the copy, even if it is a folder already", NULL},
        {"jobs", 0, 0, G_OPTION_ARG_FILENAME, &jobs_text,
         "Files at once (default: " DEFAULT_JOBS ")", "N"},
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    unsigned jobs = command_number("--jobs", jobs_text ?: DEFAULT_JOBS, 1, MAX_JOBS);
    int count = call->argc - 2;
    if (as_named && count > 1) {
        program_usage_error("-T takes one source");
    }
    place_user();

    g_autoptr(Place) place = open_cluster(call, &error);
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func((GDestroyNotify)node_free);
    Copy copy = {.place = place, .as_named = as_named};
    int status = place == NULL || find_destination(&copy, call->argv[count + 1], &error) < 0 ||
                         find_sources(&copy, call->argv + 1, count, sources, &error) < 0
                     ? program_fail("%s", error->message)
                     : run(&copy, sources, jobs);

    g_clear_pointer(&copy.folder, node_free);
    g_clear_pointer(&copy.destination, node_free);
    g_clear_pointer(&place, place_close);
    if (status != EXIT_SUCCESS) {
        stop_pass_signal_on();
    }
    return status;
}
