/* fuzz_peer.c - messages from other NameNodes, to a member of a group of three.
 *
 * Each part of the input is a message. A little time passes after each, and a part that
 * is an ASK also lets an election timeout pass, so that the member stands, and can come to lead.
 * Whatever it is told, the member must not crash, and must be able to start again. */
#include "namenode/raft/boot.h"
#include "namenode/raft/codec.h"
#include "namenode/raft/segment.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake_disk.h"

enum {
    MEMBERS = 3,
    STEP_MS = 20,
    TIMEOUT_MS = 1300,
    CHECKPOINT_EVERY = 8, /* Messages. */
};

static const struct log_geometry geometry = {2048, 1};
static const char *const addresses[MEMBERS + 1] = {"nn1:1", "nn2:1", "nn3:1"};

typedef struct {
    FakeDisk *disk;
    Consensus *consensus;
    GBytes *position;
    GPtrArray *inbox; /* Of GBytes: every message that it has been sent, while seeds are made. */
    uint64_t now_ms;
    uint64_t applied;
    bool fetching;
} Member;

static Member members[MEMBERS];

static void on_send(void *context G_GNUC_UNUSED, const char *address, const void *data, size_t size)
{
    for (size_t i = 0; i < MEMBERS; i++) {
        if (members[i].inbox && g_str_equal(address, addresses[i])) {
            g_ptr_array_add(members[i].inbox, g_bytes_new(data, size));
        }
    }
}

static void on_apply(void *context, uint64_t index, uint64_t term G_GNUC_UNUSED, const void *data,
                     size_t size, void *cookie G_GNUC_UNUSED)
{
    Member *member = context;

    g_assert(index > member->applied);
    member->applied = index;
    g_free(g_memdup2(data, size));
}

static void on_leadership(void *context G_GNUC_UNUSED, bool leading G_GNUC_UNUSED,
                          uint64_t term G_GNUC_UNUSED)
{
}

static void on_fetch(void *context, const char *address G_GNUC_UNUSED,
                     uint64_t min_index G_GNUC_UNUSED)
{
    ((Member *)context)->fetching = true;
}

static void member_open(Member *member)
{
    g_autoptr(GError) error = NULL;
    struct consensus_options options = {
        .address = addresses[member - members],
        .founders = addresses,
        .position = member->position,
        .seed = member - members,
        .callbacks = {on_send, on_apply, NULL, on_leadership, on_fetch},
        .context = member,
    };

    member->consensus = boot_open(fake_disk_attach(member->disk), geometry, &options, 0, &error);
    /* A membership can say that this member is elsewhere. */
    if (error && error->code != EADDRNOTAVAIL) {
        g_error("%s", error->message);
    }
}

static void member_create(Member *member)
{
    *member = (Member){.disk = fake_disk_new()};
    g_autoptr(Disk) disk = fake_disk_attach(member->disk);
    boot_format(disk, 1 + (member - members), geometry, NULL);
    member_open(member);
}

static void member_destroy(Member *member)
{
    consensus_free(member->consensus);
    fake_disk_free(member->disk);
    g_bytes_unref(member->position);
    g_clear_pointer(&member->inbox, g_ptr_array_unref);
}

static bool member_run(Member *member, uint64_t elapsed_ms)
{
    member->now_ms += elapsed_ms;
    if (member->fetching) {
        member->fetching = false;
        consensus_fetched(member->consensus, NULL, member->now_ms);
    }
    if (consensus_can_read(member->consensus, member->now_ms)) {
        consensus_propose(member->consensus, "command", 7, NULL, member->now_ms);
    }
    return consensus_run(member->consensus, member->now_ms, NULL);
}

/* Returns false if the member has stopped, as it does when it finds the group to be at fault. */
static bool member_hear(Member *member, GBytes *bytes, unsigned number)
{
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    g_autoptr(Message) message = consensus__message__unpack(NULL, size, data);
    bool waits = message && message->kind == MESSAGE_KIND(ASK);

    consensus_receive(member->consensus, data, size, member->now_ms);
    if (number % CHECKPOINT_EVERY == CHECKPOINT_EVERY - 1) {
        g_bytes_unref(member->position);
        member->position = consensus_position(member->consensus);
        consensus_checkpointed(member->consensus, member->position, member->now_ms);
    }
    return member_run(member, waits ? TIMEOUT_MS : STEP_MS) && member_run(member, 0);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) parts = fuzz_split(data, size);

    /* The first founder and the others begin differently, and a message is for only one. */
    for (Member *member = members; member < members + 2; member++) {
        member_create(member);
        bool running = member_run(member, 0);
        for (unsigned i = 0; i < parts->len && running; i++) {
            running = member_hear(member, parts->pdata[i], i);
        }
        consensus_free(member->consensus);
        member_open(member);
        member_destroy(member);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    return fuzz_mutate_messages(&consensus__message__descriptor, data, size, max_size, seed);
}

/* What a member is told by the end of a turn, it hears in the next. */
static void converse(unsigned heard[MEMBERS], unsigned turns)
{
    for (; turns > 0; turns--) {
        for (size_t i = 0; i < MEMBERS; i++) {
            for (unsigned told = members[i].inbox->len; heard[i] < told; heard[i]++) {
                member_hear(&members[i], members[i].inbox->pdata[heard[i]], heard[i]);
            }
        }
    }
}

static void tell_to_wait(Member *member)
{
    Message ask = CONSENSUS__MESSAGE__INIT;

    ask.version = CODEC_VERSION;
    g_ptr_array_add(member->inbox, message_pack(&ask));
}

/* The seeds are what the first two hear while the first founds the group and leads it, and then
 * while the third takes over. */
void fuzz_set_up(void)
{
    unsigned heard[MEMBERS] = {0};

    for (size_t i = 0; i < MEMBERS; i++) {
        member_create(&members[i]);
        members[i].inbox = fuzz_split(NULL, 0);
    }
    member_run(&members[0], 0);
    converse(heard, 2);
    tell_to_wait(&members[0]);
    for (unsigned act = 0; act < 4; act++) {
        converse(heard, 4);
        fuzz_seed_parts(members[0].inbox);
        fuzz_seed_parts(members[1].inbox);
        consensus_transfer(members[0].consensus, act == 2 ? addresses[2] : "", members[0].now_ms);
    }
    g_assert(members[1].applied > 0);
    for (size_t i = 0; i < MEMBERS; i++) {
        member_destroy(&members[i]);
    }
}
