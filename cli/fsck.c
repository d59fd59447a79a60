/* ashlar fsck: walks a tree, and asks the NameNode about the blocks of its files.
 * Many small files share a block, so each block is asked about, and verified, only once. Files
 * wait in a bounded batch for their blocks' answers. */
#include "cli/admin.h"
#include "cli/command.h"
#include "cli/place.h"
#include "common/error.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_WAITING_FILES 4096
#define MAX_BLOCKS_ASKED 1024
/* The NameNode waits only io_timeout for verdicts; slow disks must manage this much by then. */
#define VERIFY_BATCH_BYTES (2 * GIB)

/* From the best to the worst. */
enum verdict {
    VERDICT_GOOD,
    VERDICT_UNVERIFIED,
    VERDICT_UNDER_REPLICATED,
    VERDICT_CORRUPT,
    VERDICT_MISSING,
    VERDICT_COUNT,
};

static const struct {
    const char *label;
    const char *advice;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_UNVERIFIED] = {"not verified", "A DataNode did not answer in time; run this again."},
    [VERDICT_UNDER_REPLICATED] = {"too few replicas",
                                  "They are copied automatically, given enough live DataNodes."},
    [VERDICT_CORRUPT] = {"a corrupt replica", "It is being replaced; run this again to confirm."},
    [VERDICT_MISSING] = {"no good replica",
                         "Bring back the DataNodes that 'ashlar status' shows as down."},
};

typedef struct {
    uint64_t id; /* First, as the key. */
    enum verdict verdict;
} Block;

typedef struct {
    char *path;
    uint64_t ino;
    GPtrArray *blocks; /* Of a file; they belong to Check.blocks. */
} Entry;

typedef struct {
    Place *place;
    LeaderFinder finder;
    bool verify;
    GHashTable *blocks;
    GArray *unasked;    /* Block ids. */
    GPtrArray *waiting; /* Files. */
    GPtrArray *folders; /* Still to be listed. */
    Entry *folder;      /* Being listed. */
    uint64_t files[VERDICT_COUNT];
    uint64_t unreadable;
    GError *error; /* Ends the check. */
} Check;

static Entry *entry_new(const char *folder, const char *name, uint64_t ino)
{
    Entry *entry = g_new(Entry, 1);

    *entry = (Entry){g_build_filename(folder, name, NULL), ino, g_ptr_array_new()};
    return entry;
}

static void entry_free(gpointer data)
{
    Entry *entry = data;

    g_ptr_array_unref(entry->blocks);
    g_free(entry->path);
    g_free(entry);
}

static void check_clear(Check *check)
{
    g_hash_table_unref(check->blocks);
    g_array_unref(check->unasked);
    g_ptr_array_unref(check->waiting);
    g_ptr_array_unref(check->folders);
    g_clear_error(&check->error);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Check, check_clear)

static enum verdict judge(const Ash__BlockHealth *health)
{
    if (health->wanted == 0) {
        return VERDICT_GOOD; /* Deleted or compacted since the file was read. */
    }
    if (health->live == 0) {
        return VERDICT_MISSING;
    }
    if (health->live < health->wanted) {
        return health->corrupt > 0 ? VERDICT_CORRUPT : VERDICT_UNDER_REPLICATED;
    }
    return health->unverified > 0 ? VERDICT_UNVERIFIED : VERDICT_GOOD;
}

static void ask_about(Check *check, uint64_t *ids, size_t count)
{
    Ash__BlockHealthRequest request = ASH__BLOCK_HEALTH_REQUEST__INIT;
    uint64_t timeout_ms = check->place->config->settings.io_timeout_ms;
    g_autoptr(Arena) arena = arena_new();

    request.blocks = ids;
    request.n_blocks = count;
    request.verify = check->verify;
    const Ash__BlockHealthReply *reply =
        admin_call(&check->finder, ASH__OP__OP_BLOCK_HEALTH, &request.base,
                   &ash__block_health_reply__descriptor, check->verify ? timeout_ms : 0, timeout_ms,
                   arena, &check->error);
    for (size_t i = 0; reply != NULL && i < reply->n_blocks; i++) {
        Block *block = g_hash_table_lookup(check->blocks, &reply->blocks[i]->block);

        if (block != NULL) {
            block->verdict = judge(reply->blocks[i]);
        }
    }
}

static void report_file(Check *check, const Entry *file)
{
    const Block *worst = &(Block){.verdict = VERDICT_GOOD};

    for (guint i = 0; i < file->blocks->len; i++) {
        const Block *block = file->blocks->pdata[i];
        worst = block->verdict > worst->verdict ? block : worst;
    }
    check->files[worst->verdict]++;
    if (worst->verdict != VERDICT_GOOD) {
        command_print("%s: %s (block %016" PRIx64 ")", file->path, verdicts[worst->verdict].label,
                      worst->id);
    }
}

static void settle_batch(Check *check)
{
    uint64_t block_bytes = check->place->config->settings.block_size_bytes;
    size_t step =
        MIN(MAX_BLOCKS_ASKED, check->verify ? VERIFY_BATCH_BYTES / block_bytes : SIZE_MAX);
    GArray *unasked = check->unasked;

    for (size_t at = 0; at < unasked->len && check->error == NULL; at += step) {
        ask_about(check, &g_array_index(unasked, uint64_t, at), MIN(step, unasked->len - at));
    }
    for (guint i = 0; i < check->waiting->len && check->error == NULL; i++) {
        report_file(check, check->waiting->pdata[i]);
    }
    g_array_set_size(unasked, 0);
    g_ptr_array_set_size(check->waiting, 0);
}

static bool note_span(void *data, const AshlarSpan *span)
{
    Check *check = data;
    Entry *file = check->waiting->pdata[check->waiting->len - 1];
    Block *block = g_hash_table_lookup(check->blocks, &span->block);

    if (block == NULL) {
        block = g_new(Block, 1);
        *block = (Block){span->block, VERDICT_UNVERIFIED};
        g_hash_table_add(check->blocks, block);
        g_array_append_val(check->unasked, block->id);
    }
    g_ptr_array_add(file->blocks, block);
    return true;
}

/* What is deleted meanwhile is no fault. Losing the cluster would fail every other path too. */
static void note_failure(Check *check, const char *path, int result)
{
    if (result == -EIO && check->error == NULL) {
        error_set_errno(&check->error, EIO, "%s", path);
    } else if (result < 0 && result != -ESTALE && result != -ENOENT) {
        program_fail("%s: %s", path, g_strerror(-result));
        check->unreadable++;
    }
}

static void add_entry(Check *check, const char *folder, const char *name, const struct stat *status)
{
    if (S_ISDIR(status->st_mode)) {
        g_ptr_array_add(check->folders, entry_new(folder, name, status->st_ino));
    } else if (S_ISREG(status->st_mode)) {
        Entry *file = entry_new(folder, name, status->st_ino);

        g_ptr_array_add(check->waiting, file);
        note_failure(check, file->path,
                     ashlar_locate(check->place->fs, &place_caller, file->ino, note_span, check));
    }
    if (check->waiting->len >= MAX_WAITING_FILES || check->unasked->len >= MAX_BLOCKS_ASKED) {
        settle_batch(check);
    }
}

static bool visit_entry(void *data, const char *name, const AshlarAttr *attr)
{
    Check *check = data;

    add_entry(check, check->folder->path, name, &attr->stat);
    return check->error == NULL;
}

static void walk(Check *check, const char *operand)
{
    add_entry(check, operand, NULL, &check->place->attr.stat);
    while (check->folders->len > 0 && check->error == NULL) {
        check->folder = g_ptr_array_steal_index(check->folders, check->folders->len - 1);
        note_failure(check, check->folder->path,
                     ashlar_list(check->place->fs, &place_caller, check->folder->ino, "",
                                 visit_entry, check));
        g_clear_pointer(&check->folder, entry_free);
    }
    settle_batch(check);
}

/* Returns whether every file is sound. */
static bool print_totals(const Check *check)
{
    unsigned blocks = g_hash_table_size(check->blocks);
    uint64_t files = 0;

    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        files += check->files[verdict];
    }
    bool sound = files == check->files[VERDICT_GOOD] && check->unreadable == 0;
    command_print("%s %" PRIu64 " file%s in %u block%s%s.", check->verify ? "Verified" : "Checked",
                  files, command_plural(files), blocks, command_plural(blocks),
                  sound ? ": every one has all its replicas" : "");
    for (int verdict = VERDICT_COUNT - 1; verdict > VERDICT_GOOD; verdict--) {
        uint64_t count = check->files[verdict];
        if (count > 0) {
            command_print("%" PRIu64 " file%s: %s. %s", count, command_plural(count),
                          verdicts[verdict].label, verdicts[verdict].advice);
        }
    }
    return sound;
}

/* No walk reaches the blocks of files in the trash, or deleted but still open. */
static int check_unnamed_blocks(Check *check)
{
    g_autoptr(Arena) arena = arena_new();
    const Ash__ClusterStatus *status =
        admin_status(&check->finder, ADMIN_TIMEOUT_MS, arena, &check->error);

    if (status == NULL) {
        return program_fail("%s", check->error->message);
    }
    if (status->under_replicated + status->missing > 0) {
        return program_fail("of the blocks in the trash or still being written, %" PRIu64
                            " have too few replicas and %" PRIu64 " have none",
                            status->under_replicated, status->missing);
    }
    return EXIT_SUCCESS;
}

int command_fsck(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    gboolean verify = FALSE;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"verify", 0, 0, G_OPTION_ARG_NONE, &verify,
         "Read every replica back, and have bad ones replaced", NULL},
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    const char *operand = call->argv[1] ?: ":/";
    g_autoptr(Place) place = place_open(operand, call->config, &error);
    if (place == NULL) {
        return program_fail("%s", error->message);
    }
    g_auto(Check) check = {
        .place = place,
        .verify = verify,
        .blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .unasked = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .waiting = g_ptr_array_new_with_free_func(entry_free),
        .folders = g_ptr_array_new_with_free_func(entry_free),
    };
    leader_finder_init(&check.finder, place->config);
    walk(&check, operand);
    if (check.error != NULL) {
        return program_fail("%s", check.error->message);
    }
    if (!print_totals(&check)) {
        return EXIT_FAILURE;
    }
    return call->argv[1] == NULL ? check_unnamed_blocks(&check) : EXIT_SUCCESS;
}
