/* fixture.h - cmocka, scratch folders and enrolled identities, for unit tests. */
#pragma once

#include "proto/pki.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

/* Checks an error's code and a piece of its message, and clears it. */
#define assert_error(error, expected_code, fragment)                                               \
    do {                                                                                           \
        assert_non_null(error);                                                                    \
        if (strstr((error)->message, fragment) == NULL) {                                          \
            fail_msg("\"%s\" does not hold \"%s\"", (error)->message, fragment);                   \
        }                                                                                          \
        assert_int_equal((error)->code, expected_code);                                            \
        g_clear_error(&(error));                                                                   \
    } while (0)

/* A cmocka setup whose state is the path of a new folder. */
static inline int scratch_setup(void **state)
{
    *state = g_dir_make_tmp("ashlar-test-XXXXXX", NULL);
    return *state == NULL;
}

static inline int scratch_remove(const char *path, const struct stat *status G_GNUC_UNUSED,
                                 int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

static inline int scratch_teardown(void **state)
{
    g_autofree char *path = *state;

    return nftw(path, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

/* Enrolls `identity` as SCRATCH/CLUSTER-NAME, in the cluster SCRATCH/CLUSTER, made if need be. */
static inline Config *fixture_enroll(const char *scratch, const char *cluster,
                                     const Identity *identity)
{
    g_autofree char *authority = g_build_filename(scratch, cluster, NULL);
    g_autofree char *folder = g_strconcat(authority, "-", identity->name, NULL);
    Settings settings;

    settings_init(&settings);
    if (!g_file_test(authority, G_FILE_TEST_EXISTS)) {
        assert_int_equal(pki_init(authority, &settings, NULL), 0);
    }
    assert_int_equal(pki_enroll(authority, folder, identity, NULL), 0);
    Config *config = config_load(folder, NULL);
    assert_non_null(config);
    return config;
}

/* Bytes that differ at every offset that a test is likely to confuse. */
static inline uint8_t *fixture_pattern(size_t size)
{
    uint8_t *bytes = g_malloc(size);

    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)((i * 2654435761u) >> 17);
    }
    return bytes;
}
