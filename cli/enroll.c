/* ashlar enroll: makes the configuration folder of one node, host or person. */
#include "cli/command.h"

#include "proto/namenodes.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

#define MAX_ID (UINT32_MAX - 1) /* To chown(), the last one means "unchanged". */

static void set_role_and_name(Identity *identity, const char *role, const char *name)
{
    if (role == NULL || !identity_parse_role(role, &identity->role)) {
        program_usage_error("--role must be node, host, user or admin");
    }
    if (name == NULL || !identity_name_is_valid(name)) {
        program_usage_error("--name must be 1 to %d letters, digits or any of . _ @ -, and not "
                            "start with . or -",
                            IDENTITY_NAME_BYTES - 1);
    }
    g_strlcpy(identity->name, name, sizeof identity->name);
}

static void set_addresses(Identity *identity, char **hosts)
{
    for (; hosts != NULL && *hosts != NULL; hosts++) {
        Address address;

        if (address_parse(*hosts, 0, &address, NULL) < 0 || address.port != 0) {
            program_usage_error("--address takes a host name or an IP address without a port, not "
                                "\"%s\"; a daemon's --listen sets its port",
                                *hosts);
        }
        if (identity->address_count == IDENTITY_MAX_ADDRESSES) {
            program_usage_error("at most %d addresses are allowed", IDENTITY_MAX_ADDRESSES);
        }
        strcpy(identity->addresses[identity->address_count++], address.host);
    }
    if (identity->role == ROLE_NODE && identity->address_count == 0) {
        program_usage_error("a node needs --address HOST, where the others can reach it");
    }
}

static const struct passwd *find_account(const char *name)
{
    const struct passwd *account = getpwnam(name);

    if (account == NULL) {
        program_usage_error("this machine has no account named %s; give --uid and --gid", name);
    }
    return account;
}

static void set_groups_of_account(Identity *identity)
{
    int count = IDENTITY_MAX_GIDS;

    if (getgrouplist(identity->name, find_account(identity->name)->pw_gid, identity->gids, &count) <
        0) {
        program_usage_error("%s is in more than %d groups; choose some with --gid", identity->name,
                            IDENTITY_MAX_GIDS);
    }
    identity->gid_count = count;
}

static void set_user(Identity *identity, const char *uid, char **gids)
{
    identity->uid = uid != NULL ? command_number("--uid", uid, 0, MAX_ID)
                                : find_account(identity->name)->pw_uid;
    if (gids == NULL) {
        set_groups_of_account(identity);
        return;
    }
    if (g_strv_length(gids) > IDENTITY_MAX_GIDS) {
        program_usage_error("at most %d groups are allowed", IDENTITY_MAX_GIDS);
    }
    for (; *gids != NULL; gids++) {
        identity->gids[identity->gid_count++] = command_number("--gid", *gids, 0, MAX_ID);
    }
}

int command_enroll(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *role = NULL;
    g_autofree char *name = NULL;
    g_autofree char *uid = NULL;
    g_auto(GStrv) hosts = NULL;
    g_auto(GStrv) gids = NULL;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"role", 0, 0, G_OPTION_ARG_FILENAME, &role, "node, host, user or admin", "ROLE"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &name, "What the identity is called", "NAME"},
        {"address", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &hosts,
         "Where a node is reached; it listens on the first", "HOST"},
        {"uid", 0, 0, G_OPTION_ARG_FILENAME, &uid, "A user's id (default: the account NAME's)",
         "N"},
        {"gid", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &gids,
         "A user's group; the first is primary (default: the account NAME's)", "N"},
        G_OPTION_ENTRY_NULL,
    };
    Identity identity = {0};

    command_parse(call, options);
    set_role_and_name(&identity, role, name);
    set_addresses(&identity, hosts);
    if (identity.role == ROLE_USER) {
        set_user(&identity, uid, gids);
    } else if (uid != NULL || gids != NULL) {
        program_usage_error("--uid and --gid are for --role user; other roles act for any user");
    }
    if (pki_enroll(program_config_dir(call->config), call->argv[1], &identity, &error) < 0) {
        return program_fail("%s", error->message);
    }
    NameNodes namenodes = namenodes_load(program_config_dir(call->config));
    if (namenodes.count > 0 && !namenodes_save(&namenodes, call->argv[1], &error)) {
        return program_fail("%s", error->message);
    }
    command_print("Enrolled the %s %s in %s. That folder holds a private key: copy it securely.",
                  identity_role_name(identity.role), identity.name, call->argv[1]);
    return EXIT_SUCCESS;
}
