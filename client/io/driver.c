#include "client/io/lane.h"

#include "proto/replica.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define TICK_MS 100 /* how late a timeout or an idle block may be noticed */
#define BATCH_MAX_PIECES (PIECE_MAX_BYTES / CHUNK_BYTES)

/* Sockets take this much without blocking, so a caller that sends it can still be interrupted. */
#define LEAD_MAX_BYTES (64u << 10)

typedef struct {
    Piece *pieces[BATCH_MAX_PIECES];
    struct iovec parts[BATCH_MAX_PIECES];
    Shipment shipment;
} Batch;

static void take_pieces(Lane *lane, Batch *batch)
{
    uint64_t bytes = 0;

    while (lane->view.head_bytes > 0 && bytes + lane->view.head_bytes <= PIECE_MAX_BYTES &&
           plan_head_fits(&lane->view, &lane->current->view)) {
        size_t i = batch->shipment.part_count++;
        Piece *piece = lane_place(lane);

        piece->references++;
        batch->pieces[i] = piece;
        batch->parts[i] = (struct iovec){piece->data, chunk_ceil(piece->length)};
        bytes += batch->parts[i].iov_len;
    }
}

/* Returns whether there is anything to send to this block. */
static bool prepare(Lane *lane, Block *block, Batch *batch)
{
    Shipment *shipment = &batch->shipment;
    BlockView *view = &block->view;

    *shipment = (Shipment){.parts = batch->parts};
    if (block->finishing) {
        shipment->finish = !block->finish_sent;
        shipment->sync = shipment->finish && view->sent_bytes > view->synced_bytes;
        block->finish_sent = true;
    } else {
        if (block == lane->current && plan_sends(&lane->view, view)) {
            take_pieces(lane, batch);
        }
        /* A run of wanted pieces gets one sync, behind the last of them. */
        shipment->sync =
            plan_syncs(view) && (shipment->part_count == 0 || lane->view.queued_wanted == 0);
    }
    view->awaited |= shipment->sync || shipment->finish;
    return shipment->part_count > 0 || shipment->sync || shipment->finish;
}

/* One exchange with a block's replicas. Returns whether it changed anything. May free the block. */
static bool serve(Lane *lane, Block *block, uint64_t deadline_ms)
{
    Batch batch;
    Fault fault;
    bool sends = prepare(lane, block, &batch);
    BlockView before = block->view;

    g_mutex_unlock(&lane->writer->lock);
    int status = sends ? sink_send(block->sink, &batch.shipment, &fault) : 0;

    if (status == 0) {
        status = sink_collect(block->sink, deadline_ms, &fault);
    }
    g_mutex_lock(&lane->writer->lock);

    for (size_t i = 0; i < batch.shipment.part_count; i++) {
        lane_unref_piece(batch.pieces[i]);
    }
    if (status < 0) {
        lane_fault(lane, &fault, block->chain);
        lane_close_block(lane, block);
        return true;
    }
    if (sends) {
        block->view.traffic_ms = clock_now_ms();
    }
    lane_confirm(lane, block, sink_progress(block->sink));

    bool changed = sends || before.awaited != block->view.awaited ||
                   before.synced_bytes != block->view.synced_bytes;

    if (block->finish_sent && !block->view.awaited) {
        lane_close_block(lane, block);
    }
    return changed;
}

static void arrange(Lane *lane)
{
    if (lane_arrange(lane, clock_now_ms())) {
        lane->opening = true;
        g_thread_pool_push(lane->writer->openers, lane, NULL);
    }
}

/* Serve every block once. Returns whether that changed anything. */
static bool step(Lane *lane)
{
    Block *blocks[LANE_MAX_BLOCKS];
    size_t count = lane->blocks->len;
    bool changed = false;

    lane->driven = true;
    arrange(lane);
    for (size_t i = 0; i < count; i++) {
        blocks[i] = lane->blocks->pdata[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (blocks[i]->doomed) {
            lane_close_block(lane, blocks[i]);
            changed = true;
        } else {
            changed |= serve(lane, blocks[i], 0);
        }
    }
    lane->driven = false;
    g_cond_broadcast(&lane->changed);
    return changed;
}

/* A pack with no answer outstanding is not watched: the next is for a caller, who takes it alone.
 */
static void sleep_until_needed(Lane *lane)
{
    struct pollfd watched[1 + LANE_MAX_BLOCKS * SINK_MAX_WATCHED];
    size_t count = 0;
    int retry_in_ms = clock_remaining_ms(lane->retry_ms);
    eventfd_t wakes;

    watched[count++] = (struct pollfd){.fd = lane->wake_fd, .events = POLLIN};
    for (size_t i = 0; i < lane->blocks->len && !lane->driven; i++) {
        const Block *block = lane->blocks->pdata[i];

        if (block->view.awaited || !lane->view.is_pack) {
            count += sink_watch(block->sink, watched + count);
        }
    }
    g_mutex_unlock(&lane->writer->lock);
    poll(watched, count, retry_in_ms > 0 ? MIN(retry_in_ms, TICK_MS) : TICK_MS);
    if (watched[0].revents != 0) {
        eventfd_read(lane->wake_fd, &wakes);
    }
    g_mutex_lock(&lane->writer->lock);
}

static bool is_needed(const Lane *lane)
{
    return lane->blocks->len > 0 || lane->opening || lane->driven || lane->view.head_bytes > 0 ||
           lane->demand_bytes > 0;
}

void driver_run(void *data, void *user_data)
{
    Lane *lane = data;
    Writer *writer = user_data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    /* If the process is out of descriptors, poll() ignores this one and the tick does its job. */
    lane->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    while (is_needed(lane)) {
        lane->woken = false;
        if ((lane->driven || !step(lane)) && !lane->woken) {
            lane->asleep = true;
            sleep_until_needed(lane);
            lane->asleep = false;
        }
    }
    if (lane->wake_fd >= 0) {
        close(lane->wake_fd);
    }
    lane->running = false;
    lane_collect(lane);
}

void driver_wake(Lane *lane)
{
    if (!lane->running) {
        lane->running = true;
        g_thread_pool_push(lane->writer->drivers, lane, NULL);
    } else if (lane->asleep && !lane->woken) {
        eventfd_write(lane->wake_fd, 1);
    }
    lane->woken = true;
}

/* Whether all that the lane has to do is to send to one block, which owes no answer. */
static bool is_simple(const Lane *lane)
{
    const BlockView *block = block_view(lane->current);

    return block != NULL && lane->blocks->len == 1 && !block->awaited &&
           !plan_finishes(&lane->view, block, clock_now_ms());
}

static bool has_work(const Lane *lane)
{
    return plan_syncs(&lane->current->view) || plan_sends(&lane->view, &lane->current->view);
}

bool driver_lead(Lane *lane)
{
    const BlockView *block = block_view(lane->current);

    if (lane->driven || !is_simple(lane) || !has_work(lane) ||
        lane->view.queued_bytes + block->sent_bytes - block->synced_bytes > LEAD_MAX_BYTES) {
        return false;
    }
    lane->driven = true;
    serve(lane, lane->current, clock_deadline(WAIT_POLL_MS));
    lane->driven = false;
    g_cond_broadcast(&lane->changed);
    if (!is_simple(lane) || has_work(lane) || lane->demand_bytes > 0) {
        driver_wake(lane);
    }
    return true;
}
