#include "tests/unit/block_rig.h"

static Ash__Allocation *place(Rig *rig, const BlockCaller *caller, Ash__Allocate request)
{
    Ash__Allocation *placement = NULL;
    assert_int_equal(rig_place(rig, caller, request, &placement), 0);
    return placement;
}

static int try_place(Rig *rig)
{
    Ash__Allocation *placement;
    return rig_place(rig, &rig_stranger, (Ash__Allocate){0}, &placement);
}

static void the_chain_is_home_then_two_of_another_rack(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaabbcc");
    const BlockCaller callers[] = {{"dn2", "127.0.0.1", true}, {"alice", "127.0.0.12", false}};

    for (size_t i = 0; i < 100; i++) {
        const Ash__Allocation *chain = place(rig, &callers[i % 2], (Ash__Allocate){0});
        assert_int_equal(chain->n_nodes, 3);
        assert_int_equal(chain->nodes[0], 2);
        assert_string_not_equal(rig->nodes[chain->nodes[1]].rack, "a");
        assert_string_equal(rig->nodes[chain->nodes[1]].rack, rig->nodes[chain->nodes[2]].rack);
        assert_int_not_equal(chain->nodes[1], chain->nodes[2]);
        assert_int_equal(chain->limit_bytes, MIB);
        assert_false(chain->degraded);
    }
}

/* Of a thousand blocks with one replica. */
static unsigned count_on_second_node(Rig *rig)
{
    unsigned second = 0;
    for (size_t i = 0; i < 1000; i++) {
        second += place(rig, &rig_stranger, (Ash__Allocate){.replication = 1})->nodes[0] == 2;
    }
    return second;
}

static void emptier_nodes_get_more(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aa");
    rig->nodes[2].capacity_bytes = 3 * GIB;
    rig_run(rig, 1000);
    assert_in_range(count_on_second_node(rig), 700, 800);
}

static void open_blocks_count_against_a_node(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "a");
    for (size_t i = 0; i < GIB / MIB * 2 / 3; i++) {
        rig_open_block(rig, 1);
    }
    rig_add_nodes(rig, "a");
    rig_fail_over(rig);
    assert_in_range(count_on_second_node(rig), 700, 800);
}

static void avoid_holds_while_enough_nodes_remain(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint32_t avoid[] = {1, 99, 2};

    const Ash__Allocation *chain =
        place(rig, &rig_stranger, (Ash__Allocate){.n_avoid = 2, .avoid = avoid});
    assert_true(chain->degraded);
    assert_int_equal(chain->n_nodes, 2);
    assert_int_equal(chain->nodes[0] + chain->nodes[1], 2 + 3);

    chain = place(rig, &rig_stranger, (Ash__Allocate){.n_avoid = 3, .avoid = avoid});
    assert_int_equal(chain->n_nodes, 3);
}

static void a_closed_connection_takes_a_node_out_at_once(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_kill(rig, &rig->nodes[1]);
    assert_int_equal(place(rig, &rig_stranger, (Ash__Allocate){0})->n_nodes, 2);
    rig_kill(rig, &rig->nodes[2]);
    assert_int_equal(try_place(rig), NO_NODES);
    assert_int_equal(place(rig, &rig_stranger, (Ash__Allocate){.replication = 1})->nodes[0], 3);

    Ash__Allocation *placement;
    assert_int_equal(rig_place(rig, &rig_stranger, (Ash__Allocate){.replication = 17}, &placement),
                     -EINVAL);
}

static void a_new_leader_waits_briefly_for_a_full_chain(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_kill(rig, &rig->nodes[3]);
    rig_fail_over(rig);
    assert_int_equal(try_place(rig), NO_NODES);
    rig_run(rig, 1000);
    assert_int_equal(try_place(rig), 0);
}

static void a_small_cluster_fills_to_the_brim_despite_idle_blocks(void **state)
{
    Rig *rig = *state;
    rig->settings.block_size_bytes = 128 * MIB;
    rig_add_nodes(rig, "aaa");
    for (uint32_t id = 1; id <= 3; id++) {
        rig->nodes[id].capacity_bytes = 4 * MIB;
        rig->nodes[id].reserve_bytes = MIB;
    }
    rig_fail_over(rig);
    for (size_t i = 0; i < 10; i++) {
        rig_open_block(rig, 0);
    }
    uint64_t ino;
    assert_int_equal(place(rig, &rig_stranger, (Ash__Allocate){0})->limit_bytes, 2 * MIB);
    rig_store(rig, 0, 2 * MIB, NULL);
    rig_run(rig, 1000);
    assert_int_equal(place(rig, &rig_stranger, (Ash__Allocate){0})->limit_bytes, MIB);
    rig_store(rig, 0, MIB, &ino);
    rig_run(rig, 1000);
    assert_int_equal(rig->purges_asked, 0);

    /* The first refusal sets compaction looking for dead space. */
    assert_int_equal(try_place(rig), NO_NODES);
    rig_settle(rig);
    assert_int_equal(try_place(rig), -ENOSPC);
    rig->has_trash = true;
    assert_int_equal(try_place(rig), NO_NODES);
    rig->has_trash = false;

    rig_delete(rig, ino);
    assert_int_equal(try_place(rig), NO_NODES);
    rig_settle(rig);
    assert_int_equal(try_place(rig), 0);
}

static int check_token(Rig *rig, ProtobufCBinaryData token, TokenGrant wanted, uint64_t later_ms)
{
    return token_verify(rig->key, token.data, token.len, &wanted, rig->now_ms + later_ms);
}

static void a_user_is_given_only_its_own_bytes(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    uint64_t id = rig_open_block(rig, 0);
    const uint64_t sizes[] = {10, 5000, 10, 10, 300 * KIB, 10};
    Ash__Reply reply = ASH__REPLY__INIT;

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        uint64_t ino = rig_create(rig, 0);
        rig_write(rig, id, ino, 0, sizes[i]);
        if (i != 2 && i != 4) {
            rig_map(rig, ino, &reply);
        }
    }
    Ash__Reply trusted = reply;
    block_manager_locate(rig->manager, &rig_stranger, rig->arena, &trusted, rig->now_ms);
    assert_int_equal(trusted.n_locations, 2);
    assert_int_equal(trusted.locations[0]->length, 5 * CHUNK_BYTES);
    assert_int_equal(trusted.n_nodes, 3);

    block_manager_locate(rig->manager, &(BlockCaller){"alice", "127.0.0.1", false}, rig->arena,
                         &reply, rig->now_ms);
    assert_int_equal(reply.n_locations, 4);
    assert_int_equal(reply.maps[1]->extents[0]->location, 1);
    assert_int_equal(reply.maps[2]->extents[0]->location, 2);
    ProtobufCBinaryData token = reply.locations[1]->token;
    TokenGrant own = {TOKEN_READ, id, CHUNK_BYTES, 5000};
    assert_int_equal(check_token(rig, token, own, 599000), 0);
    assert_int_equal(check_token(rig, token, own, 601000), -EKEYEXPIRED);
    own.length++;
    assert_int_equal(check_token(rig, token, own, 0), -EACCES);
}

static void an_allocation_gets_a_write_token_and_its_nodes(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    Ash__Reply reply = ASH__REPLY__INIT;
    reply.allocation = place(rig, &rig_stranger, (Ash__Allocate){0});
    reply.allocation->block = 42;

    block_manager_locate(rig->manager, &rig_stranger, rig->arena, &reply, rig->now_ms);
    assert_int_equal(reply.n_nodes, 3);
    assert_int_equal(
        check_token(rig, reply.allocation->token, (TokenGrant){TOKEN_WRITE, 42, 0, MIB}, 0), 0);
}

static void replicas_come_nearest_first_and_stale_last(void **state)
{
    Rig *rig = *state;
    rig_add_nodes(rig, "aabba");
    uint64_t ino;
    rig_store(rig, 5, 10, &ino);
    rig->nodes[5].silent = true;
    rig_run(rig, rig->settings.stale_after_ms);

    Ash__Reply reply = ASH__REPLY__INIT;
    rig_map(rig, ino, &reply);
    block_manager_locate(rig->manager, &(BlockCaller){"dn2", "127.0.0.1", true}, rig->arena, &reply,
                         rig->now_ms);
    const Ash__Location *location = reply.locations[0];
    assert_int_equal(location->live, 4);
    assert_int_equal(location->nodes[0], 2);
    assert_int_equal(location->nodes[1], 1);
    assert_int_equal(location->nodes[4], 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_chain_is_home_then_two_of_another_rack),
        RIG_TEST(emptier_nodes_get_more),
        RIG_TEST(open_blocks_count_against_a_node),
        RIG_TEST(avoid_holds_while_enough_nodes_remain),
        RIG_TEST(a_closed_connection_takes_a_node_out_at_once),
        RIG_TEST(a_new_leader_waits_briefly_for_a_full_chain),
        RIG_TEST(a_small_cluster_fills_to_the_brim_despite_idle_blocks),
        RIG_TEST(a_user_is_given_only_its_own_bytes),
        RIG_TEST(an_allocation_gets_a_write_token_and_its_nodes),
        RIG_TEST(replicas_come_nearest_first_and_stale_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
