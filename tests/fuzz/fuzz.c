#include "tests/fuzz/fuzz.h"

#include "common/bytes.h"
#include "tests/unit/fixture.h"

#include <stdlib.h>

#define SIZE_BYTES sizeof(uint16_t)
#define SEED_MAX_BYTES 65536

static const char *corpus;
static void *scratch;

void fuzz_seed(const void *data, size_t size)
{
    static unsigned count;

    if (corpus) {
        g_autofree char *path = g_strdup_printf("%s/seed-%u", corpus, count++);
        bool written =
            g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0644, NULL);
        g_assert(written);
    }
}

static void remove_scratch(void)
{
    scratch_teardown(&scratch);
}

const char *fuzz_scratch(void)
{
    return scratch;
}

GPtrArray *fuzz_split(const uint8_t *data, size_t size)
{
    GPtrArray *parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

    for (size_t at = 0; at + SIZE_BYTES <= size;) {
        size_t part_bytes = MIN(bytes_get_u16(data + at), size - at - SIZE_BYTES);
        g_ptr_array_add(parts, g_bytes_new(data + at + SIZE_BYTES, part_bytes));
        at += SIZE_BYTES + part_bytes;
    }
    return parts;
}

size_t fuzz_join(const GPtrArray *parts, uint8_t *data, size_t max_size)
{
    size_t at = 0;

    for (unsigned i = 0; i < parts->len; i++) {
        size_t size;
        const void *part = g_bytes_get_data(parts->pdata[i], &size);
        if (size > 0 && size <= UINT16_MAX && at + SIZE_BYTES + size <= max_size) {
            bytes_put_u16(data + at, size);
            memcpy(data + at + SIZE_BYTES, part, size);
            at += SIZE_BYTES + size;
        }
    }
    return at;
}

void fuzz_seed_parts(const GPtrArray *parts)
{
    g_autofree uint8_t *data = g_malloc(SEED_MAX_BYTES);

    fuzz_seed(data, fuzz_join(parts, data, SEED_MAX_BYTES));
}

/* The last argument is the corpus, or else an input to replay. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *last = (*argv)[*argc - 1];

    corpus = g_file_test(last, G_FILE_TEST_IS_DIR) ? last : NULL;
    g_setenv("ASHLAR_LOG", "error", false);
    g_setenv("TMPDIR", "/dev/shm", false); /* Syncs cost nothing there. */
    assert_int_equal(scratch_setup(&scratch), 0);
    atexit(remove_scratch);
    fuzz_set_up();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one(data, size);
    return 0;
}
