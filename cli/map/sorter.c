#include "cli/map/sorter.h"

#include "cli/map/merger.h"
#include "cli/map/pile.h"
#include "common/error.h"

struct Sorter {
    Pile *pile;
    Merger *merger;
    size_t max_line_bytes;
    uint8_t *partial; /* The start of a line whose end is still to come. */
    size_t partial_bytes;
};

Sorter *sorter_new(size_t memory_bytes, size_t max_line_bytes, uint32_t partitions)
{
    Sorter *sorter = g_new0(Sorter, 1);

    g_assert(max_line_bytes <= memory_bytes / 4);
    sorter->pile = pile_new(memory_bytes - max_line_bytes, partitions);
    sorter->merger = merger_new(memory_bytes - max_line_bytes);
    sorter->max_line_bytes = max_line_bytes;
    sorter->partial = g_malloc(max_line_bytes);
    return sorter;
}

void sorter_free(Sorter *sorter)
{
    g_clear_pointer(&sorter->pile, pile_free);
    merger_free(sorter->merger);
    g_free(sorter->partial);
    g_free(sorter);
}

static int add_line(Sorter *sorter, const uint8_t *line, size_t length, GError **error)
{
    int result = 0;

    while (result == 0 && !pile_add(sorter->pile, line, length)) {
        result = merger_spill(sorter->merger, pile_drain, sorter->pile, error);
    }
    return result;
}

static int take(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    Sorter *sorter = data;
    const uint8_t *end = bytes + size;
    int result = 0;

    while (result == 0 && bytes < end) {
        const uint8_t *newline = memchr(bytes, '\n', end - bytes);
        const uint8_t *line = bytes;
        size_t length = (newline ?: end) - bytes;

        if (sorter->partial_bytes + length > sorter->max_line_bytes) {
            return error_set(error, E2BIG,
                             "a line to be sorted is longer than %zu bytes; raise --sort-memory",
                             sorter->max_line_bytes);
        }
        if (sorter->partial_bytes > 0 || newline == NULL) {
            memcpy(sorter->partial + sorter->partial_bytes, bytes, length);
            line = sorter->partial;
            length = sorter->partial_bytes += length;
        }
        if (newline == NULL) {
            break;
        }
        sorter->partial_bytes = 0;
        bytes = newline + 1;
        result = add_line(sorter, line, length, error);
    }
    return result;
}

Sink sorter_input(Sorter *sorter)
{
    return (Sink){take, sorter};
}

int sorter_drain(void *data, RecordSink sink, GError **error)
{
    Sorter *sorter = data;
    int result = sorter->partial_bytes > 0 ? take(sorter, (const uint8_t *)"\n", 1, error) : 0;

    if (result < 0 || merger_is_empty(sorter->merger)) {
        return result ?: pile_drain(sorter->pile, sink, error);
    }
    result = merger_spill(sorter->merger, pile_drain, sorter->pile, error);
    g_clear_pointer(&sorter->pile, pile_free); /* The merge needs its memory. */
    return result ?: merger_drain(sorter->merger, sink, error);
}
