#include "gateway/auth.h"

#include "common/clock.h"
#include "common/log.h"

#include <gnutls/gnutls.h>

/* The handshake has proved that the client holds the key, and nothing more. */
static int identify_by_certificate(Request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(info->tls_session, &count);

    if (chain == NULL || count == 0) {
        return request_fail(request, EACCES,
                            "the request has no token and no client certificate; add "
                            "delegation=TOKEN from 'ashlar token', or source the env.sh of 'ashlar "
                            "hadoop-conf'");
    }
    return principal_from_certificate(request->gateway->config, chain[0].data, chain[0].size,
                                      &request->principal, &request->error);
}

int auth_identify(Request *request)
{
    const char *token = request_text(request, "delegation");
    Principal *principal = &request->principal;

    int result = token != NULL ? delegation_verify(request->gateway->config, token, clock_wall_ms(),
                                                   principal, &request->error)
                               : identify_by_certificate(request);
    if (result < 0) {
        Address peer = request_peer(request);

        log_info("refused %s: %s", peer.host, request->error->message);
        g_prefix_error(&request->error, "Permission denied: ");
        return result;
    }
    request->authenticated = true;
    /* No umask: a client applies its own before it sends a permission. */
    request->caller = (AshlarCaller){
        .uid = principal->uid,
        .gid = principal->gids[0],
        .groups = principal->gids,
        .group_count = principal->gid_count,
        .interrupted = &request->gateway->stopping,
    };
    return 0;
}
