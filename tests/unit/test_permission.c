#include "proto/permission.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <linux/posix_acl.h>

#define HEADER 2, 0, 0, 0
#define ENTRY(tag, permissions, id) tag, 0, permissions, 0, id, 0, 0, 0
#define CALLER(uid, ...)                                                                           \
    &(Credentials)                                                                                 \
    {                                                                                              \
        uid, (const uint32_t[]){__VA_ARGS__}, G_N_ELEMENTS(((uint32_t[]){__VA_ARGS__}))            \
    }

/* user::rwx user:11:rwx user:12:--- group::r-- group:21:-w- mask::rw- other::r-x */
static const uint8_t rich[] = {
    HEADER,
    ENTRY(ACL_USER_OBJ, 7, 0),
    ENTRY(ACL_USER, 7, 11),
    ENTRY(ACL_USER, 0, 12),
    ENTRY(ACL_GROUP_OBJ, 4, 0),
    ENTRY(ACL_GROUP, 2, 21),
    ENTRY(ACL_MASK, 6, 0),
    ENTRY(ACL_OTHER, 5, 0),
};
static const uint8_t minimal[] = {
    HEADER,
    ENTRY(ACL_USER_OBJ, 7, 0),
    ENTRY(ACL_GROUP_OBJ, 5, 0),
    ENTRY(ACL_OTHER, 0, 0),
};

static void only_the_first_matching_class_counts(void **state G_GNUC_UNUSED)
{
    const Protection file = {.mode = S_IFREG | 0046, .uid = 10, .gid = 20};

    assert_false(permission_allows(CALLER(10, 20), &file, R_OK));
    assert_true(permission_allows(CALLER(11, 5, 20), &file, R_OK));
    assert_false(permission_allows(CALLER(11, 5, 20), &file, R_OK | W_OK));
    assert_true(permission_allows(CALLER(11, 5), &file, R_OK | W_OK));
}

static void root_may_do_all_but_run_a_plain_file(void **state G_GNUC_UNUSED)
{
    assert_true(permission_allows(CALLER(0, 0), &(Protection){.mode = S_IFREG}, R_OK | W_OK));
    assert_false(permission_allows(CALLER(0, 0), &(Protection){.mode = S_IFREG}, X_OK));
    assert_true(permission_allows(CALLER(0, 0), &(Protection){.mode = S_IFREG | 0001}, X_OK));
    assert_true(permission_allows(CALLER(0, 0), &(Protection){.mode = S_IFDIR}, X_OK));
}

static void acl_entries_are_masked_and_do_not_add_up(void **state G_GNUC_UNUSED)
{
    const Protection file = {S_IFREG | 0765, 10, 20, rich, sizeof rich};

    assert_true(permission_allows(CALLER(10, 5), &file, X_OK));
    assert_true(permission_allows(CALLER(11, 5), &file, R_OK | W_OK));
    assert_false(permission_allows(CALLER(11, 5), &file, X_OK));
    assert_false(permission_allows(CALLER(12, 20), &file, R_OK));
    assert_true(permission_allows(CALLER(13, 20, 21), &file, W_OK));
    assert_false(permission_allows(CALLER(13, 20, 21), &file, R_OK | W_OK));
    assert_false(permission_allows(CALLER(13, 21), &file, R_OK));
    assert_true(permission_allows(CALLER(13, 5), &file, R_OK | X_OK));
}

static void a_sticky_folder_guards_others_entries(void **state G_GNUC_UNUSED)
{
    const Protection sticky = {.mode = S_IFDIR | 01777, .uid = 10};

    assert_int_equal(permission_check_remove(CALLER(11, 5), &sticky, 12), -EPERM);
    assert_int_equal(permission_check_remove(CALLER(12, 5), &sticky, 12), 0);
    assert_int_equal(permission_check_remove(CALLER(10, 5), &sticky, 12), 0);
    assert_int_equal(permission_check_remove(CALLER(0, 5), &sticky, 12), 0);
    assert_int_equal(
        permission_check_remove(CALLER(12, 5), &(Protection){.mode = S_IFDIR | 0776}, 12), -EACCES);
}

static void malformed_acls_are_refused(void **state G_GNUC_UNUSED)
{
    static const struct {
        size_t offset;
        uint8_t value;
        int result;
    } cases[] = {
        {0, 3, -EOPNOTSUPP},
        {6, 8, -EINVAL},             /* A fourth permission. */
        {12, 3, -EINVAL},            /* An unknown tag. */
        {12, ACL_USER_OBJ, -EINVAL}, /* Two owners. */
        {12, ACL_GROUP, -EINVAL},    /* Out of order. */
        {44, ACL_GROUP, -EINVAL},    /* No mask. */
    };

    for (size_t size = 0; size <= sizeof rich; size++) {
        assert_int_equal(acl_validate(rich, size), size == sizeof rich ? 0 : -EINVAL);
    }
    assert_int_equal(acl_validate(minimal, sizeof minimal), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree uint8_t *acl = g_memdup2(rich, sizeof rich);

        acl[cases[i].offset] = cases[i].value;
        assert_int_equal(acl_validate(acl, sizeof rich), cases[i].result);
    }
}

static void the_mode_and_the_acl_mirror_each_other(void **state G_GNUC_UNUSED)
{
    g_autofree uint8_t *acl = g_memdup2(rich, sizeof rich);
    uint32_t mode = S_IFREG | S_ISUID | 0111;

    assert_false(acl_to_mode(minimal, sizeof minimal, &mode));
    assert_int_equal(mode, S_IFREG | S_ISUID | 0750);
    acl_apply_mode(acl, sizeof rich, 0412);
    assert_true(acl_to_mode(acl, sizeof rich, &mode));
    assert_int_equal(mode, S_IFREG | S_ISUID | 0412);
    assert_memory_equal(acl + 12, rich + 12, 32); /* Named entries and the owning group. */
}

static void a_default_acl_takes_the_place_of_the_umask(void **state G_GNUC_UNUSED)
{
    g_autofree uint8_t *acl = g_memdup2(rich, sizeof rich);
    uint32_t mode = S_IFREG | 0666;
    uint32_t mirrored = S_IFREG;

    assert_true(acl_inherit(acl, sizeof rich, 077, &mode));
    assert_int_equal(mode, S_IFREG | 0664);
    acl_to_mode(acl, sizeof rich, &mirrored);
    assert_int_equal(mirrored, mode);
    assert_false(acl_inherit(NULL, 0, 077, &mode));
    assert_int_equal(mode, S_IFREG | 0600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_first_matching_class_counts),
        cmocka_unit_test(root_may_do_all_but_run_a_plain_file),
        cmocka_unit_test(acl_entries_are_masked_and_do_not_add_up),
        cmocka_unit_test(a_sticky_folder_guards_others_entries),
        cmocka_unit_test(malformed_acls_are_refused),
        cmocka_unit_test(the_mode_and_the_acl_mirror_each_other),
        cmocka_unit_test(a_default_acl_takes_the_place_of_the_umask),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
