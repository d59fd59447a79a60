/* ashlar-gateway: serves a cluster over WebHDFS. See ashlar-gateway(8). */
#include "common/files.h"
#include "common/log.h"
#include "common/program.h"
#include "gateway/server.h"
#include "proto/socket.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#define DEFAULT_CONNECTIONS 1024
#define CONNECT_TRY_MS 2000

static char *config_dir;
static char *listen_text;
static char *advertise_text;
static gboolean host_names;
static int max_connections = DEFAULT_CONNECTIONS;

static const GOptionEntry option_table[] = {
    PROGRAM_CONFIG_OPTION(&config_dir),
    {"listen", 0, 0, G_OPTION_ARG_FILENAME, &listen_text,
     "Address to listen on (default: the identity's first)", "HOST[:PORT]"},
    {"advertise", 0, 0, G_OPTION_ARG_FILENAME, &advertise_text,
     "Address that clients connect to (default: the one listened on)", "HOST[:PORT]"},
    {"host-names", 0, 0, G_OPTION_ARG_NONE, &host_names,
     "Give block locations as names, for YARN (default: as numeric addresses)", NULL},
    {"connections", 0, 0, G_OPTION_ARG_INT, &max_connections,
     "How many connections to serve at once (default: 1024)", "N"},
    G_OPTION_ENTRY_NULL,
};

static bool is_certified(const Identity *identity, const char *host)
{
    for (size_t i = 0; i < identity->address_count; i++) {
        if (g_ascii_strcasecmp(identity->addresses[i], host) == 0) {
            return true;
        }
    }
    return false;
}

static void notice(void *data G_GNUC_UNUSED, const char *text)
{
    log_warning("%s", text);
}

/* The gateway may start before the NameNodes. Leaves fs NULL if it is told to stop meanwhile. */
static int connect_patiently(Gateway *gateway, const sigset_t *stops)
{
    const AshlarOptions options = {
        .config = gateway->config->dir, .timeout_ms = CONNECT_TRY_MS, .notice = notice};

    for (bool first = true; sigtimedwait(stops, NULL, &(struct timespec){0}) < 0; first = false) {
        g_autofree char *message = NULL;

        int result = ashlar_connect(&options, &gateway->fs, &message);
        if (result == 0) {
            break;
        }
        gateway->fs = NULL;
        if (result == -EACCES) {
            return program_fail("%s", message);
        }
        if (first) {
            log_warning("waiting for a NameNode: %s", message);
        }
    }
    return EXIT_SUCCESS;
}

static int serve(Gateway *gateway, int listen_fd, const sigset_t *stops)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *address = address_to_text(&gateway->address);
    int received;

    gateway->roster = roster_start(gateway->config, &gateway->address);
    Server *server = server_start(gateway, listen_fd, max_connections, &error);
    if (server == NULL) {
        roster_stop(gateway->roster);
        return program_fail("%s", error->message);
    }
    log_info("serving https://%s", address);
    sigwait(stops, &received);
    program_limit_stopping();
    gateway->stopping = true;
    server_stop(server);
    roster_stop(gateway->roster);
    return EXIT_SUCCESS;
}

static int run(Gateway *gateway, const Address *listen)
{
    g_autoptr(GError) error = NULL;
    g_auto(Fd) listen_fd = conn_listen(listen, &error);
    sigset_t stops;

    if (listen_fd < 0) {
        return program_fail("%s", error->message);
    }
    program_become_daemon(&stops);
    int status = connect_patiently(gateway, &stops);
    if (gateway->fs != NULL) {
        status = serve(gateway, g_steal_fd(&listen_fd), &stops);
        ashlar_disconnect(gateway->fs);
    }
    return status;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    Address listen = {.port = GATEWAY_PORT};
    Gateway gateway = {0};

    program_init("ashlar-gateway");
    program_parse(&argc, &argv, NULL, "Serve an Ashlar cluster over WebHDFS.", option_table);
    program_parse_address("--listen", listen_text, GATEWAY_PORT, &listen);
    program_parse_address("--advertise", advertise_text, listen.port, &gateway.address);
    if (max_connections < 1) {
        program_usage_error("--connections: the least is 1");
    }

    g_autoptr(Config) config = config_load(program_config_dir(config_dir), &error);
    if (config == NULL) {
        return program_fail("%s", error->message);
    }
    const Identity *self = &config->identity;
    if (self->role != ROLE_NODE || self->address_count == 0) {
        return program_fail("%s holds the %s identity %s: a gateway needs one from 'ashlar enroll "
                            "--role node --address HOST'",
                            config->dir, identity_role_name(self->role), self->name);
    }
    if (listen_text == NULL) {
        g_strlcpy(listen.host, self->addresses[0], sizeof listen.host);
    }
    if (advertise_text == NULL) {
        gateway.address = listen;
        if (!is_certified(self, listen.host)) {
            g_strlcpy(gateway.address.host, self->addresses[0], sizeof gateway.address.host);
        }
    } else if (!is_certified(self, gateway.address.host)) {
        return program_fail("clients would refuse %s, which the certificate of %s does not name; "
                            "enroll the node again with that --address",
                            gateway.address.host, self->name);
    }
    gateway.config = config;
    gateway.host_names = host_names;
    return run(&gateway, &listen);
}
