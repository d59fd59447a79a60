/* Which NameNode a node is, from its identity and --listen. */
#include "namenode/member.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void check(const char *namenodes, const char *host, const char *option, int member,
                  const char *expected)
{
    g_autoptr(GError) error = NULL;
    Identity identity = {.name = "node", .address_count = 1};
    Settings settings;
    Address listen;

    settings_init(&settings);
    assert_int_equal(settings_set(&settings, "namenodes", namenodes, NULL), 0);
    g_strlcpy(identity.addresses[0], host, sizeof identity.addresses[0]);
    assert_int_equal(member_find(&settings, &identity, option, &listen, &error), member);
    if (member < 0) {
        assert_non_null(strstr(error->message, expected));
    } else {
        g_autofree char *text = address_to_text(&listen);
        assert_string_equal(text, expected);
    }
}

static void identity_chooses_the_member(void **state G_GNUC_UNUSED)
{
    check("a,b:9000,c", "B", NULL, 1, "b:9000");
}

static void listen_chooses_among_members_on_one_host(void **state G_GNUC_UNUSED)
{
    check("a:1,a:2", "a", "a:2", 1, "a:2");
    check("a:1,a:2", "a", "0.0.0.0:2", 1, "0.0.0.0:2");
    check("a:1,a:2", "a", NULL, -EINVAL, "several");
}

static void listen_without_a_port_takes_the_members(void **state G_GNUC_UNUSED)
{
    check("a,b:9000", "b", "0.0.0.0", 1, "0.0.0.0:9000");
}

static void stranger_is_refused_even_beside_a_single_member(void **state G_GNUC_UNUSED)
{
    check("a", "b", NULL, -EINVAL, "none");
    check("a", "a", "a:9000", -EINVAL, "none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_chooses_the_member),
        cmocka_unit_test(listen_chooses_among_members_on_one_host),
        cmocka_unit_test(listen_without_a_port_takes_the_members),
        cmocka_unit_test(stranger_is_refused_even_beside_a_single_member),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
