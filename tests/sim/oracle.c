#include "tests/sim/oracle.h"

#include "common/crc.h"
#include "namenode/raft/private.h"
#include "namenode/state/state.h"

#include <sys/stat.h>

#define NEVER UINT64_MAX
#define POSITION_BITS 16  /* An operation's place is its entry's index, then its position. */
#define COMPARE_ONE_IN 64 /* Of the operations that a second NameNode applies. */

typedef struct {
    uint64_t place;
    uint64_t value;
    uint64_t acknowledged; /* The moment. */
} Version;

struct Fact {
    uint64_t key;
    GArray *versions;
};

/* What came of a request. */
typedef struct {
    uint64_t key;
    uint64_t place; /* 0 if its client was refused. */
    uint32_t results;
    GPtrArray *changed; /* Facts. */
} Effect;

static struct {
    Arena *arena;
    GHashTable *facts;
    GHashTable *effects;
    GHashTable *outcomes; /* Digests, by place. */
    GHashTable *closings; /* Times, by client. */
    GArray *inodes;       /* Those that exist. */
    uint64_t places[HOSTS];
    uint64_t newest_place;
    uint64_t moment;
    uint64_t serving_term;
} oracle;

static void fact_free(void *data)
{
    Fact *fact = data;

    g_array_unref(fact->versions);
    g_free(fact);
}

static void effect_free(void *data)
{
    Effect *effect = data;

    g_ptr_array_unref(effect->changed);
    g_free(effect);
}

void oracle_begin(void)
{
    memset(&oracle, 0, sizeof oracle);
    oracle.arena = arena_new();
    oracle.facts = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, fact_free);
    oracle.effects = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, effect_free);
    oracle.outcomes = g_hash_table_new(NULL, NULL);
    oracle.closings = g_hash_table_new(NULL, NULL);
    oracle.inodes = g_array_new(false, false, sizeof(uint64_t));
}

void oracle_end(void)
{
    arena_free(oracle.arena);
    g_hash_table_unref(oracle.facts);
    g_hash_table_unref(oracle.effects);
    g_hash_table_unref(oracle.outcomes);
    g_hash_table_unref(oracle.closings);
    g_array_unref(oracle.inodes);
}

void oracle_note_start(const Host *host)
{
    oracle.places[host - world.hosts] = 0;
}

/* ---- Facts. */

ProtobufCBinaryData oracle_name(unsigned name)
{
    return (ProtobufCBinaryData){1, (uint8_t *)&"0123456789"[name]};
}

uint64_t oracle_digest(const Ash__Attr *attr)
{
    const uint64_t fields[] = {attr->ctime->seconds, attr->version, attr->size,
                               attr->nlink,          attr->parent,  attr->mode};

    return UINT64_C(1) + crc32c(fields, sizeof fields);
}

Fact *oracle_fact(uint64_t ino, unsigned what)
{
    uint64_t key = ino * (NAMES + 1) + what;
    Fact *fact = g_hash_table_lookup(oracle.facts, &key);

    if (!fact) {
        fact = g_new(Fact, 1);
        *fact = (Fact){key, g_array_new(false, true, sizeof(Version))};
        g_array_set_size(fact->versions, 1);
        g_hash_table_insert(oracle.facts, &fact->key, fact);
    }
    return fact;
}

static Version *version_at(const Fact *fact, uint64_t place)
{
    Version *version = &g_array_index(fact->versions, Version, fact->versions->len - 1);

    while (version->place > place) {
        version--;
    }
    return version;
}

bool oracle_exists(uint64_t ino)
{
    return version_at(oracle_fact(ino, ITS_ATTRIBUTES), NEVER)->value != 0;
}

uint64_t oracle_moment(void)
{
    return oracle.moment;
}

void oracle_check_read(const Fact *fact, uint64_t value, uint64_t moment, const char *reader)
{
    for (const Version *version = version_at(fact, NEVER); version->value != value; version--) {
        check(version->acknowledged > moment,
              "a stale read: %s gives %" PRIu64 " for fact %" PRIu64 " of inode %" PRIu64
              ", which entry %" PRIu64 " has made %" PRIu64,
              reader, value, fact->key % (NAMES + 1), fact->key / (NAMES + 1),
              version->place >> POSITION_BITS, version->value);
    }
}

/* `changed` is NULL if the history has been through this place before. */
static void observe(Fact *fact, uint64_t value, uint64_t place, GPtrArray *changed)
{
    if (version_at(fact, place)->value != value) {
        check(changed, "its store differs from the others' at entry %" PRIu64,
              place >> POSITION_BITS);
        trace("fact %" PRIu64 " of inode %" PRIu64 " is %" PRIu64 " from entry %" PRIu64,
              fact->key % (NAMES + 1), fact->key / (NAMES + 1), value, place >> POSITION_BITS);
        g_array_append_vals(fact->versions, &(Version){place, value, NEVER}, 1);
        g_ptr_array_add(changed, fact);
    }
}

static void read_namespace(State *state, uint64_t place, GPtrArray *changed)
{
    for (unsigned i = oracle.inodes->len; i-- > 0;) {
        uint64_t ino = g_array_index(oracle.inodes, uint64_t, i);
        Ash__Reply reply = ASH__REPLY__INIT;
        bool exists = state_stat(state, &state_trusted_actor, ino, oracle.arena, &reply) == 0;

        observe(oracle_fact(ino, ITS_ATTRIBUTES), exists ? oracle_digest(reply.attrs[0]) : 0, place,
                changed);
        for (unsigned name = 0; exists && S_ISDIR(reply.attrs[0]->mode) && name < NAMES; name++) {
            observe(oracle_fact(ino, name), state_resolve(state, ino, oracle_name(name)), place,
                    changed);
        }
        if (!exists && changed) {
            g_array_remove_index(oracle.inodes, i);
        }
    }
}

/* ---- Requests. */

static uint32_t digest_results(Ash__Result *const *results, size_t count, uint64_t first_ino)
{
    uint32_t digest = first_ino;

    for (size_t i = 0; i < count; i++) {
        digest = digest * 1009 + 1 + results[i]->status;
    }
    return digest;
}

/* Both numbers are small here. */
static Effect *find_effect(uint64_t client, uint64_t id)
{
    return g_hash_table_lookup(oracle.effects, &(uint64_t){client << 32 | id});
}

static Effect *add_effect(uint64_t client, uint64_t id)
{
    Effect *effect = g_new(Effect, 1);

    *effect = (Effect){.key = client << 32 | id, .changed = g_ptr_array_new()};
    g_hash_table_insert(oracle.effects, &effect->key, effect);
    return effect;
}

void oracle_acknowledge(uint64_t client, uint64_t id, const Ash__Reply *reply)
{
    const Effect *effect = find_effect(client, id);

    if (!reply) {
        check(!effect, "is told that request %" PRIu64 " failed, but it took effect", id);
        add_effect(client, id);
        return;
    }
    check(effect &&
              effect->results == digest_results(reply->results, reply->n_results, reply->first_ino),
          "is told of an effect that request %" PRIu64 " did not have", id);
    oracle.moment++;
    for (unsigned i = 0; i < effect->changed->len; i++) {
        version_at(effect->changed->pdata[i], effect->place)->acknowledged = oracle.moment;
    }
}

uint64_t oracle_closed_ms(uint64_t client)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(oracle.closings, GSIZE_TO_POINTER(client)));
}

static void record(State *state, const Ash__Operation *operation, const Ash__Outcome *outcome,
                   uint64_t place)
{
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    bool takes_effect = outcome->status == 0 && !outcome->conflict && !outcome->replayed;

    for (size_t i = 0; takes_effect && i < outcome->n_inodes; i++) {
        if (outcome->inodes[i]->created) {
            g_array_append_val(oracle.inodes, outcome->inodes[i]->ino);
        }
    }
    read_namespace(state, place, changed);
    if (operation->kind_case == ASH__OPERATION__KIND_CLOSE_SESSION) {
        g_hash_table_insert(oracle.closings, GSIZE_TO_POINTER(operation->close_session),
                            GSIZE_TO_POINTER(world.now_ms));
    }
    if (operation->kind_case == ASH__OPERATION__KIND_OPEN_SESSION) {
        g_hash_table_remove(oracle.closings, GSIZE_TO_POINTER(operation->open_session->client));
    }
    if (operation->kind_case != ASH__OPERATION__KIND_REQUEST) {
        return;
    }
    const Ash__ClientRequest *request = operation->request;
    const Effect *earlier = find_effect(request->client, request->id);
    trace("applies request %" PRIu64 " of session %" PRIu64, request->id, request->client);
    check(takes_effect ? !earlier : changed->len == 0,
          "request %" PRIu64 " of session %" PRIu64 " takes effect %s", request->id,
          request->client, earlier && earlier->place ? "twice" : "although it is refused");
    if (takes_effect) {
        Effect *effect = add_effect(request->client, request->id);
        effect->place = place;
        effect->results = digest_results(outcome->results, outcome->n_results, outcome->first_ino);
        g_ptr_array_extend(effect->changed, changed, NULL, NULL);
    }
}

/* ---- The linker sends the server's calls of these two here. */

__typeof__(state_apply) __real_state_apply, __wrap_state_apply;
__typeof__(consensus_can_read) __real_consensus_can_read, __wrap_consensus_can_read;

static void *digest_outcome(const Ash__Operation *operation, const Ash__Outcome *outcome)
{
    uint8_t *packed = arena_alloc(oracle.arena, ash__outcome__get_packed_size(outcome));

    return GSIZE_TO_POINTER(operation->time_ms +
                            crc32c(packed, ash__outcome__pack(outcome, packed)));
}

Ash__Outcome *__wrap_state_apply(State *state, const Ash__Operation *operation, uint64_t index,
                                 Arena *arena)
{
    Ash__Outcome *outcome = __real_state_apply(state, operation, index, arena);
    uint64_t *place = &oracle.places[world.current - world.hosts];
    void *digest = digest_outcome(operation, outcome);

    *place = MAX(*place + 1, index << POSITION_BITS);
    if (*place > oracle.newest_place) {
        oracle.newest_place = *place;
        g_hash_table_insert(oracle.outcomes, GSIZE_TO_POINTER(*place), digest);
        record(state, operation, outcome, *place);
    } else {
        check(g_hash_table_lookup(oracle.outcomes, GSIZE_TO_POINTER(*place)) == digest,
              "applies another entry %" PRIu64 " than the others have", index);
        if (one_in(COMPARE_ONE_IN)) {
            read_namespace(state, *place, NULL);
        }
    }
    arena_reset(oracle.arena);
    return outcome;
}

bool __wrap_consensus_can_read(Consensus *consensus, uint64_t now_ms)
{
    bool serves = __real_consensus_can_read(consensus, now_ms);

    if (serves) {
        check(consensus->lead.term >= oracle.serving_term,
              "serves in term %" PRIu64 " after the leader of term %" PRIu64 " has",
              consensus->lead.term, oracle.serving_term);
        oracle.serving_term = consensus->lead.term;
    }
    return serves;
}
