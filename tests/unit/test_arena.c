#include "proto/arena.h"
#include "proto/cluster.pb-c.h"
#include "proto/frame.h"
#include "tests/unit/fixture.h"

#define ENTRIES 5000

static void a_long_message_is_built_and_unpacked_in_an_arena(void **state G_GNUC_UNUSED)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Copy *copy = arena_message(arena, &ash__copy__descriptor);

    for (uint32_t i = 0; i < ENTRIES; i++) {
        Ash__Node *node = arena_message(arena, &ash__node__descriptor);

        node->id = i;
        node->name = arena_printf(arena, "%u", i);
        arena_append(arena, copy, nodes, node);
    }
    g_autoptr(GBytes) packed = frame_pack(&copy->base);
    Frame frame = {.message = g_bytes_get_data(packed, NULL),
                   .message_bytes = g_bytes_get_size(packed)};

    arena_reset(arena);
    copy = frame_unpack(&frame, &ash__copy__descriptor, arena_allocator(arena));
    assert_int_equal(copy->n_nodes, ENTRIES);
    for (uint32_t i = 0; i < ENTRIES; i++) {
        assert_int_equal(copy->nodes[i]->id, i);
        assert_int_equal(g_ascii_strtoull(copy->nodes[i]->name, NULL, 10), i);
    }
    frame.message_bytes--;
    assert_null(frame_unpack(&frame, &ash__copy__descriptor, arena_allocator(arena)));
}

static void memory_is_aligned_and_zeroed_also_after_a_reset(void **state G_GNUC_UNUSED)
{
    g_autoptr(Arena) arena = arena_new();

    for (size_t size = 1; size < 200000; size = size * 3 + 1) {
        for (int round = 0; round < 2; round++) {
            arena_string(arena, "odd");
            uint8_t *bytes = arena_alloc(arena, size);

            assert_int_equal((uintptr_t)bytes % _Alignof(max_align_t), 0);
            assert_null(memchr(bytes, 0xff, size));
            memset(bytes, 0xff, size);
            arena_reset(arena);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_message_is_built_and_unpacked_in_an_arena),
        cmocka_unit_test(memory_is_aligned_and_zeroed_also_after_a_reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
