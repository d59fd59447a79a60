/* Checkpoints, copies, full disks and damaged files. */
#include "common/files.h"
#include "namenode/state/tables.h"
#include "tests/unit/state_fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILE_MODE (S_IFREG | 0644)

static uint64_t checkpointed_index(void)
{
    g_autoptr(GBytes) position = store_position(state_store(fixture.state));
    uint64_t index = 0;

    if (position) {
        memcpy(&index, g_bytes_get_data(position, NULL), sizeof index);
    }
    return index;
}

static uint64_t file_bytes(void)
{
    struct stat info;

    assert_int_equal(stat(fixture.path, &info), 0);
    return info.st_size;
}

static void assert_refused(const char *words)
{
    g_autoptr(GError) error = NULL;

    g_clear_pointer(&fixture.state, state_close);
    assert_null(state_open(fixture.path, &error));
    assert_non_null(strstr(error->message, words));
}

/* Small files with 24-byte names that come in no order, a hundred to a directory. */
static void make_corpus(int files)
{
    uint64_t block = allocate_block();
    uint64_t dir = ROOT;

    for (int i = 0; i < files; i++) {
        arena_reset(fixture.arena);
        fixture.answered_below = fixture.next_id;
        char *name = arena_printf(fixture.arena, "%08x-%011d.txt", i * 2654435761u, i);
        if (i % 100 == 0) {
            dir = make(ROOT, name, S_IFDIR | 0755);
        }
        assert_int_equal(
            write_extent(make(dir, name, FILE_MODE), 0, 5000, block, i * UINT64_C(8192)), 0);
    }
}

static void reopening_returns_to_the_last_checkpoint(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(checkpointed_index(), 0);
    uint64_t kept = make(ROOT, "kept", FILE_MODE);
    uint64_t index = fixture.index;
    assert_true(store_dirty_rows(state_store(fixture.state)) > 0);
    checkpoint();
    assert_int_equal(store_dirty_rows(state_store(fixture.state)), 0);
    make(ROOT, "lost", FILE_MODE);

    reopen();
    assert_int_equal(checkpointed_index(), index);
    assert_int_equal(resolve(ROOT, "kept"), kept);
    assert_int_equal(resolve(ROOT, "lost"), 0);
}

static void seeks_and_scans_stay_within_their_prefix(void **unused G_GNUC_UNUSED)
{
    StoreTable *table = store_table(state_store(fixture.state), "test");
    uint64_t seen = 0;
    StoreRow row;

    assert_false(store_before(table, STORE_KEY(1), 0, &row));
    for (uint64_t i = 0; i < 3000; i++) {
        store_put_number(table, STORE_KEY(i / 1000, i), 1);
    }
    assert_false(store_before(table, STORE_KEY(1, 1000), 1, &row));
    assert_false(store_first(table, STORE_KEY(1, 2000), 1, &row));
    assert_true(store_before(table, STORE_KEY(2, UINT64_MAX), 1, &row));
    assert_int_equal(store_key_number(row.key, 1), 2999);

    g_autoptr(StoreScan) scan = store_scan(table, STORE_KEY(1), 1);
    for (; store_scan_next(scan, &row); seen++) {
        assert_int_equal(store_key_number(row.key, 1), 1000 + seen);
        assert_true(store_delete(table, STORE_KEY(1, 1000 + seen)));
    }
    assert_int_equal(seen, 1000);
    assert_int_equal(store_count(table), 2000);
}

static void a_table_that_keeps_emptying_does_not_grow_the_file(void **unused G_GNUC_UNUSED)
{
    StoreTable *table = store_table(state_store(fixture.state), "test");

    for (uint64_t i = 0; i < 2000; i++) {
        store_put_number(table, STORE_KEY(i), 1);
        store_delete(table, STORE_KEY(i));
    }
    checkpoint();
    assert_in_range(file_bytes(), 1, 1 << 20);
}

static void *copy_store(void *fd)
{
    return GINT_TO_POINTER(store_copy(state_store(fixture.state), *(int *)fd, NULL));
}

static void a_copy_holds_the_last_checkpoint(void **unused G_GNUC_UNUSED)
{
    g_autofree char *path = g_strconcat(fixture.path, ".copy", NULL);
    g_auto(Fd) fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    uint64_t kept = make(ROOT, "kept", FILE_MODE);
    uint64_t index = fixture.index;

    checkpoint();
    GThread *copier = g_thread_new("copy", copy_store, &fd);
    make(ROOT, "later", FILE_MODE);
    assert_null(g_thread_join(copier));
    checkpoint();

    g_clear_pointer(&fixture.state, state_close);
    assert_int_equal(rename(path, fixture.path), 0);
    reopen();
    assert_int_equal(checkpointed_index(), index);
    assert_int_equal(resolve(ROOT, "kept"), kept);
    assert_int_equal(resolve(ROOT, "later"), 0);
}

static void a_checkpoint_without_room_loses_only_itself(void **unused G_GNUC_UNUSED)
{
    g_autoptr(GBytes) position = g_bytes_new_static("position", 8);
    uint64_t kept = make(ROOT, "kept", FILE_MODE);
    struct rlimit normal;

    checkpoint();
    make_corpus(2000);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &normal), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_bytes(), normal.rlim_max}), 0);
    int status = store_checkpoint(state_store(fixture.state), position, NULL);
    uint64_t found = resolve(ROOT, "kept");
    reopen();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &normal), 0);

    assert_int_equal(status, -ENOSPC);
    assert_int_equal(found, 0);
    assert_int_equal(state_inode_count(fixture.state), 2);
    assert_int_equal(resolve(ROOT, "kept"), kept);
    make_corpus(2000);
    checkpoint();
}

static void a_malformed_row_fails_the_store_for_good(void **unused G_GNUC_UNUSED)
{
    g_autoptr(GBytes) position = g_bytes_new_static("position", 8);
    uint64_t file = make(ROOT, "file", FILE_MODE);

    store_put(fixture.state->inodes, STORE_KEY(file), "\x80", 1);
    assert_int_equal(try_stat(file), ESTALE);
    assert_int_equal(store_check(state_store(fixture.state), NULL), -EIO);
    assert_int_equal(store_checkpoint(state_store(fixture.state), position, NULL), -EIO);
}

static void newer_foreign_and_missing_files_are_refused(void **unused G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;

    assert_null(state_open(fixture.folder, &error));
    assert_int_equal(error->code, ENOENT);
    assert_int_equal(store_format(fixture.path, NULL), -EEXIST);

    store_put_number(store_table(state_store(fixture.state), "store"), STORE_KEY(0),
                     STORE_FORMAT_VERSION + 1);
    checkpoint();
    assert_refused("upgrade");
    assert_true(g_file_set_contents(fixture.path, (char *)repeated('x', 65536).data, -1, NULL));
    assert_refused("not an LMDB file");
    assert_int_equal(truncate(fixture.path, 0), 0);
    assert_refused("damaged");
}

static void a_small_file_takes_under_400_bytes(void **unused G_GNUC_UNUSED)
{
    const int files = 20000;

    make_corpus(files);
    checkpoint();
    assert_in_range(file_bytes() / files, 1, 399);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(reopening_returns_to_the_last_checkpoint),
        STATE_TEST(seeks_and_scans_stay_within_their_prefix),
        STATE_TEST(a_table_that_keeps_emptying_does_not_grow_the_file),
        STATE_TEST(a_copy_holds_the_last_checkpoint),
        STATE_TEST(a_checkpoint_without_room_loses_only_itself),
        STATE_TEST(a_malformed_row_fails_the_store_for_good),
        STATE_TEST(newer_foreign_and_missing_files_are_refused),
        STATE_TEST(a_small_file_takes_under_400_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
