#include "client/commit.h"

#include "client/lease.h"
#include "client/recall.h"
#include "common/units.h"

/* With the tick and the commit itself, other clients see a write within a second. */
#define OPEN_BATCH_MS 600
#define GROUP_BATCHES 512
#define GROUP_BYTES (32 * MIB)
#define GROUP_RANGES 32768 /* Keeps a CHANGE well inside a frame. */
#define WORKERS 16

/* A CHANGE that carries the first `count` batches of a lane. The lane and the session each hold a
 * reference, since the lane may give up on it. */
typedef struct {
    Ashlar *fs;
    Lane *lane; /* NULL once it has been answered or given up on. */
    size_t count;
    Call *call;
} Flight;

struct Lane {
    Inode *owner; /* NULL for the shared lane. */
    GQueue batches;
    Flight *flight;
    uint64_t progress_ms;
    bool busy;
    bool scheduled;
};

static Lane *lane_of(Ashlar *fs, Inode *inode)
{
    if (fs->shared_lane != NULL) {
        return fs->shared_lane;
    }
    if (inode->lane == NULL) {
        inode->lane = g_new0(Lane, 1);
        inode->lane->owner = inode;
    }
    return inode->lane;
}

static void schedule(Ashlar *fs, Lane *lane)
{
    if (!lane->scheduled && (lane->batches.length > 0 || lane->flight != NULL)) {
        lane->scheduled = true;
        if (lane->owner != NULL) {
            cache_pin(fs->cache, lane->owner->ino);
        }
        g_thread_pool_push(fs->committers, lane, NULL);
    }
}

/* ---- A batch's life */

static Batch *open_batch(Inode *inode)
{
    Batch *last = g_queue_peek_tail(&inode->batches);

    return last != NULL && !last->frozen ? last : NULL;
}

Batch *commit_batch(Ashlar *fs, Inode *inode)
{
    Batch *batch = open_batch(inode);

    if (batch == NULL) {
        if (inode->batches.length == 0) {
            inode->next_version = inode->version;
            g_hash_table_add(fs->pending, cache_pin(fs->cache, inode->ino));
        }
        batch = batch_new(inode);
        batch->since_ms = clock_now_ms();
        g_queue_push_tail(&inode->batches, batch);
        g_queue_push_tail_link(&fs->open_batches, &batch->link);
    }
    return batch;
}

void commit_freeze(Ashlar *fs, Inode *inode)
{
    Batch *batch = open_batch(inode);

    if (batch == NULL) {
        return;
    }
    batch_freeze(batch, fs->writer, fs->settings->block_size_bytes);
    batch->base_version = inode->next_version;
    inode->next_version += batch->has_data;
    batch->since_ms = clock_now_ms();
    batch->number = ++fs->last_batch;

    Lane *lane = lane_of(fs, inode);
    g_queue_unlink(&fs->open_batches, &batch->link);
    g_queue_push_tail_link(&lane->batches, &batch->link);
    if (lane->batches.length >= GROUP_BATCHES / 2) {
        schedule(fs, lane);
    }
}

void commit_push(Ashlar *fs, Inode *inode)
{
    commit_freeze(fs, inode);
    schedule(fs, lane_of(fs, inode));
}

void commit_name(Ashlar *fs, enum batch_kind kind, Inode *dir, const char *name, Inode *inode)
{
    bool creates = kind == BATCH_CREATE;

    commit_freeze(fs, inode);
    Batch *batch = commit_batch(fs, inode);
    batch->kind = kind;
    batch->dir = cache_pin(fs->cache, dir->ino);
    batch->name = g_strdup(name);
    batch->connection = cache_connection(fs->cache);
    directory_begin_local(cache_names(fs->cache, dir), name, creates ? inode->ino : 0);

    if (creates) {
        inode->unborn = true;
    } else {
        inode->meta.nlink = 0;
        inode->meta.ctime = client_now();
    }
    dir->meta.mtime = dir->meta.ctime = inode->meta.ctime;
    if (S_ISDIR(inode->meta.mode)) {
        dir->meta.nlink += creates ? 1 : -1;
    }
}

/* The caller has the inode pinned. */
static void remove_oldest(Ashlar *fs, Inode *inode)
{
    Batch *batch = g_queue_pop_head(&inode->batches);

    g_queue_unlink(batch->frozen ? &lane_of(fs, inode)->batches : &fs->open_batches, &batch->link);
    if (batch->dir != NULL) {
        directory_end_local(cache_names(fs->cache, batch->dir), batch->name);
        cache_unpin(fs->cache, batch->dir);
    }
    batch_free(batch);
    inode->unborn = false;
    if (inode->batches.length == 0) {
        g_hash_table_remove(fs->pending, inode);
        cache_unpin(fs->cache, inode);
    }
}

static const char *explain(int status)
{
    switch (-status) {
    case ASH__STATUS__STATUS_CONFLICT:
        return "another client changed the file while this one was out of touch";
    case ASH__STATUS__STATUS_EXPIRED:
        return "this client's session ended";
    case ECANCELED:
        return "a write that came before its removal was lost";
    case ETIMEDOUT:
        return "the NameNode, or too many DataNodes, stayed out of reach for io_timeout";
    default:
        return g_strerror(-client_errno(status));
    }
}

/* A removal that was queued behind a write may be of the original, now that the copy is "made". */
static void cancel_removals(const Lane *lane)
{
    for (const GList *link = lane->batches.head; link != NULL; link = link->next) {
        Batch *batch = link->data;

        batch->cancelled = batch->kind == BATCH_UNLINK;
    }
}

/* Ends the first batch of a lane, and all that its inode has after it. */
static void fail_first(Ashlar *fs, Lane *lane, int status)
{
    const Batch *first = g_queue_peek_head(&lane->batches);
    Inode *inode = cache_pin(fs->cache, first->inode->ino);

    client_notice(fs, "changes to inode %" G_GUINT64_FORMAT "%s%s were not stored: %s", inode->ino,
                  first->name != NULL ? ", " : "", first->name != NULL ? first->name : "",
                  explain(status));
    inode->error = status == -ENOSPC || status == -EDQUOT ? status : -EIO;
    inode->failures++;
    inode->unreported |=
        fs->options.write_behind && (inode->handles == 0 || first->number <= inode->promised);
    if (inode->unreported && fs->unreported_error == 0) {
        fs->unreported_error = inode->error;
    }

    if (first->kind != BATCH_UNLINK) {
        cancel_removals(lane);
    }
    recall_inode(fs, inode);
    while (inode->batches.length > 0) {
        const Batch *batch = g_queue_peek_head(&inode->batches);

        if (batch->dir != NULL) {
            recall_name(fs, batch->dir, batch->name, inode->ino);
        }
        remove_oldest(fs, inode);
    }
    rangemap_clear(&inode->extents);
    inode->changed = true;
    lease_abandon(fs, inode);
    cache_unpin(fs->cache, inode);
}

static void fail_group(Ashlar *fs, Lane *lane, size_t count, int status)
{
    const Batch *last = g_queue_peek_nth(&lane->batches, (unsigned)count - 1);
    uint64_t number = last->number;
    const Batch *first = NULL;

    while ((first = g_queue_peek_head(&lane->batches)) != NULL && first->number <= number) {
        fail_first(fs, lane, status);
    }
}

/* ---- Committing a group */

static GPtrArray *pieces_of(const Lane *lane, size_t count)
{
    GPtrArray *pieces = g_ptr_array_new();

    for (const GList *link = lane->batches.head; count > 0; link = link->next, count--) {
        g_ptr_array_extend(pieces, ((const Batch *)link->data)->pieces, NULL, NULL);
    }
    return pieces;
}

/* While this client holds the directory, only those who had a file open can write it, and that
 * does not stop its removal. Returns whether the lane's first batch is to be sent again. */
static bool insist(Ashlar *fs, Lane *lane, int status)
{
    Batch *first = g_queue_peek_head(&lane->batches);

    if (status != -ASH__STATUS__STATUS_CONFLICT || first->kind != BATCH_UNLINK || first->insists) {
        return false;
    }
    first->insists = first->connection == cache_connection(fs->cache);
    return first->insists;
}

static void take_results(Ashlar *fs, Lane *lane, size_t count, const Ash__Reply *reply)
{
    /* They stay pinned until the reply has been applied to them. */
    g_autoptr(GPtrArray) inodes = g_ptr_array_sized_new((unsigned)count);
    int status = reply->n_results > 0 ? 0 : -EPROTO;

    for (size_t i = 0; i < MIN(count, reply->n_results); i++) {
        status = -reply->results[i]->status;
        if (status != 0) {
            break;
        }
        const Batch *batch = g_queue_peek_head(&lane->batches);
        Inode *inode = cache_pin(fs->cache, batch->inode->ino);

        g_ptr_array_add(inodes, inode);
        batch_retire(batch);
        remove_oldest(fs, inode);
        lane->progress_ms = clock_now_ms();
    }
    client_apply(fs, reply);

    if (status == -ASH__STATUS__STATUS_SEALED) {
        g_autoptr(GPtrArray) pieces = pieces_of(lane, count - inodes->len);
        writer_refused(fs->writer, (Piece **)pieces->pdata, pieces->len);
    } else if (status != 0 && !insist(fs, lane, status)) {
        fail_first(fs, lane, status);
    }
    for (unsigned i = 0; i < inodes->len; i++) {
        cache_unpin(fs->cache, inodes->pdata[i]);
    }
}

static void on_committed(void *data, int status, const Ash__Reply *reply)
{
    Flight *flight = data;
    Ashlar *fs = flight->fs;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);
    Lane *lane = g_steal_pointer(&flight->lane);

    if (lane == NULL) {
        if (status == 0) {
            client_apply(fs, reply);
            recall_reply(fs, reply);
        }
    } else if (status == 0) {
        take_results(fs, lane, flight->count, reply);
    } else {
        fail_group(fs, lane, flight->count, status);
    }
    g_rc_box_release(flight);
}

static size_t choose_group(const Lane *lane)
{
    size_t count = 0;
    size_t bytes = 0;
    size_t ranges = 0;

    for (const GList *link = lane->batches.head;
         link != NULL && count < GROUP_BATCHES && bytes < GROUP_BYTES && ranges < GROUP_RANGES;
         link = link->next) {
        const Batch *batch = link->data;

        if (batch->cancelled) {
            break;
        }
        count++;
        bytes += batch->bytes;
        ranges += rangemap_count(&batch->ranges);
    }
    return count;
}

static void send_group(Ashlar *fs, Lane *lane, size_t count)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Changes changes = ASH__CHANGES__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    Flight *flight = g_rc_box_new(Flight);

    changes.keep_created = true;
    for (const GList *link = lane->batches.head; changes.n_changes < count; link = link->next) {
        arena_append(arena, &changes, changes, batch_to_wire(link->data, arena));
    }
    request.body_case = ASH__REQUEST__BODY_CHANGES;
    request.changes = &changes;
    *flight = (Flight){.fs = fs, .lane = lane, .count = count};
    flight->call = session_queue(fs->session, ASH__OP__OP_CHANGE, &request, on_committed,
                                 g_rc_box_acquire(flight));
    lane->flight = flight;
}

static int sync_and_send(Ashlar *fs, Lane *lane, const Wait *wait)
{
    size_t count = choose_group(lane);

    if (count == 0) {
        fail_first(fs, lane, -ECANCELED);
        return -ECANCELED;
    }
    g_autoptr(GPtrArray) pieces = pieces_of(lane, count);
    int result = wait_check(wait);

    if (result == 0 && pieces->len > 0) {
        g_mutex_unlock(&fs->lock);
        result = writer_sync(fs->writer, (Piece **)pieces->pdata, pieces->len, wait);
        g_mutex_lock(&fs->lock);
    }
    if (result == 0) {
        send_group(fs, lane, count);
    } else if (result != -EINTR) {
        fail_group(fs, lane, count, result);
    }
    return result;
}

static int await_flight(Ashlar *fs, Lane *lane, const Wait *wait)
{
    Flight *flight = lane->flight;

    g_mutex_unlock(&fs->lock);
    int result = call_wait(flight->call, wait);
    g_mutex_lock(&fs->lock);

    if (flight->lane != NULL) {
        if (result == -EINTR) {
            return result;
        }
        flight->lane = NULL;
        fail_group(fs, lane, flight->count, result);
    }
    call_free(flight->call);
    g_rc_box_release(g_steal_pointer(&lane->flight));
    return 0;
}

/* Commits one group, or waits a moment for whoever is. Returns 0 or -EINTR. */
static int advance(Ashlar *fs, Lane *lane, const Wait *callers)
{
    Wait wait = *callers;

    wait.deadline_ms = DEADLINE_NEVER;
    if (lane->busy) {
        return wait_on(&wait, &fs->changed, &fs->lock);
    }
    const Batch *first = g_queue_peek_head(&lane->batches);
    if (first != NULL) {
        wait.deadline_ms = MAX(first->since_ms, lane->progress_ms) + fs->settings->io_timeout_ms;
    }

    lane->busy = true;
    int result = lane->flight == NULL ? sync_and_send(fs, lane, &wait) : 0;
    if (result == 0) {
        result = await_flight(fs, lane, &wait);
    }
    lane->busy = false;
    g_cond_broadcast(&fs->changed);
    if (result == -EINTR) {
        schedule(fs, lane);
        return result;
    }
    return 0;
}

/* Waits for every batch up to this number. */
static int drain(Ashlar *fs, Lane *lane, uint64_t number, const Wait *wait)
{
    const Batch *first = NULL;
    int result = 0;

    while (result == 0 && (first = g_queue_peek_head(&lane->batches)) != NULL &&
           first->number <= number) {
        result = advance(fs, lane, wait);
    }
    return result;
}

static void run_lane(void *data, void *context)
{
    Lane *lane = data;
    Ashlar *fs = context;
    Wait wait = wait_begin(DEADLINE_NEVER, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    /* What is frozen meanwhile waits for the next turn, so that more can join it. */
    drain(fs, lane, fs->last_batch, &wait);
    while (lane->flight != NULL && lane->batches.length == 0) {
        advance(fs, lane, &wait);
    }
    lane->scheduled = false;
    if (lane->owner != NULL || lane->batches.length >= GROUP_BATCHES / 2) {
        schedule(fs, lane);
    }
    if (lane->owner != NULL) {
        cache_unpin(fs->cache, lane->owner);
    }
    g_cond_broadcast(&fs->changed);
}

/* ---- Waiting */

void commit_freeze_entries(Ashlar *fs, const Inode *dir)
{
    for (const GList *link = fs->open_batches.head; link != NULL;) {
        const Batch *batch = link->data;

        link = link->next;
        if (batch->dir == dir) {
            commit_freeze(fs, batch->inode);
        }
    }
}

static int settle_entries(Ashlar *fs, Inode *dir, const Wait *wait)
{
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    GHashTableIter iter;
    Inode *inode = NULL;
    int result = 0;

    commit_freeze_entries(fs, dir);
    uint64_t number = fs->last_batch;
    if (fs->shared_lane != NULL) {
        return drain(fs, fs->shared_lane, number, wait);
    }
    g_hash_table_iter_init(&iter, fs->pending);
    while (g_hash_table_iter_next(&iter, (void **)&inode, NULL)) {
        if (((const Batch *)g_queue_peek_head(&inode->batches))->dir == dir) {
            g_ptr_array_add(children, cache_pin(fs->cache, inode->ino));
            schedule(fs, inode->lane);
        }
    }
    for (unsigned i = 0; i < children->len; i++) {
        inode = children->pdata[i];
        result = result == 0 ? drain(fs, inode->lane, number, wait) : result;
        cache_unpin(fs->cache, inode);
    }
    return result;
}

int commit_settle(Ashlar *fs, Inode *inode, const Wait *wait)
{
    if (S_ISDIR(inode->meta.mode) && directory_has_local(cache_names(fs->cache, inode))) {
        int result = settle_entries(fs, inode, wait);
        if (result < 0) {
            return result;
        }
    }
    commit_freeze(fs, inode);
    const Batch *last = g_queue_peek_tail(&inode->batches);
    return last != NULL ? drain(fs, lane_of(fs, inode), last->number, wait) : 0;
}

int commit_take_unreported(Inode *inode)
{
    int result = inode->unreported ? inode->error : 0;

    inode->unreported = false;
    return result;
}

int commit_catch_up(Ashlar *fs, size_t most, const Wait *wait)
{
    Lane *lane = fs->shared_lane;

    if (lane == NULL || lane->batches.length <= most) {
        return 0;
    }
    const Batch *last = g_queue_peek_nth(&lane->batches, lane->batches.length - 1 - (unsigned)most);
    return drain(fs, lane, last->number, wait);
}

/* Freezes the batches begun at or before that time, and starts committing all that is frozen. */
static void push_older(Ashlar *fs, uint64_t since_ms)
{
    const Batch *oldest = NULL;

    while ((oldest = g_queue_peek_head(&fs->open_batches)) != NULL &&
           oldest->since_ms <= since_ms) {
        commit_push(fs, oldest->inode);
    }
    if (fs->shared_lane != NULL) {
        schedule(fs, fs->shared_lane);
        return;
    }
    GHashTableIter iter;
    Inode *inode = NULL;
    g_hash_table_iter_init(&iter, fs->pending);
    while (g_hash_table_iter_next(&iter, (void **)&inode, NULL)) {
        if (inode->lane != NULL && !inode->lane->busy) {
            schedule(fs, inode->lane);
        }
    }
}

int commit_make_room(Ashlar *fs, const Wait *wait)
{
    int result = 0;

    while (result == 0 && writer_buffered_bytes(fs->writer) > fs->settings->write_buffer_bytes) {
        push_older(fs, UINT64_MAX);
        result = wait_on(wait, &fs->changed, &fs->lock);
    }
    return result;
}

void commit_tick(Ashlar *fs, uint64_t now_ms)
{
    push_older(fs, now_ms - MIN(now_ms, OPEN_BATCH_MS));
}

void commit_start(Ashlar *fs)
{
    fs->pending = g_hash_table_new(NULL, NULL);
    fs->shared_lane = fs->options.write_behind ? g_new0(Lane, 1) : NULL;
    fs->committers = g_thread_pool_new(run_lane, fs, WORKERS, false, NULL);
}

void commit_stop(Ashlar *fs)
{
    Wait wait = wait_begin(DEADLINE_NEVER, NULL);

    while (g_hash_table_size(fs->pending) > 0) {
        push_older(fs, UINT64_MAX);
        wait_on(&wait, &fs->changed, &fs->lock);
    }
    g_mutex_unlock(&fs->lock);
    g_thread_pool_free(fs->committers, false, true);
    g_mutex_lock(&fs->lock);
}
