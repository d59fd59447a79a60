#include "cli/place.h"

#include "common/error.h"
#include "common/program.h"

#include <linux/limits.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A mount answers both on its root folder. */
#define PATH_ATTRIBUTE "user.ashlar.path"
#define CONFIG_ATTRIBUTE "user.ashlar.config"

const AshlarCaller place_caller = {.uid = 0};

bool place_is_cluster_path(const char *operand)
{
    return g_str_has_prefix(operand, ":/");
}

char *place_read_attribute(const char *path, const char *name)
{
    g_autofree char *value = g_malloc(XATTR_SIZE_MAX);
    ssize_t size = getxattr(path, name, value, XATTR_SIZE_MAX);

    return size < 0 ? NULL : g_strndup(value, size);
}

/* Climbs from the operand to the root of its mount. Returns the cluster path, or NULL. */
static char *translate(const char *operand, char **mount_config, GError **error)
{
    g_autofree char *path = realpath(operand, NULL);
    struct stat start;
    struct stat here;

    if (path == NULL || stat(path, &start) < 0) {
        error_set_errno(error, errno, "%s", operand);
        return NULL;
    }
    for (size_t length = strlen(path); length > 0; length--) {
        if (length > 1 && path[length] != '/' && path[length] != '\0') {
            continue;
        }
        g_autofree char *ancestor = g_strndup(path, length);
        if (stat(ancestor, &here) < 0 || here.st_dev != start.st_dev) {
            break;
        }
        g_autofree char *mounted = place_read_attribute(ancestor, PATH_ATTRIBUTE);
        if (mounted && (*mount_config = place_read_attribute(ancestor, CONFIG_ATTRIBUTE))) {
            return g_build_filename("/", mounted, path + length, NULL);
        }
    }
    error_set(error, EXDEV, "%s is not inside an Ashlar mount; write a cluster path as :/like/this",
              operand);
    return NULL;
}

/* The same path in another cluster would give a confident, wrong answer. */
static int check_cluster(const Config *config, const char *mount_config, const char *operand,
                         GError **error)
{
    g_autofree char *path = g_build_filename(mount_config, SETTINGS_FILE, NULL);
    Settings mounted;

    if (settings_load(&mounted, path, NULL) == 0 && mounted.cluster_id[0] != '\0' &&
        !g_str_equal(mounted.cluster_id, config->settings.cluster_id)) {
        return error_set(error, EXDEV, "%s is in another cluster than %s; leave out -c", operand,
                         config->dir);
    }
    return 0;
}

/* Returns the cluster path, or NULL. *mount_config stays NULL unless a mount was involved. */
static char *to_cluster_path(const char *operand, char **mount_config, GError **error)
{
    return place_is_cluster_path(operand) ? g_strdup(operand + 1)
                                          : translate(operand, mount_config, error);
}

bool place_is_in_cluster(const char *operand)
{
    g_autofree char *mount_config = NULL;
    g_autofree char *path = to_cluster_path(operand, &mount_config, NULL);

    return path != NULL;
}

static int resolve(Place *place, const char *path, const char *operand, bool follow,
                   AshlarAttr *attr, GError **error)
{
    int result = ashlar_resolve(place->fs, &place_caller, ASHLAR_ROOT, path, follow, attr);

    return result < 0 ? error_set_errno(error, -result, "%s", operand) : 0;
}

static int connect_to_cluster(Place *place, bool write_behind, GError **error)
{
    const AshlarOptions options = {.config = place->config->dir, .write_behind = write_behind};
    g_autofree char *message = NULL;

    int result = ashlar_connect(&options, &place->fs, &message);
    if (result < 0) {
        place->fs = NULL;
        return error_set(error, -result, "%s", message);
    }
    return 0;
}

static Place *open_place(const char *operand, const char *config_option, bool write_behind,
                         GError **error)
{
    g_autoptr(Place) place = g_new0(Place, 1);
    g_autofree char *mount_config = NULL;
    g_autofree char *path = to_cluster_path(operand, &mount_config, error);

    if (path == NULL) {
        return NULL;
    }
    place->config = config_load(program_config_dir(config_option ?: mount_config), error);
    if (place->config == NULL ||
        (mount_config != NULL && check_cluster(place->config, mount_config, operand, error) < 0) ||
        connect_to_cluster(place, write_behind, error) < 0 ||
        resolve(place, path, operand, true, &place->attr, error) < 0) {
        return NULL;
    }
    return g_steal_pointer(&place);
}

Place *place_open(const char *operand, const char *config_option, GError **error)
{
    return open_place(operand, config_option, false, error);
}

Place *place_open_write_behind(const char *operand, const char *config_option, GError **error)
{
    return open_place(operand, config_option, true, error);
}

int place_find(Place *place, const char *operand, bool follow, AshlarAttr *attr, GError **error)
{
    g_autofree char *mount_config = NULL;
    g_autofree char *path = to_cluster_path(operand, &mount_config, error);

    if (path == NULL) {
        return -(*error)->code;
    }
    int result = mount_config ? check_cluster(place->config, mount_config, operand, error) : 0;
    return result ?: resolve(place, path, operand, follow, attr, error);
}

char *place_parent(const char *operand)
{
    g_autofree char *trimmed = g_strdup(operand);

    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/'; length--) {
        trimmed[length - 1] = '\0';
    }
    g_autofree char *parent = g_path_get_dirname(trimmed);
    return place_is_cluster_path(operand) && !place_is_cluster_path(parent)
               ? g_strdup(":/")
               : g_steal_pointer(&parent);
}

char *place_name(const char *operand)
{
    return g_path_get_basename(operand + place_is_cluster_path(operand));
}

int place_make_parent(Place *place, const char *operand, uint64_t *dir, GError **error)
{
    g_autofree char *parent = place_parent(operand);
    g_autofree char *name = g_path_get_basename(parent);
    AshlarAttr attr = {0};

    int result = place_find(place, parent, true, &attr, error);
    if (result == -ENOENT && !g_str_equal(parent, operand)) {
        g_clear_error(error);
        result = place_make_parent(place, parent, dir, error);
        if (result < 0) {
            return result;
        }
        result =
            ashlar_make(place->fs, place_user(), *dir, name, S_IFDIR | ACCESSPERMS, 0, NULL, NULL);
        result = result < 0 && result != -EEXIST
                     ? error_set_errno(error, -result, "cannot create %s", parent)
                     : place_find(place, parent, true, &attr, error);
    }
    *dir = attr.stat.st_ino;
    return result;
}

int place_splits(Place *place, const char *operand, bool whole_files, AshlarSplitFunc visit,
                 void *data, GError **error)
{
    g_autofree char *culprit = NULL;
    AshlarAttr attr = {0};

    int result = place_find(place, operand, true, &attr, error);
    if (result < 0) {
        return result;
    }
    if (!S_ISREG(attr.stat.st_mode) && !S_ISDIR(attr.stat.st_mode)) {
        return error_set(error, EINVAL, "%s is neither a regular file nor a folder", operand);
    }
    result = ashlar_splits(place->fs, place_user(), attr.stat.st_ino, operand, whole_files, visit,
                           data, &culprit);
    return result < 0 ? error_set_errno(error, -result, "%s", culprit) : 0;
}

const AshlarCaller *place_user(void)
{
    static gid_t groups[NGROUPS_MAX];
    static AshlarCaller user;

    if (user.groups == NULL) {
        int count = getgroups(G_N_ELEMENTS(groups), groups);

        user = (AshlarCaller){geteuid(), getegid(), groups, MAX(count, 0), .umask = umask(077)};
        umask(user.umask);
    }
    return &user;
}

void place_close(Place *place)
{
    if (place->fs != NULL) {
        ashlar_disconnect(place->fs);
    }
    config_free(place->config);
    g_free(place);
}
