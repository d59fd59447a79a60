/* Sessions, requests that apply once, and locks. */
#include "namenode/state/locks.h"
#include "namenode/state/session.h"
#include "tests/unit/state_fixture.h"

#define FILE_MODE (S_IFREG | 0644)
#define OTHER_CLIENT (FIRST_CLIENT + 1)
#define CONFLICT (-1)
#define LOCK(TYPE, ...) MESSAGE(Lock, lock, .type = ASH__LOCK__TYPE__##TYPE, __VA_ARGS__)

static int take(uint64_t ino, Ash__Lock *lock)
{
    Ash__Request *request =
        MESSAGE(Request, request, .body_case = ASH__REQUEST__BODY_LOCK,
                .lock = MESSAGE(LockRequest, lock_request, .ino = ino, .lock = lock));
    int status = send_request(ASH__OP__OP_LOCK, request);

    return fixture.outcome->conflict ? CONFLICT : status;
}

/* The fcntl lock on this byte, as an owner without locks sees it; NULL if there is none. */
static Ash__Lock *lock_at(uint64_t ino, uint64_t byte)
{
    Ash__LockRequest *request =
        MESSAGE(LockRequest, lock_request, .ino = ino, .test = true,
                .lock = LOCK(EXCLUSIVE, .owner = 99, .first = byte, .last = byte));
    Ash__Reply *reply = new_reply();

    assert_int_equal(state_test_lock(fixture.state, &fixture.actor, fixture.client, request,
                                     fixture.arena, reply),
                     0);
    return reply->conflict;
}

static void assert_lock_spans(uint64_t ino, uint64_t first, uint64_t last)
{
    Ash__Lock *lock = lock_at(ino, first);

    assert_non_null(lock);
    assert_int_equal(lock->first, first);
    assert_int_equal(lock->last, last);
}

static void a_session_belongs_to_its_identity_until_closed(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t id = allocate_block();
    Block block;

    assert_int_equal(write_extent(file, 0, 1, id, 0), 0);
    assert_int_equal(open_session(FIRST_CLIENT, "host"), 0);
    assert_int_equal(open_session(FIRST_CLIENT, "other"), EACCES);
    assert_int_equal(open_session(OTHER_CLIENT, (char *)repeated('n', 256).data), EINVAL);
    assert_int_equal(open_session(OTHER_CLIENT, "other"), 0);
    apply(OPERATION(CLOSE_SESSION, .close_session = FIRST_CLIENT));

    g_autoptr(GArray) sessions = state_sessions(fixture.state);
    g_autofree char *identity = state_session_identity(fixture.state, OTHER_CLIENT);
    assert_int_equal(sessions->len, 1);
    assert_string_equal(identity, "other");
    assert_int_equal(send_changes(NULL, 0), ASH__STATUS__STATUS_EXPIRED);
    assert_int_equal(store_count(fixture.state->outcomes), 0);
    assert_true(block_table_get(state_blocks(fixture.state), id, &block));
    assert_int_equal(block.state, BLOCK_SEALED);
}

static void a_retry_repeats_the_outcome_and_changes_nothing(void **unused G_GNUC_UNUSED)
{
    uint64_t old = make(ROOT, "file", FILE_MODE);
    uint64_t id = fixture.next_id;
    assert_int_equal(unlink_name(ROOT, "file"), 0);
    uint64_t block = allocate_block();
    uint64_t new = make(ROOT, "file", FILE_MODE);
    checkpoint();
    reopen();

    fixture.next_id = id;
    assert_true(state_was_applied(fixture.state, fixture.client, id));
    assert_int_equal(unlink_name(ROOT, "file"), 0);
    assert_true(fixture.outcome->replayed);
    assert_int_equal(fixture.outcome->names[0]->old_ino, old);
    assert_int_equal(fixture.outcome->n_inodes, 2);
    assert_int_equal(resolve(ROOT, "file"), new);
    assert_int_equal(allocate_block(), block);
}

static void answered_requests_are_forgotten_but_never_applied_again(void **unused G_GNUC_UNUSED)
{
    fixture.answered_below = UINT64_MAX;
    uint64_t id = fixture.next_id;
    assert_int_equal(send_changes(NULL, 0), 0);
    assert_int_equal(send_changes(NULL, 0), 0);
    assert_int_equal(store_count(fixture.state->outcomes), 1);
    fixture.next_id = id;
    assert_int_equal(send_changes(NULL, 0), EALREADY);
    assert_int_equal(send_changes(NULL, 0), 0);
    assert_true(fixture.outcome->replayed);
}

static void a_client_that_never_acknowledges_loses_its_oldest_outcomes(void **unused G_GNUC_UNUSED)
{
    const char *a = (char *)repeated('a', 255).data;
    const char *b = (char *)repeated('b', 255).data;
    Ash__Change *there =
        CHANGE(RENAME, .rename = MESSAGE(Rename, rename, .from_dir = ROOT, .from_name = text(a),
                                         .to_dir = ROOT, .to_name = text(b)));
    Ash__Change *back =
        CHANGE(RENAME, .rename = MESSAGE(Rename, rename, .from_dir = ROOT, .from_name = text(b),
                                         .to_dir = ROOT, .to_name = text(a)));
    Ash__Change *changes[STATE_CHANGES_MAX];
    const size_t outcome_bytes = (size_t)STATE_CHANGES_MAX * 2 * 255;

    make(ROOT, a, FILE_MODE);
    for (size_t i = 0; i < STATE_CHANGES_MAX; i++) {
        changes[i] = i % 2 ? back : there;
    }
    uint64_t id = fixture.next_id;
    for (size_t i = 0; i < SESSION_RETAINED_MAX_BYTES / outcome_bytes + 2; i++) {
        assert_int_equal(send_changes(changes, STATE_CHANGES_MAX), 0);
        assert_int_equal(fixture.outcome->n_results, STATE_CHANGES_MAX);
    }
    fixture.next_id = id;
    assert_int_equal(send_changes(changes, 1), EALREADY);
}

static void the_first_failure_stops_a_batch(void **unused G_GNUC_UNUSED)
{
    Ash__Change *remove_a =
        CHANGE(UNLINK, .unlink = MESSAGE(Unlink, unlink, .dir = ROOT, .name = text("a")));
    Ash__Change *remove_b =
        CHANGE(UNLINK, .unlink = MESSAGE(Unlink, unlink, .dir = ROOT, .name = text("b")));

    make(ROOT, "a", FILE_MODE);
    uint64_t b = make(ROOT, "b", FILE_MODE);
    assert_int_equal(send_changes((Ash__Change *[]){remove_a, remove_a, remove_b}, 3), 0);
    assert_int_equal(fixture.outcome->n_results, 2);
    assert_int_equal(fixture.outcome->results[1]->status, ENOENT);
    assert_int_equal(resolve(ROOT, "a"), 0);
    assert_int_equal(resolve(ROOT, "b"), b);
}

static void malformed_operations_are_refused(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(apply(MESSAGE(Operation, operation)), EOPNOTSUPP);
    assert_int_equal(apply(OPERATION(REQUEST, .request = MESSAGE(ClientRequest, client_request))),
                     EINVAL);
    assert_int_equal(send_request(ASH__OP__OP_CHANGE, MESSAGE(Request, request)), EINVAL);
    assert_int_equal(send_request(ASH__OP__OP_STAT, MESSAGE(Request, request)), EINVAL);
    assert_int_equal(send_request((Ash__Op)-1, MESSAGE(Request, request)), EINVAL);
    assert_int_equal(send_changes(NULL, STATE_CHANGES_MAX + 1), E2BIG);
    assert_int_equal(change(MESSAGE(Change, change)), EOPNOTSUPP);
    assert_int_equal(
        change(CHANGE(SET_XATTR, .set_xattr = MESSAGE(SetXattr, set_xattr, .ino = ROOT))), EINVAL);
    assert_int_equal(take(ROOT, NULL), EINVAL);
    assert_int_equal(take(ROOT, MESSAGE(Lock, lock, .type = 3)), EINVAL);
    assert_int_equal(take(ROOT, LOCK(SHARED, .first = 2, .last = 1)), EINVAL);
    assert_int_equal(take(999, LOCK(SHARED)), ESTALE);
}

static void a_new_leader_keeps_the_key_and_the_root(void **unused G_GNUC_UNUSED)
{
    apply(OPERATION(TOKEN_CLOCK_MS, .token_clock_ms = 77));
    apply(OPERATION(LEADERSHIP, .leadership = MESSAGE(Leadership, leadership, .epoch = 4,
                                                      .token_key = text("new"), .root_uid = 5)));
    assert_memory_equal(state_token_key(fixture.state).data, "key", 3);
    assert_int_equal(state_token_clock_ms(fixture.state), 77);
    assert_int_equal(attr_of(ROOT)->uid, 0);
    assert_int_equal(allocate_block() >> 32, 4);
}

static void ranges_split_and_merge(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);

    assert_int_equal(take(file, LOCK(EXCLUSIVE, .first = 0, .last = UINT64_MAX)), 0);
    assert_int_equal(take(file, LOCK(SHARED, .first = 10, .last = 19)), 0);
    assert_int_equal(take(file, LOCK(UNLOCK, .first = 15, .last = 29)), 0);
    assert_lock_spans(file, 0, 9);
    assert_lock_spans(file, 10, 14);
    assert_null(lock_at(file, 15));
    assert_lock_spans(file, 30, UINT64_MAX);
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .first = 10, .last = 29)), 0);
    assert_lock_spans(file, 0, UINT64_MAX);
    assert_int_equal(take(file, LOCK(UNLOCK, .first = 0, .last = UINT64_MAX)), 0);
    assert_int_equal(store_count(fixture.state->locks) + store_count(fixture.state->lockers), 0);
}

static void locks_conflict_by_holder_type_and_kind(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);

    assert_int_equal(take(file, LOCK(SHARED, .last = 9, .pid = 42)), 0);
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .flock = true)), 0);
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .owner = 1, .first = 9, .last = 10)), CONFLICT);
    assert_int_equal(fixture.outcome->conflict->pid, 42);

    fixture.client = OTHER_CLIENT;
    assert_int_equal(open_session(OTHER_CLIENT, "host"), 0);
    assert_int_equal(take(file, LOCK(SHARED, .last = 9)), 0);
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .first = 10, .last = 10)), 0);
    assert_int_equal(take(file, LOCK(SHARED, .flock = true, .first = 50, .last = 50)), CONFLICT);
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .last = 9)), CONFLICT);
    assert_int_equal(fixture.outcome->conflict->pid, 0);

    /* The request that met a conflict is tried again under its id. */
    apply(OPERATION(CLOSE_SESSION, .close_session = FIRST_CLIENT));
    fixture.next_id--;
    assert_int_equal(take(file, LOCK(EXCLUSIVE, .last = 9)), 0);
    assert_lock_spans(file, 0, 10);
    assert_int_equal(take(file, LOCK(SHARED, .flock = true)), 0);
}

static void locks_are_bounded_and_go_with_their_inode(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);

    for (uint64_t owner = 0; owner < LOCKS_PER_INODE_MAX; owner++) {
        assert_int_equal(take(file, LOCK(SHARED, .owner = owner)), 0);
    }
    assert_int_equal(take(file, LOCK(SHARED, .flock = true)), ENOLCK);
    assert_int_equal(unlink_name(ROOT, "file"), 0);
    purge(file);
    assert_int_equal(take(file, LOCK(UNLOCK)), 0);
    assert_int_equal(store_count(fixture.state->locks) + store_count(fixture.state->lockers), 0);
}

static void a_user_locks_only_what_it_could_open(void **unused G_GNUC_UNUSED)
{
    uint64_t readable = make(ROOT, "readable", FILE_MODE);
    uint64_t secret = make(ROOT, "secret", S_IFREG | 0600);

    become_user(1000);
    assert_int_equal(take(secret, LOCK(SHARED, .flock = true)), EACCES);
    assert_int_equal(take(readable, LOCK(EXCLUSIVE)), EACCES);
    assert_int_equal(take(readable, LOCK(SHARED)), 0);
    assert_int_equal(take(readable, LOCK(EXCLUSIVE, .flock = true)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(a_session_belongs_to_its_identity_until_closed),
        STATE_TEST(a_retry_repeats_the_outcome_and_changes_nothing),
        STATE_TEST(answered_requests_are_forgotten_but_never_applied_again),
        STATE_TEST(a_client_that_never_acknowledges_loses_its_oldest_outcomes),
        STATE_TEST(the_first_failure_stops_a_batch),
        STATE_TEST(malformed_operations_are_refused),
        STATE_TEST(a_new_leader_keeps_the_key_and_the_root),
        STATE_TEST(ranges_split_and_merge),
        STATE_TEST(locks_conflict_by_holder_type_and_kind),
        STATE_TEST(locks_are_bounded_and_go_with_their_inode),
        STATE_TEST(a_user_locks_only_what_it_could_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
