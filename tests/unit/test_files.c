/* Files, data folders, and the two other things that end up on a disk: checksums and log text. */
#include "common/crc.h"
#include "common/datadir.h"
#include "common/files.h"
#include "common/log.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

static const DataDirOwner owner = {DATADIR_DATANODE, "cluster-a", "dn1"};

static void more_buffers_than_one_call_takes_are_written_whole(void **state G_GNUC_UNUSED)
{
    enum {
        PARTS = 2 * IOV_MAX + 3
    };
    g_autofree uint8_t *pattern = fixture_pattern(2 * PARTS);
    g_auto(Fd) fd = memfd_create("test", 0);
    struct iovec parts[PARTS];
    uint8_t back[2 * PARTS];
    size_t size = 0;

    for (size_t i = 0; i < PARTS; size += parts[i++].iov_len) {
        parts[i] = (struct iovec){pattern + size, i % 3};
    }
    assert_int_equal(files_pwritev(fd, parts, PARTS, 7), 0);
    assert_int_equal(files_pread(fd, back, sizeof back, 7), size);
    assert_memory_equal(back, pattern, size);
    assert_int_equal(files_write(-1, "x", 1), -EBADF);
}

static void replacing_sets_contents_and_mode_despite_leftovers(void **state)
{
    g_autofree char *path = g_build_filename(*state, "file", NULL);
    g_autofree char *leftover = g_strconcat(path, ".new", NULL);
    g_autofree char *contents = NULL;
    GError *error = NULL;
    struct stat status;

    assert_int_equal(files_replace(path, "old text", 8, 0644, NULL), 0);
    assert_int_equal(files_replace(leftover, "longer leftover", 15, 0666, NULL), 0);
    assert_int_equal(files_replace(path, "new", 3, 0600, NULL), 0);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0600);
    assert_int_equal(files_load(path, 3, &contents, NULL, NULL), 0);
    assert_string_equal(contents, "new");
    files_load(path, 2, &contents, NULL, &error);
    assert_error(error, EFBIG, path);
}

static void only_an_empty_folder_is_formatted(void **state)
{
    g_autofree char *disk = g_build_filename(*state, "deep", "disk", NULL);
    g_autofree char *found = g_build_filename(disk, "lost+found", NULL);
    GError *error = NULL;

    assert_null(datadir_open(disk, &owner, &error));
    assert_error(error, ENOENT, "--format");
    assert_int_equal(files_make_empty_dir(found, 0700, NULL), 0);
    assert_null(datadir_open(disk, &owner, &error));
    assert_error(error, ENOENT, "--format");
    assert_int_equal(datadir_format(disk, &owner, NULL), 0);
    datadir_format(disk, &owner, &error);
    assert_error(error, EEXIST, "already formatted");
    datadir_format(*state, &owner, &error);
    assert_error(error, ENOTEMPTY, "deep");
}

static void a_folder_serves_one_daemon_at_a_time(void **state)
{
    GError *error = NULL;

    assert_int_equal(datadir_format(*state, &owner, NULL), 0);
    DataDir *first = datadir_open(*state, &owner, NULL);
    g_autofree char *id = g_strdup(first->id);
    assert_null(datadir_open(*state, &owner, &error));
    assert_error(error, EBUSY, "in use");
    datadir_close(first);
    g_autoptr(DataDir) second = datadir_open(*state, &owner, NULL);
    assert_string_equal(second->id, id);
}

static void foreign_newer_and_damaged_folders_are_refused(void **state)
{
    g_autofree char *marker = g_build_filename(*state, DATADIR_MARKER, NULL);
    GError *error = NULL;

    assert_int_equal(datadir_format(*state, &owner, NULL), 0);
    assert_null(datadir_open(*state, &(DataDirOwner){DATADIR_DATANODE, "b", "dn1"}, &error));
    assert_error(error, EXDEV, "another cluster (cluster-a, not b)");
    assert_null(datadir_open(*state, &(DataDirOwner){DATADIR_DATANODE, "cluster-a", "x"}, &error));
    assert_error(error, EXDEV, "another node");
    assert_null(
        datadir_open(*state, &(DataDirOwner){DATADIR_NAMENODE, "cluster-a", "dn1"}, &error));
    assert_error(error, EXDEV, "another kind");

    assert_true(g_file_set_contents(marker, "[folder]\nversion=2\n", -1, NULL));
    assert_null(datadir_open(*state, &owner, &error));
    assert_error(error, EPROTONOSUPPORT, "upgrade");
    assert_true(g_file_set_contents(marker, "", -1, NULL));
    assert_null(datadir_open(*state, &owner, &error));
    assert_error(error, EBADMSG, "damaged");
}

static void the_checksum_is_crc32c(void **state G_GNUC_UNUSED)
{
    assert_int_equal(crc32c("123456789", 9), 0xe3069283); /* The standard check value. */
    assert_int_equal(crc32c_extend(crc32c("1234", 4), "56789", 5), 0xe3069283);
    assert_int_equal(crc32c("", 0), 0);
}

static void escaped_text_cannot_forge_a_line(void **state G_GNUC_UNUSED)
{
    g_autofree char *escaped = log_escape("caf\u00e9\n\033[2J\\x0a\xff\u2028\xe2\x82");

    assert_string_equal(escaped, "caf\u00e9\\x0a\\x1b[2J\\\\x0a\\xff\\xe2\\x80\\xa8\\xe2\\x82");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_buffers_than_one_call_takes_are_written_whole),
        scratch_test(replacing_sets_contents_and_mode_despite_leftovers),
        scratch_test(only_an_empty_folder_is_formatted),
        scratch_test(a_folder_serves_one_daemon_at_a_time),
        scratch_test(foreign_newer_and_damaged_folders_are_refused),
        cmocka_unit_test(the_checksum_is_crc32c),
        cmocka_unit_test(escaped_text_cannot_forge_a_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
