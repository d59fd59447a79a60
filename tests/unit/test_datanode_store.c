/* The linker routes the store's writes and syncs through this file, which can fail any one. */
#include "common/files.h"
#include "common/units.h"
#include "datanode/draft.h"
#include "datanode/record.h"
#include "datanode/verify.h"
#include "datanode/warden.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define BLOCK UINT64_C(0xabc0000002a)
#define PACKET_BYTES (2 * CHUNK_BYTES)

static const DataDirOwner owner = {DATADIR_DATANODE, "11111111-2222-4333-8444-555555555555", "dn1"};
static const SpacePolicy policy = {.capacity_bytes = 8 * MIB, .block_size_bytes = MIB};

static int calls_to_fault; /* 0: no fault is coming. */
static int fault_code;
static int data_syncs;

int __real_files_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int __wrap_files_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int __real_fdatasync(int fd);
int __wrap_fdatasync(int fd);
int __real_fsync(int fd);
int __wrap_fsync(int fd);

static bool faulty(void)
{
    errno = fault_code;
    if (calls_to_fault > 0) {
        return --calls_to_fault == 0;
    }
    return false;
}

int __wrap_files_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (faulty()) {
        __real_files_pwrite(fd, bytes, size / 2 + 1, offset);
        return -fault_code;
    }
    return __real_files_pwrite(fd, bytes, size, offset);
}

int __wrap_fdatasync(int fd)
{
    data_syncs++;
    return faulty() ? -1 : __real_fdatasync(fd);
}

int __wrap_fsync(int fd)
{
    return faulty() ? -1 : __real_fsync(fd);
}

static char *prepare(void **state, const char *name)
{
    char *path = g_build_filename(*state, name, NULL);

    assert_int_equal(datadir_format(path, &owner, NULL), 0);
    return path;
}

static Store *open_folders(char *first, char *second)
{
    Store *store = store_open((char *[]){first, second, NULL}, &owner, &policy, NULL);

    assert_non_null(store);
    return store;
}

static int append(Draft *draft)
{
    g_autofree uint8_t *data = fixture_pattern(payload_bytes(PACKET_BYTES));

    chunk_checksum(data, PACKET_BYTES, data + PACKET_BYTES);
    return draft_append(draft, data, PACKET_BYTES, data + PACKET_BYTES);
}

/* Returns how many bytes were acknowledged as durable. */
static uint64_t write_block(Store *store, uint64_t block_id, int packets)
{
    g_autoptr(Draft) draft = NULL;
    uint64_t durable = 0;

    if (draft_begin_write(store, block_id, &(SpaceWish){.limit_bytes = MIB}, &draft) < 0) {
        return 0;
    }
    for (int i = 0; i < packets; i++) {
        if (append(draft) < 0 || draft_sync(draft) < 0) {
            int syncs = data_syncs;

            assert_true(draft_sync(draft) < 0 && append(draft) < 0);
            assert_int_equal(data_syncs, syncs);
            break;
        }
        durable += PACKET_BYTES;
    }
    return durable;
}

static Ash__Heartbeat take_news(Store *store, Arena *arena)
{
    Ash__Heartbeat told = ASH__HEARTBEAT__INIT;

    news_take(store_news(store), arena, &told);
    told.usage = store_usage(store, arena);
    return told;
}

static uint64_t good_bytes(Store *store, uint64_t block_id)
{
    g_autoptr(Arena) arena = arena_new();

    verify_replica(store, block_id, true);
    Ash__Heartbeat told = take_news(store, arena);
    assert_int_equal(told.n_verified, 1);
    return told.verified[0]->good_bytes;
}

static char *replica_path(const char *folder, uint64_t block_id)
{
    return g_build_filename(folder, folder_replica_name(block_id).text, NULL);
}

static void overwrite(const char *path, uint64_t position)
{
    g_auto(Fd) fd = open(path, O_WRONLY);

    assert_int_equal(files_pwrite(fd, "damage", 6, (off_t)position), 0);
}

static void what_was_synced_survives_a_fault_at_any_step(void **state)
{
    static const int codes[] = {EIO, ENOSPC};

    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++) {
        for (int step = 1, met = true; met; step++) {
            g_autofree char *name = g_strdup_printf("%zu-%d", i, step);
            g_autofree char *path = prepare(state, name);
            g_autoptr(Arena) arena = arena_new();
            g_autoptr(Store) store = open_folders(path, NULL);

            fault_code = codes[i];
            calls_to_fault = step;
            uint64_t durable = write_block(store, BLOCK, 2);
            met = calls_to_fault == 0;
            calls_to_fault = 0;
            assert_int_equal(durable < 2 * PACKET_BYTES, met);
            assert_int_equal(store_usage(store, arena)->n_problems, met && codes[i] == EIO);

            store_close(store);
            store = open_folders(path, NULL);
            assert_true(good_bytes(store, BLOCK) >= durable);
        }
    }
}

static void copy_replaces_a_replica_whole_or_not_at_all(void **state)
{
    fault_code = ENOSPC;
    for (int step = 1, met = true; met; step++) {
        g_autofree char *name = g_strdup_printf("%d", step);
        g_autofree char *path = prepare(state, name);
        g_autoptr(Store) store = open_folders(path, NULL);

        write_block(store, BLOCK, 1);
        Draft *copy = draft_claim_copy(store, BLOCK);
        assert_null(draft_claim_copy(store, BLOCK));
        calls_to_fault = step;
        bool done = draft_begin_copy(copy, 2 * PACKET_BYTES) == 0 && append(copy) == 0 &&
                    append(copy) == 0 && draft_publish(copy) == 0;
        met = calls_to_fault == 0;
        calls_to_fault = 0;
        draft_free(copy);
        assert_int_equal(done, !met);

        store_close(store);
        store = open_folders(path, NULL);
        uint64_t good = good_bytes(store, BLOCK);
        assert_true(good == 2 * PACKET_BYTES || (good == PACKET_BYTES && !done));
    }
}

static void torn_tail_and_damaged_header_are_found_after_a_restart(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autofree char *file = replica_path(path, BLOCK);
    g_autoptr(Store) store = open_folders(path, NULL);
    const ReplicaHeader header = {BLOCK, MIB};

    assert_non_null(strstr(file, "00000abc0000002a"));
    write_block(store, BLOCK, 1);
    store_close(store);
    overwrite(file, replica_data_position(&header, 2 * PACKET_BYTES + 100));
    store = open_folders(path, NULL);
    assert_int_equal(good_bytes(store, BLOCK), PACKET_BYTES);

    store_close(store);
    overwrite(file, 10);
    store = open_folders(path, NULL);
    assert_int_equal(good_bytes(store, BLOCK), 0);
    assert_int_equal(access(file, F_OK), 0);
}

static void removal_ends_writes_and_copies_but_spares_a_later_copy(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autoptr(Store) store = open_folders(path, NULL);
    Draft *write = NULL;

    assert_int_equal(draft_begin_write(store, BLOCK, &(SpaceWish){.limit_bytes = MIB}, &write), 0);
    assert_int_equal(draft_begin_write(store, BLOCK, &(SpaceWish){.limit_bytes = MIB}, &write),
                     -EEXIST);
    assert_int_equal(append(write), 0);
    Draft *early = draft_claim_copy(store, BLOCK);
    assert_int_equal(draft_begin_copy(early, PACKET_BYTES), 0);

    store_remove(store, BLOCK);
    Draft *late = draft_claim_copy(store, BLOCK);
    assert_int_equal(draft_begin_copy(late, PACKET_BYTES), 0);
    assert_int_equal(append(late), 0);
    assert_int_equal(draft_publish(late), 0);
    assert_int_equal(draft_sync(write), -ECANCELED);
    assert_int_equal(draft_publish(early), -ECANCELED);
    draft_free(write);
    draft_free(early);
    draft_free(late);

    store_close(store);
    store = open_folders(path, NULL);
    assert_int_equal(good_bytes(store, BLOCK), PACKET_BYTES);
    assert_int_equal(store_folder_used_bytes(store, 0), space_footprint(PACKET_BYTES));
}

static void full_folder_refuses_clients_and_takes_copies(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Store) store = open_folders(path, NULL);
    g_autoptr(Draft) write = NULL;
    g_autoptr(Draft) copy = draft_claim_copy(store, BLOCK + 1);
    int status;

    assert_int_equal(
        draft_begin_write(store, BLOCK, &(SpaceWish){.limit_bytes = 128 * MIB}, &write), 0);
    assert_int_equal(store_usage(store, arena)->used_bytes, space_footprint(0));
    while ((status = append(write)) == 0) {
    }
    assert_int_equal(status, -ENOSPC);
    assert_in_range(store_usage(store, arena)->used_bytes, 7 * MIB - 2 * PACKET_BYTES, 7 * MIB);
    assert_int_equal(draft_begin_copy(copy, PACKET_BYTES), 0);
    assert_int_equal(append(copy), 0);
    assert_int_equal(draft_publish(copy), 0);
}

static void unprepared_folder_is_named_and_left_empty(void **state)
{
    g_autofree char *good = prepare(state, "good");
    g_autofree char *bare = g_build_filename(*state, "bare", NULL);
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) error = NULL;

    assert_int_equal(g_mkdir_with_parents(bare, 0700), 0);
    assert_null(store_open((char *[]){bare, NULL}, &owner, &policy, &error));
    assert_error(error, ENOENT, bare);

    g_autoptr(Store) store = open_folders(bare, good);
    assert_int_equal(write_block(store, BLOCK, 1), PACKET_BYTES);
    assert_non_null(strstr(store_usage(store, arena)->problems[0], bare));
    assert_int_equal(rmdir(bare), 0);

    assert_null(store_open((char *[]){good, NULL}, &owner, &policy, &error));
    assert_error(error, EBUSY, good);
}

static void vanished_folder_is_dropped_and_its_replicas_reported(void **state)
{
    g_autofree char *first = prepare(state, "a");
    g_autofree char *second = prepare(state, "b");
    g_autofree char *marker = g_build_filename(first, DATADIR_MARKER, NULL);
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Store) store = open_folders(first, NULL);

    write_block(store, BLOCK, 1);
    store_close(store);
    store = open_folders(first, second);
    assert_int_equal(unlink(marker), 0);
    store_folder_probe(store, 0);

    Ash__Heartbeat told = take_news(store, arena);
    assert_int_equal(told.n_lost, 1);
    assert_int_equal(told.lost[0], BLOCK);
    assert_non_null(strstr(told.usage->problems[0], first));
    assert_int_equal(write_block(store, BLOCK + 1, 1), PACKET_BYTES);
}

static void unfinished_copy_is_deleted_at_start(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autofree char *part = g_build_filename(path, folder_part_name(BLOCK, 3).text, NULL);

    store_close(open_folders(path, NULL));
    assert_true(g_file_set_contents(part, "half", -1, NULL));
    store_close(open_folders(path, NULL));
    assert_int_equal(access(part, F_OK), -1);
}

static void report_pages_cover_every_id(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Store) store = open_folders(path, NULL);
    Ash__BlockReport first = ASH__BLOCK_REPORT__INIT;
    Ash__BlockReport second = ASH__BLOCK_REPORT__INIT;

    for (uint64_t i = 0; i <= STORE_PAGE_REPLICAS; i++) {
        write_block(store, BLOCK + 3 * i, 0);
    }
    store_list(store, arena, &first);
    second.first = first.last + 1;
    store_list(store, arena, &second);
    assert_int_equal(first.n_replicas, STORE_PAGE_REPLICAS);
    assert_int_equal(second.n_replicas, 1);
    assert_int_equal(second.replicas[0]->block, BLOCK + 3 * STORE_PAGE_REPLICAS);
    assert_int_equal(second.last, UINT64_MAX);
}

static void scrub_resumes_after_a_restart_and_reports_only_damage(void **state)
{
    g_autofree char *path = prepare(state, "a");
    g_autofree char *file = replica_path(path, BLOCK + 1);
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Store) store = open_folders(path, NULL);

    write_block(store, BLOCK, 1);
    write_block(store, BLOCK + 1, 2);
    overwrite(file, replica_data_position(&(ReplicaHeader){BLOCK + 1, MIB}, CHUNK_BYTES));
    assert_int_equal(scrub_next(store, 0), PACKET_BYTES);
    assert_int_equal(take_news(store, arena).n_verified, 0);

    store_close(store);
    store = open_folders(path, NULL);
    assert_int_equal(scrub_next(store, 0), 2 * PACKET_BYTES);
    assert_int_equal(take_news(store, arena).verified[0]->good_bytes, CHUNK_BYTES);
    assert_int_equal(scrub_next(store, 0), PACKET_BYTES);
}

static void torn_record_is_the_old_or_the_new(void **state)
{
    g_auto(Fd) dir = open(*state, O_RDONLY);
    const uint64_t old[] = {1, 2, 3};
    const uint64_t new[] = {4, 5, 6};
    uint64_t loaded[RECORD_VALUES];

    fault_code = EIO;
    for (int step = 1, status = -1; status < 0; step++) {
        assert_int_equal(record_save(dir, "record", old), 0);
        calls_to_fault = step;
        status = record_save(dir, "record", new);
        calls_to_fault = 0;
        assert_int_equal(record_load(dir, "record", loaded), 0);
        assert_memory_equal(loaded, step == 1 ? old : new, sizeof loaded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_was_synced_survives_a_fault_at_any_step),
        scratch_test(copy_replaces_a_replica_whole_or_not_at_all),
        scratch_test(torn_tail_and_damaged_header_are_found_after_a_restart),
        scratch_test(removal_ends_writes_and_copies_but_spares_a_later_copy),
        scratch_test(full_folder_refuses_clients_and_takes_copies),
        scratch_test(unprepared_folder_is_named_and_left_empty),
        scratch_test(vanished_folder_is_dropped_and_its_replicas_reported),
        scratch_test(unfinished_copy_is_deleted_at_start),
        scratch_test(report_pages_cover_every_id),
        scratch_test(scrub_resumes_after_a_restart_and_reports_only_damage),
        scratch_test(torn_record_is_the_old_or_the_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
