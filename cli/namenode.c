/* ashlar namenode add, remove and transfer: changes to the NameNodes while they serve. */
#include "cli/admin.h"
#include "cli/command.h"
#include "common/error.h"

#include <stdlib.h>

/* Returns the address of the member with that name or address, or NULL. */
static const char *find_member(const Ash__ClusterStatus *status, const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    const char *address = NULL;
    size_t matches = 0;

    for (size_t i = 0; i < status->n_namenodes; i++) {
        const Ash__NameNodeStatus *member = status->namenodes[i];

        if (g_str_equal(member->name, name) || g_str_equal(member->address, name)) {
            address = member->address;
            matches++;
        }
        g_string_append_printf(names, "%s%s at %s", i > 0 ? ", " : "", member->name,
                               member->address);
    }
    if (matches != 1) {
        error_set(error, ENOENT, "%s of the NameNodes %s that name: %s",
                  matches ? "several" : "none", matches ? "have" : "has", names->str);
        return NULL;
    }
    return address;
}

static void print_members(const Ash__ClusterStatus *status)
{
    g_autoptr(GString) addresses = g_string_new(NULL);
    size_t count = status->n_namenodes;

    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(addresses, "%s%s", i > 0 ? ", " : "", status->namenodes[i]->address);
    }
    command_print("The cluster has %zu NameNode%s, and can lose %zu. Running nodes and mounts know "
                  "them already.",
                  count, command_plural(count), (count - 1) / 2);
    command_print("Where a host is down or cannot write to its configuration folder, set this "
                  "in " SETTINGS_FILE ":");
    command_print("    namenodes = %s", addresses->str);
}

static int change(Invocation *call, Ash__Membership__Kind kind, const char *verb)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) error = NULL;
    Ash__Membership request = ASH__MEMBERSHIP__INIT;
    LeaderFinder finder;
    uint64_t timeout_ms = admin_parse_goal(call);
    const char *operand = call->argv[1];
    bool adding = kind == ASH__MEMBERSHIP__KIND__ADD;

    if (adding && address_parse(operand, NAMENODE_PORT, &(Address){0}, &error) < 0) {
        program_usage_error("%s", error->message);
    }
    g_autoptr(Config) config = config_load(program_config_dir(call->config), &error);
    if (config == NULL) {
        return program_fail("%s", error->message);
    }
    leader_finder_init(&finder, config);
    const Ash__ClusterStatus *status = admin_status(&finder, timeout_ms, arena, &error);
    request.kind = kind;
    if (status == NULL ||
        !(request.address = (char *)(adding ? operand : find_member(status, operand, &error))) ||
        admin_pursue(&finder, ASH__OP__OP_MEMBERSHIP, &request.base, timeout_ms, &error) < 0 ||
        (status = admin_status(&finder, timeout_ms, arena, &error)) == NULL) {
        return program_fail("cannot %s %s: %s", verb, operand, error->message);
    }
    if (kind == ASH__MEMBERSHIP__KIND__TRANSFER) {
        command_print("%s leads.", status->leader);
    } else {
        command_print(adding ? "Added %s." : "Removed %s; it can be stopped now.", operand);
        print_members(status);
    }
    return EXIT_SUCCESS;
}

int command_namenode_add(Invocation *call)
{
    return change(call, ASH__MEMBERSHIP__KIND__ADD, "add");
}

int command_namenode_remove(Invocation *call)
{
    return change(call, ASH__MEMBERSHIP__KIND__REMOVE, "remove");
}

int command_namenode_transfer(Invocation *call)
{
    return change(call, ASH__MEMBERSHIP__KIND__TRANSFER, "hand over to");
}
