#include "cli/place.h"

#include "common/error.h"
#include "common/program.h"

#include <linux/limits.h>
#include <stdlib.h>
#include <sys/xattr.h>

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

static int connect_and_find(Place *place, const char *path, const char *operand, GError **error)
{
    const AshlarOptions options = {.config = place->config->dir};
    g_autofree char *message = NULL;

    int result = ashlar_connect(&options, &place->fs, &message);
    if (result < 0) {
        place->fs = NULL;
        return error_set(error, -result, "%s", message);
    }
    result = ashlar_resolve(place->fs, &place_caller, ASHLAR_ROOT, path, true, &place->attr);
    return result < 0 ? error_set_errno(error, -result, "%s", operand) : 0;
}

Place *place_open(const char *operand, const char *config_option, GError **error)
{
    g_autoptr(Place) place = g_new0(Place, 1);
    g_autofree char *mount_config = NULL;
    g_autofree char *path = place_is_cluster_path(operand)
                                ? g_strdup(operand + 1)
                                : translate(operand, &mount_config, error);
    if (path == NULL) {
        return NULL;
    }
    place->config = config_load(program_config_dir(config_option ?: mount_config), error);
    if (place->config == NULL ||
        (mount_config != NULL && check_cluster(place->config, mount_config, operand, error) < 0) ||
        connect_and_find(place, path, operand, error) < 0) {
        return NULL;
    }
    return g_steal_pointer(&place);
}

void place_close(Place *place)
{
    if (place->fs != NULL) {
        ashlar_disconnect(place->fs);
    }
    config_free(place->config);
    g_free(place);
}
