#include "datanode/datanode.h"

#include "common/error.h"
#include "common/log.h"
#include "datanode/server.h"
#include "datanode/uplink.h"
#include "datanode/warden.h"

#include <sys/eventfd.h>
#include <unistd.h>

struct DataNode {
    Parts parts;
    ReadCounts reads;
    Tasks *tasks;
    Server *server;
    Uplink *uplink;
    Warden *wardens[STORE_MAX_FOLDERS];
};

DataDirOwner datanode_owner(const Config *config)
{
    return (DataDirOwner){DATADIR_DATANODE, config->identity.cluster_id, config->identity.name};
}

/* NULL if it stands for every address. */
static const char *specific_host(const Address *address)
{
    bool any = g_str_equal(address->host, "0.0.0.0") || g_str_equal(address->host, "::");

    return any ? NULL : address->host;
}

static int choose_advertised_host(const Config *config, const DataNodeOptions *options,
                                  Address *advertise, GError **error)
{
    const char *host = specific_host(&options->listen);

    *advertise = options->advertise;
    if (!*advertise->host) {
        g_strlcpy(advertise->host, host ? host : config->identity.addresses[0],
                  sizeof advertise->host);
    }
    if (!*advertise->host) {
        return error_set(error, EINVAL, "%s has no address for others to reach: give --advertise",
                         config->identity.name);
    }
    return 0;
}

static bool open_parts(Parts *parts, const Config *config, const DataNodeOptions *options,
                       GError **error)
{
    DataDirOwner owner = datanode_owner(config);
    SpacePolicy policy = parts_space_policy(config, &config->settings);

    parts->config = config;
    parts->stop_fd = eventfd(0, EFD_CLOEXEC);
    g_assert(parts->stop_fd >= 0);
    parts->gate = gate_new(&config->settings);
    parts->dialer = dialer_new(config, config->settings.wire, specific_host(&options->listen));
    parts->store = store_open(options->data_paths, &owner, &policy, error);
    parts->history = parts->store ? history_load(parts->store, error) : NULL;
    return parts->history != NULL;
}

DataNode *datanode_start(const Config *config, const DataNodeOptions *options, GError **error)
{
    g_autoptr(DataNode) node = g_new0(DataNode, 1);
    Address listen = options->listen;
    Address advertise;

    node->parts.reads = &node->reads;
    if (!open_parts(&node->parts, config, options, error) ||
        choose_advertised_host(config, options, &advertise, error) < 0) {
        return NULL;
    }
    node->tasks = tasks_new(&node->parts);
    node->server = server_start(&node->parts, node->tasks, &listen, error);
    if (!node->server) {
        return NULL;
    }
    advertise.port = advertise.port ? advertise.port : listen.port;
    g_autofree char *address = address_to_text(&advertise);
    log_info("DataNode %s serves at %s", config->identity.name, address);

    for (size_t i = 0; i < store_folder_count(node->parts.store); i++) {
        node->wardens[i] = warden_start(&node->parts, i);
    }
    node->uplink =
        uplink_start(&node->parts, node->tasks, address, options->rack, specific_host(&listen));
    return g_steal_pointer(&node);
}

void datanode_stop(DataNode *node)
{
    eventfd_write(node->parts.stop_fd, 1);
    g_clear_pointer(&node->server, server_stop);
    g_clear_pointer(&node->uplink, uplink_stop);
    g_clear_pointer(&node->tasks, tasks_free);
    for (size_t i = 0; i < STORE_MAX_FOLDERS; i++) {
        g_clear_pointer(&node->wardens[i], warden_free);
    }
    g_clear_pointer(&node->parts.history, history_free);
    g_clear_pointer(&node->parts.store, store_close);
    dialer_free(node->parts.dialer);
    gate_free(node->parts.gate);
    close(node->parts.stop_fd);
    g_free(node);
}
