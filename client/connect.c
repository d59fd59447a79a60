/* A client's beginning and end, and what it does for its session in between. */
#include "client/commit.h"
#include "client/lease.h"
#include "client/lock.h"
#include "client/recall.h"
#include "common/program.h"

#define TICK_MS 100
#define TICKS_PER_RELEASE 10
#define NS_PER_SECOND 1000000000

void client_notice(Ashlar *fs, const char *format, ...)
{
    va_list arguments;

    if (fs->options.notice != NULL) {
        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        fs->options.notice(fs->options.data, text);
    }
}

int client_errno(int status)
{
    bool means_nothing_to_programs = status == -ETIMEDOUT || status == -ESHUTDOWN ||
                                     status == -EBADMSG || status == -EPROTO ||
                                     status <= -ASH__STATUS__STATUS_NOT_LEADER;

    return means_nothing_to_programs ? -EIO : status;
}

struct timespec client_now(void)
{
    int64_t now_ns = clock_wall_ns();

    return (struct timespec){now_ns / NS_PER_SECOND, now_ns % NS_PER_SECOND};
}

void client_apply(Ashlar *fs, const Ash__Reply *reply)
{
    pool_learn(fs->pool, reply->nodes, reply->n_nodes);
    cache_apply(fs->cache, reply, clock_now_ms());
    for (size_t i = 0; i < reply->n_exclusive; i++) {
        lease_grant(fs, reply->exclusive[i]);
    }
}

/* ---- The session's hooks */

/* Also keeps them watched, since the caller may cache an open file's bytes for any time. */
static size_t list_open(Ashlar *fs, Arena *arena, uint64_t **inodes)
{
    uint64_t now_ms = clock_now_ms();
    size_t count = 0;
    GHashTableIter iter;
    const AshlarFile *file = NULL;

    *inodes = arena_array(arena, uint64_t, g_hash_table_size(fs->files));
    g_hash_table_iter_init(&iter, fs->files);
    while (g_hash_table_iter_next(&iter, (void **)&file, NULL)) {
        cache_vouch(fs->cache, file->inode, now_ms);
        (*inodes)[count++] = file->inode->ino;
    }
    return count;
}

static void on_hello(void *data, Arena *arena, Ash__Hello *hello)
{
    Ashlar *fs = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    if (fs->settings != NULL) {
        uint64_t now_ms = clock_now_ms();

        hello->n_open = list_open(fs, arena, &hello->open);
        lease_reclaim(fs, arena, hello);
        cache_reconnect(fs->cache, now_ms - MIN(now_ms, fs->settings->lease_term_ms), arena, hello);
    }
}

/* Recalls may have been missed, and a caller's copy of an open file's bytes has no time limit. */
static void recall_open(Ashlar *fs)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Recall recall = ASH__RECALL__INIT;

    recall.n_inodes = list_open(fs, arena, &recall.inodes);
    if (recall.n_inodes > 0) {
        recall_forward(fs, &recall, (RecallTicket){0});
    }
}

static void on_welcome(void *data, const Ash__Reply *reply, bool expired)
{
    Ashlar *fs = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    lease_reclaimed(fs, reply);
    recall_open(fs);
    fs->next_ino = fs->end_ino; /* A NameNode with older metadata would not know this range. */
    if (expired) {
        client_notice(fs, "this client was silent for client_timeout, so its locks are gone");
        lock_lose_all(fs);
    }
}

static void on_renew(void *data, Arena *arena, Ash__Renew *renew)
{
    Ashlar *fs = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    renew->n_open = list_open(fs, arena, &renew->open);
}

static void on_recall(void *data, const Ash__Recall *recall, RecallTicket ticket)
{
    Ashlar *fs = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    if (recall->exclusive != 0) {
        lease_yield(fs, recall->exclusive, ticket);
    } else {
        cache_recall(fs->cache, recall);
        recall_forward(fs, recall, ticket);
    }
}

static void on_notice(void *data, const char *text)
{
    client_notice(data, "%s", text);
}

/* ---- Beginning and end */

static void *run_ticker(void *data)
{
    Ashlar *fs = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);

    for (unsigned ticks = 1; !fs->stopping; ticks++) {
        commit_tick(fs, clock_now_ms());
        if (ticks % TICKS_PER_RELEASE == 0) {
            lease_release_idle(fs, clock_now_ms());
        }
        clock_cond_wait(&fs->tick, &fs->lock, clock_deadline(TICK_MS));
    }
    return NULL;
}

static void client_free(Ashlar *fs)
{
    g_clear_pointer(&fs->config, config_free);
    g_clear_pointer(&fs->pending, g_hash_table_unref);
    g_free(fs->shared_lane);
    g_hash_table_unref(fs->files);
    cache_free(fs->cache);
    g_cond_clear(&fs->tick);
    g_cond_clear(&fs->changed);
    g_mutex_clear(&fs->lock);
    g_free(fs);
}

static Session *open_session(Ashlar *fs, GError **error)
{
    const AshlarOptions *options = &fs->options;
    SessionHooks hooks = {on_hello, on_welcome, on_renew, on_recall, on_notice, fs};
    LeaderFinder finder;

    fs->config = config_load(program_config_dir(options->config), error);
    if (fs->config == NULL) {
        return NULL;
    }
    leader_finder_init(&finder, fs->config);
    if (options->namenodes != NULL) {
        int count = address_parse_list(options->namenodes, NAMENODE_PORT, finder.members,
                                       SETTINGS_MAX_NAMENODES, error);
        if (count < 0) {
            return NULL;
        }
        finder.member_count = (size_t)count;
    }
    uint64_t timeout_ms = options->timeout_ms ?: fs->config->settings.mount_timeout_ms;
    return session_open(&finder, &hooks, clock_deadline(timeout_ms), error);
}

int ashlar_connect(const AshlarOptions *options, Ashlar **result, char **message)
{
    g_autoptr(GError) error = NULL;
    Ashlar *fs = g_new0(Ashlar, 1);

    fs->options = *options;
    fs->cache = cache_new();
    fs->files = g_hash_table_new(NULL, NULL);
    g_mutex_init(&fs->lock);
    g_cond_init(&fs->changed);
    g_cond_init(&fs->tick);

    Session *session = open_session(fs, &error);
    if (session == NULL) {
        *message = strdup(error->message);
        client_free(fs);
        return -error->code;
    }

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fs->lock);
    fs->session = session;
    fs->settings = session_settings(session);
    fs->pool = pool_new(fs->config, fs->settings, on_notice, fs);
    fs->writer = writer_new(session, fs->pool);
    fs->reader = reader_new(session, fs->pool);
    commit_start(fs);
    lease_start(fs);
    fs->ticker = g_thread_new("ashlar-tick", run_ticker, fs);
    *result = fs;
    return 0;
}

static int close_files(Ashlar *fs)
{
    int result = 0;

    g_mutex_lock(&fs->lock);
    g_autoptr(GList) files = g_hash_table_get_keys(fs->files);
    g_mutex_unlock(&fs->lock);
    for (const GList *link = files; link != NULL; link = link->next) {
        int closed = ashlar_close(link->data, NULL);
        result = result ?: closed;
    }
    return result;
}

int ashlar_disconnect(Ashlar *fs)
{
    int result = close_files(fs);

    g_mutex_lock(&fs->lock);
    fs->stopping = true;
    g_cond_signal(&fs->tick);
    g_mutex_unlock(&fs->lock);
    g_thread_join(fs->ticker);

    g_mutex_lock(&fs->lock);
    commit_stop(fs);
    result = result ?: fs->unreported_error;
    g_mutex_unlock(&fs->lock);

    writer_free(fs->writer);
    reader_free(fs->reader);
    session_close(fs->session);
    lease_stop(fs);
    while (g_atomic_int_get(&fs->recalls) > 0) {
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    session_free(fs->session);
    pool_free(fs->pool);
    client_free(fs);
    return result;
}

int ashlar_statfs(Ashlar *fs, const AshlarCaller *caller, struct statvfs *space)
{
    const uint64_t unit_bytes = 4096;
    const uint64_t spare_inodes = UINT64_C(1) << 32; /* There is no fixed number. */
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(Call) call = NULL;
    Ash__Request request = ASH__REQUEST__INIT;

    int result = op_ask(&op, ASH__OP__OP_STATFS, &request, NULL, NULL, &call);
    if (result < 0) {
        return result;
    }
    const Ash__Space *raw = call_reply(call)->space;
    if (raw == NULL) {
        return -EIO;
    }
    uint64_t raw_unit_bytes = unit_bytes * fs->settings->replication;
    *space = (struct statvfs){
        .f_bsize = unit_bytes,
        .f_frsize = unit_bytes,
        .f_blocks = raw->capacity_bytes / raw_unit_bytes,
        .f_bfree = raw->free_bytes / raw_unit_bytes,
        .f_bavail = raw->free_bytes / raw_unit_bytes,
        .f_files = raw->inodes + spare_inodes,
        .f_ffree = spare_inodes,
        .f_favail = spare_inodes,
        .f_namemax = ASHLAR_NAME_MAX,
    };
    return 0;
}
