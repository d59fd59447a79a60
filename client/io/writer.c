#include "client/io/lane.h"

#include "proto/replica.h"

#include <errno.h>

/* Enough to keep the socket busy, and little enough to be sent while still in the cache. */
#define STREAM_AHEAD_BYTES (3u << 20)
#define SEAL_MAX_BLOCKS 1024
#define TRIM_EVERY_MS 2000

G_STATIC_ASSERT(PIECE_MAX_BYTES == BUFFER_BYTES);

void writer_seal(Writer *writer, uint64_t block)
{
    g_array_append_val(writer->to_seal, block);
    janitor_wake(writer->janitor);
}

static void tidy(void *data)
{
    Writer *writer = data;
    Ash__Seal body = ASH__SEAL__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    size_t count;

    g_mutex_lock(&writer->lock);
    g_autofree uint64_t *blocks = g_array_steal(writer->to_seal, &count);
    g_mutex_unlock(&writer->lock);

    /* The session resends until it is answered or expires, and expiry seals every block. */
    request.body_case = ASH__REQUEST__BODY_SEAL;
    request.seal = &body;
    for (size_t done = 0; done < count; done += body.n_blocks) {
        body.blocks = blocks + done;
        body.n_blocks = MIN(count - done, SEAL_MAX_BLOCKS);
        call_free(session_start(writer->session, ASH__OP__OP_SEAL, &request, NULL, NULL));
    }
    if (clock_now_ms() >= writer->trimmed_ms + TRIM_EVERY_MS) {
        writer->trimmed_ms = clock_now_ms();
        buffers_trim(writer->buffers);
    }
}

Writer *writer_new(Session *session, Pool *pool)
{
    Writer *writer = g_new0(Writer, 1);

    writer->session = session;
    writer->pool = pool;
    writer->settings = session_settings(session);
    writer->buffers = buffers_new();
    g_mutex_init(&writer->lock);
    g_cond_init(&writer->lanes_gone);
    writer->packs = g_hash_table_new(NULL, NULL);
    writer->to_seal = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    /* A lane has at most one thread in each. */
    writer->drivers = g_thread_pool_new(driver_run, writer, -1, FALSE, NULL);
    writer->openers = g_thread_pool_new(opener_run, writer, -1, FALSE, NULL);
    writer->janitor = janitor_new("ashlar-seal", tidy, writer);
    return writer;
}

static void close_lane(Lane *lane)
{
    lane->view.closed = true;
    driver_wake(lane);
}

void writer_free(Writer *writer)
{
    writer->stopping = true;
    g_mutex_lock(&writer->lock);
    g_autoptr(GList) packs = g_hash_table_get_values(writer->packs);

    for (GList *item = packs; item != NULL; item = item->next) {
        close_lane(item->data);
    }
    while (writer->lanes != NULL) {
        g_cond_wait(&writer->lanes_gone, &writer->lock);
    }
    g_mutex_unlock(&writer->lock);

    g_thread_pool_free(writer->drivers, FALSE, TRUE);
    g_thread_pool_free(writer->openers, FALSE, TRUE);
    janitor_free(writer->janitor);
    g_array_unref(writer->to_seal);
    g_hash_table_unref(writer->packs);
    g_cond_clear(&writer->lanes_gone);
    g_mutex_clear(&writer->lock);
    buffers_free(writer->buffers);
    g_free(writer);
}

size_t writer_buffered_bytes(const Writer *writer)
{
    return writer->buffered_bytes;
}

static Lane *pack_for(Writer *writer, uint32_t replication)
{
    Lane *pack = g_hash_table_lookup(writer->packs, GUINT_TO_POINTER(replication));

    if (pack == NULL) {
        pack = lane_new(writer, replication, true);
        g_hash_table_insert(writer->packs, GUINT_TO_POINTER(replication), pack);
    }
    return pack;
}

/* ---- Pieces */

Piece *piece_new(Writer *writer, uint32_t replication)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    Piece *piece = g_new(Piece, 1);

    *piece = (Piece){
        .writer = writer,
        .lane = pack_for(writer, replication),
        .references = 1,
        .link.data = piece,
    };
    return piece;
}

Piece *piece_ref(Piece *piece)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&piece->writer->lock);

    piece->references++;
    return piece;
}

void piece_unref(Piece *piece)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&piece->writer->lock);

    lane_unref_piece(piece);
}

uint8_t *piece_extend(Piece *piece, size_t bytes)
{
    Writer *writer = piece->writer;
    size_t before = piece->length;
    size_t capacity = piece->data != NULL ? buffers_capacity(before) : 0;

    g_assert(!piece->submitted && bytes <= PIECE_MAX_BYTES - before);
    piece->length += bytes;
    if (piece->length > capacity) {
        uint8_t *data = buffers_take(writer->buffers, piece->length);

        if (piece->data != NULL) {
            memcpy(data, piece->data, before);
            buffers_give(writer->buffers, piece->data, before);
        }
        piece->data = data;
        writer->buffered_bytes += buffers_capacity(piece->length) - capacity;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    piece->lane->filling_bytes += chunk_ceil(piece->length) - chunk_ceil(before);
    return piece->data + before;
}

uint8_t *piece_data(const Piece *piece)
{
    return piece->data;
}

size_t piece_length(const Piece *piece)
{
    return piece->length;
}

void piece_place(const Piece *piece, uint64_t *block, uint64_t *offset)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&piece->writer->lock);

    g_assert(piece_is_durable(piece));
    *block = piece->block->id;
    *offset = piece->offset;
}

/* ---- Submitting */

void writer_pack(Writer *writer, Piece *piece)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    lane_submit(piece->lane, piece);
    if (piece->lane->view.queued_bytes >= PLAN_FLOW_BYTES) {
        driver_wake(piece->lane);
    }
}

Stream *stream_new(Writer *writer, uint32_t replication)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    return lane_new(writer, replication, false);
}

void stream_put(Stream *stream, Piece *piece, bool cut)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->writer->lock);

    piece->cut = cut;
    lane_submit(stream, piece);
    driver_wake(stream);
}

void stream_close(Stream *stream)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->writer->lock);

    close_lane(stream);
}

void writer_refused(Writer *writer, Piece *const *pieces, size_t count)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    /* Each goes to the front of its queue, so the last goes first. */
    for (size_t i = count; i-- > 0;) {
        lane_rewrite(pieces[i]);
        driver_wake(pieces[i]->lane);
    }
}

/* ---- Waiting */

/* Nobody reads from a pack between its syncs, so a node's death shows only here. */
static bool has_hung_up(Lane *lane, const Block *block, uint64_t now_ms)
{
    struct pollfd watched[SINK_MAX_WATCHED];

    if (!lane->view.is_pack || block->view.awaited || lane->checked_ms == now_ms) {
        return false;
    }
    lane->checked_ms = now_ms;
    return poll(watched, sink_watch(block->sink, watched), 0) > 0;
}

static bool vouches(Lane *lane, Block *block, uint64_t now_ms)
{
    if (now_ms >= block->view.traffic_ms + PLAN_QUIET_MS || has_hung_up(lane, block, now_ms)) {
        block->view.doubted = true;
    }
    return !block->view.doubted;
}

/* The block that has so much room, if any has. */
static Block *block_with_room(const Lane *lane, uint64_t bytes)
{
    if (plan_room(block_view(lane->current)) >= bytes) {
        return lane->current;
    }
    return plan_room(block_view(lane->next)) >= bytes ? lane->next : NULL;
}

/* Space may have come back since the lane was last refused, so a caller does not sit out the pause.
 */
static void hurry(Lane *lane)
{
    if (lane->refused) {
        lane->retry_ms = 0;
    }
}

int writer_admit(Writer *writer, uint32_t replication, Stream *stream, size_t bytes,
                 const Wait *wait)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    Lane *pack = pack_for(writer, replication);
    Lane *lane = stream != NULL ? stream : pack;
    uint64_t refusals = writer->refusals;
    int status = session_check_space(writer->session);

    hurry(lane);
    while (status == 0) {
        uint64_t demand_bytes = plan_demand(&lane->view, pack->filling_bytes, bytes,
                                            writer->settings->block_size_bytes);
        Block *block = block_with_room(lane, demand_bytes);

        lane->view.used_ms = clock_now_ms();
        if (block != NULL && vouches(lane, block, lane->view.used_ms)) {
            if (stream == NULL || lane->view.queued_bytes < STREAM_AHEAD_BYTES) {
                break;
            }
        } else if (block == NULL && lane->refusal > refusals) {
            status = -ENOSPC;
            break;
        } else if (block == NULL ? lane->demand_bytes < demand_bytes : plan_syncs(&block->view)) {
            lane->demand_bytes = MAX(lane->demand_bytes, demand_bytes);
            driver_wake(lane);
        }
        status = wait_on(wait, &lane->changed, &writer->lock);
    }
    /* Any other waiting write states its own demand again. */
    if (lane->demand_bytes > 0) {
        lane->demand_bytes = 0;
        g_cond_broadcast(&lane->changed);
    }
    return status;
}

static int await_piece(Piece *piece, uint64_t refusals, const Wait *wait)
{
    Lane *lane = piece->lane;
    int status = 0;

    if (!piece_is_durable(piece) && !driver_lead(lane)) {
        driver_wake(lane);
    }
    while (status == 0 && !piece_is_durable(piece)) {
        if (piece->block == NULL && lane->owed_refusal > refusals && lane->next == NULL &&
            !plan_head_fits(&lane->view, block_view(lane->current))) {
            return -ENOSPC;
        }
        status = wait_on(wait, &lane->changed, &piece->writer->lock);
    }
    return status;
}

int writer_sync(Writer *writer, Piece *const *pieces, size_t count, const Wait *wait)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    uint64_t refusals = writer->refusals;
    int status = 0;

    for (size_t i = 0; i < count; i++) {
        Lane *lane = pieces[i]->lane;

        lane_want(pieces[i]);
        hurry(lane);
        if (lane != pieces[0]->lane) {
            driver_wake(lane);
        }
    }
    for (size_t i = 0; i < count && status == 0; i++) {
        status = await_piece(pieces[i], refusals, wait);
    }
    return status;
}
