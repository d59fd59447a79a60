/* token.h - the NameNode's signed permission to read or write a range of one block.
 *
 *     offset  0  u8   version       2  u64  block id     18  u64  length
 *             1  u8   mode         10  u64  offset       26  u64  expiry
 *            34  the first 16 bytes of HMAC-SHA256 over all of the above.  Little-endian.
 *
 * Threading: a TokenKey never changes, so any number of threads may use it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TOKEN_BYTES 50
#define TOKEN_SECRET_BYTES 32

enum token_mode {
    TOKEN_READ = 1,
    TOKEN_WRITE = 2,
};

typedef struct {
    enum token_mode mode;
    uint64_t block_id;
    uint64_t offset;
    uint64_t length;
} TokenGrant;

typedef struct TokenKey TokenKey;

TokenKey *token_key_new(const uint8_t secret[TOKEN_SECRET_BYTES]);
void token_key_free(TokenKey *key);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TokenKey, token_key_free)

/* Signer and verifier must read now_ms from one clock: the wall clock, or the NameNode's as the
 * verifier last heard it. */
void token_sign(const TokenKey *key, const TokenGrant *grant, uint64_t now_ms, uint64_t lifetime_ms,
                uint8_t token[TOKEN_BYTES]);

/* Returns 0 if the token has the mode and block of `wanted` and covers its range; -EKEYEXPIRED if
 * it would, but has expired; -EPROTONOSUPPORT for a newer version; otherwise -EACCES. */
int token_verify(const TokenKey *key, const uint8_t *token, size_t size, const TokenGrant *wanted,
                 uint64_t now_ms);

/* What a token claims, without checking its signature. False if it is malformed. */
bool token_peek(const uint8_t *token, size_t size, TokenGrant *grant, uint64_t *expiry_ms);
