/* ashlar-datanode: stores replicas of blocks. See ashlar-datanode(8). */
#include "common/program.h"
#include "datanode/datanode.h"

#include <signal.h>
#include <stdlib.h>

#define RACK_MAX_BYTES 64

static char *config_dir;
static char **data_paths;
static char *listen_text;
static char *advertise_text;
static char *rack;
static gboolean format;

static const GOptionEntry option_table[] = {
    PROGRAM_CONFIG_OPTION(&config_dir),
    {"data", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &data_paths, "A data folder; one for each disk",
     "DIR"},
    {"listen", 0, 0, G_OPTION_ARG_FILENAME, &listen_text,
     "Address to listen on (default: the identity's first)", "HOST[:PORT]"},
    {"advertise", 0, 0, G_OPTION_ARG_FILENAME, &advertise_text,
     "Address that others connect to (default: the one listened on)", "HOST[:PORT]"},
    {"rack", 0, 0, G_OPTION_ARG_FILENAME, &rack, "The rack that this node stands in", "RACK"},
    {"format", 0, 0, G_OPTION_ARG_NONE, &format, "Prepare empty data folders and exit", NULL},
    G_OPTION_ENTRY_NULL,
};

static int format_folders(const Config *config)
{
    DataDirOwner owner = datanode_owner(config);
    int status = EXIT_SUCCESS;

    for (char **path = data_paths; *path; path++) {
        g_autoptr(GError) error = NULL;

        if (datadir_format(*path, &owner, &error) < 0) {
            status = program_fail("%s", error->message);
        }
    }
    return status;
}

static int serve(const Config *config, const DataNodeOptions *options)
{
    g_autoptr(GError) error = NULL;
    sigset_t stops;
    int received;

    program_become_daemon(&stops);
    DataNode *node = datanode_start(config, options, &error);
    if (!node) {
        return program_fail("%s", error->message);
    }
    sigwait(&stops, &received);
    program_limit_stopping();
    datanode_stop(node);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    DataNodeOptions options = {.listen.port = DATANODE_PORT};

    program_init("ashlar-datanode");
    program_parse(&argc, &argv, NULL, "Store replicas of an Ashlar cluster's blocks.",
                  option_table);
    if (!data_paths) {
        program_usage_error("give at least one --data DIR");
    }
    if (rack && (!*rack || strlen(rack) > RACK_MAX_BYTES || !g_utf8_validate(rack, -1, NULL))) {
        program_usage_error("--rack: a name is 1 to %d bytes of UTF-8", RACK_MAX_BYTES);
    }
    program_parse_address("--listen", listen_text, DATANODE_PORT, &options.listen);
    program_parse_address("--advertise", advertise_text, options.listen.port, &options.advertise);
    options.data_paths = data_paths;
    options.rack = rack ? rack : "default";

    g_autoptr(Config) config = config_load(program_config_dir(config_dir), &error);
    if (!config) {
        return program_fail("%s", error->message);
    }
    const Identity *self = &config->identity;
    if (self->role != ROLE_NODE) {
        return program_fail("%s holds the %s identity %s: a DataNode needs one from `ashlar enroll "
                            "--role node`",
                            config->dir, identity_role_name(self->role), self->name);
    }
    if (format) {
        return format_folders(config);
    }
    if (!listen_text && self->address_count == 0) {
        return program_fail("%s was enrolled with no address: give --listen", self->name);
    }
    if (!listen_text) {
        g_strlcpy(options.listen.host, self->addresses[0], sizeof options.listen.host);
    }
    return serve(config, &options);
}
