#include "proto/delegation.h"
#include "tests/unit/fixture.h"

#include <errno.h>

#define EXPIRES_MS UINT64_C(1800000000000)

static const Identity host = {.name = "h", .role = ROLE_HOST};
static const Identity user = {
    .name = "ann", .role = ROLE_USER, .uid = 4000000000, .gids = {128, 7}, .gid_count = 2};

static char *sign_as(const Config *config, uint32_t uid)
{
    Principal claims = {.identity = config->identity,
                        .uid = uid,
                        .gids = {0, 127, 70000},
                        .gid_count = 3,
                        .expires_ms = EXPIRES_MS};

    return delegation_sign(config, &claims);
}

static void a_host_says_who_is_calling_until_the_token_expires(void **state)
{
    g_autoptr(Config) config = fixture_enroll(*state, "a", &host);
    g_autofree char *token = sign_as(config, 256);
    g_autoptr(GError) error = NULL;
    Principal found;

    assert_int_equal(delegation_verify(config, token, EXPIRES_MS - 1, &found, NULL), 0);
    assert_string_equal(found.identity.name, "h");
    assert_int_equal(found.uid, 256);
    assert_int_equal(found.gid_count, 3);
    assert_int_equal(found.gids[2], 70000);
    assert_int_equal(delegation_verify(config, token, EXPIRES_MS, &found, &error), -EACCES);
    assert_error(error, EACCES, "expired");
}

static void a_user_is_itself_whatever_it_signs(void **state)
{
    g_autoptr(Config) signer = fixture_enroll(*state, "a", &user);
    g_autoptr(Config) gateway = fixture_enroll(*state, "a", &host);
    g_autofree char *token = sign_as(signer, 0);
    Principal found;

    assert_int_equal(delegation_verify(gateway, token, 0, &found, NULL), 0);
    assert_int_equal(found.uid, user.uid);
    assert_int_equal(found.gid_count, user.gid_count);
    assert_memory_equal(found.gids, user.gids, sizeof user.gids);
}

/* The parts that are only for Hadoop's eyes may change. */
static void assert_refused_or_unchanged(const Config *config, const char *token)
{
    Principal found;

    if (delegation_verify(config, token, 0, &found, NULL) != -EACCES) {
        assert_int_equal(found.uid, 256);
        assert_int_equal(found.gids[2], 70000);
        assert_int_equal(found.expires_ms, EXPIRES_MS);
    }
}

static void damage_never_changes_what_a_token_allows(void **state)
{
    g_autoptr(Config) config = fixture_enroll(*state, "a", &host);
    g_autofree char *token = sign_as(config, 256);

    for (size_t at = 0; token[at] != '\0'; at++) {
        g_autofree char *damaged = g_strdup(token);

        damaged[at] = token[at] == 'i' ? '_' : 'i';
        assert_refused_or_unchanged(config, damaged);
        damaged[at] = '\0';
        assert_refused_or_unchanged(config, damaged);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_host_says_who_is_calling_until_the_token_expires),
        scratch_test(a_user_is_itself_whatever_it_signs),
        scratch_test(damage_never_changes_what_a_token_allows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
