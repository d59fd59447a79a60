/* Which NameNode a node is, from its identity and --listen. */
#include "namenode/member.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void check(const char *namenodes, const char *host, const char *option, const char *member,
                  const char *expected)
{
    g_autoptr(GError) error = NULL;
    Identity identity = {.name = "node", .address_count = 1};
    Settings settings;
    Address address;
    Address listen;

    settings_init(&settings);
    assert_int_equal(settings_set(&settings, "namenodes", namenodes, NULL), 0);
    g_strlcpy(identity.addresses[0], host, sizeof identity.addresses[0]);
    assert_int_equal(member_find(&settings, &identity, option, &address, &listen, &error),
                     member ? 0 : -EINVAL);
    if (!member) {
        assert_non_null(strstr(error->message, expected));
    } else {
        g_autofree char *text = address_to_text(&listen);
        g_autofree char *known_as = address_to_text(&address);
        assert_string_equal(text, expected);
        assert_string_equal(known_as, member);
    }
}

static void identity_chooses_the_member(void **state G_GNUC_UNUSED)
{
    check("a,b:9000,c", "B", NULL, "b:9000", "b:9000");
}

static void listen_chooses_among_members_on_one_host(void **state G_GNUC_UNUSED)
{
    check("a:1,a:2", "a", "a:2", "a:2", "a:2");
    check("a:1,a:2", "a", "0.0.0.0:2", "a:2", "0.0.0.0:2");
    check("a:1,a:2", "a", NULL, NULL, "several");
}

static void listen_without_a_port_takes_the_members(void **state G_GNUC_UNUSED)
{
    check("a,b:9000", "b", "0.0.0.0", "b:9000", "0.0.0.0:9000");
}

static void newcomer_goes_by_its_identity(void **state G_GNUC_UNUSED)
{
    check("a", "b", NULL, "b:7820", "b:7820");
    check("a", "b", "0.0.0.0:9000", "b:9000", "0.0.0.0:9000");
    check("a", "a", "a:9000", "a:9000", "a:9000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_chooses_the_member),
        cmocka_unit_test(listen_chooses_among_members_on_one_host),
        cmocka_unit_test(listen_without_a_port_takes_the_members),
        cmocka_unit_test(newcomer_goes_by_its_identity),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
