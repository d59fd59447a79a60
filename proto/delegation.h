/* delegation.h - who calls a gateway: the holder of a certificate, or the bearer of a token.
 *
 * A token is signed by an identity's own key and carries that identity's certificate, so making
 * one needs no server, and any gateway checks it with the authority's certificate alone.
 * Threading: any thread. Nothing here blocks. */
#pragma once

#include "proto/pki.h"

/* Hadoop sends a token only to the nameservice that it names. */
#define DELEGATION_NAMESERVICE "ashlar"

/* A plain value. */
typedef struct {
    Identity identity; /* Who vouches for the rest. */
    uint32_t uid;
    uint32_t gids[IDENTITY_MAX_GIDS]; /* At least one; the first is primary. */
    size_t gid_count;
    uint64_t issued_ms; /* Since 1970. Both are 0 without a token. */
    uint64_t expires_ms;
} Principal;

/* What an identity is by itself: a user is its own uid and gids, and any other is root. */
void principal_init(Principal *principal, const Identity *identity);

/* Verifies a DER certificate, whose key the caller has proved to hold. Returns 0 or -EACCES. */
int principal_from_certificate(const Config *config, const uint8_t *der, size_t size,
                               Principal *principal, GError **error);

/* A token for the principal, whose identity is the config's. The caller frees it. */
char *delegation_sign(const Config *config, const Principal *principal);

/* Returns 0 or -EACCES. The message never quotes the token. A user's token is that user, whatever
 * else it claims. */
int delegation_verify(const Config *config, const char *token, uint64_t now_ms,
                      Principal *principal, GError **error);
