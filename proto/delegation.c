/* A token is Hadoop's: unpadded URL-safe base64 of four fields. A field is a length and that many
 * bytes, and every number is one of Hadoop's variable-length integers.
 *
 *     identifier   as HDFS lays it out, so that Hadoop's tools can print the owner and the dates
 *     password     two fields, the claims and their signature
 *     kind, service
 *
 * The claims are: version, issued, expires, uid, gid count, gids, and a field with the certificate.
 * Only they are believed. The signature is ECDSA with SHA-256 over SIGNED_PREFIX and the claims. */
#include "proto/delegation.h"

#include "common/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define VERSION_1 1
#define KIND "SWEBHDFS delegation"
#define SERVICE "ha-swebhdfs:" DELEGATION_NAMESERVICE
#define MAX_TOKEN_BYTES 8192

/* The same key signs TLS handshakes, whose messages never begin like this. */
#define SIGNED_PREFIX "Ashlar gateway token"

/* A number above 127 is this less its length in bytes, and then those bytes, the highest first. */
#define LONG_NUMBER_BASE 0x90

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_STORE_CTX, X509_STORE_CTX_free)

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Slice;

static void put_number(GByteArray *out, uint64_t number)
{
    uint64_t big = GUINT64_TO_BE(number);
    unsigned count = 1;

    while (count < sizeof number && number >> (8 * count) != 0) {
        count++;
    }
    if (number > INT8_MAX) {
        g_byte_array_append(out, &(uint8_t){LONG_NUMBER_BASE - count}, 1);
    }
    g_byte_array_append(out, (const uint8_t *)&big + sizeof big - count, count);
}

static void put_field(GByteArray *out, const void *bytes, size_t size)
{
    put_number(out, size);
    g_byte_array_append(out, bytes, size);
}

static bool take_number(Slice *in, uint64_t most, uint64_t *number)
{
    if (in->size == 0) {
        return false;
    }
    uint8_t first = in->bytes[0];
    size_t count = first > INT8_MAX ? LONG_NUMBER_BASE - (size_t)first : 0;

    if (first >= LONG_NUMBER_BASE || count > sizeof *number || count >= in->size) {
        return false;
    }
    *number = count == 0 ? first : 0;
    for (size_t i = 1; i <= count; i++) {
        *number = *number << 8 | in->bytes[i];
    }
    *in = (Slice){in->bytes + 1 + count, in->size - 1 - count};
    return *number <= most;
}

static bool take_id(Slice *in, uint32_t *id)
{
    uint64_t number = 0;
    bool good = take_number(in, UINT32_MAX - 1, &number);

    *id = number;
    return good;
}

static bool take_field(Slice *in, Slice *field)
{
    uint64_t size;

    if (!take_number(in, UINT64_MAX, &size) || size > in->size) {
        return false;
    }
    *field = (Slice){in->bytes, size};
    *in = (Slice){in->bytes + size, in->size - size};
    return true;
}

void principal_init(Principal *principal, const Identity *identity)
{
    *principal = (Principal){.identity = *identity, .gid_count = 1};
    if (!identity_is_trusted(identity)) {
        principal->uid = identity->uid;
        principal->gid_count = identity->gid_count;
        memcpy(principal->gids, identity->gids, sizeof principal->gids);
    }
}

static X509 *verify_certificate(const Config *config, Slice der, Identity *identity, GError **error)
{
    g_autoptr(X509) certificate = d2i_X509(NULL, &der.bytes, (long)der.size);
    g_autoptr(X509_STORE_CTX) context = X509_STORE_CTX_new();
    bool good =
        certificate != NULL &&
        X509_STORE_CTX_init(context, SSL_CTX_get_cert_store(config->tls), certificate, NULL) &&
        X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_CLIENT) &&
        X509_verify_cert(context) == 1 &&
        identity_from_certificate(certificate, identity, NULL) == 0;

    ERR_clear_error();
    if (!good) {
        error_set(error, EACCES,
                  "the certificate has expired or belongs to another cluster; 'ashlar enroll' "
                  "makes a new one");
        return NULL;
    }
    return g_steal_pointer(&certificate);
}

int principal_from_certificate(const Config *config, const uint8_t *der, size_t size,
                               Principal *principal, GError **error)
{
    Identity identity;
    g_autoptr(X509) certificate = verify_certificate(config, (Slice){der, size}, &identity, error);

    if (certificate == NULL) {
        return -EACCES;
    }
    principal_init(principal, &identity);
    return 0;
}

static GByteArray *make_identifier(const Principal *principal)
{
    GByteArray *out = g_byte_array_new();

    put_number(out, 0); /* Hadoop's version. */
    put_field(out, principal->identity.name, strlen(principal->identity.name));
    put_field(out, "", 0); /* With no renewer, YARN does not try to renew it. */
    put_field(out, "", 0); /* The real user. */
    put_number(out, principal->issued_ms);
    put_number(out, principal->expires_ms);
    put_number(out, 0); /* The sequence number. */
    put_number(out, 0); /* The key's id. */
    return out;
}

static GByteArray *make_claims(const Config *config, const Principal *principal)
{
    GByteArray *out = g_byte_array_new();
    uint8_t *der = NULL;
    int der_size = i2d_X509(SSL_CTX_get0_certificate(config->tls), &der);

    g_assert(der_size > 0);
    put_number(out, VERSION_1);
    put_number(out, principal->issued_ms);
    put_number(out, principal->expires_ms);
    put_number(out, principal->uid);
    put_number(out, principal->gid_count);
    for (size_t i = 0; i < principal->gid_count; i++) {
        put_number(out, principal->gids[i]);
    }
    put_field(out, der, der_size);
    OPENSSL_free(der);
    return out;
}

static GByteArray *make_password(const Config *config, const Principal *principal)
{
    g_autoptr(GByteArray) claims = make_claims(config, principal);
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    EVP_PKEY *key = SSL_CTX_get0_privatekey(config->tls);
    size_t size = EVP_PKEY_get_size(key);
    g_autofree uint8_t *signature = g_malloc(size);
    GByteArray *out = g_byte_array_new();

    bool done = EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSignUpdate(context, SIGNED_PREFIX, sizeof SIGNED_PREFIX) == 1 &&
                EVP_DigestSignUpdate(context, claims->data, claims->len) == 1 &&
                EVP_DigestSignFinal(context, signature, &size) == 1;
    g_assert(done);
    put_field(out, claims->data, claims->len);
    put_field(out, signature, size);
    return out;
}

char *delegation_sign(const Config *config, const Principal *principal)
{
    g_autoptr(GByteArray) identifier = make_identifier(principal);
    g_autoptr(GByteArray) password = make_password(config, principal);
    g_autoptr(GByteArray) token = g_byte_array_new();

    put_field(token, identifier->data, identifier->len);
    put_field(token, password->data, password->len);
    put_field(token, KIND, strlen(KIND));
    put_field(token, SERVICE, strlen(SERVICE));

    char *text = g_base64_encode(token->data, token->len);
    text[strcspn(text, "=")] = '\0';
    return g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
}

static bool take_claims(Slice *in, Principal *claimed, Slice *der)
{
    uint64_t count = 0;
    bool good = take_number(in, UINT64_MAX, &claimed->issued_ms) &&
                take_number(in, UINT64_MAX, &claimed->expires_ms) && take_id(in, &claimed->uid) &&
                take_number(in, IDENTITY_MAX_GIDS, &count) && count > 0;

    for (claimed->gid_count = 0; good && claimed->gid_count < count; claimed->gid_count++) {
        good = take_id(in, &claimed->gids[claimed->gid_count]);
    }
    return good && take_field(in, der);
}

static bool is_signed(X509 *certificate, Slice claims, Slice signature)
{
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    EVP_PKEY *key = X509_get0_pubkey(certificate);
    bool good = EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestVerifyUpdate(context, SIGNED_PREFIX, sizeof SIGNED_PREFIX) == 1 &&
                EVP_DigestVerifyUpdate(context, claims.bytes, claims.size) == 1 &&
                EVP_DigestVerifyFinal(context, signature.bytes, signature.size) == 1;

    ERR_clear_error();
    return good;
}

static int refuse(GError **error, const char *reason)
{
    return error_set(error, EACCES, "the token %s; 'ashlar token' makes a new one", reason);
}

static int verify_password(const Config *config, Slice password, Principal *principal,
                           GError **error)
{
    Slice claims;
    Slice signature;
    Slice der;
    uint64_t version;

    if (!take_field(&password, &claims) || !take_field(&password, &signature)) {
        return refuse(error, "is malformed");
    }
    Slice rest = claims;
    if (!take_number(&rest, UINT64_MAX, &version) || version != VERSION_1) {
        return refuse(error, "has a version that this gateway does not know");
    }
    if (!take_claims(&rest, principal, &der)) {
        return refuse(error, "is malformed");
    }
    g_autoptr(X509) certificate = verify_certificate(config, der, &principal->identity, error);
    if (certificate == NULL) {
        g_prefix_error(error, "the token is refused: ");
        return -EACCES;
    }
    return is_signed(certificate, claims, signature) ? 0 : refuse(error, "has a wrong signature");
}

int delegation_verify(const Config *config, const char *token, uint64_t now_ms,
                      Principal *principal, GError **error)
{
    size_t length = strnlen(token, MAX_TOKEN_BYTES);
    g_autofree char *text =
        g_strdup_printf("%.*s%.*s", (int)length, token, (int)(-length % 4), "===");
    Principal claimed = {0};
    Slice identifier;
    Slice password;
    Slice in;

    g_strdelimit(g_strdelimit(text, "-", '+'), "_", '/');
    g_autofree uint8_t *bytes = g_base64_decode(text, &in.size);
    in.bytes = bytes;
    if (!take_field(&in, &identifier) || !take_field(&in, &password)) {
        return refuse(error, "is malformed");
    }
    int result = verify_password(config, password, &claimed, error);
    if (result < 0 || now_ms >= claimed.expires_ms) {
        return result ?: refuse(error, "has expired");
    }
    *principal = claimed;
    if (!identity_is_trusted(&claimed.identity)) {
        principal_init(principal, &claimed.identity);
        principal->issued_ms = claimed.issued_ms;
        principal->expires_ms = claimed.expires_ms;
    }
    return 0;
}
