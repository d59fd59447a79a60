#include "cli/map/gunzip.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* "one\n", with a file name in the header. */
static const uint8_t member[] = {0x1f, 0x8b, 0x8,  0x8,  0x0,  0x0,  0x0,  0x0,  0x2,  0xff,
                                 0x6e, 0x61, 0x6d, 0x65, 0x0,  0xcb, 0xcf, 0x4b, 0xe5, 0x2,
                                 0x0,  0x9f, 0xa8, 0x17, 0xf8, 0x4,  0x0,  0x0,  0x0};

static int collect(void *text, const uint8_t *bytes, size_t size, GError **error G_GNUC_UNUSED)
{
    g_string_append_len(text, (const char *)bytes, size);
    return 0;
}

static int inflate_in_pieces(const uint8_t *bytes, size_t size, size_t piece, GString *text)
{
    g_autoptr(Gunzip) gunzip = gunzip_new("sample", (Sink){collect, g_string_truncate(text, 0)});
    int result = 0;

    for (size_t at = 0; at < size && result == 0; at += piece) {
        result = sink_write(gunzip_input(gunzip), bytes + at, MIN(piece, size - at), NULL);
    }
    return result ?: gunzip_finish(gunzip, NULL);
}

static void members_may_be_cut_anywhere(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint8_t stream[3 * sizeof member + 5] = {0};

    for (size_t i = 0; i < 3; i++) {
        memcpy(stream + i * sizeof member, member, sizeof member);
    }
    for (size_t piece = 1; piece <= sizeof stream; piece++) {
        assert_int_equal(inflate_in_pieces(stream, sizeof stream, piece, text), 0);
        assert_string_equal(text->str, "one\none\none\n");
    }
}

static void every_truncation_is_noticed(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t size = 1; size < sizeof member; size++) {
        assert_int_equal(inflate_in_pieces(member, size, size, text), -EBADMSG);
    }
}

static void wrong_trailer_is_noticed(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint8_t stream[sizeof member];

    for (size_t at = sizeof member - 8; at < sizeof member; at++) {
        memcpy(stream, member, sizeof member);
        stream[at] ^= 1;
        assert_int_equal(inflate_in_pieces(stream, sizeof stream, sizeof stream, text), -EBADMSG);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_may_be_cut_anywhere),
        cmocka_unit_test(every_truncation_is_noticed),
        cmocka_unit_test(wrong_trailer_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
