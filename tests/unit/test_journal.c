/* The log's files: what survives a crash, and what is reported as damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "common/bytes.h"
#include "common/crc.h"
#include "namenode/raft/ballot.h"
#include "namenode/raft/journal.h"
#include "tests/unit/fake_disk.h"

#define FIRST_SEGMENT "log-000000000001"

enum {
    MEMBER_ID = 77,
    SEGMENT_BYTES = 1024,
    DATA_BYTES = 40,
    RECORD_BYTES = RECORD_HEADER_BYTES + DATA_BYTES,
    PER_SEGMENT = (SEGMENT_BYTES - LABEL_BYTES) / RECORD_BYTES,
};

typedef struct {
    FakeDisk *fake;
    Disk *disk;
    Journal *journal;
} Log;

static bool reopen(Log *log)
{
    g_clear_pointer(&log->journal, journal_free);
    g_clear_pointer(&log->disk, disk_free);
    log->disk = fake_disk_attach(log->fake);
    log->journal = journal_open(log->disk, MEMBER_ID, SEGMENT_BYTES);
    return log->journal != NULL;
}

static Log new_log(void)
{
    Log log = {.fake = fake_disk_new()};
    log.disk = fake_disk_attach(log.fake);
    assert_true(journal_create(log.disk, SEGMENT_BYTES));
    assert_true(reopen(&log));
    return log;
}

static void clear_log(Log *log)
{
    g_clear_pointer(&log->journal, journal_free);
    disk_free(log->disk);
    fake_disk_free(log->fake);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Log, clear_log)

static void fill(uint8_t data[DATA_BYTES], uint64_t index, uint64_t term)
{
    memset(data, (int)(1 + (index * 7 + term) % 255), DATA_BYTES);
}

static bool write_batch(Log *log, uint64_t first, uint64_t last, uint64_t term)
{
    for (uint64_t index = first; index <= last; index++) {
        uint8_t data[DATA_BYTES];
        fill(data, index, term);
        if (!journal_append(log->journal, index, term, RECORD_COMMAND, data, sizeof data)) {
            return false;
        }
    }
    return journal_sync(log->journal);
}

static void assert_entries(Log *log, uint64_t first, uint64_t last, uint64_t term)
{
    for (uint64_t index = first; index <= last; index++) {
        uint8_t data[DATA_BYTES];
        fill(data, index, term);
        assert_non_null(journal_entry(log->journal, index));
        assert_int_equal(journal_entry(log->journal, index)->term, term);
        g_autoptr(GBytes) bytes = journal_read(log->journal, index);
        assert_int_equal(g_bytes_get_size(bytes), DATA_BYTES);
        assert_memory_equal(g_bytes_get_data(bytes, NULL), data, DATA_BYTES);
    }
}

static void do_chores(Log *log)
{
    while (journal_has_chore(log->journal)) {
        journal_do_chore(log->journal);
    }
}

static uint8_t *bytes_of(Log *log, const char *name)
{
    return fake_disk_file(log->fake, name)->cached->data;
}

static void assert_refused(Log *log, int code, const char *words)
{
    assert_false(reopen(log));
    assert_int_equal(log->disk->failure->code, code);
    assert_non_null(strstr(log->disk->failure->message, words));
}

static void a_batch_costs_one_write_and_one_sync(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    log.fake->writes = log.fake->syncs = 0;
    assert_true(write_batch(&log, 1, 5, 1));
    assert_true(journal_sync(log.journal));
    assert_int_equal(log.fake->writes, 1);
    assert_int_equal(log.fake->syncs, 1);
}

static void later_entries_replace_a_suffix_across_segments(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    assert_true(write_batch(&log, 1, 25, 1) && write_batch(&log, 8, 12, 2) && reopen(&log));
    assert_int_equal(journal_last(log.journal), 12);
    assert_entries(&log, 1, 7, 1);
    assert_entries(&log, 8, 12, 2);

    assert_true(journal_reset(log.journal, 9) && reopen(&log));
    assert_int_equal(journal_first(log.journal), 10);
    assert_int_equal(journal_last(log.journal), 9);
}

static void a_last_batch_torn_at_any_offset_leaves_a_prefix(void **state G_GNUC_UNUSED)
{
    for (size_t tear = 0; tear < 2 * 3 * RECORD_BYTES; tear++) {
        size_t at = tear / 2;
        bool later_bytes_survive = tear % 2;
        g_auto(Log) log = new_log();
        assert_true(write_batch(&log, 1, 2, 1) && write_batch(&log, 3, 5, 1));

        uint8_t *lost = bytes_of(&log, FIRST_SEGMENT) + LABEL_BYTES + 2 * RECORD_BYTES + at;
        if (later_bytes_survive) {
            *lost ^= 0xff;
        } else {
            memset(lost, 0, 3 * RECORD_BYTES - at);
        }
        uint64_t last = 2 + at / RECORD_BYTES;
        assert_true(reopen(&log));
        assert_int_equal(journal_last(log.journal), last);
        assert_entries(&log, 1, last, 1);

        /* What lay beyond the tear must not come back behind a new entry. */
        assert_true(write_batch(&log, last + 1, last + 1, 2) && reopen(&log));
        assert_int_equal(journal_last(log.journal), last + 1);
    }
}

static void damage_before_the_last_batch_is_an_error(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    assert_true(write_batch(&log, 1, PER_SEGMENT + 1, 1));

    for (size_t at = 0; at < LABEL_BYTES + PER_SEGMENT * RECORD_BYTES; at++) {
        bytes_of(&log, FIRST_SEGMENT)[at] ^= 0x10;
        assert_refused(&log, EBADMSG, FIRST_SEGMENT " is damaged");
        bytes_of(&log, FIRST_SEGMENT)[at] ^= 0x10;
    }
    assert_true(reopen(&log));
    assert_entries(&log, 1, PER_SEGMENT + 1, 1);

    bytes_of(&log, FIRST_SEGMENT)[LABEL_BYTES + RECORD_HEADER_BYTES] ^= 1;
    assert_null(journal_read(log.journal, 1));
    assert_int_equal(log.disk->failure->code, EBADMSG);
}

static void a_missing_segment_is_an_error(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    assert_true(write_batch(&log, 1, 3 * PER_SEGMENT, 1));
    g_hash_table_remove(log.fake->names, "log-000000000002");
    assert_refused(&log, ENOENT, "segment 2 is missing");
}

static void a_newer_format_is_refused(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    uint8_t *label = bytes_of(&log, FIRST_SEGMENT);
    bytes_put_u32(label + 8, LABEL_VERSION + 1);
    bytes_put_u32(label + LABEL_BYTES - 4, crc32c(label, LABEL_BYTES - 4));
    assert_refused(&log, EPROTONOSUPPORT, "upgrade");
}

static void released_segments_are_reused(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    for (uint64_t index = 1; index <= 200; index++) {
        assert_true(write_batch(&log, index, index, 1) && reopen(&log));
        assert_int_equal(journal_last(log.journal), index);
        journal_release(log.journal, index, 2);
        do_chores(&log);
    }
    assert_int_equal(log.fake->files->len, 3);
    assert_entries(&log, 200 - PER_SEGMENT, 200, 1);
}

static void a_full_disk_refuses_until_a_checkpoint(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    assert_true(write_batch(&log, 1, 2 * PER_SEGMENT, 1));
    log.fake->full = true;
    do_chores(&log);
    assert_false(journal_reserve(log.journal, RECORD_BYTES));
    assert_null(log.disk->failure);

    journal_release(log.journal, PER_SEGMENT - 1, 16);
    assert_false(journal_reserve(log.journal, RECORD_BYTES));
    journal_release(log.journal, PER_SEGMENT, 16);
    assert_true(write_batch(&log, 2 * PER_SEGMENT + 1, 3 * PER_SEGMENT, 1) && reopen(&log));
    assert_entries(&log, PER_SEGMENT + 1, 3 * PER_SEGMENT, 1);
}

static void each_disk_call_fails_in_turn(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (unsigned call = 1;; call++) {
        g_auto(Log) log = new_log();
        uint64_t synced = 0, released = 0;
        log.fake->calls_until_fault = call;
        while (synced < 60 && reopen(&log) && write_batch(&log, synced + 1, synced + 3, 1)) {
            synced += 3;
            released = synced < 40 ? 0 : synced - 3;
            journal_release(log.journal, released, 1);
            do_chores(&log);
            if (log.disk->failure) {
                break;
            }
        }
        if (log.fake->calls_until_fault > 0) {
            assert_int_equal(synced, 60);
            return;
        }
        assert_int_equal(log.disk->failure->code, EIO);
        assert_false(log.journal && journal_sync(log.journal));

        /* What a restart finds counts as durable, so it must outlast a power cut. */
        assert_true(reopen(&log));
        uint64_t found = journal_last(log.journal);
        assert_true(found >= synced);
        fake_disk_cut_power(log.fake, random);
        assert_true(reopen(&log));
        assert_entries(&log, released + 1, found, 1);
    }
}

static uint64_t stored_term(FakeDisk *fake)
{
    g_autoptr(Disk) disk = fake_disk_attach(fake);
    DiskFile file;
    struct ballot ballot = {0};
    bool opened = ballot_open(disk, &file, &ballot);
    disk_close(disk, &file);
    return opened ? ballot.term : UINT64_MAX;
}

static void a_vote_survives_damage_to_either_copy(void **state G_GNUC_UNUSED)
{
    g_auto(Log) log = new_log();
    DiskFile file;
    assert_true(ballot_create(log.disk, MEMBER_ID) && disk_open(log.disk, &file, "ballot"));
    assert_true(ballot_save(log.disk, &file, &(struct ballot){.id = MEMBER_ID, .term = 5}));
    disk_close(log.disk, &file);

    uint8_t *first = bytes_of(&log, "ballot"), *second = first + 4096;
    for (size_t at = 0; at < LABEL_BYTES; at++) {
        first[at] ^= 1;
        assert_int_equal(stored_term(log.fake), 5);
        second[at] ^= 1;
        assert_int_equal(stored_term(log.fake), 5);
    }
    first[LABEL_BODY] ^= 1;
    second[LABEL_BODY] ^= 1;
    assert_int_equal(stored_term(log.fake), UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_costs_one_write_and_one_sync),
        cmocka_unit_test(later_entries_replace_a_suffix_across_segments),
        cmocka_unit_test(a_last_batch_torn_at_any_offset_leaves_a_prefix),
        cmocka_unit_test(damage_before_the_last_batch_is_an_error),
        cmocka_unit_test(a_missing_segment_is_an_error),
        cmocka_unit_test(a_newer_format_is_refused),
        cmocka_unit_test(released_segments_are_reused),
        cmocka_unit_test(a_full_disk_refuses_until_a_checkpoint),
        cmocka_unit_test(each_disk_call_fails_in_turn),
        cmocka_unit_test(a_vote_survives_damage_to_either_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
