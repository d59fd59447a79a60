#include "namenode/member.h"

#include "common/error.h"

static bool identity_has_host(const Identity *identity, const char *host)
{
    for (size_t i = 0; i < identity->address_count; i++) {
        if (g_ascii_strcasecmp(identity->addresses[i], host) == 0) {
            return true;
        }
    }
    return false;
}

/* Counts the members that fit, and leaves one of them in *member. A NULL identity asks for the
 * host of `wanted`; a port of 0 fits any. */
static size_t count_matches(const Settings *settings, const Identity *identity,
                            const Address *wanted, int *member)
{
    size_t matches = 0;

    for (size_t i = 0; i < settings->namenode_count; i++) {
        const Address *candidate = &settings->namenodes[i];
        bool host_fits = identity ? identity_has_host(identity, candidate->host)
                                  : g_ascii_strcasecmp(wanted->host, candidate->host) == 0;
        if (host_fits && (wanted->port == 0 || wanted->port == candidate->port)) {
            *member = (int)i;
            matches++;
        }
    }
    return matches;
}

static Address newcomer_address(const Identity *identity, const Address *wanted)
{
    Address address = {.port = wanted->port ?: NAMENODE_PORT};

    g_strlcpy(address.host,
              identity_has_host(identity, wanted->host) ? wanted->host : identity->addresses[0],
              sizeof address.host);
    return address;
}

int member_find(const Settings *settings, const Identity *identity, const char *listen_text,
                Address *address, Address *listen, GError **error)
{
    Address wanted = {0};
    int member = 0;

    if (listen_text && address_parse(listen_text, 0, &wanted, error) < 0) {
        return -EINVAL;
    }
    size_t matches = count_matches(settings, NULL, &wanted, &member);
    if (matches == 0) {
        matches = count_matches(settings, identity, &wanted, &member);
    }
    if (matches > 1) {
        g_autofree char *members = settings_get(settings, "namenodes");
        return error_set(error, EINVAL,
                         "node %s matches several of the cluster's NameNodes (%s): choose one with "
                         "--listen HOST:PORT",
                         identity->name, members);
    }
    *address = matches == 1 ? settings->namenodes[member] : newcomer_address(identity, &wanted);
    *listen = listen_text ? wanted : *address;
    listen->port = address->port;
    return 0;
}
