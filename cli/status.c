/* ashlar status: the leader's view of the cluster, as JSON or for a person. */
#include "cli/admin.h"
#include "cli/command.h"
#include "cli/table.h"
#include "common/error.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* With ADMIN_TIMEOUT_MS, this keeps a cluster that never answers under ten seconds. */
#define PROBE_ALL_MS 2500
#define EXPIRY_WARNING_DAYS 90
#define SECONDS_PER_DAY 86400
#define NEARLY_FULL_PERCENT 5

/* What can be learnt without a leader: which NameNodes still shake hands. */
static Ash__ClusterStatus *probe_namenodes(const LeaderFinder *finder, Arena *arena)
{
    const Config *config = finder->config;
    const NameNodes *known = &finder->known;
    const Address *addresses = known->count > 0 ? known->addresses : finder->members;
    Ash__ClusterStatus *status = arena_message(arena, &ash__cluster_status__descriptor);
    size_t count = known->count ?: finder->member_count;

    for (size_t i = 0; i < count; i++) {
        Ash__NameNodeStatus *namenode = arena_message(arena, &ash__name_node_status__descriptor);
        const Address *address = &addresses[i];
        g_autofree char *text = address_to_text(address);
        g_autoptr(Conn) conn =
            conn_connect(config, address, NULL, NULL, clock_deadline(PROBE_ALL_MS / count), NULL);

        const char *name = conn != NULL ? conn_peer(conn)->name : namenodes_name(known, address);

        namenode->address = arena_string(arena, text);
        namenode->name = arena_string(arena, name[0] != '\0' ? name : text);
        namenode->role = conn != NULL ? "follower" : "unreachable";
        arena_append(arena, status, namenodes, namenode);
    }
    return status;
}

static bool has_leader(const Ash__ClusterStatus *status)
{
    return status->leader[0] != '\0';
}

static json_t *text_to_json(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return json_string(valid);
}

static json_t *namenodes_to_json(const Ash__ClusterStatus *status)
{
    json_t *list = json_array();

    for (size_t i = 0; i < status->n_namenodes; i++) {
        const Ash__NameNodeStatus *namenode = status->namenodes[i];

        json_array_append_new(list, json_pack("{so so so sb}", "name", text_to_json(namenode->name),
                                              "address", text_to_json(namenode->address), "role",
                                              text_to_json(namenode->role), "joining",
                                              namenode->joining));
    }
    return list;
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *datanode_to_json(const Ash__DataNodeStatus *datanode)
{
    const Ash__Usage *usage = datanode->usage;
    json_t *problems = json_array();
    json_t *object = json_object();

    json_object_set_new(object, "name", text_to_json(datanode->node->name));
    json_object_set_new(object, "address", text_to_json(datanode->node->address));
    json_object_set_new(object, "rack", text_to_json(datanode->node->rack));
    json_object_set_new(object, "state", text_to_json(datanode->state));
    set_count(object, "used_bytes", usage->used_bytes);
    set_count(object, "free_bytes", usage->free_bytes);
    set_count(object, "capacity_bytes", usage->capacity_bytes);
    set_count(object, "local_read_bytes", usage->local_read_bytes);
    set_count(object, "remote_read_bytes", usage->remote_read_bytes);
    set_count(object, "replicas", datanode->replicas);
    for (size_t i = 0; i < usage->n_problems; i++) {
        json_array_append_new(problems, text_to_json(usage->problems[i]));
    }
    json_object_set_new(object, "problems", problems);
    return object;
}

static void add_leaders_view(json_t *root, const Ash__ClusterStatus *status)
{
    json_t *datanodes = json_array();
    json_t *gateways = json_array();
    json_t *blocks = json_object();

    for (size_t i = 0; i < status->n_datanodes; i++) {
        json_array_append_new(datanodes, datanode_to_json(status->datanodes[i]));
    }
    for (size_t i = 0; i < status->n_gateways; i++) {
        json_array_append_new(gateways, json_sprintf("https://%s", status->gateways[i]));
    }
    set_count(blocks, "total", status->blocks);
    set_count(blocks, "under_replicated", status->under_replicated);
    set_count(blocks, "missing", status->missing);
    json_object_set_new(root, "safe_mode", json_boolean(status->safe_mode || !has_leader(status)));
    json_object_set_new(root, "deletion_halted", json_boolean(status->deletion_halted));
    json_object_set_new(root, "halt_reason", text_to_json(status->halt_reason));
    json_object_set_new(root, "datanodes", datanodes);
    json_object_set_new(root, "gateways", gateways);
    json_object_set_new(root, "blocks", blocks);
    set_count(root, "inodes", status->inodes);
    set_count(root, "clients", status->clients);
}

static void print_json(const Config *config, const Ash__ClusterStatus *status)
{
    json_auto_t *root = json_pack("{ss so so}", "cluster_id", config->settings.cluster_id, "leader",
                                  has_leader(status) ? text_to_json(status->leader) : json_null(),
                                  "namenodes", namenodes_to_json(status));

    add_leaders_view(root, status);
    json_dumpf(root, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_namenodes(const Ash__ClusterStatus *status)
{
    g_autoptr(Table) table = table_new("lll");

    table_add_texts(table, "NAMENODE", "ADDRESS", "ROLE", NULL);
    for (size_t i = 0; i < status->n_namenodes; i++) {
        const Ash__NameNodeStatus *namenode = status->namenodes[i];
        table_add_texts(table, namenode->name, namenode->address, namenode->role, NULL);
    }
    putchar('\n');
    table_print(table);
}

static void print_datanodes(const Ash__ClusterStatus *status)
{
    g_autoptr(Table) table = table_new("llllrrr");

    table_add_texts(table, "DATANODE", "ADDRESS", "RACK", "STATE", "USED", "FREE", "REPLICAS",
                    NULL);
    for (size_t i = 0; i < status->n_datanodes; i++) {
        const Ash__DataNodeStatus *datanode = status->datanodes[i];
        const Ash__Node *node = datanode->node;

        table_add_texts(table, node->name, node->address, node->rack[0] ? node->rack : "-",
                        datanode->state, NULL);
        table_add_size(table, datanode->usage->used_bytes);
        table_add_size(table, datanode->usage->free_bytes);
        table_add(table, "%" PRIu64, datanode->replicas);
    }
    putchar('\n');
    table_print(table);
}

#define advise(advice, ...) g_ptr_array_add(advice, g_strdup_printf(__VA_ARGS__))

static void advise_on_datanode(GPtrArray *advice, const Ash__DataNodeStatus *datanode)
{
    const Ash__Usage *usage = datanode->usage;
    const char *name = datanode->node->name;

    if (g_str_equal(datanode->state, "stale")) {
        advise(advice, "%s has been silent for %" PRIu64 " s. Check its process, host and network.",
               name, datanode->silent_ms / 1000);
    } else if (g_str_equal(datanode->state, "dead")) {
        advise(advice, "%s counts as dead. Start it again, and the replicas it has count again.",
               name);
    } else if (usage->free_bytes < usage->capacity_bytes / 100 * NEARLY_FULL_PERCENT) {
        advise(advice, "%s is nearly full. Delete files, or add a disk or a DataNode.", name);
    }
    for (size_t i = 0; i < usage->n_problems; i++) {
        advise(advice, "%s: %s", name, usage->problems[i]);
    }
}

static void advise_on_nodes(GPtrArray *advice, const Ash__ClusterStatus *status,
                            const Settings *settings)
{
    size_t live = 0;

    for (size_t i = 0; i < status->n_namenodes; i++) {
        if (g_str_equal(status->namenodes[i]->role, "unreachable")) {
            advise(advice, "%s is unreachable. Start it, or remove it: a majority must stay up.",
                   status->namenodes[i]->name);
        } else if (status->namenodes[i]->joining) {
            advise(advice, "%s is catching up, and does not vote yet.", status->namenodes[i]->name);
        }
    }
    for (size_t i = 0; i < status->n_datanodes; i++) {
        advise_on_datanode(advice, status->datanodes[i]);
        live += g_str_equal(status->datanodes[i]->state, "live");
    }
    if (live < settings->replication) {
        advise(advice, "Live DataNodes: %zu, where replication is %u. %s until more are started.",
               live, settings->replication,
               live < settings->min_replication ? "Writes fail" : "Blocks lack replicas");
    }
}

static void advise_on_blocks(GPtrArray *advice, const Ash__ClusterStatus *status)
{
    if (status->missing > 0) {
        advise(advice,
               "Blocks with no live replica: %" PRIu64 ". Bring back the DataNodes that are down; "
               "'ashlar fsck' names the files.",
               status->missing);
    }
    if (status->deletion_halted) {
        advise(advice, "Deletion is halted, to protect data: %s", status->halt_reason);
    }
    if (status->short_of_space) {
        advise(advice,
               "The disk of the NameNode %s is full, so nothing can be written. Free some "
               "space on it, or delete files.",
               status->leader);
    }
    if (status->safe_mode) {
        advise(advice, "Safe mode: repair and deletion wait until every DataNode has reported. "
                       "This ends by itself.");
    }
    if (status->under_replicated > 0) {
        advise(advice,
               "Blocks with too few replicas: %" PRIu64 ". They are copied automatically, given "
               "enough live DataNodes with room.",
               status->under_replicated);
    }
}

static void print_text(const Config *config, const Ash__ClusterStatus *status)
{
    g_autoptr(GPtrArray) advice = g_ptr_array_new_with_free_func(g_free);
    int64_t days_left =
        (config->identity.expires_s - (int64_t)clock_wall_ms() / 1000) / SECONDS_PER_DAY;

    advise_on_blocks(advice, status);
    advise_on_nodes(advice, status, &config->settings);
    if (days_left < EXPIRY_WARNING_DAYS) {
        advise(advice, "The certificate in %s expires in %" PRId64 " days. Enroll %s again.",
               config->dir, days_left, config->identity.name);
    }
    command_print("The cluster %s: %" PRIu64 " inode%s, %" PRIu64 " block%s, %" PRIu64 " client%s.",
                  advice->len == 0 ? "is healthy" : "needs attention", status->inodes,
                  command_plural(status->inodes), status->blocks, command_plural(status->blocks),
                  status->clients, command_plural(status->clients));
    for (guint i = 0; i < advice->len; i++) {
        command_print("  - %s", (char *)advice->pdata[i]);
    }
    print_namenodes(status);
    if (status->n_datanodes > 0) {
        print_datanodes(status);
    }
    for (size_t i = 0; i < status->n_gateways; i++) {
        if (i == 0) {
            puts("\nGATEWAY");
        }
        command_print("https://%s", status->gateways[i]);
    }
}

static int report_no_leader(const LeaderFinder *finder, bool as_json, Arena *arena,
                            const GError *error)
{
    const Config *config = finder->config;
    const Ash__ClusterStatus *status = probe_namenodes(finder, arena);
    size_t count = status->n_namenodes;

    if (as_json) {
        print_json(config, status);
    } else if (error->code != EACCES) {
        command_print("The cluster has no leader. %s",
                      count == 1
                          ? "Start its NameNode, or read that one's log."
                          : "More than half of its NameNodes must be up and reach each other.");
        print_namenodes(status);
    }
    return program_fail("%s", error->message);
}

int command_status(Invocation *call)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) error = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        COMMAND_JSON_OPTION(&as_json),
        G_OPTION_ENTRY_NULL,
    };
    LeaderFinder finder;

    command_parse(call, options);
    g_autoptr(Config) config = config_load(program_config_dir(call->config), &error);
    if (config == NULL) {
        return program_fail("%s", error->message);
    }
    leader_finder_init(&finder, config);
    const Ash__ClusterStatus *status = admin_status(&finder, ADMIN_TIMEOUT_MS, arena, &error);
    if (status == NULL) {
        return report_no_leader(&finder, as_json, arena, error);
    }
    if (as_json) {
        print_json(config, status);
    } else {
        print_text(config, status);
    }
    return EXIT_SUCCESS;
}
