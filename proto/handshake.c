#include "proto/handshake.h"

#include "common/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define USE_ONE_CLUSTER "both ends need configuration folders from the same 'ashlar init'"

/* ALPN lists of one entry: a length, then the name. */
static const char network_protocol[] = "\006ashlar";
static const char local_protocol[] = "\014ashlar-local";

static int select_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size,
                           void *unused G_GNUC_UNUSED)
{
    const char *ours = SSL_get_app_data(ssl);

    if (offered_size < strlen(ours) || memcmp(offered, ours, strlen(ours)) != 0) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }
    *chosen = offered + 1;
    *chosen_size = offered[0];
    return SSL_TLSEXT_ERR_OK;
}

SSL_CTX *handshake_context_new(X509 *authority, X509 *certificate, EVP_PKEY *key)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());

    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_SUITES) ||
        !SSL_CTX_use_certificate(context, certificate) || !SSL_CTX_use_PrivateKey(context, key) ||
        !SSL_CTX_check_private_key(context) ||
        !X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority)) {
        SSL_CTX_free(context);
        ERR_clear_error();
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_verify_depth(context, 0);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
    return context;
}

void handshake_set_local(SSL *ssl, bool local)
{
    const char *protocol = local ? local_protocol : network_protocol;

    SSL_set_app_data(ssl, (void *)protocol);
    SSL_set_alpn_protos(ssl, (const unsigned char *)protocol, strlen(protocol));
}

static int refuse_non_node(GError **error)
{
    return error_set(error, EACCES,
                     "the server's certificate is not a node's; enroll daemons with --role node");
}

int handshake_check_peer(SSL *ssl, const char *expected_name, Identity *peer, GError **error)
{
    const unsigned char *protocol;
    unsigned protocol_size;

    SSL_get0_alpn_selected(ssl, &protocol, &protocol_size);
    if (protocol_size == 0) {
        return error_set(error, EACCES, "the peer speaks TLS, but not Ashlar's protocol");
    }
    if (identity_from_certificate(SSL_get0_peer_certificate(ssl), peer, NULL) < 0) {
        return error_set(error, EACCES, "the peer's certificate holds no Ashlar identity");
    }
    if (SSL_is_server(ssl)) {
        return 0;
    }
    if (peer->role != ROLE_NODE) {
        return refuse_non_node(error);
    }
    if (expected_name != NULL && !g_str_equal(peer->name, expected_name)) {
        return error_set(error, EACCES, "the node that answers is %s, not %s; check its address",
                         peer->name, expected_name);
    }
    return 0;
}

static int explain_our_refusal(long verdict, GError **error)
{
    switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return error_set(error, EACCES,
                         "the peer's certificate has expired or is not valid yet; check both "
                         "clocks, or enroll the peer again");
    case X509_V_ERR_INVALID_PURPOSE:
        return refuse_non_node(error);
    default:
        return error_set(error, EACCES,
                         "the peer's certificate belongs to another cluster; " USE_ONE_CLUSTER);
    }
}

int handshake_explain_failure(SSL *ssl, GError **error)
{
    unsigned long code = ERR_peek_last_error();
    const char *reason = ERR_reason_error_string(code);

    ERR_clear_error();
    if (SSL_get_verify_result(ssl) != X509_V_OK) {
        return explain_our_refusal(SSL_get_verify_result(ssl), error);
    }
    switch (ERR_GET_REASON(code)) {
    case 0:
        return error_set(error, ECONNRESET, "the peer ended the TLS session");
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        return error_set(error, EACCES,
                         "the peer belongs to another cluster and refuses our "
                         "certificate; " USE_ONE_CLUSTER);
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
        return error_set(error, EACCES,
                         "the peer finds our certificate expired or not valid yet; check both "
                         "clocks, or enroll this identity again");
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return refuse_non_node(error);
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return error_set(error, EACCES, "the peer has no certificate; 'ashlar enroll' makes one");
    default:
        return error_set(error, EPROTO,
                         "the peer does not speak Ashlar's protocol over TLS 1.3 (%s)",
                         reason != NULL ? reason : "no reason given");
    }
}
