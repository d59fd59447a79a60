#include "common/settings.h"
#include "common/units.h"
#include "tests/unit/fixture.h"

#include <errno.h>

static Settings parsed(const char *text)
{
    Settings settings;

    assert_int_equal(settings_parse(&settings, text, strlen(text), "test", NULL), 0);
    return settings;
}

static void assert_value(const Settings *settings, const char *key, const char *expected)
{
    g_autofree char *value = settings_get(settings, key);

    assert_string_equal(value, expected);
}

static void an_empty_file_gives_the_documented_defaults(void **state G_GNUC_UNUSED)
{
    static const char *const defaults[][2] = {
        {"block_size", "128M"},   {"replication", "3"},     {"min_replication", "2"},
        {"heartbeat", "3s"},      {"wire", "tls"},          {"trash", "1d"},
        {"capacity", "0"},        {"stale_after", "10s"},   {"dead_after", "10m"},
        {"lease_term", "5s"},     {"io_timeout", "1m"},     {"client_timeout", "1m"},
        {"mount_timeout", "30s"}, {"write_buffer", "256M"},
    };
    Settings settings = parsed("");

    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++) {
        assert_value(&settings, defaults[i][0], defaults[i][1]);
    }
    assert_null(settings_get(&settings, "colour"));
}

static void an_untidy_file_reads_like_a_clean_one(void **state G_GNUC_UNUSED)
{
    Settings clean = parsed("block_size = 64M\nwire = plain\nheartbeat = 500ms\n"
                            "namenodes = a:7820, [::1]:9\n");
    Settings untidy =
        parsed("\xef\xbb\xbf  Block_Size=64 MiB\r\n\r\n# wire = tls\r"
               "\tWIRE\t= Plain # fast\r\nnamenodes = a ,[::1]:9,\r\nheartbeat=0.5 S");

    assert_true(settings_equal(&clean, &untidy));
    assert_int_equal(clean.block_size_bytes, 64 * MIB);
    assert_int_equal(clean.heartbeat_ms, 500);
    assert_int_equal(clean.wire, WIRE_PLAIN);
    assert_string_equal(clean.namenodes[1].host, "::1");
}

static void mistakes_name_the_line_and_what_is_accepted(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"\nwire = rot13", "f:2: wire cannot be \"rot13\"; it takes tls or plain"},
        {"block_size = 1536K", "multiple of 1M"},
        {"block_size = 2G", "from 1M to 1G"},
        {"replication = -1", "from 1 to 16"},
        {"heartbeat = 3", "with its unit"},
        {"trash =", "f:1: trash cannot be \"\""},
        {"colour = red", "the settings are cluster_id, namenodes, block_size"},
        {"replication 3", "f:1: expected KEY=VALUE"},
        {"trash = 0\n\nTRASH = 1h", "f:3: trash is already set on line 1"},
        {"namenodes = a, A:7820", "listed twice"},
        {"cluster_id = 7", "UUID"},
        {"stale_after = 3s\nheartbeat = 3s", "f:2: stale_after (3s) must be more than heartbeat"},
        {"heartbeat = 5s\ndead_after = 4s", "dead_after"},
        {"io_timeout = 9s\nclient_timeout = 8s", "f:2: client_timeout (8s) must be at least"},
        {"replication = 2\nmin_replication = 3", "must be at least min_replication"},
    };
    const Settings before = parsed("replication = 5");
    Settings settings = before;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        settings_parse(&settings, cases[i][0], strlen(cases[i][0]), "f", &error);
        assert_error(error, EINVAL, cases[i][1]);
    }
    settings_parse(&settings, "\xff\xfew\0i\0", 6, "f", &error);
    assert_error(error, EINVAL, "UTF-8");
    assert_true(settings_equal(&settings, &before));
}

static void defaults_follow_what_was_given(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"replication = 1", "min_replication", "1"}, {"min_replication = 4", "replication", "4"},
        {"heartbeat = 20s", "stale_after", "1m"},    {"heartbeat = 10m", "dead_after", "30m"},
        {"dead_after = 15s", "stale_after", "10s"},  {"dead_after = 3s", "heartbeat", "1s"},
        {"io_timeout = 5m", "client_timeout", "5m"}, {"client_timeout = 2s", "io_timeout", "2s"},
        {"client_timeout = 2s", "lease_term", "2s"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Settings settings = parsed(cases[i][0]);
        assert_value(&settings, cases[i][1], cases[i][2]);
    }
}

static void text_gives_back_the_settings_and_which_are_defaults(void **state G_GNUC_UNUSED)
{
    Settings original = parsed("replication = 1\nnamenodes = [fd00::1], b:1\ncapacity = 3T");
    g_autofree char *text = settings_to_text(&original);
    Settings copy = parsed(text);

    assert_true(settings_equal(&original, &copy));
    assert_int_equal(settings_assign(&copy, "replication=3", NULL), 0);
    assert_int_equal(settings_finish(&copy, NULL), 0);
    assert_int_equal(copy.min_replication, 2);
    assert_false(settings_equal(&original, &copy));
}

static void quantities_refuse_what_they_cannot_hold(void **state G_GNUC_UNUSED)
{
    static const char *const wrong[] = {"", "M", "-1M", "1..5M", "1e3", "0x10", "1 M B", "99999P"};
    uint64_t value;

    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        assert_false(units_parse_size(wrong[i], &value));
    }
    assert_false(units_parse_duration("0.1ms", &value));
    assert_true(units_parse_size("1.5g", &value));
    assert_int_equal(value, 1536 * MIB);
}

static void addresses_take_every_usual_form(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"h-1.example", "h-1.example:5"},
        {" 10.0.0.1:65535 ", "10.0.0.1:65535"},
        {"::1", "[::1]:5"},
        {"[::1]", "[::1]:5"},
        {"[fd00::2]:80", "[fd00::2]:80"},
        {""},
        {":80"},
        {"h:"},
        {"h:0"},
        {"h:65536"},
        {"h:1:2"},
        {"[::1"},
        {"[::1]80"},
        {"[h]"},
        {"10.0.0.256"},
        {"http://h"},
        {"a b"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Address address;
        int result = address_parse(cases[i][0], 5, &address, NULL);

        assert_int_equal(result, cases[i][1] != NULL ? 0 : -EINVAL);
        if (result == 0) {
            g_autofree char *text = address_to_text(&address);
            assert_string_equal(text, cases[i][1]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_documented_defaults),
        cmocka_unit_test(an_untidy_file_reads_like_a_clean_one),
        cmocka_unit_test(mistakes_name_the_line_and_what_is_accepted),
        cmocka_unit_test(defaults_follow_what_was_given),
        cmocka_unit_test(text_gives_back_the_settings_and_which_are_defaults),
        cmocka_unit_test(quantities_refuse_what_they_cannot_hold),
        cmocka_unit_test(addresses_take_every_usual_form),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
