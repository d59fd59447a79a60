/* ashlar local up: brings a folder from any state to a cluster that takes writes. Every step does
 * only what is missing, so the same code makes, repairs and grows a cluster. */
#include "cli/admin.h"
#include "cli/command.h"
#include "cli/local.h"
#include "cli/process.h"
#include "client/ashlar.h"
#include "common/error.h"
#include "common/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DEFAULT_DATANODES 3
#define START_MS 60000
#define POLL_MS 15
#define GREETING_MS 2000
#define LOG_TAIL_BYTES 2048

typedef struct {
    const char *dir;
    unsigned namenodes; /* 0 if not given. */
    unsigned datanodes; /* 0 if not given. */
    char **assignments;
} Wishes;

/* Returns 0 when the thing waited for is there, or an error that says what is lacking. */
typedef int (*Condition)(const LocalCluster *cluster, const Config *config, GError **error);

static void apply_settings(Settings *settings, char **assignments)
{
    Settings before = *settings;

    command_apply_settings(settings, assignments);
    if (memcmp(before.namenodes, settings->namenodes, sizeof before.namenodes) != 0 ||
        !g_str_equal(before.cluster_id, settings->cluster_id)) {
        program_usage_error("a local cluster chooses its own namenodes and cluster_id");
    }
}

static void fit_replication(Settings *settings, unsigned datanodes)
{
    g_autofree char *count = g_strdup_printf("%u", datanodes);

    if (settings->replication <= datanodes) {
        return;
    }
    command_print("Lowered replication from %u to %u, the number of DataNodes.",
                  settings->replication, datanodes);
    settings_set(settings, "replication", count, NULL);
    if (settings_finish(settings, NULL) < 0) {
        settings_set(settings, "min_replication", count, NULL);
    }
}

static int create(const Wishes *wishes, GError **error)
{
    Settings settings;

    settings_init(&settings);
    apply_settings(&settings, wishes->assignments);
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        g_autofree char *program = program_find_sibling(local_kinds[kind].program, error);
        if (program == NULL) {
            return -ENOENT;
        }
    }
    return local_create(wishes->dir, &settings, wishes->namenodes ?: 1, error);
}

static bool anything_runs(const LocalCluster *cluster)
{
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        for (guint i = 0; i < cluster->members[kind]->len; i++) {
            if (((LocalMember *)cluster->members[kind]->pdata[i])->pidfd >= 0) {
                return true;
            }
        }
    }
    return false;
}

/* Daemons read their settings once, so a change under running ones would split the cluster. */
static int update_settings(const LocalCluster *cluster, Settings *settings, const Wishes *wishes,
                           unsigned datanodes, GError **error)
{
    g_autofree char *path = g_build_filename(cluster->conf, SETTINGS_FILE, NULL);
    Settings before = *settings;

    apply_settings(settings, wishes->assignments);
    fit_replication(settings, datanodes);
    if (settings_equal(settings, &before)) {
        return 0;
    }
    if (anything_runs(cluster)) {
        return error_set(error, EBUSY,
                         "settings cannot change while the cluster runs; stop it first with "
                         "'ashlar local down'");
    }
    g_autofree char *text = settings_to_text(settings);
    return files_replace(path, text, strlen(text), 0644, error);
}

static int provide_nodes(LocalCluster *cluster, Settings *settings, const Wishes *wishes,
                         GError **error)
{
    unsigned existing = cluster->members[LOCAL_DATANODE]->len;
    unsigned datanodes = MAX(wishes->datanodes, existing) ?: DEFAULT_DATANODES;
    int result;

    if (wishes->namenodes != 0 && wishes->namenodes != settings->namenode_count) {
        return error_set(error, EINVAL,
                         "%s was made with --namenodes %zu, which 'local up' cannot change",
                         cluster->dir, settings->namenode_count);
    }
    if (wishes->datanodes != 0 && wishes->datanodes < existing) {
        command_print("Keeping all %u DataNodes, since they hold data.", existing);
    }
    if ((result = update_settings(cluster, settings, wishes, datanodes, error)) < 0 ||
        (result = local_grow(cluster, settings, LOCAL_NAMENODE, settings->namenode_count, error)) <
            0) {
        return result;
    }
    return local_grow(cluster, settings, LOCAL_DATANODE, datanodes, error)
               ?: local_grow(cluster, settings, LOCAL_GATEWAY, 1, error);
}

static int report_exit(const LocalMember *member, GError **error)
{
    g_auto(Fd) log = open(member->log_path, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(log, 0, SEEK_END);
    char tail[LOG_TAIL_BYTES + 1] = "";

    files_pread(log, tail, LOG_TAIL_BYTES, MAX(size - LOG_TAIL_BYTES, 0));
    const char *newline = strrchr(g_strchomp(tail), '\n');
    return error_set(error, ECHILD, "%s stopped: %s (from %s)", member->name,
                     newline != NULL ? newline + 1 : tail, member->log_path);
}

static int prepare_folder(const LocalMember *member, const Settings *settings, GError **error)
{
    if (member->kind == LOCAL_MOUNT) {
        int result = local_detach(member, error);
        if (result == 0 && mkdir(member->folder, 0777) < 0 && errno != EEXIST) {
            return error_set_errno(error, errno, "cannot create %s", member->folder);
        }
        return result;
    }
    /* The other replicas refill a DataNode. A NameNode made anew would forget what it promised. */
    if (member->kind == LOCAL_DATANODE && access(member->folder, F_OK) < 0 && errno == ENOENT) {
        command_print("%s is gone, so %s starts empty.", member->folder, member->name);
        return local_format(member, settings, error);
    }
    return 0;
}

/* One that was found running may have been dying, so this is repeated while waiting. */
static int keep_running(LocalMember *member, const Settings *settings, GError **error)
{
    if (member->pidfd >= 0 && !process_ended(member->pidfd, 0)) {
        return 0;
    }
    if (member->started_here) {
        return report_exit(member, error);
    }
    int result = prepare_folder(member, settings, error);
    return result < 0 ? result : local_start(member, settings, error);
}

/* Runs every member up to the kind `last` until the condition holds. */
static int run_until(LocalCluster *cluster, const Config *config, enum local_kind last,
                     Condition condition, GError **error)
{
    for (uint64_t deadline_ms = clock_deadline(START_MS);; g_usleep(POLL_MS * 1000)) {
        g_autoptr(GError) lack = NULL;

        for (unsigned kind = 0; kind <= last; kind++) {
            for (guint i = 0; i < cluster->members[kind]->len; i++) {
                int result =
                    keep_running(cluster->members[kind]->pdata[i], &config->settings, error);
                if (result < 0) {
                    return result;
                }
            }
        }
        if (condition(cluster, config, &lack) == 0) {
            return 0;
        }
        if (clock_now_ms() >= deadline_ms) {
            return error_set(error, ETIMEDOUT, "not ready after %d s: %s; see %s/log",
                             START_MS / 1000, lack->message, cluster->dir);
        }
    }
}

static int all_answer(const GPtrArray *nodes, const Config *config, GError **error)
{
    for (guint i = 0; i < nodes->len; i++) {
        const LocalMember *node = nodes->pdata[i];
        Address address = local_address(node, &config->settings);
        g_autoptr(Conn) conn =
            conn_connect(config, &address, node->name, NULL, clock_deadline(GREETING_MS), error);

        if (conn == NULL) {
            g_prefix_error(error, "%s: ", node->name);
            return -EAGAIN;
        }
    }
    return 0;
}

static bool is_live(const Ash__ClusterStatus *status, const char *name)
{
    for (size_t i = 0; i < status->n_datanodes; i++) {
        if (g_str_equal(status->datanodes[i]->node->name, name)) {
            return g_str_equal(status->datanodes[i]->state, "live");
        }
    }
    return false;
}

static int nodes_serve(const LocalCluster *cluster, const Config *config, GError **error)
{
    const GPtrArray *datanodes = cluster->members[LOCAL_DATANODE];
    g_autoptr(Arena) arena = arena_new();
    LeaderFinder finder;

    leader_finder_init(&finder, config);
    /* Long enough to ask each NameNode, yet one that has exited is noticed soon. */
    uint64_t timeout_ms = POLL_MS * config->settings.namenode_count;
    const Ash__ClusterStatus *status = admin_status(&finder, timeout_ms, arena, error);
    if (status == NULL) {
        return -EAGAIN;
    }
    for (guint i = 0; i < datanodes->len; i++) {
        const char *name = ((LocalMember *)datanodes->pdata[i])->name;
        if (!is_live(status, name)) {
            return error_set(error, EAGAIN, "%s has not joined", name);
        }
    }
    if (status->safe_mode && !status->deletion_halted) {
        return error_set(error, EAGAIN, "the DataNodes have not reported their blocks");
    }
    /* The leader's word is not enough: it may not have noticed yet that a node was restarted. */
    int result = all_answer(cluster->members[LOCAL_NAMENODE], config, error);
    return result < 0 ? result : all_answer(datanodes, config, error);
}

static char *gateway_address(const LocalCluster *cluster, const Config *config)
{
    Address address = local_address(cluster->members[LOCAL_GATEWAY]->pdata[0], &config->settings);

    return address_to_text(&address);
}

static int gateway_serves(const LocalCluster *cluster, const Config *config, GError **error)
{
    g_autofree char *address = gateway_address(cluster, config);
    g_autoptr(Arena) arena = arena_new();
    LeaderFinder finder;

    leader_finder_init(&finder, config);
    const Ash__ClusterStatus *status = admin_status(&finder, GREETING_MS, arena, error);
    if (status == NULL) {
        return -EAGAIN;
    }
    for (size_t i = 0; i < status->n_gateways; i++) {
        if (g_str_equal(status->gateways[i], address)) {
            return 0;
        }
    }
    return error_set(error, EAGAIN, "the gateway has not joined");
}

static int mount_serves(const LocalCluster *cluster, const Config *config G_GNUC_UNUSED,
                        GError **error)
{
    const LocalMember *mount = cluster->members[LOCAL_MOUNT]->pdata[0];
    struct statfs space;

    if (!local_is_mounted(mount)) {
        return error_set(error, EAGAIN, "%s is not mounted", mount->folder);
    }
    return statfs(mount->folder, &space) < 0 ? error_set_errno(error, errno, "%s", mount->folder)
                                             : 0;
}

/* A cluster's root folder starts as root's, where an ordinary user could write nothing. */
static int claim_root_folder(const Config *config, GError **error)
{
    const struct stat owner = {.st_uid = geteuid(), .st_gid = getegid()};
    const AshlarCaller superuser = {0};
    g_autofree char *message = NULL;
    AshlarAttr root;
    Ashlar *fs;

    if (owner.st_uid == 0) {
        return 0;
    }
    int result = ashlar_connect(&(AshlarOptions){.config = config->dir}, &fs, &message);
    if (result < 0) {
        return error_set(error, -result, "%s", message);
    }
    result = ashlar_stat(fs, &superuser, ASHLAR_ROOT, &root);
    if (result == 0 && root.stat.st_uid == 0) {
        result = ashlar_set_attr(fs, &superuser, ASHLAR_ROOT, NULL, ASHLAR_SET_UID | ASHLAR_SET_GID,
                                 &owner, NULL);
    }
    ashlar_disconnect(fs);
    return result < 0 ? error_set_errno(error, -result, "cannot take over the root folder") : 0;
}

static void print_summary(const LocalCluster *cluster, const Config *config)
{
    g_autofree char *gateway = gateway_address(cluster, config);
    g_autofree char *conf = command_quote(cluster->conf);
    g_autofree char *dir = command_quote(cluster->dir);
    unsigned namenodes = cluster->members[LOCAL_NAMENODE]->len;
    unsigned datanodes = cluster->members[LOCAL_DATANODE]->len;

    command_print("%s/mnt is ready, with %u NameNode%s and %u DataNode%s.", cluster->dir, namenodes,
                  command_plural(namenodes), datanodes, command_plural(datanodes));
    command_print("Its WebHDFS gateway is https://%s.", gateway);
    command_print("    ashlar -c %s status", conf);
    command_print("    ashlar local down %s", dir);
}

static int bring_up(const Wishes *wishes)
{
    g_autoptr(LocalCluster) cluster = NULL;
    g_autoptr(Config) config = NULL;
    g_autoptr(GError) error = NULL;

    if ((!local_exists(wishes->dir) && create(wishes, &error) < 0) ||
        (cluster = local_open(wishes->dir, &error)) == NULL ||
        (config = config_load(cluster->conf, &error)) == NULL ||
        provide_nodes(cluster, &config->settings, wishes, &error) < 0) {
        return program_fail("%s", error->message);
    }
    if (run_until(cluster, config, LOCAL_DATANODE, nodes_serve, &error) < 0 ||
        claim_root_folder(config, &error) < 0 ||
        run_until(cluster, config, LOCAL_MOUNT, mount_serves, &error) < 0 ||
        run_until(cluster, config, LOCAL_MOUNT, gateway_serves, &error) < 0) {
        return program_fail("%s; run this again once that is mended, or stop the rest with "
                            "'ashlar local down'",
                            error->message);
    }
    print_summary(cluster, config);
    return EXIT_SUCCESS;
}

int command_local_up(Invocation *call)
{
    g_autofree char *namenodes = NULL;
    g_autofree char *datanodes = NULL;
    g_auto(GStrv) assignments = NULL;
    const GOptionEntry options[] = {
        {"namenodes", 0, 0, G_OPTION_ARG_FILENAME, &namenodes, "How many NameNodes (default: 1)",
         "N"},
        {"datanodes", 0, 0, G_OPTION_ARG_FILENAME, &datanodes, "How many DataNodes (default: 3)",
         "N"},
        COMMAND_SET_OPTION(&assignments),
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    Wishes wishes = {.dir = call->argv[1], .assignments = assignments};
    if (namenodes != NULL) {
        wishes.namenodes = command_number("--namenodes", namenodes, 1, SETTINGS_MAX_NAMENODES);
    }
    if (datanodes != NULL) {
        wishes.datanodes = command_number("--datanodes", datanodes, 1, LOCAL_MAX_DATANODES);
    }
    return bring_up(&wishes);
}
