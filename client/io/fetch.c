#include "client/io/fetch.h"

#include "client/io/inlet.h"

#include <errno.h>
#include <inttypes.h>

#define BUFFER_CHUNKS (BUFFER_BYTES / CHUNK_BYTES)
#define PASSES_MAX 4   /* over replicas that are slow, each with more patience */
#define REPORTS_MAX 16 /* of bad replicas, between one tidying and the next */

typedef struct {
    uint64_t block;
    uint32_t node;
} Report;

struct Fetcher {
    Session *session;
    Pool *pool;
    Handles *handles;
    Buffers *buffers;

    GMutex lock;
    Report reports[REPORTS_MAX];
    size_t report_count;
};

/* A buffer that goes back to its Buffers with the last GBytes over it. */
typedef struct {
    Buffers *buffers;
    uint8_t *data;
    size_t length;
} Loan;

/* A range being put together from the chunks that each replica has right. */
typedef struct {
    const Source *source;
    uint64_t offset;
    size_t length;
    uint8_t *data;
    bool good[BUFFER_CHUNKS];
    size_t good_bytes;
} Assembly;

Fetcher *fetcher_new(Session *session, Pool *pool)
{
    Fetcher *fetcher = g_new(Fetcher, 1);

    *fetcher = (Fetcher){
        .session = session, .pool = pool, .handles = handles_new(), .buffers = buffers_new()};
    g_mutex_init(&fetcher->lock);
    return fetcher;
}

void fetcher_free(Fetcher *fetcher)
{
    handles_free(fetcher->handles);
    buffers_free(fetcher->buffers);
    g_mutex_clear(&fetcher->lock);
    g_free(fetcher);
}

void fetcher_tidy(Fetcher *fetcher)
{
    handles_expire(fetcher->handles, clock_now_ms());
    buffers_trim(fetcher->buffers);
    pool_report_reads(fetcher->pool);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetcher->lock);

    fetcher->report_count = 0;
}

bool fetcher_has_handle(Fetcher *fetcher, const Source *source)
{
    NodeHealth replicas[SETTINGS_MAX_REPLICATION];

    if (source_rank(source, fetcher->pool, replicas) == 0 || !replicas[0].same_host) {
        return false;
    }
    g_autoptr(Handle) handle =
        handles_find(fetcher->handles, source->block, replicas[0].id, clock_now_ms());

    return handle != NULL;
}

static void loan_return(void *data)
{
    Loan *loan = data;

    buffers_give(loan->buffers, loan->data, loan->length);
    g_free(loan);
}

static GBytes *borrow(Fetcher *fetcher, size_t length, uint8_t **data)
{
    Loan *loan = g_new(Loan, 1);

    *data = buffers_take(fetcher->buffers, length);
    *loan = (Loan){fetcher->buffers, *data, length};
    return g_bytes_new_with_free_func(*data, length, loan_return, loan);
}

static bool is_news(Fetcher *fetcher, uint64_t block, uint32_t node)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetcher->lock);

    for (size_t i = 0; i < fetcher->report_count; i++) {
        if (fetcher->reports[i].block == block && fetcher->reports[i].node == node) {
            return false;
        }
    }
    if (fetcher->report_count == REPORTS_MAX) {
        return false;
    }
    fetcher->reports[fetcher->report_count++] = (Report){block, node};
    return true;
}

static bool is_damage(int status)
{
    return status == -EBADMSG || status == -ERANGE || status == -EIO;
}

static void report(Fetcher *fetcher, uint64_t block, uint32_t node, int status)
{
    Ash__BadReplica body = ASH__BAD_REPLICA__INIT;
    Ash__Request request = ASH__REQUEST__INIT;

    handles_forget(fetcher->handles, block, node);
    if (!is_news(fetcher, block, node)) {
        return;
    }
    body.block = block;
    body.node = node;
    request.body_case = ASH__REQUEST__BODY_BAD_REPLICA;
    request.bad_replica = &body;
    call_free(session_start(fetcher->session, ASH__OP__OP_BAD_REPLICA, &request, NULL, NULL));
    if (is_damage(status)) {
        pool_notice(fetcher->pool, "the replica of block %016" PRIx64 " on DataNode %s is damaged",
                    block, pool_node_name(fetcher->pool, node));
    }
}

static Inlet inlet_to(Fetcher *fetcher, const Source *source, const NodeHealth *replica,
                      unsigned pass, const Wait *wait)
{
    uint64_t io_timeout_ms = session_settings(fetcher->session)->io_timeout_ms;

    return (Inlet){
        .pool = fetcher->pool,
        .handles = fetcher->handles,
        .source = source,
        .node = replica->id,
        .patience_ms = health_read_patience_ms(replica, pass, io_timeout_ms),
        .wait = wait,
    };
}

/* Returns 0, or -EBADMSG if this copy has any bad chunk, whether or not it is needed. */
static int keep_good_chunks(Assembly *assembly, const uint8_t *data, const uint8_t *crcs)
{
    int status = 0;

    for (size_t at = 0; at < assembly->length; at += CHUNK_BYTES) {
        bool *good = &assembly->good[at / CHUNK_BYTES];

        if (chunk_good_bytes(data + at, CHUNK_BYTES, crcs + chunk_crc_bytes(at)) == 0) {
            status = -EBADMSG;
        } else if (!*good) {
            if (data != assembly->data) {
                memcpy(assembly->data + at, data + at, CHUNK_BYTES);
            }
            *good = true;
            assembly->good_bytes += CHUNK_BYTES;
        }
    }
    return status;
}

static int try_replica(Fetcher *fetcher, Assembly *assembly, const NodeHealth *replica,
                       unsigned pass, const Wait *wait)
{
    g_auto(Inlet) inlet = inlet_to(fetcher, assembly->source, replica, pass, wait);
    uint8_t crcs[BUFFER_CHUNKS * CHUNK_CRC_BYTES];
    uint8_t *data = assembly->data;
    g_autoptr(GBytes) scratch =
        assembly->good_bytes > 0 ? borrow(fetcher, assembly->length, &data) : NULL;
    int status = inlet_open(&inlet);

    if (status == 0) {
        status = inlet_read(&inlet, assembly->offset, assembly->length, data, crcs);
    }
    if (status == 0) {
        status = keep_good_chunks(assembly, data, crcs);
    }
    if (is_damage(status) || status == -ENOENT) {
        report(fetcher, assembly->source->block, replica->id, status);
    }
    return status;
}

/* Returns as fetch_range() does, or -ETIME if more patience may help. */
static int try_replicas(Fetcher *fetcher, Assembly *assembly, unsigned pass, const Wait *wait)
{
    NodeHealth replicas[SETTINGS_MAX_REPLICATION];
    size_t count = source_rank(assembly->source, fetcher->pool, replicas);
    size_t damaged = 0;
    bool slow = false;

    for (size_t i = 0; i < count; i++) {
        int status = try_replica(fetcher, assembly, &replicas[i], pass, wait);

        if (assembly->good_bytes == assembly->length) {
            return 0;
        }
        damaged += is_damage(status);
        slow |= status == -ETIME;
        status = wait_check(wait);
        if (status < 0) {
            return status;
        }
    }
    if (slow) {
        return -ETIME;
    }
    return count > 0 && damaged == count ? -EBADMSG : -EAGAIN;
}

int fetch_range(Fetcher *fetcher, const Source *source, uint64_t offset, size_t length,
                const Wait *wait, GBytes **bytes)
{
    Assembly assembly = {.source = source, .offset = offset, .length = length};
    g_autoptr(GBytes) buffer = borrow(fetcher, length, &assembly.data);
    int status = -ETIME;

    for (unsigned pass = 0; pass < PASSES_MAX && status == -ETIME; pass++) {
        status = try_replicas(fetcher, &assembly, pass, wait);
    }
    if (status == 0) {
        *bytes = g_steal_pointer(&buffer);
    }
    return status == -ETIME ? -EAGAIN : status;
}

/* Damage is left for the read that wants those bytes to find, report and get round. */
static int receive_unit(Fetcher *fetcher, Inlet *inlet, size_t length, GBytes **bytes)
{
    uint8_t crcs[BUFFER_CHUNKS * CHUNK_CRC_BYTES];
    uint8_t *data;
    g_autoptr(GBytes) buffer = borrow(fetcher, length, &data);
    int status = inlet_receive(inlet, length, data, crcs);

    if (status == 0 && chunk_good_bytes(data, length, crcs) == length) {
        *bytes = g_steal_pointer(&buffer);
    }
    return status;
}

void fetch_units(Fetcher *fetcher, Unit *const *units, size_t count, const Wait *wait,
                 FetchDone done, void *data)
{
    NodeHealth replicas[SETTINGS_MAX_REPLICATION];
    g_auto(Inlet) inlet = {0};
    int status = -ENOENT;

    if (source_rank(units[0]->source, fetcher->pool, replicas) > 0) {
        inlet = inlet_to(fetcher, units[0]->source, &replicas[0], 0, wait);
        status = inlet_open(&inlet);
    }
    for (size_t i = 0; i < count && status == 0; i++) {
        status = inlet_ask(&inlet, units[i]->source, units[i]->offset, units[i]->length);
    }
    for (size_t i = 0; i < count; i++) {
        GBytes *bytes = NULL;

        if (status == 0 && inlet.conn != NULL) {
            status = receive_unit(fetcher, &inlet, units[i]->length, &bytes);
        }
        done(data, units[i], bytes);
    }
}
