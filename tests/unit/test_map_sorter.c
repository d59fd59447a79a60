/* The sorter against qsort(), at sizes of memory that need no spill, one merge, and several. */
#include "cli/map/sorter.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define SMALL_MEMORY ((size_t)64 << 10)

static int collect(void *text, const uint8_t *bytes, size_t size, GError **error G_GNUC_UNUSED)
{
    g_string_append_len(text, (const char *)bytes, size);
    return 0;
}

static Record record_of(GBytes *bytes, uint32_t partitions)
{
    const uint8_t *line = g_bytes_get_data(bytes, NULL);
    uint32_t length = g_bytes_get_size(bytes) - 1;
    uint32_t key_length = record_key_length(line, length);

    return (Record){line, length, key_length, 1, record_partition(line, key_length, partitions)};
}

static int compare_lines(const void *a, const void *b, void *partitions)
{
    Record first = record_of(*(GBytes *const *)a, GPOINTER_TO_UINT(partitions));
    Record second = record_of(*(GBytes *const *)b, GPOINTER_TO_UINT(partitions));

    return record_compare(&first, &second);
}

static GString *join(const GPtrArray *lines)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < lines->len; i++) {
        collect(text, g_bytes_get_data(lines->pdata[i], NULL), g_bytes_get_size(lines->pdata[i]),
                NULL);
    }
    return text;
}

static GString *sort_text(const GString *text, size_t memory, uint32_t partitions, size_t piece)
{
    g_autoptr(Sorter) sorter = sorter_new(memory, memory / 4, partitions);
    GString *sorted = g_string_new(NULL);

    for (size_t at = 0; at < text->len; at += piece) {
        assert_int_equal(
            sink_write(sorter_input(sorter), text->str + at, MIN(piece, text->len - at), NULL), 0);
    }
    assert_int_equal(record_write_lines(sorter_drain, sorter, (Sink){collect, sorted}, NULL), 0);
    return sorted;
}

/* Few letters and long shared stems make ties at every depth. */
static GBytes *random_line(GRand *random, int longest)
{
    static const char letters[] = {'\0', '\1', '\t', 'a', 'b', '\xff'};
    int stem = g_rand_boolean(random) ? 0 : 7 * g_rand_int_range(random, 0, 4);
    GString *line = g_string_new_len("a-common-stem\tand-more-of-it", stem);

    for (int left = g_rand_int_range(random, 0, longest); left > 0; left--) {
        g_string_append_c(line, letters[g_rand_int_range(random, 0, sizeof letters)]);
    }
    return g_string_free_to_bytes(g_string_append_c(line, '\n'));
}

static void random_lines_sort_as_they_compare(void **state G_GNUC_UNUSED)
{
    static const struct {
        unsigned lines;
        int longest;
        size_t memory;
        uint32_t partitions;
    } cases[] = {
        {30000, 4, SMALL_MEMORY, 1}, {30000, 12, SMALL_MEMORY, 300}, {60000, 12, 1 << 20, 3},
        {60000, 12, 16 << 20, 1},    {30000, 20, 16 << 20, 700},     {200, 16000, SMALL_MEMORY, 2},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(i);
        g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

        while (lines->len < cases[i].lines) {
            g_ptr_array_add(lines, random_line(random, cases[i].longest));
        }
        g_autoptr(GString) text = join(lines);
        g_autoptr(GString) sorted = sort_text(text, cases[i].memory, cases[i].partitions, 1000);
        g_ptr_array_sort_with_data(lines, compare_lines, GUINT_TO_POINTER(cases[i].partitions));
        g_autoptr(GString) expected = join(lines);

        assert_true(g_string_equal(sorted, expected));
    }
}

static void key_decides_before_the_rest(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new("\xc3\xa9\na\1\na\tz\nb\na\n\na\tb\na\t\nb");
    g_autoptr(GString) sorted = sort_text(text, SMALL_MEMORY, 1, 1);

    assert_string_equal(sorted->str, "\na\na\t\na\tb\na\tz\na\1\nb\nb\n\xc3\xa9\n");
}

static void equal_lines_all_come_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (int i = 0; i < 500001; i++) {
        g_string_append(text, i < 200000 ? "one\t1\n" : "three\t1\n");
    }
    g_autoptr(GString) sorted = sort_text(text, SMALL_MEMORY, 1, 4099);
    assert_true(g_string_equal(sorted, text));
}

static void line_beyond_the_limit_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(Sorter) sorter = sorter_new(SMALL_MEMORY, 4, 1);
    g_autoptr(GError) error = NULL;

    assert_int_equal(sink_write(sorter_input(sorter), "1234\n123", 8, &error), 0);
    assert_int_equal(sink_write(sorter_input(sorter), "45\n", 3, &error), -E2BIG);
    assert_non_null(strstr(error->message, "--sort-memory"));
}

/* h = 1, then h = 31 h + each signed byte. */
static void partition_is_hadoops(void **state G_GNUC_UNUSED)
{
    assert_int_equal(record_partition((const uint8_t *)"ab", 2, 10000), (31 + 97) * 31 + 98);
    assert_int_equal(record_partition((const uint8_t *)"\x80", 1, 1000), (INT32_MAX - 96) % 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_lines_sort_as_they_compare),
        cmocka_unit_test(key_decides_before_the_rest),
        cmocka_unit_test(equal_lines_all_come_back),
        cmocka_unit_test(line_beyond_the_limit_is_refused),
        cmocka_unit_test(partition_is_hadoops),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
