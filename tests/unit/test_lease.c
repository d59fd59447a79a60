/* The lease table on a clock of the test's own. Its hooks write to a transcript, in which clients
 * are letters: "B:5" recalls inode 5 from B, "B:1/x" a name, and "B:!5" an exclusive lease. */
#include "namenode/recall.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    A = 'A',
    B,
    C
};
enum {
    ROOT = 1,
    FOLDER = 2,
    OTHER_FOLDER = 3,
    DOC = 5,
    NOTE = 6
};
enum {
    TERM_MS = 5000,
    HANDOVER_MS = 60000,
    MAX_LEASES = 4,
    MAX_PARKED = 3
};

typedef struct {
    uint64_t client;
    enum lease_intent intent;
    uint64_t ino;
} Request;

static LeaseTable *table;
static uint64_t now_ms;
static GString *transcript;
static uint64_t last_recall[C + 1];
static Ash__Reply plain_reply;

static void on_recall(void *data G_GNUC_UNUSED, uint64_t client, uint64_t id,
                      const Ash__Recall *recall)
{
    last_recall[client] = id;
    for (size_t i = 0; i < recall->n_inodes; i++) {
        g_string_append_printf(transcript, "%c:%d ", (int)client, (int)recall->inodes[i]);
    }
    for (size_t i = 0; i < recall->n_names; i++) {
        const Ash__Name *name = recall->names[i];
        g_string_append_printf(transcript, "%c:%d/%.*s ", (int)client, (int)name->dir,
                               (int)name->name.len, name->name.data);
    }
    if (recall->exclusive) {
        g_string_append_printf(transcript, "%c:!%d ", (int)client, (int)recall->exclusive);
    }
}

static void on_release(void *data G_GNUC_UNUSED, void *request)
{
    g_string_append_printf(transcript, "reply(%s) ", (const char *)request);
}

/* Does with a request what the server does. */
static void submit(Request *request)
{
    if (!lease_admit(table, request->client, request->intent, &request->ino, 1, now_ms)) {
        assert_true(lease_park(table, request));
        return;
    }
    if (request->intent == INTENT_ACQUIRE) {
        assert_true(lease_grant(table, request->client, request->ino, GRANT_FILE));
    }
    g_string_append_printf(transcript, "go(%c) ", (int)request->client);
}

static void on_retry(void *data G_GNUC_UNUSED, void *request)
{
    submit(request);
}

static void on_lapsed(void *data G_GNUC_UNUSED, uint64_t client)
{
    g_string_append_printf(transcript, "lapsed(%c) ", (int)client);
}

#define assert_events(expected)                                                                    \
    do {                                                                                           \
        lease_retry_parked(table);                                                                 \
        assert_string_equal(g_strchomp(transcript->str), expected);                                \
        g_string_truncate(transcript, 0);                                                          \
    } while (0)

static bool hello(uint64_t client, uint64_t watch)
{
    Ash__Hello message = {.client = client, .watches = &watch, .n_watches = watch != 0};

    return lease_hello(table, &message, now_ms);
}

static void answer(uint64_t client)
{
    recall_answered(table, client, last_recall[client]);
}

static uint64_t cover(uint64_t client, uint64_t ino, uint64_t parent, enum lease_cover how)
{
    Ash__Attr attr = {.ino = ino, .parent = parent};

    lease_cover(table, client, &attr, how);
    return attr.lease;
}

/* Returns whether the reply is held. */
static bool send_and_hold(Notice *notice, const char *label, Ash__Reply *reply)
{
    bool held = notice_send(notice);

    if (held) {
        notice_hold(notice, (void *)label, reply);
    }
    return held;
}

static bool change(uint64_t changer, uint64_t ino, uint64_t parent, const char *label)
{
    Notice *notice = notice_new(table, changer, false, now_ms);

    notice_add_inode(notice, ino, parent, parent);
    return send_and_hold(notice, label, &plain_reply);
}

static void release_exclusive(uint64_t client, uint64_t ino)
{
    lease_release(table, client, &(Ash__Release){.exclusive = &ino, .n_exclusive = 1});
}

static int set_up(void **state G_GNUC_UNUSED)
{
    LeaseLimits limits = {TERM_MS, HANDOVER_MS, MAX_LEASES, MAX_PARKED};
    LeaseHooks hooks = {on_recall, on_release, on_retry, on_lapsed, NULL};

    now_ms = 1000;
    transcript = g_string_new(NULL);
    table = lease_table_new(&limits, &hooks, 1, now_ms);
    return hello(A, 0) && hello(B, 0) && hello(C, 0) ? 0 : -1;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    lease_table_free(table);
    g_string_free(transcript, true);
    return 0;
}

static void parent_covers_a_child_with_one_link(void **state G_GNUC_UNUSED)
{
    assert_int_equal(cover(A, DOC, FOLDER, COVER_IF_WATCHED), 0);
    assert_true(lease_watch(table, A, FOLDER));
    assert_int_equal(cover(A, DOC, FOLDER, COVER_OR_WATCH), FOLDER);
    assert_false(lease_is_watching(table, A, DOC));
    assert_int_equal(cover(A, NOTE, 0, COVER_OR_WATCH), NOTE);
    assert_int_equal(cover(A, DOC, FOLDER, COVER_BY_ITSELF), DOC);
}

static void nothing_is_leased_beyond_the_cap(void **state G_GNUC_UNUSED)
{
    for (uint64_t ino = 100; ino < 100 + MAX_LEASES; ino++) {
        assert_true(lease_watch(table, A, ino));
        assert_true(lease_grant(table, B, ino, GRANT_FILE));
    }
    assert_int_equal(cover(A, DOC, FOLDER, COVER_OR_WATCH), 0);
    assert_int_equal(cover(A, DOC, 100, COVER_OR_WATCH), 100);
    assert_false(lease_grant(table, B, DOC, GRANT_FILE));
    assert_true(lease_grant(table, A, FOLDER, GRANT_DIRECTORY));
    assert_true(lease_is_watching(table, A, FOLDER));
}

static void reply_waits_for_every_watcher_but_the_changer(void **state G_GNUC_UNUSED)
{
    lease_watch(table, A, DOC);
    lease_watch(table, B, DOC);
    lease_watch(table, B, FOLDER);
    lease_watch(table, C, FOLDER);
    assert_true(change(A, DOC, FOLDER, "write"));
    assert_events("C:5 B:5");
    answer(B);
    assert_events("");
    answer(C);
    assert_events("reply(write)");
    assert_true(lease_is_watching(table, B, DOC));
}

static void rename_recalls_from_both_parents(void **state G_GNUC_UNUSED)
{
    Notice *notice = notice_new(table, A, false, now_ms);

    lease_watch(table, B, FOLDER);
    lease_watch(table, C, OTHER_FOLDER);
    notice_add_inode(notice, DOC, FOLDER, OTHER_FOLDER);
    notice_add_name(notice, FOLDER, (ProtobufCBinaryData){3, (uint8_t *)"old"}, DOC);
    notice_add_name(notice, OTHER_FOLDER, (ProtobufCBinaryData){3, (uint8_t *)"new"}, 0);
    assert_true(send_and_hold(notice, "rename", &plain_reply));
    assert_events("C:5 C:3/new B:5 B:2/old");
}

static void released_watch_gets_no_recall(void **state G_GNUC_UNUSED)
{
    uint64_t inodes[] = {FOLDER, NOTE};

    lease_watch(table, B, FOLDER);
    lease_release(table, B, &(Ash__Release){.watches = inodes, .n_watches = 2});
    assert_false(change(A, DOC, FOLDER, "write"));
    assert_events("");
}

static void inode_is_recalled_once_until_leased_again(void **state G_GNUC_UNUSED)
{
    lease_watch(table, A, ROOT);
    lease_watch(table, B, ROOT);
    assert_true(change(A, FOLDER, ROOT, "first"));
    assert_true(change(A, FOLDER, ROOT, "second"));
    assert_events("B:2");
    answer(B);
    assert_events("reply(first) reply(second)");

    cover(A, FOLDER, ROOT, COVER_IF_WATCHED);
    assert_false(change(A, FOLDER, ROOT, "third"));
    cover(B, FOLDER, ROOT, COVER_OR_WATCH);
    assert_true(change(A, FOLDER, ROOT, "fourth"));
    assert_events("B:2");
}

static void new_changer_recalls_from_the_last_one_only(void **state G_GNUC_UNUSED)
{
    lease_watch(table, A, ROOT);
    lease_watch(table, C, ROOT);
    change(A, FOLDER, ROOT, "first");
    assert_true(change(B, FOLDER, ROOT, "second"));
    assert_events("C:2 A:2");
    answer(A);
    assert_events("");
    answer(C);
    assert_events("reply(first) reply(second)");
}

static void reclaimed_watch_may_cover_anything(void **state G_GNUC_UNUSED)
{
    assert_false(change(A, DOC, FOLDER, "first"));
    hello(B, FOLDER);
    assert_true(change(A, DOC, FOLDER, "second"));
    assert_events("B:5");
}

static void replay_does_not_vouch_for_a_moved_inode(void **state G_GNUC_UNUSED)
{
    lease_watch(table, B, OTHER_FOLDER);
    Notice *notice = notice_new(table, A, true, now_ms);
    notice_add_inode(notice, DOC, FOLDER, FOLDER);
    assert_false(notice_send(notice));
    assert_true(change(A, DOC, OTHER_FOLDER, "write"));
    assert_events("B:5");
}

static void silent_watcher_lapses_after_one_term(void **state G_GNUC_UNUSED)
{
    lease_watch(table, B, DOC);
    change(A, DOC, FOLDER, "write");
    now_ms += TERM_MS - 1;
    assert_true(lease_renew(table, A, now_ms) && lease_renew(table, C, now_ms));
    lease_tick(table, now_ms);
    assert_events("B:5");
    assert_false(lease_renew(table, B, ++now_ms));
    lease_tick(table, now_ms);
    assert_events("lapsed(B) reply(write)");
    assert_false(lease_watch(table, B, DOC));
}

static void client_that_ignores_a_recall_keeps_only_its_last_term(void **state G_GNUC_UNUSED)
{
    lease_drop_client(table, A);
    lease_drop_client(table, C);
    lease_watch(table, B, DOC);
    change(0, DOC, FOLDER, "swap");
    now_ms += TERM_MS - 1;
    assert_true(lease_renew(table, B, now_ms));
    assert_false(lease_renew(table, B, ++now_ms));
    assert_false(hello(B, DOC));
    lease_tick(table, now_ms + TERM_MS - 2);
    assert_events("B:5");
    lease_tick(table, now_ms + TERM_MS - 1);
    assert_events("lapsed(B) reply(swap)");
    assert_true(hello(B, 0));
}

static void writer_has_longer_to_answer(void **state G_GNUC_UNUSED)
{
    Request acquire = {B, INTENT_ACQUIRE, DOC};
    uint64_t due_ms = now_ms + HANDOVER_MS;

    lease_grant(table, A, DOC, GRANT_FILE);
    submit(&acquire);
    for (; now_ms < due_ms; now_ms += 1000) {
        assert_true(lease_renew(table, A, now_ms));
    }
    assert_false(lease_renew(table, A, now_ms));
}

static void hello_replaces_leases_and_recalls_are_resent(void **state G_GNUC_UNUSED)
{
    lease_watch(table, B, DOC);
    lease_grant(table, B, NOTE, GRANT_FILE);
    change(A, DOC, FOLDER, "write");
    assert_true(hello(B, FOLDER));
    lease_resend(table, B);
    assert_events("B:5 B:5");
    assert_false(lease_is_watching(table, B, DOC));
    assert_true(lease_is_watching(table, B, FOLDER));
    assert_false(lease_is_exclusive(table, B, NOTE));
    answer(B);
    assert_events("reply(write)");
}

static void goodbye_frees_all_who_wait(void **state G_GNUC_UNUSED)
{
    Request lookup = {C, INTENT_READ_NAMES, FOLDER};

    lease_grant(table, B, FOLDER, GRANT_DIRECTORY);
    change(A, DOC, FOLDER, "write");
    submit(&lookup);
    assert_events("B:5 B:!2");
    lease_drop_client(table, B);
    assert_events("reply(write) go(C)");
}

static void writers_take_turns_in_order_of_arrival(void **state G_GNUC_UNUSED)
{
    Request b = {B, INTENT_ACQUIRE, DOC};
    Request c = {C, INTENT_ACQUIRE, DOC};
    Request commit = {A, INTENT_CHANGE, DOC};
    Request again = {A, INTENT_ACQUIRE, DOC};

    lease_grant(table, A, DOC, GRANT_FILE);
    submit(&b);
    submit(&c);
    submit(&commit);
    submit(&again);
    assert_events("A:!5 go(A)");
    assert_false(lease_park(table, &b));
    answer(A);
    assert_events("go(B) B:!5");
    answer(B);
    assert_events("go(C) C:!5");
    answer(C);
    assert_events("go(A)");
}

static void late_answer_does_not_end_a_newer_grant(void **state G_GNUC_UNUSED)
{
    Request chmod = {B, INTENT_CHANGE, DOC};

    lease_grant(table, A, DOC, GRANT_FILE);
    submit(&chmod);
    release_exclusive(A, DOC);
    assert_events("A:!5 go(B)");
    assert_true(lease_grant(table, A, DOC, GRANT_FILE));
    answer(A);
    release_exclusive(B, DOC);
    assert_true(lease_is_exclusive(table, A, DOC));
}

static void acquire_waits_for_the_log_and_is_next(void **state G_GNUC_UNUSED)
{
    const uint64_t ino = DOC;
    Request acquire = {B, INTENT_ACQUIRE, DOC};
    Request chmod = {A, INTENT_CHANGE, DOC};

    lease_change_begin(table, A, &ino, 1);
    assert_true(lease_is_changing(table, B, DOC));
    assert_false(lease_is_changing(table, A, DOC));
    assert_false(lease_grant(table, B, DOC, GRANT_FILE));
    submit(&acquire);
    submit(&chmod);
    assert_events("");
    lease_change_end(table, &ino, 1);
    assert_events("go(B) B:!5");
}

static void directory_goes_only_to_a_client_alone_in_it(void **state G_GNUC_UNUSED)
{
    lease_watch(table, B, FOLDER);
    assert_false(lease_grant(table, A, FOLDER, GRANT_DIRECTORY));
    assert_true(lease_grant(table, A, FOLDER, GRANT_RECLAIMED_DIRECTORY));
    assert_false(lease_grant(table, B, FOLDER, GRANT_RECLAIMED_DIRECTORY));
    release_exclusive(A, FOLDER);
    assert_true(lease_is_watching(table, A, FOLDER));
}

static void grant_in_a_held_reply_is_recalled_after_it(void **state G_GNUC_UNUSED)
{
    uint64_t granted[] = {NOTE, DOC};
    Ash__Reply reply = {.exclusive = granted, .n_exclusive = 2};
    Request acquire = {C, INTENT_ACQUIRE, DOC};

    lease_watch(table, B, FOLDER);
    lease_grant(table, A, NOTE, GRANT_FILE);
    lease_grant(table, A, DOC, GRANT_FILE);
    Notice *notice = notice_new(table, A, false, now_ms);
    notice_add_inode(notice, FOLDER, ROOT, ROOT);
    assert_true(send_and_hold(notice, "create", &reply));
    submit(&acquire);
    release_exclusive(A, NOTE);
    assert_events("B:2");
    answer(B);
    assert_events("reply(create) A:!5");
    assert_int_equal(reply.n_exclusive, 1);
    assert_int_equal(reply.exclusive[0], DOC);
}

static void grace_ends_with_the_last_hello_or_the_term(void **state G_GNUC_UNUSED)
{
    assert_false(lease_in_grace(table, now_ms));
    lease_expect(table, A);
    lease_expect(table, B);
    hello(A, 0);
    assert_true(lease_in_grace(table, now_ms + TERM_MS - 1));
    assert_false(lease_in_grace(table, now_ms + TERM_MS));
    hello(B, 0);
    assert_false(lease_in_grace(table, now_ms));
}

static void mover_is_recalled_until_it_has_its_reply(void **state G_GNUC_UNUSED)
{
    assert_true(hello(A, FOLDER));
    lease_note_move(table, A, 7, DOC, FOLDER);
    lease_note_move(table, A, 7, NOTE, ROOT);
    assert_false(change(B, NOTE, OTHER_FOLDER, "note"));

    lease_confirm_replies(table, A, 7);
    assert_true(change(B, DOC, OTHER_FOLDER, "doc"));
    answer(A);
    assert_events("A:5 reply(doc)");

    lease_confirm_replies(table, A, 8);
    assert_false(change(B, DOC, OTHER_FOLDER, "doc"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(parent_covers_a_child_with_one_link),
        TEST(nothing_is_leased_beyond_the_cap),
        TEST(reply_waits_for_every_watcher_but_the_changer),
        TEST(rename_recalls_from_both_parents),
        TEST(released_watch_gets_no_recall),
        TEST(inode_is_recalled_once_until_leased_again),
        TEST(new_changer_recalls_from_the_last_one_only),
        TEST(reclaimed_watch_may_cover_anything),
        TEST(replay_does_not_vouch_for_a_moved_inode),
        TEST(mover_is_recalled_until_it_has_its_reply),
        TEST(silent_watcher_lapses_after_one_term),
        TEST(client_that_ignores_a_recall_keeps_only_its_last_term),
        TEST(writer_has_longer_to_answer),
        TEST(hello_replaces_leases_and_recalls_are_resent),
        TEST(goodbye_frees_all_who_wait),
        TEST(writers_take_turns_in_order_of_arrival),
        TEST(late_answer_does_not_end_a_newer_grant),
        TEST(acquire_waits_for_the_log_and_is_next),
        TEST(directory_goes_only_to_a_client_alone_in_it),
        TEST(grant_in_a_held_reply_is_recalled_after_it),
        TEST(grace_ends_with_the_last_hello_or_the_term),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
