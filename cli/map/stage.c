#include "cli/map/stage.h"

#include "cli/stop.h"
#include "common/error.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define PARTS_NAME "parts"
#define SUCCESS_NAME "_SUCCESS"
#define REMOVAL_PASSES 100 /* Each lost race is with a task that started meanwhile. */

struct Draft {
    const Stage *stage;
    char *name; /* NULL once it is kept. */
    AshlarFile *file;
    uint64_t size;
};

typedef struct {
    Ashlar *fs;
    uint64_t dir;
} Removal;

Stage stage_enter(Ashlar *fs, const Job__Spec *spec)
{
    const AshlarCaller caller = {.uid = spec->uid,
                                 .gid = spec->gid,
                                 .groups = spec->groups,
                                 .group_count = spec->n_groups,
                                 .umask = spec->umask_bits,
                                 .interrupted = &stop_requested};

    return (Stage){fs, spec, caller};
}

bool stage_exists(const Stage *stage)
{
    int result = ashlar_lookup(stage->fs, &stage->caller, stage->spec->stage_dir, PARTS_NAME, NULL);

    return result != -ENOENT && result != -ESTALE;
}

static bool makes_part(const Job__Spec *spec, bool reduces)
{
    return reduces || spec->reducers == 0;
}

/* Wider past 100,000 tasks, so that the names still sort in order. */
char *stage_task_file(const Job__Spec *spec, bool reduces, uint32_t number)
{
    int digits = snprintf(NULL, 0, "%05u", (reduces ? spec->reducers : spec->maps) - 1);

    return g_strdup_printf("%s-%0*u", makes_part(spec, reduces) ? "part" : "map", digits, number);
}

static char *unique_name(const char *prefix)
{
    g_autofree char *uuid = g_uuid_string_random();

    return g_strconcat(prefix, uuid, NULL);
}

static int output_error(const Output *output, int result, GError **error)
{
    if (result == -EEXIST) {
        return error_set(error, EEXIST, "%s already exists; remove it or choose another --output",
                         output->path);
    }
    return result < 0 ? error_set_errno(error, -result, "cannot create %s", output->path) : 0;
}

int stage_create(Output *output, Job__Spec *spec, GError **error)
{
    const Stage stage = stage_enter(output->fs, spec);
    AshlarAttr attr;

    int result = ashlar_resolve(stage.fs, &stage.caller, output->parent, output->name, false, NULL);
    if (result != -ENOENT) {
        return output_error(output, result ?: -EEXIST, error);
    }
    output->stage_name = unique_name(".ashlar-map-");
    result = ashlar_make(stage.fs, &stage.caller, output->parent, output->stage_name,
                         S_IFDIR | ACCESSPERMS, 0, NULL, &attr);
    if (result == 0) {
        /* A user's identity is itself here, whatever the process is; workers must be told. */
        spec->uid = attr.stat.st_uid;
        spec->stage_dir = attr.stat.st_ino;
        result = ashlar_make(stage.fs, &stage.caller, spec->stage_dir, PARTS_NAME,
                             S_IFDIR | ACCESSPERMS, 0, NULL, &attr);
    }
    spec->parts_dir = result == 0 ? attr.stat.st_ino : 0;
    return output_error(output, result, error);
}

int stage_publish(const Output *output, const Job__Spec *spec, GError **error)
{
    Stage stage = stage_enter(output->fs, spec);

    /* Or an interrupted job might publish all the same. */
    stage.caller.interrupted = NULL;
    int result = ashlar_make(stage.fs, &stage.caller, spec->parts_dir, SUCCESS_NAME,
                             S_IFREG | DEFFILEMODE, 0, NULL, NULL)
                     ?: ashlar_rename(stage.fs, &stage.caller, spec->stage_dir, PARTS_NAME,
                                      output->parent, output->name, RENAME_NOREPLACE);
    return output_error(output, result, error);
}

static int remove_folder(Ashlar *fs, uint64_t parent, const char *name);

/* An entry that stays makes the folder's own removal fail. */
static bool remove_entry(void *data, const char *name, const AshlarAttr *attr)
{
    const Removal *removal = data;
    int result = S_ISDIR(attr->stat.st_mode) ? remove_folder(removal->fs, removal->dir, name)
                                             : ashlar_unlink(removal->fs, NULL, removal->dir, name);

    return result == 0 || result == -ENOENT;
}

static int remove_folder(Ashlar *fs, uint64_t parent, const char *name)
{
    AshlarAttr attr;
    int result = ashlar_lookup(fs, NULL, parent, name, &attr);

    if (result < 0) {
        return result == -ENOENT ? 0 : result;
    }
    Removal removal = {fs, attr.stat.st_ino};
    return ashlar_list(fs, NULL, removal.dir, "", remove_entry, &removal)
               ?: ashlar_rmdir(fs, NULL, parent, name);
}

int stage_remove(Output *output, GError **error)
{
    g_autofree char *name = g_steal_pointer(&output->stage_name);
    int result = name != NULL ? -ENOTEMPTY : 0;

    for (int pass = 0; pass < REMOVAL_PASSES && result == -ENOTEMPTY; pass++) {
        result = remove_folder(output->fs, output->parent, name);
    }
    return result < 0
               ? error_set_errno(error, -result, "cannot remove %s, beside %s", name, output->path)
               : 0;
}

static int draft_error(int result, GError **error)
{
    return result < 0 ? error_set_errno(error, -result, "cannot write the task's output") : 0;
}

Draft *draft_new(const Stage *stage, GError **error)
{
    g_autoptr(Draft) draft = g_new(Draft, 1);

    *draft = (Draft){.stage = stage, .name = unique_name("draft-")};
    int result = ashlar_create(stage->fs, &stage->caller, stage->spec->stage_dir, draft->name,
                               DEFFILEMODE, O_WRONLY | O_EXCL, &draft->file, NULL);
    return draft_error(result, error) < 0 ? NULL : g_steal_pointer(&draft);
}

void draft_free(Draft *draft)
{
    const Stage *stage = draft->stage;

    if (draft->file != NULL) {
        ashlar_close(draft->file, &stage->caller);
    }
    if (draft->name != NULL) {
        ashlar_unlink(stage->fs, &stage->caller, stage->spec->stage_dir, draft->name);
    }
    g_free(draft->name);
    g_free(draft);
}

static int append(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    Draft *draft = data;
    ssize_t written = ashlar_write(draft->file, &draft->stage->caller, bytes, size, draft->size);

    draft->size += size;
    return draft_error(MIN(written, 0), error);
}

Sink draft_input(Draft *draft)
{
    return (Sink){append, draft};
}

int draft_keep(Draft *draft, const Job__Task *task, GError **error)
{
    const Stage *stage = draft->stage;
    const Job__Spec *spec = stage->spec;
    uint64_t dir = makes_part(spec, task->reduces) ? spec->parts_dir : spec->stage_dir;
    g_autofree char *name = stage_task_file(spec, task->reduces, task->number);

    int result = ashlar_close(g_steal_pointer(&draft->file), &stage->caller);
    if (result < 0) {
        return draft_error(result, error);
    }
    result = ashlar_rename(stage->fs, &stage->caller, spec->stage_dir, draft->name, dir, name,
                           RENAME_NOREPLACE);
    if (result == 0) {
        g_clear_pointer(&draft->name, g_free);
    }
    return result == -EEXIST ? 0 : draft_error(result, error);
}
