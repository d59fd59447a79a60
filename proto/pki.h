/* pki.h - the cluster's certificate authority, and configuration folders.
 *
 *     ashlar.conf   settings
 *     ca.pem        the authority's certificate
 *     cert.pem      this identity's certificate
 *     key.pem       its private key, mode 0600
 *     ca-key.pem    the authority's private key, mode 0600; only in the folder that init made
 *
 * Everything here blocks. A loaded Config never changes, so any thread may use it. */
#pragma once

#include "common/settings.h"
#include "proto/identity.h"

#include <openssl/types.h>

#define AUTHORITY_FILE "ca.pem"
#define CERTIFICATE_FILE "cert.pem"
#define KEY_FILE "key.pem"

typedef struct {
    char *dir; /* Absolute. */
    Settings settings;
    Identity identity;
    SSL_CTX *tls; /* For both ends of a connection. */
} Config;

/* Checks that the folder's files belong together and have not expired. */
Config *config_load(const char *dir, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Starts a cluster in an absent or empty folder: an authority, the settings (with a random
 * cluster_id unless they have one), and an identity "admin". Returns 0 or -errno. */
int pki_init(const char *dir, const Settings *settings, GError **error);

/* Writes a configuration folder for `identity`, whose cluster_id is ignored, into the absent or
 * empty out_dir. authority_dir is the folder that pki_init() made. Returns 0 or -errno. */
int pki_enroll(const char *authority_dir, const char *out_dir, const Identity *identity,
               GError **error);
