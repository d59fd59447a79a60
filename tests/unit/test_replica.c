#include "common/bytes.h"
#include "common/crc.h"
#include "common/units.h"
#include "proto/replica.h"
#include "tests/unit/fixture.h"

#include <errno.h>

static const ReplicaHeader sample = {.block_id = 0x1122334455667788, .limit_bytes = 128 * MIB};

static void every_flipped_bit_of_a_header_is_damage(void **state G_GNUC_UNUSED)
{
    uint8_t bytes[REPLICA_HEADER_BYTES];
    ReplicaHeader decoded;

    replica_encode_header(&sample, bytes);
    assert_int_equal(replica_decode_header(bytes, sample.block_id, &decoded), 0);
    assert_int_equal(decoded.limit_bytes, sample.limit_bytes);
    assert_int_equal(replica_decode_header(bytes, sample.block_id + 1, &decoded), -EBADMSG);

    for (size_t bit = 0; bit < sizeof bytes * 8; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(replica_decode_header(bytes, sample.block_id, &decoded), -EBADMSG);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

static void newer_version_is_refused(void **state G_GNUC_UNUSED)
{
    uint8_t bytes[REPLICA_HEADER_BYTES];
    ReplicaHeader decoded;

    replica_encode_header(&sample, bytes);
    bytes_put_u32(bytes + 4, REPLICA_VERSION + 1);
    bytes_put_u32(bytes + 28, crc32c(bytes, 28));
    assert_int_equal(replica_decode_header(bytes, sample.block_id, &decoded), -EPROTONOSUPPORT);
}

static void length_counts_whole_chunks_after_the_table(void **state G_GNUC_UNUSED)
{
    uint64_t start = replica_data_position(&sample, 0);

    assert_int_equal(start, 132 * KIB);
    assert_int_equal(replica_length(&sample, REPLICA_HEADER_BYTES), 0);
    assert_int_equal(replica_length(&sample, start + CHUNK_BYTES - 1), 0);
    assert_int_equal(replica_length(&sample, start + CHUNK_BYTES + 1), CHUNK_BYTES);
    assert_int_equal(replica_length(&sample, GIB), sample.limit_bytes);
}

static void check_stops_at_the_first_bad_chunk(void **state G_GNUC_UNUSED)
{
    const size_t size = 3 * CHUNK_BYTES;
    g_autofree uint8_t *payload = fixture_pattern(payload_bytes(size));

    chunk_checksum(payload, size, payload + size);
    assert_int_equal(chunk_good_bytes(payload, size, payload + size), size);
    payload[2 * CHUNK_BYTES - 1] ^= 1;
    assert_int_equal(chunk_good_bytes(payload, size, payload + size), CHUNK_BYTES);

    /* What a crash leaves where neither the data nor the table reached the disk. */
    memset(payload, 0, payload_bytes(size));
    assert_int_equal(chunk_good_bytes(payload, size, payload + size), 0);
}

static void payload_is_whole_chunks_up_to_the_limit(void **state G_GNUC_UNUSED)
{
    size_t size;

    assert_true(payload_data_bytes(0, &size));
    assert_true(payload_data_bytes(payload_bytes(PAYLOAD_MAX_DATA_BYTES), &size));
    assert_int_equal(size, PAYLOAD_MAX_DATA_BYTES);
    assert_false(payload_data_bytes(CHUNK_BYTES, &size));
    assert_false(payload_data_bytes(payload_bytes(PAYLOAD_MAX_DATA_BYTES + CHUNK_BYTES), &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flipped_bit_of_a_header_is_damage),
        cmocka_unit_test(newer_version_is_refused),
        cmocka_unit_test(length_counts_whole_chunks_after_the_table),
        cmocka_unit_test(check_stops_at_the_first_bad_chunk),
        cmocka_unit_test(payload_is_whole_chunks_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
