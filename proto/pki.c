#include "proto/pki.h"

#include "common/error.h"
#include "common/files.h"
#include "proto/handshake.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#define AUTHORITY_KEY_FILE "ca-key.pem"

#define MAX_PEM_BYTES (64 << 10)
#define SERIAL_BITS 127
#define AUTHORITY_DAYS (30 * 365)
#define IDENTITY_DAYS (10 * 365)
#define BACKDATED_DAYS 2 /* For hosts whose clocks run behind. */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_EXTENSION, X509_EXTENSION_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

typedef struct {
    X509 *certificate;
    EVP_PKEY *key;
} KeyPair;

static void key_pair_clear(KeyPair *pair)
{
    X509_free(pair->certificate);
    EVP_PKEY_free(pair->key);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyPair, key_pair_clear)

static int openssl_failure(GError **error)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    ERR_clear_error();
    return error_set(error, EINVAL, "OpenSSL cannot make the certificate: %s",
                     reason != NULL ? reason : "no reason given");
}

/* A new key, and a certificate for it that still needs its names and signature. */
static bool start_pair(KeyPair *pair, int days)
{
    g_autoptr(BIGNUM) serial = BN_new();
    X509 *certificate = pair->certificate = X509_new();

    pair->key = EVP_EC_gen("P-256");
    return serial != NULL && certificate != NULL && pair->key != NULL &&
           X509_set_version(certificate, X509_VERSION_3) &&
           BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_set_pubkey(certificate, pair->key);
}

static bool add_extension(X509 *certificate, const KeyPair *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer->certificate, certificate, NULL, NULL, 0);
    g_autoptr(X509_EXTENSION) extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    return extension != NULL && X509_add_ext(certificate, extension, -1);
}

static bool sign(X509 *certificate, const KeyPair *issuer)
{
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           add_extension(certificate, issuer, NID_subject_key_identifier, "hash") &&
           add_extension(certificate, issuer, NID_authority_key_identifier, "keyid:always") &&
           X509_sign(certificate, issuer->key, EVP_sha256()) > 0;
}

static bool make_authority(KeyPair *authority, const char *cluster_id)
{
    g_autofree char *name = g_strconcat("Ashlar cluster ", cluster_id, NULL);

    if (!start_pair(authority, AUTHORITY_DAYS)) {
        return false;
    }
    X509 *certificate = authority->certificate;
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_UTF8, (unsigned char *)name, -1, -1, 0) &&
           add_extension(certificate, authority, NID_basic_constraints,
                         "critical,CA:TRUE,pathlen:0") &&
           add_extension(certificate, authority, NID_key_usage, "critical,keyCertSign,cRLSign") &&
           sign(certificate, authority);
}

static bool issue(KeyPair *pair, const Identity *identity, const KeyPair *authority)
{
    /* Only a node may serve, so that no other identity can pose as a gateway to HTTPS clients. */
    const char *uses = identity->role == ROLE_NODE ? "serverAuth,clientAuth" : "clientAuth";

    return start_pair(pair, IDENTITY_DAYS) &&
           identity_to_certificate(identity, pair->certificate) &&
           add_extension(pair->certificate, authority, NID_basic_constraints,
                         "critical,CA:FALSE") &&
           add_extension(pair->certificate, authority, NID_key_usage,
                         "critical,digitalSignature") &&
           add_extension(pair->certificate, authority, NID_ext_key_usage, uses) &&
           sign(pair->certificate, authority);
}

/* Saves the certificate or, if that is NULL, the key. */
static int save_pem(const char *dir, const char *name, X509 *certificate, EVP_PKEY *key,
                    GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(BIO) pem = BIO_new(BIO_s_mem());
    char *text;

    if (certificate != NULL ? !PEM_write_bio_X509(pem, certificate)
                            : !PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)) {
        return openssl_failure(error);
    }
    long size = BIO_get_mem_data(pem, &text);
    return files_replace(path, text, size, certificate != NULL ? 0644 : 0600, error);
}

/* The settings go last: a folder that has them is complete. */
static int write_folder(const char *dir, const Settings *settings, const Identity *identity,
                        const KeyPair *authority, bool with_authority_key, GError **error)
{
    g_autofree char *settings_path = g_build_filename(dir, SETTINGS_FILE, NULL);
    g_autofree char *text = settings_to_text(settings);
    g_auto(KeyPair) pair = {0};
    Identity member = *identity;
    int result;

    g_strlcpy(member.cluster_id, settings->cluster_id, sizeof member.cluster_id);
    if (!issue(&pair, &member, authority)) {
        return openssl_failure(error);
    }
    if (identity_from_certificate(pair.certificate, &member, NULL) < 0) {
        return error_set(error, EINVAL, "an identity needs a valid name, and a user needs a gid");
    }
    if ((result = files_make_empty_dir(dir, 0755, error)) < 0 ||
        (with_authority_key &&
         (result = save_pem(dir, AUTHORITY_KEY_FILE, NULL, authority->key, error)) < 0) ||
        (result = save_pem(dir, AUTHORITY_FILE, authority->certificate, NULL, error)) < 0 ||
        (result = save_pem(dir, KEY_FILE, NULL, pair.key, error)) < 0 ||
        (result = save_pem(dir, CERTIFICATE_FILE, pair.certificate, NULL, error)) < 0) {
        return result;
    }
    return files_replace(settings_path, text, strlen(text), 0644, error);
}

int pki_init(const char *dir, const Settings *settings, GError **error)
{
    const Identity admin = {.name = "admin", .role = ROLE_ADMIN};
    g_auto(KeyPair) authority = {0};
    Settings complete = *settings;

    if (complete.cluster_id[0] == '\0') {
        g_autofree char *cluster_id = g_uuid_string_random();
        settings_set(&complete, "cluster_id", cluster_id, NULL);
    }
    if (!make_authority(&authority, complete.cluster_id)) {
        return openssl_failure(error);
    }
    return write_folder(dir, &complete, &admin, &authority, true, error);
}

/* Loads a certificate or, if that pointer is NULL, a key. */
static int load_pem(const char *dir, const char *name, X509 **certificate, EVP_PKEY **key,
                    GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autofree char *text = NULL;
    char no_passphrase[] = ""; /* Or OpenSSL would ask for one on the terminal. */
    size_t size;

    int result = files_load(path, MAX_PEM_BYTES, &text, &size, error);
    if (result < 0) {
        return result;
    }
    g_autoptr(BIO) pem = BIO_new_mem_buf(text, (int)size);
    bool loaded = certificate != NULL
                      ? PEM_read_bio_X509(pem, certificate, NULL, no_passphrase) != NULL
                      : PEM_read_bio_PrivateKey(pem, key, NULL, no_passphrase) != NULL;
    ERR_clear_error();
    if (!loaded) {
        return error_set(error, EBADMSG, "%s is not a PEM %s; copy the folder again", path,
                         certificate != NULL ? "certificate" : "private key");
    }
    return 0;
}

static int load_settings(Config *config, GError **error)
{
    g_autofree char *path = g_build_filename(config->dir, SETTINGS_FILE, NULL);

    if (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR)) {
        return error_set(error, ENOENT,
                         "%s is not a configuration folder (it has no " SETTINGS_FILE
                         "); name one with -c or $ASHLAR_CONFIG, or make one with 'ashlar init' "
                         "or 'ashlar enroll'",
                         config->dir);
    }
    return settings_load(&config->settings, path, error);
}

static int check_certificate(const char *dir, X509 *certificate, X509 *authority, GError **error)
{
    if (X509_verify(certificate, X509_get0_pubkey(authority)) != 1) {
        ERR_clear_error();
        return error_set(error, EXDEV,
                         "%s/" CERTIFICATE_FILE " belongs to another cluster than " AUTHORITY_FILE
                         " beside it; enroll this identity again",
                         dir);
    }
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0 ||
        X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0) {
        return error_set(error, EKEYEXPIRED,
                         "%s/" CERTIFICATE_FILE " has expired or is not valid yet; check the "
                         "clock, or enroll this identity again",
                         dir);
    }
    return 0;
}

static int match_cluster_id(Config *config, GError **error)
{
    const char *certified = config->identity.cluster_id;
    const char *written = config->settings.cluster_id;

    if (written[0] != '\0' && !g_str_equal(written, certified)) {
        return error_set(error, EXDEV,
                         "%s/" SETTINGS_FILE " belongs to another cluster (%s) than the "
                         "certificate beside it (%s); copy the folder again",
                         config->dir, written, certified);
    }
    return settings_set(&config->settings, "cluster_id", certified, error);
}

Config *config_load(const char *dir, GError **error)
{
    g_autoptr(Config) config = g_new0(Config, 1);
    g_autoptr(X509) authority = NULL;
    g_auto(KeyPair) own = {0};

    /* GLib's pooled threads cannot be joined, so one that used TLS may still be ending at exit.
     * OpenSSL must not take itself apart under it. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    config->dir = g_canonicalize_filename(dir, NULL);
    if (load_settings(config, error) < 0 ||
        load_pem(dir, AUTHORITY_FILE, &authority, NULL, error) < 0 ||
        load_pem(dir, CERTIFICATE_FILE, &own.certificate, NULL, error) < 0 ||
        load_pem(dir, KEY_FILE, NULL, &own.key, error) < 0 ||
        check_certificate(dir, own.certificate, authority, error) < 0) {
        return NULL;
    }
    if (identity_from_certificate(own.certificate, &config->identity, error) < 0) {
        g_prefix_error(error, "%s/" CERTIFICATE_FILE ": ", dir);
        return NULL;
    }
    config->tls = handshake_context_new(authority, own.certificate, own.key);
    if (config->tls == NULL) {
        error_set(error, EINVAL,
                  "%s/" KEY_FILE " is not the key of " CERTIFICATE_FILE "; copy the folder again",
                  dir);
        return NULL;
    }
    return match_cluster_id(config, error) < 0 ? NULL : g_steal_pointer(&config);
}

void config_free(Config *config)
{
    if (config != NULL) {
        SSL_CTX_free(config->tls);
        g_free(config->dir);
        g_free(config);
    }
}

static int load_authority(const char *dir, KeyPair *authority, GError **error)
{
    g_autofree char *key_path = g_build_filename(dir, AUTHORITY_KEY_FILE, NULL);
    int result;

    if (access(key_path, F_OK) < 0) {
        return error_set(error, EPERM,
                         "%s has no " AUTHORITY_KEY_FILE
                         "; only the folder that 'ashlar init' made can enroll",
                         dir);
    }
    if ((result = load_pem(dir, AUTHORITY_FILE, &authority->certificate, NULL, error)) < 0 ||
        (result = load_pem(dir, AUTHORITY_KEY_FILE, NULL, &authority->key, error)) < 0) {
        return result;
    }
    if (!X509_check_private_key(authority->certificate, authority->key)) {
        ERR_clear_error();
        return error_set(error, EINVAL, "%s is not the key of " AUTHORITY_FILE, key_path);
    }
    return 0;
}

int pki_enroll(const char *authority_dir, const char *out_dir, const Identity *identity,
               GError **error)
{
    g_auto(KeyPair) authority = {0};
    GError *failure = NULL;

    g_autoptr(Config) config = config_load(authority_dir, &failure);
    if (config == NULL) {
        int code = failure->code;
        g_propagate_error(error, failure);
        return -code;
    }
    int result = load_authority(authority_dir, &authority, error);
    if (result < 0) {
        return result;
    }
    return write_folder(out_dir, &config->settings, identity, &authority, false, error);
}
