#include "client/cache.h"
#include "client/wire.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define DIR_INO 10
#define FILE_INO 11
#define TERM_MS 5000

typedef struct {
    Cache *cache;
    Arena *arena;
} Fixture;

static int setup(void **state)
{
    Fixture *fixture = g_new(Fixture, 1);

    *fixture = (Fixture){cache_new(), arena_new()};
    *state = fixture;
    return 0;
}

static int teardown(void **state)
{
    g_autofree Fixture *fixture = *state;

    cache_free(fixture->cache);
    arena_free(fixture->arena);
    return 0;
}

/* The reply to a lookup of "f", whose size is its version. */
static void reply_file(Fixture *fixture, uint64_t ino, uint64_t version, bool leased,
                       uint64_t now_ms)
{
    Ash__Attr attr = ASH__ATTR__INIT;
    Ash__Name name = ASH__NAME__INIT;
    Ash__Reply reply = ASH__REPLY__INIT;

    attr.ino = name.ino = ino;
    attr.mode = S_IFREG;
    attr.version = attr.size = reply.index = version;
    attr.lease = leased ? DIR_INO : 0;
    name.dir = DIR_INO;
    name.name = wire_name("f");
    name.leased = leased;
    arena_append(fixture->arena, &reply, attrs, &attr);
    arena_append(fixture->arena, &reply, names, &name);
    cache_apply(fixture->cache, &reply, now_ms);
}

static void recall_file(Fixture *fixture)
{
    Ash__Recall recall = ASH__RECALL__INIT;

    arena_append(fixture->arena, &recall, inodes, FILE_INO);
    cache_recall(fixture->cache, &recall);
}

static Inode *file(Fixture *fixture)
{
    return cache_peek(fixture->cache, FILE_INO);
}

static bool knows_name(Fixture *fixture)
{
    uint64_t ino = 0;

    return directory_find(cache_names(fixture->cache, cache_peek(fixture->cache, DIR_INO)), "f",
                          &ino);
}

static size_t release(Fixture *fixture, uint64_t now_ms)
{
    Ash__Release message = ASH__RELEASE__INIT;

    cache_release_idle(fixture->cache, now_ms, TERM_MS, fixture->arena, &message);
    return message.n_watches;
}

static void an_inode_is_fresh_until_it_is_recalled(void **state)
{
    Fixture *fixture = *state;

    reply_file(fixture, FILE_INO, 1, true, 0);
    assert_true(cache_is_fresh(fixture->cache, file(fixture)));
    recall_file(fixture);
    assert_false(cache_is_fresh(fixture->cache, file(fixture)));
    assert_true(knows_name(fixture));
}

static void a_held_reply_is_usable_once_and_never_undoes_a_newer_one(void **state)
{
    Fixture *fixture = *state;

    reply_file(fixture, FILE_INO, 1, true, 0);
    reply_file(fixture, FILE_INO, 3, false, 0);
    assert_int_equal(file(fixture)->meta.size, 3);
    assert_false(cache_is_fresh(fixture->cache, file(fixture)));
    assert_false(knows_name(fixture));

    reply_file(fixture, FILE_INO, 2, false, 0);
    assert_int_equal(file(fixture)->meta.size, 3);
}

static void only_a_new_version_drops_extents_and_pages(void **state)
{
    Fixture *fixture = *state;

    reply_file(fixture, FILE_INO, 1, true, 0);
    rangemap_set(&file(fixture)->extents, (Range){.end = RANGE_END});
    file(fixture)->changed = false;
    reply_file(fixture, FILE_INO, 1, true, 0);
    assert_false(file(fixture)->changed);
    assert_int_equal(rangemap_count(&file(fixture)->extents), 1);

    reply_file(fixture, FILE_INO, 2, true, 0);
    assert_true(file(fixture)->changed);
    assert_int_equal(rangemap_count(&file(fixture)->extents), 0);
}

static void a_watch_is_kept_while_the_kernel_may_rely_on_it(void **state)
{
    Fixture *fixture = *state;

    reply_file(fixture, FILE_INO, 1, true, 0);
    assert_true(cache_vouch(fixture->cache, file(fixture), 1000));
    assert_int_equal(release(fixture, 1000 + 2 * TERM_MS), 0); /* It is in nobody's way. */
    recall_file(fixture);
    assert_int_equal(release(fixture, 1000 + TERM_MS), 0);
    assert_int_equal(release(fixture, 1001 + TERM_MS), 1);
    assert_false(knows_name(fixture));
}

static void a_grant_that_crosses_a_release_is_not_believed(void **state)
{
    Fixture *fixture = *state;

    reply_file(fixture, FILE_INO, 1, true, 0);
    recall_file(fixture);
    assert_int_equal(release(fixture, 2 * TERM_MS), 1);
    reply_file(fixture, FILE_INO, 2, true, 2 * TERM_MS);
    assert_false(cache_is_fresh(fixture->cache, file(fixture)));

    cache_released(fixture->cache, &(uint64_t){DIR_INO}, 1);
    reply_file(fixture, FILE_INO, 2, true, 2 * TERM_MS);
    assert_true(cache_is_fresh(fixture->cache, file(fixture)));
}

static void a_reconnect_forgets_everything_but_claims_recent_watches(void **state)
{
    Fixture *fixture = *state;
    Ash__Hello recent = ASH__HELLO__INIT;
    Ash__Hello late = ASH__HELLO__INIT;

    reply_file(fixture, FILE_INO, 1, true, 1000);
    cache_reconnect(fixture->cache, 1000, fixture->arena, &recent);
    assert_int_equal(recent.n_watches, 1);
    assert_false(cache_is_fresh(fixture->cache, file(fixture)));
    assert_false(knows_name(fixture));

    cache_reconnect(fixture->cache, 1001, fixture->arena, &late);
    assert_int_equal(late.n_watches, 0);
}

static void a_replayed_change_leaves_nothing_fresh(void **state)
{
    Fixture *fixture = *state;
    Ash__Reply replay = ASH__REPLY__INIT;

    reply_file(fixture, FILE_INO, 1, true, 1000);
    replay.replayed = true;
    cache_apply(fixture->cache, &replay, 1000);
    assert_false(cache_is_fresh(fixture->cache, file(fixture)));
    assert_false(knows_name(fixture));

    reply_file(fixture, FILE_INO, 2, true, 1000);
    assert_true(cache_is_fresh(fixture->cache, file(fixture)) && knows_name(fixture));
}

static void memory_is_bounded_and_pinned_inodes_stay(void **state)
{
    Fixture *fixture = *state;
    Inode *pinned = cache_pin(fixture->cache, FILE_INO);

    for (uint64_t ino = 100; ino < 100 + CACHE_MAX_BYTES / sizeof(Inode); ino++) {
        cache_unpin(fixture->cache, cache_pin(fixture->cache, ino));
    }
    assert_null(cache_peek(fixture->cache, 100));
    assert_ptr_equal(file(fixture), pinned);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_inode_is_fresh_until_it_is_recalled),
        TEST(a_held_reply_is_usable_once_and_never_undoes_a_newer_one),
        TEST(only_a_new_version_drops_extents_and_pages),
        TEST(a_watch_is_kept_while_the_kernel_may_rely_on_it),
        TEST(a_grant_that_crosses_a_release_is_not_believed),
        TEST(a_reconnect_forgets_everything_but_claims_recent_watches),
        TEST(a_replayed_change_leaves_nothing_fresh),
        TEST(memory_is_bounded_and_pinned_inodes_stay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
