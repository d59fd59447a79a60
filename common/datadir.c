/* The marker is a key file, written once:
 *     [folder]
 *     version=1
 *     kind=datanode
 *     cluster_id=UUID
 *     node=NAME
 *     id=UUID
 * The lock is flock() on the folder itself, so taking it writes nothing and a crash releases it. */
#include "common/datadir.h"

#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define GROUP "folder"
#define MAX_MARKER_BYTES 4096

static const char *const kind_names[] = {
    [DATADIR_NAMENODE] = "namenode",
    [DATADIR_DATANODE] = "datanode",
};

static int lock_folder(int fd, const char *path, GError **error)
{
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        return 0;
    }
    if (errno != EWOULDBLOCK) {
        return error_set_errno(error, errno, "cannot lock the data folder %s", path);
    }
    return error_set(error, EBUSY,
                     "the data folder %s is already in use; stop the daemon that has it, and name "
                     "each folder only once",
                     path);
}

int datadir_format(const char *path, const DataDirOwner *owner, GError **error)
{
    g_autofree char *marker = g_build_filename(path, DATADIR_MARKER, NULL);

    if (access(marker, F_OK) == 0) {
        return error_set(error, EEXIST,
                         "the data folder %s is already formatted, and is left as it is; start "
                         "without --format to use it",
                         path);
    }
    int result = files_make_empty_dir(path, 0700, error);
    if (result < 0) {
        return result;
    }
    g_autofree char *id = g_uuid_string_random();
    g_autofree char *text = g_strdup_printf(
        "[" GROUP "]\nversion=%d\nkind=%s\ncluster_id=%s\nnode=%s\nid=%s\n", DATADIR_VERSION,
        kind_names[owner->kind], owner->cluster_id, owner->node_name, id);
    return files_replace(marker, text, strlen(text), 0644, error);
}

static int refuse_unprepared(const char *path, GError **error)
{
    return error_set(error, ENOENT,
                     "the data folder %s is not formatted; check that its disk is mounted, or "
                     "prepare a new folder with --format",
                     path);
}

static int refuse_damaged(const char *path, GError **error)
{
    return error_set(error, EBADMSG,
                     "the file " DATADIR_MARKER " in the data folder %s is damaged; restore it, or "
                     "format a new folder",
                     path);
}

static int check_version(GKeyFile *marker, const char *path, GError **error)
{
    int version = g_key_file_get_integer(marker, GROUP, "version", NULL);

    if (version > DATADIR_VERSION) {
        return error_set(error, EPROTONOSUPPORT,
                         "the data folder %s has format version %d, newer than the %d that this "
                         "program reads; upgrade Ashlar",
                         path, version, DATADIR_VERSION);
    }
    return version < 1 ? refuse_damaged(path, error) : 0;
}

static int check_owner(GKeyFile *marker, const char *path, const DataDirOwner *owner,
                       GError **error)
{
    const struct {
        const char *key;
        const char *noun;
        const char *expected;
    } fields[] = {
        {"cluster_id", "cluster", owner->cluster_id},
        {"kind", "kind of daemon", kind_names[owner->kind]},
        {"node", "node", owner->node_name},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_autofree char *found = g_key_file_get_string(marker, GROUP, fields[i].key, NULL);

        if (found == NULL) {
            return refuse_damaged(path, error);
        }
        if (!g_str_equal(found, fields[i].expected)) {
            return error_set(error, EXDEV,
                             "the data folder %s belongs to another %s (%s, not %s), and is left "
                             "as it is; check --data and the configuration folder",
                             path, fields[i].noun, found, fields[i].expected);
        }
    }
    return 0;
}

static int read_marker(DataDir *dir, const DataDirOwner *owner, GError **error)
{
    g_autofree char *marker_path = g_build_filename(dir->path, DATADIR_MARKER, NULL);
    g_autoptr(GKeyFile) marker = g_key_file_new();
    g_autofree char *text = NULL;
    size_t size;

    int result = files_load(marker_path, MAX_MARKER_BYTES, &text, &size, NULL);
    if (result < 0) {
        return result == -ENOENT ? refuse_unprepared(dir->path, error)
                                 : error_set_errno(error, -result, "cannot read %s", marker_path);
    }
    if (!g_key_file_load_from_data(marker, text, size, G_KEY_FILE_NONE, NULL)) {
        return refuse_damaged(dir->path, error);
    }
    result = check_version(marker, dir->path, error);
    if (result == 0) {
        result = check_owner(marker, dir->path, owner, error);
    }
    dir->id = g_key_file_get_string(marker, GROUP, "id", NULL);
    if (result == 0 && (dir->id == NULL || !g_uuid_string_is_valid(dir->id))) {
        return refuse_damaged(dir->path, error);
    }
    return result;
}

DataDir *datadir_open(const char *path, const DataDirOwner *owner, GError **error)
{
    g_autoptr(DataDir) dir = g_new0(DataDir, 1);

    dir->path = g_strdup(path);
    dir->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir->fd < 0) {
        if (errno == ENOENT) {
            refuse_unprepared(path, error);
        } else {
            error_set_errno(error, errno, "cannot open the data folder %s", path);
        }
        return NULL;
    }
    if (read_marker(dir, owner, error) < 0 || lock_folder(dir->fd, path, error) < 0) {
        return NULL;
    }
    return g_steal_pointer(&dir);
}

void datadir_close(DataDir *dir)
{
    if (dir == NULL) {
        return;
    }
    files_close(&dir->fd);
    g_free(dir->path);
    g_free(dir->id);
    g_free(dir);
}
