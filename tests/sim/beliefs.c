/* beliefs.c - a client's cache, watches, exclusive leases and locks, and whether they are true. */
#include "tests/sim/client.h"

#include <inttypes.h>
#include <sys/stat.h>

/* How much sooner than client_timeout a session may end: a leader that wakes from a pause counts
 * one tick of it, and clocks drift. */
#define EXPIRY_SLACK_MS 700

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments make up a declaration.
#define EACH(Type, item, array)                                                                    \
    for (Type *item = (Type *)(array)->data, *item##_end = item ? item + (array)->len : NULL;      \
         item != item##_end; item++)
// NOLINTEND(bugprone-macro-parentheses)
#define REMOVE(Type, item, array) g_array_remove_index_fast(array, (item) - (Type *)(array)->data)

const Cached *beliefs_cached(const Client *client, const Fact *fact)
{
    EACH(Cached, cached, client->cache)
    {
        if (cached->fact == fact) {
            return cached;
        }
    }
    return NULL;
}

Hold *beliefs_hold(const Client *client, uint64_t ino)
{
    EACH(Hold, hold, client->holds)
    {
        if (hold->ino == ino) {
            return hold;
        }
    }
    return NULL;
}

static Watch *find_watch(const Client *client, uint64_t ino)
{
    EACH(Watch, watch, client->watches)
    {
        if (watch->ino == ino) {
            return watch;
        }
    }
    return NULL;
}

static void forget(Client *client, const Fact *fact)
{
    const Cached *cached = beliefs_cached(client, fact);

    if (cached) {
        REMOVE(Cached, cached, client->cache);
    }
}

void beliefs_drop_hold(Client *client, const Hold *hold)
{
    if (hold->recall && client->welcomed) {
        client_answer(client, hold->recall);
    }
    REMOVE(Hold, hold, client->holds);
}

void beliefs_release_watch(Client *client, Watch *watch)
{
    watch->releasing = true;
    for (unsigned i = client->cache->len; i-- > 0;) {
        if (g_array_index(client->cache, Cached, i).cover == watch->ino) {
            g_array_remove_index_fast(client->cache, i);
        }
    }
}

/* ---- Reconnecting. */

void beliefs_reclaim(Client *client, Arena *arena, Ash__Hello *hello)
{
    g_array_set_size(client->cache, 0);
    EACH(Watch, watch, client->watches)
    {
        if (!watch->releasing) {
            arena_append(arena, hello, watches, watch->ino);
        }
    }
    EACH(Hold, hold, client->holds)
    {
        hold->recall = 0;
        hold->doubtful |= client->hello_unanswered;
        arena_append(arena, hello, exclusive, hold->ino);
    }
}

void beliefs_welcome(Client *client, const Ash__Reply *reply)
{
    for (unsigned i = client->holds->len; i-- > 0;) {
        Hold *hold = &g_array_index(client->holds, Hold, i);
        bool granted = false;

        for (size_t j = 0; j < reply->n_exclusive; j++) {
            granted |= reply->exclusive[j] == hold->ino;
        }
        hold->doubtful |= !client_has_lease(client);
        tally.reclaims += granted;
        if (!granted) {
            beliefs_drop_hold(client, hold);
        }
    }
}

/* ---- Replies and recalls. */

static void learn(Client *client, const Request *request, Cached told)
{
    const Watch *watch = find_watch(client, told.cover);

    oracle_check_read(told.fact, told.value, request->moment, "a reply");
    forget(client, told.fact);
    if (told.cover == 0 || (watch && watch->releasing)) {
        return;
    }
    if (!watch) {
        g_array_append_vals(client->watches, &(Watch){.ino = told.cover}, 1);
    }
    g_array_append_val(client->cache, told);
}

static void learn_listing(Client *client, const Request *request, const Ash__Reply *reply)
{
    uint64_t dir = request->message.list->dir;

    for (unsigned name = 0, listed = 0; name < NAMES; name++) {
        if (listed < reply->n_names && reply->names[listed]->name.data[0] == '0' + name) {
            listed++;
        } else {
            learn(client, request, (Cached){oracle_fact(dir, name), 0, reply->leased ? dir : 0});
        }
    }
}

static void learn_exclusive(Client *client, uint64_t ino, const Ash__Reply *reply)
{
    Hold hold = {.ino = ino};

    for (size_t i = 0; i < reply->n_attrs; i++) {
        if (reply->attrs[i]->ino == ino) {
            hold.is_file = S_ISREG(reply->attrs[i]->mode);
            hold.version = reply->attrs[i]->version;
        }
    }
    if (!beliefs_hold(client, ino)) {
        trace("holds inode %" PRIu64, ino);
        g_array_append_val(client->holds, hold);
    }
}

static const Fact *fact_of_name(const Ash__Name *name)
{
    return oracle_fact(name->dir, name->name.data[0] - '0');
}

void beliefs_learn(Client *client, const Request *request, const Ash__Reply *reply)
{
    if (reply->replayed) {
        g_array_set_size(client->cache, 0);
    }
    for (size_t i = 0; i < reply->n_attrs; i++) {
        const Ash__Attr *attr = reply->attrs[i];
        learn(client, request,
              (Cached){oracle_fact(attr->ino, ITS_ATTRIBUTES), oracle_digest(attr), attr->lease});
        if (attr->nlink > 0) {
            client->recent[S_ISREG(attr->mode)][attr->ino % RECENT] = attr->ino;
        }
    }
    for (size_t i = 0; i < reply->n_names; i++) {
        const Ash__Name *name = reply->names[i];
        learn(client, request,
              (Cached){fact_of_name(name), name->ino, name->leased ? name->dir : 0});
    }
    for (size_t i = 0; i < reply->n_exclusive; i++) {
        learn_exclusive(client, reply->exclusive[i], reply);
    }
    if (request->op == ASH__OP__OP_LIST) {
        learn_listing(client, request, reply);
    }
    if (request->op == ASH__OP__OP_RELEASE && request->message.release->n_watches > 0) {
        REMOVE(Watch, find_watch(client, request->message.release->watches[0]), client->watches);
    }
}

void beliefs_recall(Client *client, const Ash__Recall *recall, uint64_t id)
{
    Hold *hold = beliefs_hold(client, recall->exclusive);

    tally.recalls++;
    for (size_t i = 0; i < recall->n_inodes; i++) {
        forget(client, oracle_fact(recall->inodes[i], ITS_ATTRIBUTES));
    }
    for (size_t i = 0; i < recall->n_names; i++) {
        forget(client, fact_of_name(recall->names[i]));
    }
    if (!hold) {
        client_answer(client, id);
        return;
    }
    hold->recall = id;
    if (!work_relies_on(client, hold->ino)) {
        beliefs_drop_hold(client, hold);
    }
}

/* ---- The audit. */

static bool is_writer(const Client *client, const Hold *hold)
{
    return hold && !hold->doubtful && !client->hello_unanswered && client_has_lease(client);
}

static void audit_pair(const Client *client, const Client *other)
{
    const char *name = client->host->identity.name;
    const char *other_name = other->host->identity.name;

    EACH(Hold, hold, client->holds)
    {
        check(!is_writer(client, hold) || !is_writer(other, beliefs_hold(other, hold->ino)),
              "%s and %s both hold inode %" PRIu64, name, other_name, hold->ino);
    }
    for (size_t i = 0; i < LOCKS; i++) {
        check(client->locks[i] + other->locks[i] <= ASH__LOCK__TYPE__EXCLUSIVE ||
                  oracle_closed_ms(client->session) || oracle_closed_ms(other->session),
              "%s and %s have locks that conflict", name, other_name);
    }
}

static void audit_client(const Client *client)
{
    const char *name = client->host->identity.name;
    uint64_t closed_ms = oracle_closed_ms(client->session);

    if (client_has_lease(client)) {
        EACH(Cached, cached, client->cache)
        {
            oracle_check_read(cached->fact, cached->value, oracle_moment(), name);
        }
        tally.cached_reads += client->cache->len;
    }
    check(!closed_ms ||
              closed_ms + EXPIRY_SLACK_MS >= client->heard_ms + world.settings.client_timeout_ms,
          "%s has lost its session and its locks although it was not silent", name);
    check(closed_ms || !client->open_ino || oracle_exists(client->open_ino),
          "inode %" PRIu64 " is purged while %s has it open", client->open_ino, name);
}

void beliefs_audit(void)
{
    for (const Client *client = clients; client < clients + CLIENTS; client++) {
        audit_client(client);
        for (const Client *other = clients; other < client; other++) {
            audit_pair(client, other);
        }
    }
}
