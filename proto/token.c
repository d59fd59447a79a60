#include "proto/token.h"

#include "common/bytes.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#define TOKEN_VERSION 1
#define MAC_BYTES 16

enum {
    AT_VERSION = 0,
    AT_MODE = 1,
    AT_BLOCK = 2,
    AT_OFFSET = 10,
    AT_LENGTH = 18,
    AT_EXPIRY = 26,
    AT_MAC = 34,
};

G_STATIC_ASSERT(AT_MAC + MAC_BYTES == TOKEN_BYTES);

/* Restarting a keyed context costs far less than copying one, and holds the lock only briefly. */
struct TokenKey {
    GMutex lock;
    EVP_MAC_CTX *hmac;
};

TokenKey *token_key_new(const uint8_t secret[TOKEN_SECRET_BYTES])
{
    const OSSL_PARAM digest[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_END,
    };
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    TokenKey *key = g_new0(TokenKey, 1);

    g_mutex_init(&key->lock);
    key->hmac = EVP_MAC_CTX_new(algorithm);
    EVP_MAC_free(algorithm);
    if (key->hmac == NULL || !EVP_MAC_init(key->hmac, secret, TOKEN_SECRET_BYTES, digest)) {
        g_error("OpenSSL provides no HMAC-SHA256");
    }
    return key;
}

void token_key_free(TokenKey *key)
{
    if (key != NULL) {
        EVP_MAC_CTX_free(key->hmac);
        g_mutex_clear(&key->lock);
        g_free(key);
    }
}

static void compute_mac(const TokenKey *key, const uint8_t *token, uint8_t mac[MAC_BYTES])
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new((GMutex *)&key->lock);
    uint8_t whole[EVP_MAX_MD_SIZE];
    size_t size;

    if (!EVP_MAC_init(key->hmac, NULL, 0, NULL) || !EVP_MAC_update(key->hmac, token, AT_MAC) ||
        !EVP_MAC_final(key->hmac, whole, &size, sizeof whole)) {
        g_error("OpenSSL cannot compute an HMAC");
    }
    memcpy(mac, whole, MAC_BYTES);
}

void token_sign(const TokenKey *key, const TokenGrant *grant, uint64_t now_ms, uint64_t lifetime_ms,
                uint8_t token[TOKEN_BYTES])
{
    token[AT_VERSION] = TOKEN_VERSION;
    token[AT_MODE] = grant->mode;
    bytes_put_u64(token + AT_BLOCK, grant->block_id);
    bytes_put_u64(token + AT_OFFSET, grant->offset);
    bytes_put_u64(token + AT_LENGTH, grant->length);
    bytes_put_u64(token + AT_EXPIRY, now_ms + lifetime_ms);
    compute_mac(key, token, token + AT_MAC);
}

bool token_peek(const uint8_t *token, size_t size, TokenGrant *grant, uint64_t *expiry_ms)
{
    if (size != TOKEN_BYTES || token[AT_VERSION] != TOKEN_VERSION) {
        return false;
    }
    *grant = (TokenGrant){
        .mode = token[AT_MODE],
        .block_id = bytes_get_u64(token + AT_BLOCK),
        .offset = bytes_get_u64(token + AT_OFFSET),
        .length = bytes_get_u64(token + AT_LENGTH),
    };
    *expiry_ms = bytes_get_u64(token + AT_EXPIRY);
    return true;
}

/* Written with subtractions, so that no sum can wrap. */
static bool covers(const TokenGrant *granted, const TokenGrant *wanted)
{
    return granted->mode == wanted->mode && granted->block_id == wanted->block_id &&
           wanted->offset >= granted->offset && wanted->length <= granted->length &&
           wanted->offset - granted->offset <= granted->length - wanted->length;
}

int token_verify(const TokenKey *key, const uint8_t *token, size_t size, const TokenGrant *wanted,
                 uint64_t now_ms)
{
    uint8_t mac[MAC_BYTES];
    TokenGrant granted;
    uint64_t expiry_ms;

    if (!token_peek(token, size, &granted, &expiry_ms)) {
        return size > 0 && token[AT_VERSION] > TOKEN_VERSION ? -EPROTONOSUPPORT : -EACCES;
    }
    compute_mac(key, token, mac);
    if (CRYPTO_memcmp(mac, token + AT_MAC, MAC_BYTES) != 0 || !covers(&granted, wanted)) {
        return -EACCES;
    }
    return now_ms < expiry_ms ? 0 : -EKEYEXPIRED;
}
