/* handshake.h - what TLS is allowed to agree on, and why it refused. For pki.c and tls.c. */
#pragma once

#include "proto/identity.h"

#include <openssl/types.h>

/* A context for both ends, which takes its own references. NULL if OpenSSL refuses the key. */
SSL_CTX *handshake_context_new(X509 *authority, X509 *certificate, EVP_PKEY *key);

/* Says whether this session runs over a Unix socket. The two ends must agree. */
void handshake_set_local(SSL *ssl, bool local);

/* After a completed handshake: reads the peer's identity, and on a client checks that it is the
 * node expected, or any node if expected_name is NULL. Returns 0 or -EACCES. */
int handshake_check_peer(SSL *ssl, const char *expected_name, Identity *peer, GError **error);

/* After a failed call on the session: empties OpenSSL's error queue into one message.
 * Returns -EACCES, -ECONNRESET or -EPROTO. */
int handshake_explain_failure(SSL *ssl, GError **error);
