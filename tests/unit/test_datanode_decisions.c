#include "common/units.h"
#include "datanode/chain.h"
#include "datanode/warden.h"
#include "tests/unit/fixture.h"

#include <errno.h>

static void clients_stop_short_of_the_reserve_and_copies_of_the_capacity(void **state G_GNUC_UNUSED)
{
    const SpacePolicy policy = {.capacity_bytes = 64 * MIB, .block_size_bytes = MIB};
    Space space = {.disk_bytes = 100 * GIB, .disk_free_bytes = 50 * GIB};

    uint64_t room = space_room(&space, &policy, SPACE_CLIENT);
    assert_in_range(space_footprint(room), 62 * MIB - CHUNK_BYTES, 62 * MIB);

    space.used_bytes = 62 * MIB;
    assert_int_equal(space_room(&space, &policy, SPACE_CLIENT), 0);
    assert_int_equal(space_room(&space, &policy, SPACE_COPY), 2 * MIB - CHUNK_BYTES);

    space.used_bytes = 65 * MIB;
    assert_int_equal(space_room(&space, &policy, SPACE_COPY), 0);
}

static void disk_that_others_fill_has_no_room(void **state G_GNUC_UNUSED)
{
    const SpacePolicy policy = {.block_size_bytes = 128 * MIB};
    const Space space = {.disk_bytes = 100 * GIB, .disk_free_bytes = 256 * MIB};

    assert_int_equal(space_capacity(&space, &policy), 100 * GIB - 256 * MIB);
    assert_int_equal(space_room(&space, &policy, SPACE_COPY), 0);
}

static void folders_are_chosen_by_their_room(void **state G_GNUC_UNUSED)
{
    const uint64_t rooms[] = {0, 100, 5, 300};

    assert_int_equal(space_choose(rooms, 4, 10, 0), 1);
    assert_int_equal(space_choose(rooms, 4, 10, 0.24), 1);
    assert_int_equal(space_choose(rooms, 4, 10, 0.25), 3);
    assert_int_equal(space_choose(rooms, 4, 1000, 0), 3);
    assert_int_equal(space_choose(rooms, 1, 10, 0), -1);
}

static void each_writer_leaves_room_for_later_ones(void **state G_GNUC_UNUSED)
{
    const SpaceWish stream = {.limit_bytes = 128 * MIB};
    const SpaceWish pack = {.limit_bytes = 128 * MIB, .pack = true};
    const SpaceWish waiting = {.limit_bytes = 128 * MIB, .least_bytes = 40 * MIB, .pack = true};
    uint64_t room_bytes = 4 * GIB;

    assert_int_equal(space_share(GIB, 1, &stream), 128 * MIB);
    assert_int_equal(space_share(64 * MIB, 0, &pack), 4 * MIB);
    assert_int_equal(space_share(64 * MIB, 0, &waiting), 40 * MIB);
    assert_int_equal(space_share(CHUNK_BYTES, 0, &waiting), CHUNK_BYTES);
    for (size_t others = 0; others < 500; others++) {
        uint64_t share_bytes = space_share(room_bytes, others, &stream);

        assert_in_range(share_bytes, MIB, room_bytes);
        room_bytes -= share_bytes;
    }
}

static void patience_shrinks_down_the_chain(void **state G_GNUC_UNUSED)
{
    assert_int_equal(chain_patience_ms(3000, 2), 2000);
    assert_int_equal(chain_patience_ms(2000, 1), 1000);
    assert_int_equal(chain_patience_ms(1, 1), 1); /* 0 would mean io_timeout to the next. */
}

static void scrub_pauses_add_up_to_a_round(void **state G_GNUC_UNUSED)
{
    assert_int_equal(1000 * scrub_pause_ms(GIB, 1000 * space_footprint(GIB)), SCRUB_ROUND_MS);
    assert_int_equal(scrub_pause_ms(0, 0), SCRUB_ROUND_MS);
}

static void tokens_expire_by_the_namenode_s_clock(void **state G_GNUC_UNUSED)
{
    uint8_t secret[TOKEN_SECRET_BYTES] = {7};
    uint8_t bytes[TOKEN_BYTES];
    const ProtobufCBinaryData token = {sizeof bytes, bytes};
    const TokenGrant grant = {TOKEN_READ, 9, 0, CHUNK_BYTES};
    g_autoptr(TokenKey) key = token_key_new(secret);
    Ash__Welcome welcome = ASH__WELCOME__INIT;
    Settings settings;

    settings_init(&settings);
    Gate *gate = gate_new(&settings);
    token_sign(key, &grant, 500, 1000, bytes);
    assert_int_equal(gate_check(gate, token, &grant, 0, NULL), -EAGAIN);
    assert_int_equal(gate_welcome(gate, &welcome, 0), -EPROTO);

    welcome.now_ms = 500;
    welcome.token_key = (ProtobufCBinaryData){sizeof secret, secret};
    assert_int_equal(gate_welcome(gate, &welcome, 90000), 0);
    assert_int_equal(gate_check(gate, token, &grant, 90999, NULL), 0);
    assert_int_equal(gate_check(gate, token, &grant, 91001, NULL), -EKEYEXPIRED);
    gate_free(gate);
}

static void later_news_withdraws_what_it_makes_false(void **state G_GNUC_UNUSED)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Heartbeat told = ASH__HEARTBEAT__INIT;
    News *news = news_new();

    news_verified(news, 1, 0);
    news_lost(news, 1);
    news_copied(news, 1, CHUNK_BYTES);
    news_written(news, 2, CHUNK_BYTES);
    news_withdraw(news, 2);
    news_take(news, arena, &told);
    assert_int_equal(told.n_lost + told.n_verified + told.n_written, 0);
    assert_int_equal(told.n_copied, 1);
    assert_int_equal(told.copied[0]->status, 0);

    ash__heartbeat__init(&told);
    news_copied(news, 1, CHUNK_BYTES);
    news_lost(news, 1);
    news_take(news, arena, &told);
    assert_int_equal(told.n_lost, 1);
    assert_int_equal(told.copied[0]->status, EIO);
    news_free(news);
}

static void much_news_takes_several_heartbeats(void **state G_GNUC_UNUSED)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Heartbeat told = ASH__HEARTBEAT__INIT;
    News *news = news_new();
    GPollFD waiting = {.fd = news_fd(news), .events = G_IO_IN};

    for (uint64_t block = 0; block <= NEWS_MAX_BLOCKS; block++) {
        news_lost(news, block);
    }
    news_take(news, arena, &told);
    assert_int_equal(told.n_lost, NEWS_MAX_BLOCKS);
    assert_int_equal(g_poll(&waiting, 1, 0), 1);
    news_take(news, arena, &told);
    assert_int_equal(told.n_lost, NEWS_MAX_BLOCKS + 1);
    assert_int_equal(g_poll(&waiting, 1, 0), 0);
    news_free(news);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_stop_short_of_the_reserve_and_copies_of_the_capacity),
        cmocka_unit_test(disk_that_others_fill_has_no_room),
        cmocka_unit_test(folders_are_chosen_by_their_room),
        cmocka_unit_test(each_writer_leaves_room_for_later_ones),
        cmocka_unit_test(patience_shrinks_down_the_chain),
        cmocka_unit_test(scrub_pauses_add_up_to_a_round),
        cmocka_unit_test(tokens_expire_by_the_namenode_s_clock),
        cmocka_unit_test(later_news_withdraws_what_it_makes_false),
        cmocka_unit_test(much_news_takes_several_heartbeats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
