/* fuzz_log.c - a NameNode starts from a damaged log, ballot and store position.
 *
 * The input's parts are the position, the first copy of the ballot, and the segments. Its first
 * byte, which comes before them, says whether their checksums are made right again: without that
 * it is rot, and with it a file that only a fault in this program could have written. */
#include "common/bytes.h"
#include "common/crc.h"
#include "namenode/raft/boot.h"
#include "namenode/raft/segment.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake_disk.h"

enum {
    RESEALED = 1 << 0,
    TRIMMED = 1 << 1, /* The first segment's number is not 1. */
    MEMBER_ID = 1,
    SEGMENT_BYTES = 1024,
    SEGMENTS_MAX = 4,
    BALLOT_BYTES = 8192,
    RUN_MS = 1500, /* Long enough for an election. */
};

static const struct log_geometry geometry = {SEGMENT_BYTES, 2};

static void ignore_send(void *context G_GNUC_UNUSED, const char *address G_GNUC_UNUSED,
                        const void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
}

static void check_apply(void *context, uint64_t index, uint64_t term G_GNUC_UNUSED,
                        const void *data, size_t size, void *cookie G_GNUC_UNUSED)
{
    uint64_t *applied = context;

    g_assert(index > *applied);
    *applied = index;
    g_free(g_memdup2(data, size));
}

static void ignore_leadership(void *context G_GNUC_UNUSED, bool leading G_GNUC_UNUSED,
                              uint64_t term G_GNUC_UNUSED)
{
}

/* Runs the only founder of a group, which makes `proposals`. Returns its position, or NULL if it
 * refused the folder. */
static GBytes *run(FakeDisk *disk, GBytes *position, unsigned proposals)
{
    g_autoptr(GError) error = NULL;
    uint64_t applied = 0;
    struct consensus_options options = {
        .address = "nn:1",
        .founders = (const char *const[]){"nn:1", NULL},
        .position = position,
        .callbacks = {.send = ignore_send, .apply = check_apply, .leadership = ignore_leadership},
        .context = &applied,
    };
    g_autoptr(Consensus) consensus =
        boot_open(fake_disk_attach(disk), geometry, &options, 0, &error);
    bool well = consensus != NULL;

    for (uint64_t now_ms = 0; well && now_ms < RUN_MS; now_ms += 100) {
        if (proposals > 0 && consensus_propose(consensus, "command", 7, NULL, now_ms) == 0) {
            proposals--;
        }
        well = consensus_run(consensus, now_ms, &error);
    }
    g_assert(well == !error);
    return well ? consensus_position(consensus) : NULL;
}

/* The file is as large as `size`, whatever the part's size. */
static uint8_t *put_file(FakeDisk *fake, const char *name, GBytes *part, size_t size)
{
    g_autoptr(Disk) disk = fake_disk_attach(fake);
    int handle = disk->ops->create(disk, name, size);

    if (g_bytes_get_size(part) > 0) {
        disk->ops->write(disk, handle, g_bytes_get_data(part, NULL),
                         MIN(g_bytes_get_size(part), size), 0);
    }
    disk->ops->close(disk, handle);
    return fake_disk_file(fake, name)->cached->data;
}

static void reseal_label(uint8_t *label)
{
    bytes_put_u32(label + LABEL_BYTES - 4, crc32c(label, LABEL_BYTES - 4));
}

/* The offsets are those in segment.h. */
static void reseal_segment(uint8_t *bytes, uint64_t number)
{
    struct segment segment = {.member_id = MEMBER_ID, .number = number};

    reseal_label(bytes);
    for (size_t at = LABEL_BYTES; at + RECORD_HEADER_BYTES <= SEGMENT_BYTES;) {
        uint8_t *header = bytes + at;
        struct record record = {
            .size = bytes_get_u32(header + 8),
            .kind = bytes_get_u32(header + 12),
            .serial = bytes_get_u64(header + 16),
            .batch = bytes_get_u64(header + 24),
            .index = bytes_get_u64(header + 32),
            .term = bytes_get_u64(header + 40),
        };
        size_t room = SEGMENT_BYTES - at - RECORD_HEADER_BYTES;
        record.data_crc = crc32c(header + RECORD_HEADER_BYTES, MIN(record.size, room));
        record_encode(&segment, at, &record, header);
        at += record_bytes(record.size);
    }
}

void fuzz_one(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) parts = size > 0 ? fuzz_split(data + 1, size - 1) : NULL;
    g_autoptr(FakeDisk) disk = fake_disk_new();

    if (!parts || parts->len < 2) {
        return;
    }
    uint8_t *ballot = put_file(disk, "ballot", parts->pdata[1], BALLOT_BYTES);
    if (data[0] & RESEALED) {
        reseal_label(ballot);
    }
    for (unsigned i = 0; i < MIN(parts->len - 2, SEGMENTS_MAX); i++) {
        uint64_t number = i + (data[0] & TRIMMED ? 2 : 1);
        g_autofree char *name = segment_name(number);
        uint8_t *bytes = put_file(disk, name, parts->pdata[2 + i], SEGMENT_BYTES);
        if (data[0] & RESEALED) {
            reseal_segment(bytes, number);
        }
    }
    /* A part cannot be empty in a seed, so one byte stands for no position. */
    GBytes *position = g_bytes_get_size(parts->pdata[0]) > 1 ? parts->pdata[0] : NULL;
    g_autoptr(GBytes) reached = run(disk, position, 1);
    if (reached && !(data[0] & RESEALED)) {
        g_autoptr(GBytes) again = run(disk, reached, 0);
        g_assert(again && consensus_position_index(again) >= consensus_position_index(reached));
    }
}

static void seed_folder(FakeDisk *disk, GBytes *position, uint8_t how)
{
    g_autoptr(GPtrArray) parts = fuzz_split(NULL, 0);
    uint8_t input[(SEGMENTS_MAX + 1) * SEGMENT_BYTES] = {how};

    g_ptr_array_add(parts, position ? g_bytes_ref(position) : g_bytes_new("", 1));
    g_ptr_array_add(parts, g_bytes_new(fake_disk_file(disk, "ballot")->cached->data, LABEL_BYTES));
    for (uint64_t number = how & TRIMMED ? 2 : 1; number <= SEGMENTS_MAX; number++) {
        g_autofree char *name = segment_name(number);
        const FakeFile *file = fake_disk_file(disk, name);
        if (file) {
            g_ptr_array_add(parts, g_bytes_new(file->cached->data, file->cached->len));
        }
    }
    fuzz_seed(input, 1 + fuzz_join(parts, input + 1, sizeof input - 1));
}

void fuzz_set_up(void)
{
    g_autoptr(FakeDisk) fake = fake_disk_new();
    g_autoptr(Disk) disk = fake_disk_attach(fake);
    bool formatted = boot_format(disk, MEMBER_ID, geometry, NULL);

    g_assert(formatted);
    seed_folder(fake, NULL, 0);
    for (unsigned restart = 0; restart < 2; restart++) {
        g_autoptr(GBytes) position = run(fake, NULL, 9);
        g_assert(position);
        for (unsigned how = 0; how <= (RESEALED | TRIMMED); how++) {
            seed_folder(fake, NULL, how);
            seed_folder(fake, position, how);
        }
    }
}
