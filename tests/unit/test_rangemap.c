#include "client/rangemap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define SPAN 200

static int references;

static void *count_ref(void *object)
{
    references++;
    return object;
}

static void count_unref(void *object G_GNUC_UNUSED)
{
    references--;
}

static const RangeObjects counted = {count_ref, count_unref};

static void neighbours_join_only_if_they_continue(void **state G_GNUC_UNUSED)
{
    RangeMap map = {0};
    char object = 0;

    rangemap_set(&map, (Range){0, 10, &object, 100});
    rangemap_set(&map, (Range){10, 20, &object, 110});
    assert_int_equal(rangemap_count(&map), 1);
    rangemap_set(&map, (Range){20, 30, &object, 121});
    assert_int_equal(rangemap_count(&map), 2);
    rangemap_clear(&map);
}

static void a_gap_is_unknown_up_to_the_next_range(void **state G_GNUC_UNUSED)
{
    RangeMap map = {0};
    Range found = {.start = 5, .end = RANGE_END};

    rangemap_set(&map, (Range){.start = 50, .end = RANGE_END});
    assert_false(rangemap_find(&map, &found));
    assert_int_equal(found.end, 50);
    rangemap_clear(&map);
}

typedef struct {
    bool known;
    void *object;
    uint64_t offset;
} Byte;

static void check_against(const RangeMap *map, const Byte *model)
{
    int objects = 0;

    for (uint64_t at = 0; at < SPAN;) {
        Range found = {.start = at, .end = SPAN};
        bool known = rangemap_find(map, &found);

        assert_true(found.end > at);
        for (; at < found.end; at++) {
            assert_int_equal(known, model[at].known);
            if (known) {
                assert_ptr_equal(found.object, model[at].object);
            }
            if (known && found.object != NULL) {
                assert_int_equal(found.object_offset + at - found.start, model[at].offset);
            }
        }
    }
    for (size_t i = 0; i < rangemap_count(map); i++) {
        objects += rangemap_at(map, i)->object != NULL;
    }
    assert_int_equal(references, objects);
}

static void random_edits_match_an_array(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    RangeMap map = {.objects = &counted};
    Byte model[SPAN] = {0};
    char objects[2];

    for (int step = 0; step < 20000; step++) {
        int start = g_rand_int_range(random, 0, SPAN);
        int length = g_rand_int_range(random, 0, 30);
        int end = MIN(start + length, SPAN);
        int kind = g_rand_int_range(random, 0, 4);
        Range range = {start, end, kind < 2 ? &objects[kind] : NULL,
                       start + g_rand_int_range(random, 0, 2)};

        if (kind == 3) {
            rangemap_remove(&map, range.start, range.end);
        } else {
            rangemap_set(&map, range);
        }
        for (int at = start; at < end; at++) {
            model[at] = (Byte){kind != 3, range.object, range.object_offset + at - start};
        }
        check_against(&map, model);
    }
    rangemap_clear(&map);
    assert_int_equal(references, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_join_only_if_they_continue),
        cmocka_unit_test(a_gap_is_unknown_up_to_the_next_range),
        cmocka_unit_test(random_edits_match_an_array),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
