#include "common/clock.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <unistd.h>

static const Identity host = {.name = "h", .role = ROLE_HOST};

static void a_certificate_carries_the_whole_identity(void **state)
{
    Identity wanted[] = {
        {.name = "n.1",
         .role = ROLE_NODE,
         .addresses = {"n1.example", "10.0.0.1", "fd00::1"},
         .address_count = 3},
        {.name = "ann@x", .role = ROLE_USER, .uid = 4000000000, .gids = {9, 0, 7}, .gid_count = 3},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        g_autoptr(Config) config = fixture_enroll(*state, "a", &wanted[i]);
        const Identity *got = &config->identity;

        assert_string_equal(got->cluster_id, config->settings.cluster_id);
        assert_string_equal(got->name, wanted[i].name);
        assert_int_equal(got->role, wanted[i].role);
        assert_int_equal(got->uid, wanted[i].uid);
        assert_int_equal(got->gid_count, wanted[i].gid_count);
        assert_memory_equal(got->gids, wanted[i].gids, sizeof got->gids);
        assert_memory_equal(got->addresses, wanted[i].addresses, sizeof got->addresses);
        assert_true(got->expires_s > (int64_t)clock_wall_ms() / 1000);
        assert_int_equal(identity_is_trusted(got), got->role == ROLE_NODE);
    }
}

static void a_refused_enrolment_makes_nothing(void **state)
{
    g_autoptr(Config) member = fixture_enroll(*state, "a", &host);
    g_autofree char *authority = g_build_filename(*state, "a", NULL);
    g_autofree char *out = g_build_filename(*state, "out", NULL);
    GError *error = NULL;

    pki_enroll(member->dir, out, &host, &error);
    assert_error(error, EPERM, "ashlar init");
    pki_enroll(authority, out, &(Identity){.name = "../x", .role = ROLE_HOST}, &error);
    assert_error(error, EINVAL, "valid name");
    pki_enroll(authority, out, &(Identity){.name = "ann", .role = ROLE_USER}, &error);
    assert_error(error, EINVAL, "gid");
    pki_enroll(authority, member->dir, &host, &error);
    assert_error(error, ENOTEMPTY, member->dir);
    assert_null(config_load(out, &error));
    assert_error(error, ENOENT, "not a configuration folder");
    assert_int_equal(access(out, F_OK), -1);
}

static void files_of_two_clusters_do_not_load_together(void **state)
{
    static const struct {
        const char *name;
        int code;
        const char *fragment;
    } cases[] = {
        {"ashlar.conf", EXDEV, "another cluster"},
        {"key.pem", EINVAL, "not the key"},
        {"cert.pem", EXDEV, "another cluster"},
    };
    g_autoptr(Config) ours = fixture_enroll(*state, "a", &host);
    g_autoptr(Config) theirs = fixture_enroll(*state, "b", &host);
    g_autofree char *authority = g_build_filename(ours->dir, "ca.pem", NULL);
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *from = g_build_filename(theirs->dir, cases[i].name, NULL);
        g_autofree char *to = g_build_filename(ours->dir, cases[i].name, NULL);

        assert_int_equal(rename(from, to), 0);
        assert_null(config_load(ours->dir, &error));
        assert_error(error, cases[i].code, cases[i].fragment);
    }
    assert_int_equal(truncate(authority, 100), 0);
    assert_null(config_load(ours->dir, &error));
    assert_error(error, EBADMSG, authority);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_certificate_carries_the_whole_identity),
        scratch_test(a_refused_enrolment_makes_nothing),
        scratch_test(files_of_two_clusters_do_not_load_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
