/* The list of NameNodes, and how a finder follows it. */
#include "proto/leader.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void text_survives_a_round_trip(void **state G_GNUC_UNUSED)
{
    const char *text = "namenodes 1\na:1 nn1\n[::1]:2\n";
    NameNodes list = namenodes_parse(text);
    g_autofree char *again = namenodes_to_text(&list);

    assert_string_equal(again, text);
    assert_string_equal(namenodes_name(&list, &list.addresses[0]), "nn1");
    assert_string_equal(namenodes_name(&list, &(Address){"a", 2}), "");
}

static void bad_or_newer_text_is_an_empty_list(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {
        "",
        "namenodes 2\na:1 nn1\n",
        "namenodes 1\na:1 nn1\nb:x\n",
        "namenodes 1\na:1 two words\n",
        "namenodes 1\n nn1\n",
        "namenodes 1\na\nb\nc\nd\ne\nf\ng\nh\ni\nj\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_int_equal(namenodes_parse(texts[i]).count, 0);
    }
}

static void finder_follows_the_leader_even_if_it_cannot_save(void **state G_GNUC_UNUSED)
{
    Config config = {.dir = "/proc/absent"};
    g_autoptr(GError) error = NULL;
    LeaderFinder finder;

    settings_init(&config.settings);
    assert_int_equal(settings_set(&config.settings, "namenodes", "a:1,alias:1", NULL), 0);
    leader_finder_init(&finder, &config);
    assert_true(leader_finder_learn(&finder, "namenodes 1\na:1 nn1\n", NULL));
    assert_false(leader_finder_learn(&finder, "namenodes 1\nb:1 nn2\n", &error));
    assert_non_null(strstr(error->message, SETTINGS_FILE));
    assert_true(leader_finder_learn(&finder, "namenodes 1\nb:1 nn2\n", NULL));

    assert_int_equal(finder.member_count, 2);
    assert_string_equal(finder.members[0].host, "alias");
    assert_string_equal(finder.members[1].host, "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_survives_a_round_trip),
        cmocka_unit_test(bad_or_newer_text_is_an_empty_list),
        cmocka_unit_test(finder_follows_the_leader_even_if_it_cannot_save),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
