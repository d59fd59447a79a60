/* main.c - ashlar-namenode(8). */
#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/program.h"
#include "namenode/loop.h"
#include "namenode/member.h"
#include "namenode/storage.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static char unreadable_store[PATH_MAX + 256];

/* Each client and DataNode takes a descriptor, and the usual soft limit is 1024. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void on_bus_error(int number G_GNUC_UNUSED)
{
    // NOLINTNEXTLINE(bugprone-signal-handler): it only loops over a system call.
    files_write(STDERR_FILENO, unreadable_store, strlen(unreadable_store));
    _exit(EXIT_FAILURE);
}

/* The store is read through a map, where a page that cannot be read is a signal. */
static void explain_bus_errors(const DataDir *dir)
{
    g_autofree char *path = log_escape(dir->path);

    g_snprintf(unreadable_store, sizeof unreadable_store,
               "%s: the store in %s is truncated, or its disk is failing; if the other NameNodes "
               "have a leader, format a new folder, and otherwise put back a copy\n",
               g_get_prgname(), path);
    signal(SIGBUS, on_bus_error);
}

static int run(Config *config, const char *data_path, const char *listen, bool format,
               GError **error)
{
    DataDirOwner owner = {DATADIR_NAMENODE, config->identity.cluster_id, config->identity.name};

    if (config->identity.role != ROLE_NODE) {
        return error_set(error, EACCES,
                         "the identity in %s has the role %s, and a NameNode needs the role node: "
                         "make one with 'ashlar enroll --role node'",
                         config->dir, identity_role_name(config->identity.role));
    }
    if (format) {
        return storage_format(data_path, &owner, error);
    }
    g_autoptr(DataDir) dir = datadir_open(data_path, &owner, error);
    if (!dir) {
        return -EIO;
    }
    ServerOptions options = {.config = config, .dir = dir};
    Settings *settings = &config->settings;
    NameNodes saved = namenodes_load(config->dir);

    settings->namenode_count = namenodes_merge(&saved, settings->namenodes,
                                               settings->namenode_count, SETTINGS_MAX_NAMENODES);
    if (member_find(settings, &config->identity, listen, &options.address, &options.listen, error) <
        0) {
        return -EINVAL;
    }
    explain_bus_errors(dir);
    raise_file_limit();
    return loop_run(&options, error);
}

int main(int argc, char **argv)
{
    g_autofree char *config_dir = NULL;
    g_autofree char *data_path = NULL;
    g_autofree char *listen = NULL;
    gboolean format = false;
    g_autoptr(GError) error = NULL;
    const GOptionEntry options[] = {
        PROGRAM_CONFIG_OPTION(&config_dir),
        {"data", 0, 0, G_OPTION_ARG_FILENAME, &data_path, "Folder that holds the metadata", "DIR"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &listen,
         "Where to listen (default: this node's entry in the namenodes setting)", "HOST[:PORT]"},
        {"format", 0, 0, G_OPTION_ARG_NONE, &format, "Prepare an empty data folder and exit", NULL},
        G_OPTION_ENTRY_NULL,
    };

    program_init("ashlar-namenode");
    program_parse(&argc, &argv, NULL, "Keep an Ashlar cluster's names and block map.", options);
    if (!data_path) {
        program_usage_error("--data DIR is required");
    }
    g_autoptr(Config) config = config_load(program_config_dir(config_dir), &error);
    if (!config || run(config, data_path, listen, format, &error) < 0) {
        return program_fail("%s", error->message);
    }
    return EXIT_SUCCESS;
}
