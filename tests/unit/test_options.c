#include "fuse-client/options.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void expect_source(const char *source, const char *namenodes, const char *path)
{
    g_auto(Options) options;

    assert_int_equal(options_parse(&options, source, "", false, NULL), 0);
    assert_int_equal(g_strcmp0(options.namenodes, namenodes), 0);
    assert_string_equal(options.path, path);
}

static void expect_refusal(const char *source, const char *list, const char *named)
{
    g_auto(Options) options;
    g_autoptr(GError) error = NULL;

    assert_true(options_parse(&options, source, list, false, &error) < 0);
    assert_non_null(strstr(error->message, named));
}

static void source_splits_into_hosts_and_folder(void **state G_GNUC_UNUSED)
{
    expect_source(":/", NULL, "/");
    expect_source("a:7820,b:/x/y/", "a:7820,b", "/x/y");
    expect_source("[::1]:7820://odd:/name", "[::1]:7820", "/odd:/name");
    expect_refusal("host", "", "host");
    expect_refusal("host:relative", "", "host:relative");
}

static void own_options_are_read(void **state G_GNUC_UNUSED)
{
    const char *list = "config=/old,write_behind,mount_timeout=2m,log=\"/l,m\",config=/c";
    g_auto(Options) options;

    assert_int_equal(options_parse(&options, ":/", list, false, NULL), 0);
    assert_string_equal(options.config, "/c");
    assert_string_equal(options.log, "/l,m");
    assert_int_equal(options.timeout_ms, 120000);
    assert_true(options.write_behind);
    assert_int_equal(options.for_kernel->len, 0);
}

static void only_kernel_options_are_passed_on(void **state G_GNUC_UNUSED)
{
    const char *list = "defaults,ro,_netdev,,nofail,context=\"a:s0:c1,c2\",x-systemd.automount,";
    g_auto(Options) options;

    assert_int_equal(options_parse(&options, ":/", list, false, NULL), 0);
    assert_int_equal(options.for_kernel->len, 2);
    assert_string_equal(options.for_kernel->pdata[0], "ro");
    assert_string_equal(options.for_kernel->pdata[1], "context=\"a:s0:c1,c2\"");
}

static void wrong_option_is_named(void **state G_GNUC_UNUSED)
{
    expect_refusal(":/", "ro,write_behnid", "write_behnid");
    expect_refusal(":/", "mount_timeout=soon", "mount_timeout=soon");
    expect_refusal(":/", "mount_timeout=0", "mount_timeout=0");
    expect_refusal(":/", "config=", "config=");
}

static void sloppy_passes_over_unknown_options(void **state G_GNUC_UNUSED)
{
    g_auto(Options) options;

    assert_int_equal(options_parse(&options, ":/", "intr,write_behind", true, NULL), 0);
    assert_true(options.write_behind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(source_splits_into_hosts_and_folder),
        cmocka_unit_test(own_options_are_read),
        cmocka_unit_test(only_kernel_options_are_passed_on),
        cmocka_unit_test(wrong_option_is_named),
        cmocka_unit_test(sloppy_passes_over_unknown_options),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
