#include "client/lease.h"

#include "client/commit.h"

/* Long enough for `cp -r` to come back up to a directory; another client need not wait for it. */
#define IDLE_MS 5000
#define MAX_HELD 16384
#define MAX_RELEASED 65536
/* A thread that has just been granted a lease gets one write in, or two clients could pass it back
 * and forth for ever. */
#define FIRST_WRITE_MS 200
#define REFUSED_MS 1000
#define WORKERS 64

typedef struct {
    Inode *inode;
    RecallTicket ticket;
} Yield;

static void drop(Ashlar *fs, Inode *inode)
{
    if (inode->exclusive) {
        inode->exclusive = false;
        g_queue_unlink(&fs->held, &inode->held_link);
        cache_unpin(fs->cache, inode);
    }
}

static void touch(Ashlar *fs, Inode *inode)
{
    inode->held_used_ms = clock_now_ms();
    g_queue_unlink(&fs->held, &inode->held_link);
    g_queue_push_tail_link(&fs->held, &inode->held_link);
}

void lease_grant(Ashlar *fs, uint64_t ino)
{
    Inode *inode = cache_pin(fs->cache, ino);

    if (inode->exclusive) {
        cache_unpin(fs->cache, inode);
        return;
    }
    inode->exclusive = true;
    inode->held_used_ms = clock_now_ms();
    g_queue_push_tail_link(&fs->held, &inode->held_link);
}

bool lease_is_held(Ashlar *fs, Inode *inode)
{
    if (!(inode->exclusive || inode->unborn) || inode->yielding > 0 || inode->changing > 0 ||
        session_lease_ms(fs->session) == 0) {
        return false;
    }
    if (inode->exclusive) {
        touch(fs, inode);
    }
    return true;
}

static int request_lease(Op *op, Inode *inode)
{
    inode->acquiring = true;
    int result = op_ask_inode(op, ASH__OP__OP_ACQUIRE, inode, NULL, NULL);
    inode->acquiring = false;
    g_cond_broadcast(&op->fs->changed);
    return result;
}

int lease_acquire(Op *op, Inode *file)
{
    Ashlar *fs = op->fs;
    int result = 0;

    while (result == 0 && !lease_is_held(fs, file)) {
        if (session_lease_ms(fs->session) == 0) {
            result = op_await_lease(op);
        } else if (file->acquiring || file->yielding > 0 || file->changing > 0) {
            result = client_errno(wait_on(&op->wait, &fs->changed, &fs->lock));
        } else {
            result = request_lease(op, file);
            if (result == 0 && file->exclusive && file->changing == 0) {
                break;
            }
        }
    }
    return result;
}

int lease_try_directory(Op *op, Inode *dir)
{
    Ashlar *fs = op->fs;
    bool just_refused = fs->refused_dir == dir->ino && clock_now_ms() - fs->refused_ms < REFUSED_MS;

    if (dir->exclusive || dir->unborn || dir->acquiring || dir->changing > 0 || just_refused) {
        return 0;
    }
    int result = request_lease(op, dir);
    if (!dir->exclusive) {
        fs->refused_dir = dir->ino;
        fs->refused_ms = clock_now_ms();
    }
    return result;
}

/* ---- Giving back */

static void run_yield(void *data, void *context)
{
    g_autofree Yield *yield = data;
    Ashlar *fs = context;
    Inode *inode = yield->inode;
    Wait first_write = wait_begin(FIRST_WRITE_MS, NULL);
    Wait wait = wait_begin(DEADLINE_NEVER, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    while (inode->acquiring && wait_on(&first_write, &fs->changed, &fs->lock) == 0) {
    }
    do {
        commit_settle(fs, inode, &wait);
    } while (inode->batches.length > 0);
    drop(fs, inode);
    inode->yielding--;
    session_answer(fs->session, yield->ticket);
    cache_unpin(fs->cache, inode);
    g_cond_broadcast(&fs->changed);
}

void lease_yield(Ashlar *fs, uint64_t ino, RecallTicket ticket)
{
    const Inode *known = cache_peek(fs->cache, ino);

    if (known == NULL || !known->exclusive) {
        session_answer(fs->session, ticket);
        return;
    }
    Yield *yield = g_new(Yield, 1);
    *yield = (Yield){cache_pin(fs->cache, ino), ticket};
    yield->inode->yielding++;
    g_thread_pool_push(fs->yielders, yield, NULL);
}

typedef struct {
    Ashlar *fs;
    size_t count;
    uint64_t watches[];
} Released;

static void on_released(void *data, int status G_GNUC_UNUSED, const Ash__Reply *reply G_GNUC_UNUSED)
{
    g_autofree Released *released = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&released->fs->lock);

    cache_released(released->fs->cache, released->watches, released->count);
}

static void send_release(Ashlar *fs, Ash__Release *release)
{
    Ash__Request request = ASH__REQUEST__INIT;
    Released *released = g_malloc(sizeof *released + release->n_watches * sizeof(uint64_t));

    released->fs = fs;
    released->count = release->n_watches;
    for (size_t i = 0; i < release->n_watches; i++) {
        released->watches[i] = release->watches[i];
    }
    request.body_case = ASH__REQUEST__BODY_RELEASE;
    request.release = release;
    call_free(session_start(fs->session, ASH__OP__OP_RELEASE, &request, on_released, released));
}

void lease_abandon(Ashlar *fs, Inode *inode)
{
    if (inode->exclusive) {
        Ash__Release release = ASH__RELEASE__INIT;

        release.n_exclusive = 1;
        release.exclusive = &inode->ino;
        send_release(fs, &release);
        drop(fs, inode);
    }
}

static bool is_needed(Ashlar *fs, Inode *inode)
{
    return inode->batches.length > 0 ||
           (S_ISDIR(inode->meta.mode) && directory_has_local(cache_names(fs->cache, inode)));
}

void lease_release_idle(Ashlar *fs, uint64_t now_ms)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Release release = ASH__RELEASE__INIT;

    if (session_lease_ms(fs->session) == 0) {
        return;
    }
    for (unsigned left = fs->held.length; left > 0 && release.n_exclusive < MAX_RELEASED; left--) {
        Inode *inode = g_queue_peek_head(&fs->held);

        if (inode->held_used_ms + IDLE_MS > now_ms && fs->held.length <= MAX_HELD) {
            break;
        }
        if (is_needed(fs, inode) || inode->acquiring || inode->yielding || inode->changing) {
            touch(fs, inode);
        } else {
            arena_append(arena, &release, exclusive, inode->ino);
            drop(fs, inode);
        }
    }
    cache_release_idle(fs->cache, now_ms, fs->settings->lease_term_ms, arena, &release);
    if (release.n_exclusive > 0 || release.n_watches > 0) {
        send_release(fs, &release);
    }
}

/* ---- Reconnecting */

void lease_reclaim(Ashlar *fs, Arena *arena, Ash__Hello *hello)
{
    for (const GList *link = fs->held.head; link != NULL;) {
        Inode *inode = link->data;

        link = link->next;
        if (is_needed(fs, inode)) {
            arena_append(arena, hello, exclusive, inode->ino);
        } else {
            drop(fs, inode);
        }
    }
}

void lease_reclaimed(Ashlar *fs, const Ash__Reply *reply)
{
    g_autoptr(GHashTable) granted = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (size_t i = 0; i < reply->n_exclusive; i++) {
        g_hash_table_add(granted, &reply->exclusive[i]);
    }
    for (const GList *link = fs->held.head; link != NULL;) {
        Inode *inode = link->data;

        link = link->next;
        if (!g_hash_table_contains(granted, &inode->ino)) {
            drop(fs, inode);
        }
    }
}

void lease_start(Ashlar *fs)
{
    fs->yielders = g_thread_pool_new(run_yield, fs, WORKERS, false, NULL);
}

void lease_stop(Ashlar *fs)
{
    g_thread_pool_free(fs->yielders, false, true);
}
