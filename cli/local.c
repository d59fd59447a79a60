#include "cli/local.h"

#include "cli/process.h"
#include "common/error.h"
#include "common/files.h"
#include "common/program.h"
#include "proto/socket.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* Below the ports that Linux hands to outgoing connections. With the subnet that makes over a
 * billion choices, so even clusters that are not running do not meet. */
#define LOWEST_PORT 10000
#define PORT_COUNT 20000
#define MAX_DRAWS 16

const LocalKind local_kinds[LOCAL_KIND_COUNT] = {
    [LOCAL_NAMENODE] = {"nn", "ashlar-namenode", 0, true},
    [LOCAL_DATANODE] = {"dn", "ashlar-datanode", SETTINGS_MAX_NAMENODES + 1, true},
    [LOCAL_GATEWAY] = {"gateway", "ashlar-gateway",
                       SETTINGS_MAX_NAMENODES + 1 + LOCAL_MAX_DATANODES, false},
    [LOCAL_MOUNT] = {.prefix = "mount", .program = "mount.ashlar"},
};

static bool has_entry(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

bool local_exists(const char *dir)
{
    return has_entry(dir, "identities") && has_entry(dir, "conf/" SETTINGS_FILE);
}

static int make_folder(const char *dir, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    if (g_mkdir_with_parents(path, 0777) < 0) {
        return error_set_errno(error, errno, "cannot create %s", path);
    }
    return 0;
}

static void draw_namenodes(Settings *settings, unsigned count)
{
    g_autoptr(GString) list = g_string_new(NULL);
    int second = g_random_int_range(1, 255);
    int third = g_random_int_range(0, 256);
    int port = LOWEST_PORT + g_random_int_range(0, PORT_COUNT);

    for (unsigned number = 1; number <= count; number++) {
        g_string_append_printf(list, "127.%d.%d.%u:%d,", second, third, number, port);
    }
    settings_set(settings, "namenodes", list->str, NULL);
}

int local_create(const char *dir, Settings *settings, unsigned namenode_count, GError **error)
{
    g_autofree char *conf = g_build_filename(dir, "conf", NULL);
    g_auto(Fd) probe = -EADDRINUSE;

    for (int draw = 1; draw <= MAX_DRAWS && probe == -EADDRINUSE; draw++) {
        g_clear_error(error);
        draw_namenodes(settings, namenode_count);
        probe = conn_listen(&settings->namenodes[0], error);
    }
    int result = probe < 0 ? probe : pki_init(conf, settings, error);
    return result < 0 ? result : make_folder(dir, "identities", error);
}

static LocalMember *member_new(const LocalCluster *cluster, enum local_kind kind, unsigned number)
{
    const char *prefix = local_kinds[kind].prefix;
    LocalMember *member = g_new0(LocalMember, 1);
    bool stores = local_kinds[kind].stores;
    bool is_mount = kind == LOCAL_MOUNT;

    member->kind = kind;
    member->number = number;
    member->name = stores ? g_strdup_printf("%s%u", prefix, number) : g_strdup(prefix);
    member->identity = is_mount ? g_strdup(cluster->conf)
                                : g_build_filename(cluster->dir, "identities", member->name, NULL);
    member->folder = kind == LOCAL_GATEWAY
                         ? g_strdup(member->identity)
                         : g_build_filename(cluster->dir, is_mount ? "mnt" : member->name, NULL);
    member->pid_path = g_strdup_printf("%s/run/%s.pid", cluster->dir, member->name);
    member->log_path = g_strdup_printf("%s/log/%s.log", cluster->dir, member->name);
    member->pidfd = process_find(member->pid_path, local_kinds[kind].program, member->folder);
    return member;
}

static void member_free(gpointer data)
{
    LocalMember *member = data;

    files_close(&member->pidfd);
    g_free(member->name);
    g_free(member->folder);
    g_free(member->identity);
    g_free(member->pid_path);
    g_free(member->log_path);
    g_free(member);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalMember, member_free)

static void find_members(LocalCluster *cluster, enum local_kind kind)
{
    GPtrArray *members = cluster->members[kind];
    unsigned most = local_kinds[kind].stores ? LOCAL_MAX_DATANODES : 1;

    while (members->len < most) {
        g_autoptr(LocalMember) member = member_new(cluster, kind, members->len + 1);

        if (kind != LOCAL_MOUNT && !g_file_test(member->identity, G_FILE_TEST_EXISTS)) {
            return;
        }
        g_ptr_array_add(members, g_steal_pointer(&member));
    }
}

LocalCluster *local_open(const char *dir, GError **error)
{
    g_autoptr(LocalCluster) cluster = g_new0(LocalCluster, 1);

    cluster->lock_fd = -1;
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        cluster->members[kind] = g_ptr_array_new_with_free_func(member_free);
    }
    if (!local_exists(dir)) {
        error_set(error, ENOENT, "%s holds no local cluster; 'ashlar local up' makes one", dir);
        return NULL;
    }
    if ((cluster->dir = realpath(dir, NULL)) == NULL ||
        (cluster->lock_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(cluster->lock_fd, LOCK_EX) < 0) {
        error_set_errno(error, errno, "cannot open %s", dir);
        return NULL;
    }
    if (make_folder(dir, "run", error) < 0 || make_folder(dir, "log", error) < 0) {
        return NULL;
    }
    cluster->conf = g_build_filename(cluster->dir, "conf", NULL);
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        find_members(cluster, kind);
    }
    return g_steal_pointer(&cluster);
}

void local_close(LocalCluster *cluster)
{
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        g_ptr_array_unref(cluster->members[kind]);
    }
    files_close(&cluster->lock_fd);
    free(cluster->dir);
    g_free(cluster->conf);
    g_free(cluster);
}

Address local_address(const LocalMember *node, const Settings *settings)
{
    const Address *first = &settings->namenodes[0];
    const char *last_dot = strrchr(first->host, '.');
    Address address = {.port = first->port};

    g_snprintf(address.host, sizeof address.host, "%.*s.%u",
               last_dot != NULL ? (int)(last_dot - first->host) : 0, first->host,
               local_kinds[node->kind].host_base + node->number);
    return address;
}

/* `extra` is one more word, or NULL. */
static char **command_line(const LocalMember *member, const Settings *settings, const char *extra,
                           GError **error)
{
    g_autofree char *program = program_find_sibling(local_kinds[member->kind].program, error);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    if (program == NULL) {
        return NULL;
    }
    if (member->kind == LOCAL_MOUNT) {
        g_strv_builder_add_many(words, program, ":/", member->folder, "-f", NULL);
    } else {
        Address address = local_address(member, settings);
        g_autofree char *listen = address_to_text(&address);

        g_strv_builder_add_many(words, program, "-c", member->identity, "--listen", listen, NULL);
        if (local_kinds[member->kind].stores) {
            g_strv_builder_add_many(words, "--data", member->folder, extra, NULL);
        }
    }
    return g_strv_builder_end(words);
}

int local_format(const LocalMember *node, const Settings *settings, GError **error)
{
    g_auto(GStrv) argv = command_line(node, settings, "--format", error);

    return argv == NULL ? -ENOENT : process_run(argv, error);
}

static int enroll_node(const LocalCluster *cluster, const LocalMember *node,
                       const Settings *settings, GError **error)
{
    g_autofree char *link = g_build_filename(node->identity, SETTINGS_FILE, NULL);
    Identity identity = {.role = ROLE_NODE, .address_count = 1};
    Address address = local_address(node, settings);

    g_strlcpy(identity.name, node->name, sizeof identity.name);
    strcpy(identity.addresses[0], address.host);
    int result = has_entry(node->identity, SETTINGS_FILE)
                     ? 0
                     : pki_enroll(cluster->conf, node->identity, &identity, error);
    if (result == 0 && (unlink(link) < 0 || symlink("../../conf/" SETTINGS_FILE, link) < 0 ||
                        files_sync_dir(node->identity) < 0)) {
        return error_set_errno(error, errno, "cannot link %s", link);
    }
    return result;
}

/* The identity gets its real name last, so a run that is cut short is finished by the next, and
 * a member's data folder is never mistaken for a new one. */
static int add_node(const LocalCluster *cluster, const LocalMember *node, const Settings *settings,
                    GError **error)
{
    g_autofree char *draft_identity = g_strconcat(node->identity, ".new", NULL);
    g_autofree char *parent = g_path_get_dirname(node->identity);
    LocalMember draft = *node;

    draft.identity = draft_identity;
    int result = enroll_node(cluster, &draft, settings, error);
    if (result == 0 && local_kinds[node->kind].stores && !has_entry(node->folder, DATADIR_MARKER)) {
        result = local_format(&draft, settings, error);
    }
    if (result < 0) {
        return result;
    }
    result = rename(draft_identity, node->identity) < 0 ? -errno : files_sync_dir(parent);
    return result < 0 ? error_set_errno(error, -result, "cannot create %s", node->identity) : 0;
}

int local_grow(LocalCluster *cluster, const Settings *settings, enum local_kind kind,
               unsigned count, GError **error)
{
    GPtrArray *members = cluster->members[kind];
    int result = 0;

    while (result == 0 && members->len < count) {
        LocalMember *node = member_new(cluster, kind, members->len + 1);

        g_ptr_array_add(members, node);
        result = add_node(cluster, node, settings, error);
    }
    return result;
}

int local_start(LocalMember *member, const Settings *settings, GError **error)
{
    g_auto(GStrv) argv = command_line(member, settings, NULL, error);

    if (argv == NULL) {
        return -ENOENT;
    }
    /* This is how the mount finds its folder: a path in a mount option cannot hold a comma. */
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "ASHLAR_CONFIG", member->identity, TRUE);

    files_close(&member->pidfd);
    member->pidfd = process_start(argv, environment, member->log_path, member->pid_path, error);
    member->started_here = true;
    return MIN(member->pidfd, 0);
}

/* From the mount table, because looking at a mount whose server is stuck would hang. */
bool local_is_mounted(const LocalMember *mount)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    bool found = false;

    if (table == NULL) {
        return false;
    }
    for (const struct mntent *entry; !found && (entry = getmntent(table)) != NULL;) {
        found =
            g_str_equal(entry->mnt_dir, mount->folder) && g_str_has_prefix(entry->mnt_type, "fuse");
    }
    endmntent(table);
    return found;
}

int local_detach(const LocalMember *mount, GError **error)
{
    char *argv[] = {"fusermount3", "-u", "-z", mount->folder, NULL};

    return local_is_mounted(mount) ? process_run(argv, error) : 0;
}
