#include "proto/token.h"
#include "tests/unit/fixture.h"

#include <errno.h>

static const uint8_t secret[TOKEN_SECRET_BYTES] = {1, 2, 3};
static const TokenGrant grant = {TOKEN_READ, 77, 4096, 8192};

static void a_token_allows_only_its_range_until_it_expires(void **state G_GNUC_UNUSED)
{
    static const TokenGrant refused[] = {
        {TOKEN_WRITE, 77, 4096, 1},         {TOKEN_READ, 78, 4096, 1},
        {TOKEN_READ, 77, 4095, 2},          {TOKEN_READ, 77, 12288, 1},
        {TOKEN_READ, 77, 8192, UINT64_MAX}, {TOKEN_READ, 77, UINT64_MAX, 2},
    };
    const TokenGrant last_byte = {TOKEN_READ, 77, 12287, 1};
    g_autoptr(TokenKey) key = token_key_new(secret);
    uint8_t token[TOKEN_BYTES];

    token_sign(key, &grant, 1000, 500, token);
    assert_int_equal(token_verify(key, token, sizeof token, &grant, 1499), 0);
    assert_int_equal(token_verify(key, token, sizeof token, &last_byte, 0), 0);
    assert_int_equal(token_verify(key, token, sizeof token, &grant, 1500), -EKEYEXPIRED);
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        assert_int_equal(token_verify(key, token, sizeof token, &refused[i], 0), -EACCES);
    }
}

static void a_changed_token_or_another_key_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(TokenKey) key = token_key_new(secret);
    g_autoptr(TokenKey) other = token_key_new((const uint8_t[TOKEN_SECRET_BYTES]){9});
    uint8_t token[TOKEN_BYTES];

    token_sign(key, &grant, 0, 500, token);
    assert_int_equal(token_verify(other, token, sizeof token, &grant, 0), -EACCES);
    assert_int_equal(token_verify(key, token, sizeof token - 1, &grant, 0), -EACCES);
    assert_int_equal(token_verify(key, NULL, 0, &grant, 0), -EACCES);
    for (size_t i = 0; i < sizeof token; i++) {
        token[i] ^= 0x10;
        assert_int_equal(token_verify(key, token, sizeof token, &grant, 0),
                         i == 0 ? -EPROTONOSUPPORT : -EACCES);
        token[i] ^= 0x10;
    }
}

/* Against GLib's implementation, and more than once, since the context is reused. */
static void the_signature_is_hmac_sha256(void **state G_GNUC_UNUSED)
{
    enum {
        SIGNED_BYTES = TOKEN_BYTES - 16
    };
    g_autoptr(TokenKey) key = token_key_new(secret);

    for (uint64_t now_ms = 0; now_ms < 3; now_ms++) {
        g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, secret, sizeof secret);
        uint8_t token[TOKEN_BYTES];
        uint8_t expected[32];

        token_sign(key, &grant, now_ms, 1, token);
        g_hmac_update(hmac, token, SIGNED_BYTES);
        g_hmac_get_digest(hmac, expected, &(gsize){sizeof expected});
        assert_memory_equal(token + SIGNED_BYTES, expected, TOKEN_BYTES - SIGNED_BYTES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_allows_only_its_range_until_it_expires),
        cmocka_unit_test(a_changed_token_or_another_key_is_refused),
        cmocka_unit_test(the_signature_is_hmac_sha256),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
