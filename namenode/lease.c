/* lease.c - holders, watches, exclusive leases, and the requests that wait for those.
 *
 * Parked requests are one queue, which is retried whole whenever something that one of them awaits
 * has moved. Each retry marks afresh what is awaited, so the marks follow the order of arrival.
 * A request never waits behind one that itself waits for a recall: the holder may need that very
 * request to go ahead before it can answer. */
#include "namenode/lease_private.h"

#define RECALL_SERIAL_BITS 40

Lease *lease_obtain(LeaseTable *table, uint64_t ino)
{
    Lease *lease = lease_find(table, ino);

    if (!lease) {
        lease = g_new0(Lease, 1);
        lease->ino = ino;
        g_hash_table_insert(table->leases, &lease->ino, lease);
    }
    return lease;
}

void lease_free_if_idle(LeaseTable *table, Lease *lease)
{
    if (!lease->watchers && !lease->movers && !lease->unanswered && !lease->writer &&
        !lease->changes && !lease->awaited) {
        g_hash_table_remove(table->leases, &lease->ino);
    }
}

static void lease_free(void *data)
{
    Lease *lease = data;

    g_slist_free(lease->watchers);
    g_slist_free(lease->movers);
    g_slist_free(lease->unanswered);
    g_free(lease);
}

static void holder_free(void *data)
{
    Holder *holder = data;

    g_queue_clear_full(&holder->recalls, (GDestroyNotify)recall_free);
    g_queue_clear_full(&holder->moves, g_free);
    g_hash_table_unref(holder->watches);
    g_hash_table_unref(holder->exclusive);
    g_free(holder);
}

LeaseTable *lease_table_new(const LeaseLimits *limits, const LeaseHooks *hooks, uint64_t term,
                            uint64_t now_ms)
{
    LeaseTable *table = g_new0(LeaseTable, 1);

    table->limits = *limits;
    table->hooks = *hooks;
    table->holders = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, holder_free);
    table->leases = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, lease_free);
    table->notices = g_hash_table_new_full(NULL, NULL, g_free, NULL);
    table->expected = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    table->awaited = g_ptr_array_new();
    table->last_recall_id = term << RECALL_SERIAL_BITS;
    table->grace_ends_ms = now_ms + limits->term_ms;
    return table;
}

void lease_table_free(LeaseTable *table)
{
    g_hash_table_unref(table->holders);
    g_hash_table_unref(table->leases);
    g_hash_table_unref(table->notices);
    g_hash_table_unref(table->expected);
    g_ptr_array_unref(table->awaited);
    g_queue_clear(&table->parked);
    g_free(table);
}

/* ---- Watches. */

bool lease_is_watching(const LeaseTable *table, uint64_t client, uint64_t ino)
{
    const Holder *holder = holder_find(table, client);

    return holder && g_hash_table_contains(holder->watches, lease_find(table, ino));
}

static void add_watch(Holder *holder, Lease *lease)
{
    if (g_hash_table_add(holder->watches, lease)) {
        lease->watchers = g_slist_prepend(lease->watchers, holder);
    }
}

bool lease_watch(LeaseTable *table, uint64_t client, uint64_t ino)
{
    Holder *holder = holder_find(table, client);

    if (!holder || ino == 0) {
        return false;
    }
    if (g_hash_table_size(holder->watches) >= table->limits.max_leases) {
        return lease_is_watching(table, client, ino);
    }
    add_watch(holder, lease_obtain(table, ino));
    return true;
}

static void drop_watch(LeaseTable *table, Holder *holder, Lease *lease)
{
    if (g_hash_table_remove(holder->watches, lease)) {
        lease->watchers = g_slist_remove(lease->watchers, holder);
        lease_free_if_idle(table, lease);
    }
}

static uint64_t choose_cover(LeaseTable *table, uint64_t client, const Ash__Attr *attr,
                             enum lease_cover how)
{
    if (how == COVER_BY_ITSELF && lease_watch(table, client, attr->ino)) {
        return attr->ino;
    }
    if (lease_is_watching(table, client, attr->parent)) {
        return attr->parent;
    }
    bool watched = how == COVER_IF_WATCHED ? lease_is_watching(table, client, attr->ino)
                                           : lease_watch(table, client, attr->ino);
    return watched ? attr->ino : 0;
}

void lease_cover(LeaseTable *table, uint64_t client, Ash__Attr *attr, enum lease_cover how)
{
    Quiet *quiet = quiet_slot(table, attr->ino);

    attr->lease = choose_cover(table, client, attr, how);
    if (attr->lease && quiet->ino == attr->ino && quiet->keeper != client) {
        *quiet = (Quiet){0};
    }
}

static void forget_oldest_move(LeaseTable *table, Holder *holder)
{
    g_autofree Move *move = g_queue_pop_head(&holder->moves);
    Lease *lease = lease_find(table, move->ino);

    lease->movers = g_slist_remove(lease->movers, holder);
    lease_free_if_idle(table, lease);
}

void lease_note_move(LeaseTable *table, uint64_t client, uint64_t request_id, uint64_t ino,
                     uint64_t parent)
{
    Holder *holder = holder_find(table, client);

    if (!lease_is_watching(table, client, parent)) {
        return;
    }
    if (holder->moves.length >= table->limits.max_leases) {
        forget_oldest_move(table, holder);
    }
    Lease *lease = lease_obtain(table, ino);
    lease->movers = g_slist_prepend(lease->movers, holder);
    g_queue_push_tail(&holder->moves, g_memdup2(&(Move){request_id, ino}, sizeof(Move)));
}

void lease_confirm_replies(LeaseTable *table, uint64_t client, uint64_t answered_below)
{
    Holder *holder = holder_find(table, client);

    for (const Move *move; holder && (move = g_queue_peek_head(&holder->moves)) &&
                           move->request_id < answered_below;) {
        forget_oldest_move(table, holder);
    }
}

/* ---- Exclusive leases. */

bool lease_is_exclusive(const LeaseTable *table, uint64_t client, uint64_t ino)
{
    const Lease *lease = lease_find(table, ino);

    return lease && lease->writer && lease->writer->client == client;
}

static bool changed_by_others(const Lease *lease, uint64_t client)
{
    return lease->changes > 0 && lease->changer != client;
}

bool lease_is_changing(const LeaseTable *table, uint64_t client, uint64_t ino)
{
    const Lease *lease = lease_find(table, ino);

    return lease && changed_by_others(lease, client);
}

static bool watched_by_others(const Lease *lease, const Holder *holder)
{
    return lease->watchers && (lease->watchers->next || lease->watchers->data != holder);
}

static bool is_grantable(const Lease *lease, const Holder *holder, enum lease_grant kind)
{
    if (lease->writer) {
        return lease->writer == holder && !lease->handover;
    }
    if (kind == GRANT_DIRECTORY && (lease->awaited || watched_by_others(lease, holder))) {
        return false;
    }
    return !changed_by_others(lease, holder->client) && !lease->reserved;
}

bool lease_grant(LeaseTable *table, uint64_t client, uint64_t ino, enum lease_grant kind)
{
    Holder *holder = holder_find(table, client);
    Lease *lease = lease_find(table, ino);

    if (!holder || (lease && !is_grantable(lease, holder, kind))) {
        return false;
    }
    if (!(lease && lease->writer) &&
        g_hash_table_size(holder->exclusive) >= table->limits.max_leases) {
        return false;
    }
    lease = lease_obtain(table, ino);
    lease->writer = holder;
    g_hash_table_add(holder->exclusive, lease);
    if (kind != GRANT_FILE) {
        add_watch(holder, lease);
    }
    return true;
}

void lease_drop_exclusive(LeaseTable *table, Lease *lease)
{
    if (lease->handover) {
        recall_finish(table, g_steal_pointer(&lease->handover));
    }
    g_hash_table_remove(lease->writer->exclusive, lease);
    lease->writer = NULL;
    lease->announcer = NULL;
    table->retry_due |= lease->awaited;
    lease_free_if_idle(table, lease);
}

static bool admit_one(LeaseTable *table, uint64_t client, enum lease_intent intent, Lease *lease,
                      uint64_t now_ms)
{
    if (lease->writer && lease->writer->client == client) {
        /* The answer to a recall would give away a lease that was granted again meanwhile. */
        return intent != INTENT_ACQUIRE || !lease->handover;
    }
    if (lease->writer) {
        if (!lease->handover && !lease->announcer) {
            recall_exclusive(table, lease, now_ms);
        }
        return false;
    }
    if (intent == INTENT_ACQUIRE && changed_by_others(lease, client)) {
        lease->reserved = true;
    }
    return intent == INTENT_READ_NAMES || !lease->reserved;
}

bool lease_admit(LeaseTable *table, uint64_t client, enum lease_intent intent,
                 const uint64_t *inodes, size_t count, uint64_t now_ms)
{
    bool admitted = true;

    for (size_t i = 0; i < count; i++) {
        Lease *lease = lease_find(table, inodes[i]);
        if (!lease || admit_one(table, client, intent, lease, now_ms)) {
            continue;
        }
        admitted = false;
        if (!lease->awaited) {
            lease->awaited = true;
            g_ptr_array_add(table->awaited, lease);
        }
    }
    return admitted;
}

bool lease_park(LeaseTable *table, void *request)
{
    if (table->parked.length >= table->limits.max_parked) {
        return false;
    }
    g_queue_push_tail(&table->parked, request);
    return true;
}

bool lease_retry_is_due(const LeaseTable *table)
{
    return table->retry_due;
}

void lease_retry_parked(LeaseTable *table)
{
    if (!table->retry_due) {
        return;
    }
    table->retry_due = false;
    for (unsigned i = 0; i < table->awaited->len; i++) {
        Lease *lease = table->awaited->pdata[i];
        lease->awaited = false;
        lease->reserved = false;
        lease_free_if_idle(table, lease);
    }
    g_ptr_array_set_size(table->awaited, 0);
    for (unsigned left = table->parked.length; left > 0; left--) {
        table->hooks.retry(table->hooks.data, g_queue_pop_head(&table->parked));
    }
}

void lease_change_begin(LeaseTable *table, uint64_t client, const uint64_t *inodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Lease *lease = lease_obtain(table, inodes[i]);
        lease->changer = changed_by_others(lease, client) ? 0 : client;
        lease->changes++;
    }
}

void lease_change_end(LeaseTable *table, const uint64_t *inodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Lease *lease = lease_find(table, inodes[i]);
        g_assert(lease && lease->changes > 0);
        lease->changes--;
        table->retry_due |= lease->reserved && lease->changes == 0;
        lease_free_if_idle(table, lease);
    }
}

/* ---- Clients. */

void lease_expect(LeaseTable *table, uint64_t client)
{
    g_hash_table_add(table->expected, g_memdup2(&client, sizeof client));
}

bool lease_in_grace(const LeaseTable *table, uint64_t now_ms)
{
    return now_ms < table->grace_ends_ms && g_hash_table_size(table->expected) > 0;
}

static void drop_leases(LeaseTable *table, Holder *holder)
{
    g_autoptr(GList) exclusive = g_hash_table_get_keys(holder->exclusive);
    g_autoptr(GList) watches = g_hash_table_get_keys(holder->watches);

    for (const GList *item = exclusive; item; item = item->next) {
        lease_drop_exclusive(table, item->data);
    }
    for (const GList *item = watches; item; item = item->next) {
        drop_watch(table, holder, item->data);
    }
    while (holder->moves.length > 0) {
        forget_oldest_move(table, holder);
    }
}

void lease_drop_client(LeaseTable *table, uint64_t client)
{
    Holder *holder = holder_find(table, client);

    g_hash_table_remove(table->expected, &client);
    if (!holder) {
        return;
    }
    drop_leases(table, holder);
    while (holder->recalls.head) {
        recall_finish(table, holder->recalls.head->data);
    }
    g_hash_table_remove(table->holders, &client);
}

/* A client that ignores a recall still counts on the term that it was last given. So it is only
 * refused another, and lapses when that one runs out. */
bool lease_renew(LeaseTable *table, uint64_t client, uint64_t now_ms)
{
    Holder *holder = holder_find(table, client);

    if (!holder || now_ms >= holder->lapses_ms || recall_is_overdue(holder, now_ms)) {
        return false;
    }
    holder->lapses_ms = now_ms + table->limits.term_ms;
    return true;
}

static Holder *holder_add(LeaseTable *table, uint64_t client)
{
    Holder *holder = g_new0(Holder, 1);

    holder->client = client;
    holder->watches = g_hash_table_new(NULL, NULL);
    holder->exclusive = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(table->holders, &holder->client, holder);
    return holder;
}

bool lease_hello(LeaseTable *table, const Ash__Hello *hello, uint64_t now_ms)
{
    Holder *holder = holder_find(table, hello->client);

    if (!holder) {
        holder = holder_add(table, hello->client);
    } else if (recall_is_overdue(holder, now_ms)) {
        return false;
    }
    holder->lapses_ms = now_ms + table->limits.term_ms;
    g_hash_table_remove(table->expected, &hello->client);
    drop_leases(table, holder);
    for (size_t i = 0; i < hello->n_watches; i++) {
        lease_watch(table, hello->client, hello->watches[i]);
    }
    if (hello->n_watches > 0 || hello->n_exclusive > 0) {
        /* It may have cached anything under those watches, from an earlier leader. */
        memset(table->quiet, 0, sizeof table->quiet);
    }
    return true;
}

void lease_release(LeaseTable *table, uint64_t client, const Ash__Release *release)
{
    Holder *holder = holder_find(table, client);

    for (size_t i = 0; holder && i < release->n_watches; i++) {
        drop_watch(table, holder, lease_find(table, release->watches[i]));
    }
    for (size_t i = 0; i < release->n_exclusive; i++) {
        if (lease_is_exclusive(table, client, release->exclusive[i])) {
            lease_drop_exclusive(table, lease_find(table, release->exclusive[i]));
        }
    }
}

void lease_tick(LeaseTable *table, uint64_t now_ms)
{
    g_autoptr(GList) holders = g_hash_table_get_values(table->holders);

    for (const GList *item = holders; item; item = item->next) {
        const Holder *holder = item->data;
        uint64_t client = holder->client;
        if (now_ms >= holder->lapses_ms) {
            table->hooks.lapsed(table->hooks.data, client);
            lease_drop_client(table, client);
        }
    }
}
