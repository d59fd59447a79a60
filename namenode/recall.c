/* recall.c - recalls, and the notices that wait for their answers.
 * A change sends each client at most one recall. Its notice waits for those, and for any earlier
 * recall of the same inodes that is still unanswered: that client may be serving the old state. */
#include "namenode/lease_private.h"

struct Recall {
    uint64_t id;
    uint64_t due_ms;
    Holder *holder;
    GSList *notices; /* Those that wait for it, newest first. */
    Arena *arena;
    Ash__Recall message;
};

struct Notice {
    LeaseTable *table;
    uint64_t changer;
    bool repeated;
    uint64_t now_ms;
    GSList *drafts; /* Recall. */
    unsigned waiting;
    void *request;
    Ash__Reply *reply;
};

static Recall *recall_new(LeaseTable *table, Holder *holder, uint64_t due_ms)
{
    Recall *recall = g_new0(Recall, 1);

    recall->id = ++table->last_recall_id;
    recall->due_ms = due_ms;
    recall->holder = holder;
    recall->arena = arena_new();
    ash__recall__init(&recall->message);
    g_queue_push_tail(&holder->recalls, recall);
    return recall;
}

void recall_free(Recall *recall)
{
    g_slist_free(recall->notices);
    arena_free(recall->arena);
    g_free(recall);
}

static void recall_send(const LeaseTable *table, const Recall *recall)
{
    table->hooks.recall(table->hooks.data, recall->holder->client, recall->id, &recall->message);
}

void recall_exclusive(LeaseTable *table, Lease *lease, uint64_t now_ms)
{
    lease->handover = recall_new(table, lease->writer, now_ms + table->limits.handover_ms);
    lease->handover->message.exclusive = lease->ino;
    recall_send(table, lease->handover);
}

void lease_resend(LeaseTable *table, uint64_t client)
{
    const Holder *holder = holder_find(table, client);

    for (const GList *item = holder ? holder->recalls.head : NULL; item; item = item->next) {
        recall_send(table, item->data);
    }
}

bool recall_is_overdue(const Holder *holder, uint64_t now_ms)
{
    for (const GList *item = holder->recalls.head; item; item = item->next) {
        const Recall *recall = item->data;
        if (now_ms >= recall->due_ms) {
            return true;
        }
    }
    return false;
}

/* Leaves in the reply the exclusive leases that still stand, which may be recalled from now on. */
static void announce_grants(Notice *notice)
{
    Ash__Reply *reply = notice->reply;
    size_t kept = 0;

    for (size_t i = 0; i < reply->n_exclusive; i++) {
        Lease *lease = lease_find(notice->table, reply->exclusive[i]);
        if (lease && lease->announcer == notice) {
            lease->announcer = NULL;
            notice->table->retry_due |= lease->awaited;
            reply->exclusive[kept++] = lease->ino;
        }
    }
    reply->n_exclusive = kept;
}

static void notice_count_answer(Notice *notice)
{
    LeaseTable *table = notice->table;

    if (--notice->waiting > 0) {
        return;
    }
    if (notice->request) {
        announce_grants(notice);
        table->hooks.release(table->hooks.data, notice->request);
    }
    g_hash_table_remove(table->notices, notice);
}

void recall_finish(LeaseTable *table, Recall *recall)
{
    g_queue_remove(&recall->holder->recalls, recall);
    for (size_t i = 0; i < recall->message.n_inodes; i++) {
        Lease *lease = lease_find(table, recall->message.inodes[i]);
        lease->unanswered = g_slist_remove(lease->unanswered, recall);
        lease_free_if_idle(table, lease);
    }
    recall->notices = g_slist_reverse(recall->notices);
    for (const GSList *item = recall->notices; item; item = item->next) {
        notice_count_answer(item->data);
    }
    recall_free(recall);
}

void recall_answered(LeaseTable *table, uint64_t client, uint64_t id)
{
    const Holder *holder = holder_find(table, client);

    for (const GList *item = holder ? holder->recalls.head : NULL; item; item = item->next) {
        Recall *recall = item->data;
        if (recall->id != id) {
            continue;
        }
        if (recall->message.exclusive) {
            lease_drop_exclusive(table, lease_find(table, recall->message.exclusive));
        } else {
            recall_finish(table, recall);
        }
        return;
    }
}

Notice *notice_new(LeaseTable *table, uint64_t changer, bool repeated, uint64_t now_ms)
{
    Notice *notice = g_new(Notice, 1);

    *notice = (Notice){.table = table, .changer = changer, .repeated = repeated, .now_ms = now_ms};
    return notice;
}

static void notice_wait_for(Notice *notice, Recall *recall)
{
    bool counted = recall->notices && recall->notices->data == notice;

    if (!counted && recall->holder->client != notice->changer) {
        recall->notices = g_slist_prepend(recall->notices, notice);
        notice->waiting++;
    }
}

static Recall *notice_draft_for(Notice *notice, Holder *holder)
{
    if (!holder->draft) {
        LeaseTable *table = notice->table;
        holder->draft = recall_new(table, holder, notice->now_ms + table->limits.term_ms);
        notice->drafts = g_slist_prepend(notice->drafts, holder->draft);
        notice_wait_for(notice, holder->draft);
    }
    return holder->draft;
}

static const GSList *watchers_of(const LeaseTable *table, uint64_t ino)
{
    const Lease *lease = lease_find(table, ino);

    return lease ? lease->watchers : NULL;
}

/* Recalls `ino` from these holders; from `only` alone, unless that is 0. */
static void recall_inode(Notice *notice, uint64_t ino, const GSList *holders, uint64_t only)
{
    for (const GSList *item = holders; item; item = item->next) {
        Holder *holder = item->data;
        if (holder->client == notice->changer || (only && holder->client != only)) {
            continue;
        }
        Recall *recall = notice_draft_for(notice, holder);
        Ash__Recall *message = &recall->message;
        if (message->n_inodes == 0 || message->inodes[message->n_inodes - 1] != ino) {
            Lease *lease = lease_obtain(notice->table, ino);
            lease->unanswered = g_slist_prepend(lease->unanswered, recall);
            arena_append(recall->arena, message, inodes, ino);
        }
    }
}

void notice_add_inode(Notice *notice, uint64_t ino, uint64_t parent_before, uint64_t parent_after)
{
    Quiet *quiet = quiet_slot(notice->table, ino);
    const Lease *lease = lease_find(notice->table, ino);
    bool known = quiet->ino == ino;
    uint64_t keeper = known ? quiet->keeper : 0;

    for (const GSList *item = lease ? lease->unanswered : NULL; item; item = item->next) {
        notice_wait_for(notice, item->data);
    }
    if (!known || (keeper && keeper != notice->changer)) {
        recall_inode(notice, ino, watchers_of(notice->table, ino), keeper);
        recall_inode(notice, ino, watchers_of(notice->table, parent_before), keeper);
        recall_inode(notice, ino, watchers_of(notice->table, parent_after), keeper);
    }
    recall_inode(notice, ino, lease ? lease->movers : NULL, 0);
    if (!notice->repeated) {
        *quiet = (Quiet){.ino = ino, .keeper = notice->changer};
    }
}

void notice_add_name(Notice *notice, uint64_t dir, ProtobufCBinaryData name, uint64_t old_ino)
{
    for (const GSList *item = watchers_of(notice->table, dir); item; item = item->next) {
        Holder *holder = item->data;
        if (holder->client == notice->changer) {
            continue;
        }
        Recall *recall = notice_draft_for(notice, holder);
        Ash__Name *entry = arena_message(recall->arena, &ash__name__descriptor);
        entry->dir = dir;
        entry->name = arena_bytes(recall->arena, name.data, name.len);
        entry->ino = old_ino;
        arena_append(recall->arena, &recall->message, names, entry);
    }
}

bool notice_send(Notice *notice)
{
    g_autoptr(GSList) drafts = g_steal_pointer(&notice->drafts);

    for (const GSList *item = drafts; item; item = item->next) {
        Recall *recall = item->data;
        recall->holder->draft = NULL;
        recall_send(notice->table, recall);
    }
    if (notice->waiting == 0) {
        g_free(notice);
        return false;
    }
    g_hash_table_add(notice->table->notices, notice);
    return true;
}

void notice_hold(Notice *notice, void *request, Ash__Reply *reply)
{
    notice->request = request;
    notice->reply = reply;
    for (size_t i = 0; i < reply->n_exclusive; i++) {
        lease_find(notice->table, reply->exclusive[i])->announcer = notice;
    }
}
