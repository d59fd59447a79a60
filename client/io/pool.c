#include "client/io/pool.h"

#include "common/clock.h"
#include "common/error.h"
#include "proto/arena.h"
#include "proto/datanode.pb-c.h"
#include "proto/dialer.h"

#define REPORT_MS 1000

typedef struct {
    const Ash__Node *node;
    const char *host;
    NodeHealth health;
    uint64_t unreported_bytes; /* read through descriptors */
} Member;

struct Pool {
    Dialer *dialer;
    bool trusted;
    PoolNotice notice;
    void *data;
    _Atomic uint64_t read_bytes[2]; /* remote, local */

    GMutex lock;
    GHashTable *members; /* by id */
    Arena *arena;        /* the members, and what they were before a node moved */
};

Pool *pool_new(const Config *config, const Settings *cluster_settings, PoolNotice notice,
               void *data)
{
    Pool *pool = g_new(Pool, 1);

    *pool = (Pool){
        .dialer = dialer_new(config, cluster_settings->wire, NULL),
        .trusted = identity_is_trusted(&config->identity),
        .notice = notice,
        .data = data,
        .members = g_hash_table_new(NULL, NULL),
        .arena = arena_new(),
    };
    g_mutex_init(&pool->lock);
    return pool;
}

void pool_free(Pool *pool)
{
    dialer_free(pool->dialer);
    g_hash_table_unref(pool->members);
    arena_free(pool->arena);
    g_mutex_clear(&pool->lock);
    g_free(pool);
}

/* An unknown id gets a member too, without a node. */
static Member *member_of(Pool *pool, uint32_t id)
{
    Member *member = g_hash_table_lookup(pool->members, GUINT_TO_POINTER(id));

    if (member == NULL) {
        member = arena_array(pool->arena, Member, 1);
        member->health.id = id;
        g_hash_table_insert(pool->members, GUINT_TO_POINTER(id), member);
    }
    return member;
}

static void describe(Arena *arena, Member *member, const Ash__Node *given)
{
    Ash__Node *node = arena_message(arena, &ash__node__descriptor);
    Address address;

    node->id = given->id;
    node->name = arena_string(arena, given->name);
    node->address = arena_string(arena, given->address);
    member->node = node;
    member->host = address_parse(node->address, DATANODE_PORT, &address, NULL) == 0
                       ? arena_string(arena, address.host)
                       : node->address;
}

void pool_learn(Pool *pool, Ash__Node *const *nodes, size_t count)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    for (size_t i = 0; i < count; i++) {
        Member *member = member_of(pool, nodes[i]->id);

        if (member->node == NULL || !g_str_equal(member->node->address, nodes[i]->address)) {
            describe(pool->arena, member, nodes[i]);
        }
    }
}

const Ash__Node *pool_node(Pool *pool, uint32_t id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    return member_of(pool, id)->node;
}

const char *pool_node_name(Pool *pool, uint32_t id)
{
    const Ash__Node *node = pool_node(pool, id);

    return node != NULL ? node->name : NULL;
}

const char *pool_node_host(Pool *pool, uint32_t id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    return member_of(pool, id)->host;
}

void pool_notice(Pool *pool, const char *format, ...)
{
    va_list arguments;

    if (pool->notice == NULL) {
        return;
    }
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    pool->notice(pool->data, text);
}

Conn *pool_connect(Pool *pool, uint32_t id, uint64_t deadline_ms, GError **error)
{
    const Ash__Node *node = pool_node(pool, id);

    if (node == NULL) {
        error_set(error, EPROTO, "the NameNode gave no address for DataNode %u", id);
        return NULL;
    }
    Conn *conn = dialer_connect(pool->dialer, node, deadline_ms, error);

    if (conn != NULL) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

        member_of(pool, id)->health.same_host = conn_is_unix(conn);
    }
    return conn;
}

void pool_release(Pool *pool, Conn *conn)
{
    dialer_release(pool->dialer, conn);
}

uint8_t pool_data_flags(const Pool *pool, const Conn *conn)
{
    return dialer_data_flags(pool->dialer, conn);
}

bool pool_is_trusted(const Pool *pool)
{
    return pool->trusted;
}

NodeHealth pool_health(Pool *pool, uint32_t id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    return member_of(pool, id)->health;
}

void pool_answered(Pool *pool, uint32_t id, uint64_t elapsed_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    health_answered(&member_of(pool, id)->health, elapsed_ms);
}

static void penalise(Pool *pool, uint32_t id, bool writing, const char *reason)
{
    g_mutex_lock(&pool->lock);
    Member *member = member_of(pool, id);
    const Ash__Node *node = member->node;
    bool is_news =
        penalty_impose(writing ? &member->health.suspect : &member->health.shunned, clock_now_ms());
    g_mutex_unlock(&pool->lock);

    if (is_news && node != NULL) {
        pool_notice(pool, "%s DataNode %s failed, so others come first for a while: %s",
                    writing ? "writing to" : "reading from", node->name, reason);
    }
}

void pool_blame(Pool *pool, uint32_t id, const char *reason)
{
    penalise(pool, id, true, reason);
}

void pool_shun(Pool *pool, uint32_t id, const char *reason)
{
    penalise(pool, id, false, reason);
}

size_t pool_suspects(Pool *pool, uint32_t *ids, size_t capacity)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    uint64_t now_ms = clock_now_ms();
    size_t count = 0;
    GHashTableIter iter;
    void *value;

    g_hash_table_iter_init(&iter, pool->members);
    while (count < capacity && g_hash_table_iter_next(&iter, NULL, &value)) {
        const Member *member = value;

        if (penalty_runs(&member->health.suspect, now_ms)) {
            ids[count++] = member->health.id;
        }
    }
    return count;
}

uint64_t pool_read_bytes(const Pool *pool, bool local)
{
    return pool->read_bytes[local];
}

void pool_count_read(Pool *pool, uint32_t id, const Conn *conn, size_t bytes)
{
    pool->read_bytes[conn == NULL || conn_is_unix(conn)] += bytes;
    if (conn == NULL) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

        member_of(pool, id)->unreported_bytes += bytes;
    }
}

static gboolean has_unreported(void *id G_GNUC_UNUSED, void *member, void *data G_GNUC_UNUSED)
{
    return ((const Member *)member)->unreported_bytes > 0;
}

/* Returns 0 if there is nothing to report. */
static uint64_t take_unreported(Pool *pool, uint32_t *id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    Member *member = g_hash_table_find(pool->members, has_unreported, NULL);
    uint64_t bytes = 0;

    if (member != NULL) {
        *id = member->health.id;
        bytes = member->unreported_bytes;
        member->unreported_bytes = 0;
    }
    return bytes;
}

/* A report that cannot be sent is dropped: its node is down, and will count from zero. */
void pool_report_reads(Pool *pool)
{
    const Frame frame = {.op = ASH__OP__OP_REPORT_READS};
    Ash__ReportReads report = ASH__REPORT_READS__INIT;
    uint64_t deadline_ms = clock_deadline(REPORT_MS);
    uint32_t id = 0;

    while (clock_now_ms() < deadline_ms && (report.bytes = take_unreported(pool, &id)) > 0) {
        g_autoptr(Conn) conn = pool_connect(pool, id, deadline_ms, NULL);

        if (conn != NULL && conn_send(conn, &frame, &report.base, NULL, 0, deadline_ms) == 0) {
            pool_release(pool, g_steal_pointer(&conn));
        }
    }
}
