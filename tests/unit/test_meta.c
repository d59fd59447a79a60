#include "client/meta.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const uint32_t groups[] = {100, 200};
static const Credentials user = {1000, groups, 2};
static const Credentials other = {1001, groups, 1};
static const struct timespec now = {50, 7};

static void a_setgid_directory_passes_its_group_on(void **state G_GNUC_UNUSED)
{
    const Meta parent = {.mode = S_IFDIR | 02777, .gid = 300, .replication = 2};
    g_auto(Meta) made = {0};

    meta_create(&made, &parent, &user, false, 027, S_IFDIR | 0777, NULL, now);
    assert_int_equal(made.mode, S_IFDIR | 02750);
    assert_int_equal(made.gid, 300);
    assert_int_equal(made.replication, 2);

    meta_create(&made, &parent, &user, false, 0, S_IFREG | 02755, NULL, now);
    assert_int_equal(made.mode, S_IFREG | 0755);
}

static void only_root_gives_a_file_away(void **state G_GNUC_UNUSED)
{
    const Meta file = {.mode = S_IFREG | 0644, .uid = 1000, .gid = 100};
    const Credentials root = {0, groups, 1};

    assert_int_equal(meta_check_set(&file, &user, ASHLAR_SET_UID, &(struct stat){.st_uid = 5}),
                     -EPERM);
    assert_int_equal(meta_check_set(&file, &root, ASHLAR_SET_UID, &(struct stat){.st_uid = 5}), 0);
    assert_int_equal(meta_check_set(&file, &user, ASHLAR_SET_GID, &(struct stat){.st_gid = 200}),
                     0);
    assert_int_equal(meta_check_set(&file, &user, ASHLAR_SET_GID, &(struct stat){.st_gid = 5}),
                     -EPERM);
    assert_int_equal(meta_check_set(&file, &other, ASHLAR_SET_MODE, &(struct stat){0}), -EPERM);
}

static void a_writer_may_touch_but_not_choose_a_time(void **state G_GNUC_UNUSED)
{
    Meta file = {.mode = S_IFREG | 0664, .uid = 1000, .gid = 100};
    const struct stat touch = {.st_mtim.tv_nsec = UTIME_NOW};

    assert_int_equal(meta_check_set(&file, &other, ASHLAR_SET_MTIME, &touch), 0);
    assert_int_equal(meta_check_set(&file, &other, ASHLAR_SET_MTIME, &(struct stat){0}), -EPERM);
    assert_int_equal(meta_set(&file, &other, ASHLAR_SET_MTIME, &touch, now),
                     ASH__FIELD__FIELD_MTIME | ASH__FIELD__FIELD_TIMES_ARE_NOW);
    assert_int_equal(file.mtime.tv_nsec, now.tv_nsec);

    file.mode = S_IFREG | 0644;
    assert_int_equal(meta_check_set(&file, &other, ASHLAR_SET_MTIME, &touch), -EACCES);
}

static void writing_and_chown_drop_set_id_bits(void **state G_GNUC_UNUSED)
{
    Meta file = {.mode = S_IFREG | 06775, .uid = 1000, .gid = 100};

    assert_false(meta_written(&file, 0, now) & ASH__FIELD__FIELD_MODE);
    assert_true(meta_written(&file, 1000, now) & ASH__FIELD__FIELD_MODE);
    assert_int_equal(file.mode, S_IFREG | 0775);

    file.mode = S_IFREG | 06664;
    meta_set(&file, &user, ASHLAR_SET_GID, &(struct stat){.st_gid = 200}, now);
    assert_int_equal(file.mode, S_IFREG | 02664);
}

static void a_sparse_file_counts_only_what_is_stored(void **state G_GNUC_UNUSED)
{
    const Meta file = {.mode = S_IFREG, .size = UINT64_C(1) << 50, .stored_bytes = 513};
    struct stat stat;

    meta_to_stat(&file, 9, &stat);
    assert_int_equal(stat.st_size, file.size);
    assert_int_equal(stat.st_blocks, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setgid_directory_passes_its_group_on),
        cmocka_unit_test(only_root_gives_a_file_away),
        cmocka_unit_test(a_writer_may_touch_but_not_choose_a_time),
        cmocka_unit_test(writing_and_chown_drop_set_id_bits),
        cmocka_unit_test(a_sparse_file_counts_only_what_is_stored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
