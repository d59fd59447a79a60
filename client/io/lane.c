#include "client/io/lane.h"

#include "proto/replica.h"

#include <errno.h>

/* DataNodes can be fuller than the NameNode has heard. So many in a row are believed. */
#define CROWDED_MAX 4

Lane *lane_new(Writer *writer, uint32_t replication, bool is_pack)
{
    Lane *lane = g_new(Lane, 1);

    *lane = (Lane){
        .writer = writer,
        .replication = replication,
        .view = {.is_pack = is_pack, .used_ms = clock_now_ms()},
        .blocks = g_ptr_array_new(),
    };
    g_cond_init(&lane->changed);
    writer->lanes = g_list_prepend(writer->lanes, lane);
    return lane;
}

void lane_collect(Lane *lane)
{
    if (!lane->view.closed || lane->running || lane->piece_count > 0) {
        return;
    }
    lane->writer->lanes = g_list_remove(lane->writer->lanes, lane);
    g_cond_signal(&lane->writer->lanes_gone);
    g_ptr_array_unref(lane->blocks);
    g_cond_clear(&lane->changed);
    g_free(lane);
}

const BlockView *block_view(const Block *block)
{
    return block != NULL ? &block->view : NULL;
}

/* Sealing waits for the last piece, because it makes the NameNode refuse later commits. */
static void block_collect(Writer *writer, Block *block)
{
    if (block->sink == NULL && block->piece_count == 0) {
        writer_seal(writer, block->id);
        g_free(block);
    }
}

static uint64_t piece_end(const Piece *piece)
{
    return piece->offset + chunk_ceil(piece->length);
}

bool piece_is_durable(const Piece *piece)
{
    return piece->block != NULL && piece_end(piece) <= piece->block->view.synced_bytes;
}

static void view_head(Lane *lane)
{
    const Piece *head = g_queue_peek_head(&lane->queue);

    lane->view.head_bytes = head != NULL ? chunk_ceil(head->length) : 0;
    lane->view.head_cuts = head != NULL && head->cut;
}

/* `position` is 0 for the front, or -1 for the back. */
static void enqueue(Piece *piece, int position)
{
    Lane *lane = piece->lane;

    g_queue_push_nth_link(&lane->queue, position, &piece->link);
    lane->view.queued_bytes += chunk_ceil(piece->length);
    lane->view.queued_wanted += piece->wanted;
    view_head(lane);
}

/* Take a submitted piece out of the queue or out of its block. */
static void detach(Piece *piece)
{
    Lane *lane = piece->lane;
    Block *block = piece->block;

    if (block == NULL) {
        g_queue_unlink(&lane->queue, &piece->link);
        lane->view.queued_bytes -= chunk_ceil(piece->length);
        lane->view.queued_wanted -= piece->wanted;
        view_head(lane);
        return;
    }
    if (!piece_is_durable(piece)) {
        g_queue_unlink(&block->unsynced, &piece->link);
    }
    piece->block = NULL;
    block->piece_count--;
    block_collect(lane->writer, block);
}

void lane_submit(Lane *lane, Piece *piece)
{
    g_assert(!piece->submitted && piece->length > 0);
    memset(piece->data + piece->length, 0, chunk_ceil(piece->length) - piece->length);
    piece->lane->filling_bytes -= chunk_ceil(piece->length);
    piece->lane = lane;
    piece->submitted = true;
    lane->piece_count++;
    lane->view.used_ms = clock_now_ms();
    enqueue(piece, -1);
}

void lane_want(Piece *piece)
{
    g_assert(piece->submitted);
    if (piece->block != NULL) {
        piece->block->view.wanted_bytes = MAX(piece->block->view.wanted_bytes, piece_end(piece));
    } else if (!piece->wanted) {
        piece->lane->view.queued_wanted++;
    }
    piece->wanted = true;
}

Piece *lane_place(Lane *lane)
{
    Piece *piece = g_queue_peek_head(&lane->queue);
    Block *block = lane->current;

    detach(piece);
    piece->block = block;
    piece->offset = block->view.sent_bytes;
    block->view.sent_bytes = piece_end(piece);
    block->piece_count++;
    g_queue_push_tail_link(&block->unsynced, &piece->link);
    if (piece->wanted) {
        lane_want(piece);
    }
    return piece;
}

void lane_unref_piece(Piece *piece)
{
    Lane *lane = piece->lane;

    if (--piece->references > 0) {
        return;
    }
    if (piece->submitted) {
        detach(piece);
        lane->piece_count--;
        lane_collect(lane);
    } else {
        lane->filling_bytes -= chunk_ceil(piece->length);
    }
    if (piece->data != NULL) {
        piece->writer->buffered_bytes -= buffers_capacity(piece->length);
        buffers_give(piece->writer->buffers, piece->data, piece->length);
    }
    g_free(piece);
}

void lane_confirm(Lane *lane, Block *block, Progress progress)
{
    BlockView *view = &block->view;

    if (progress.synced_bytes > view->synced_bytes) {
        view->synced_bytes = progress.synced_bytes;
        lane->failures = 0;
        lane->crowded = 0;
    }
    while (block->unsynced.head != NULL && piece_is_durable(block->unsynced.head->data)) {
        g_queue_pop_head_link(&block->unsynced);
    }
    if (view->awaited && !progress.awaited) {
        view->doubted = false;
        view->traffic_ms = clock_now_ms();
    }
    view->awaited = progress.awaited;
    view->room_end = progress.room_end;
}

static void stop_filling(Lane *lane, Block *block)
{
    block->finishing = true;
    if (lane->current == block) {
        lane->current = NULL;
    }
    if (lane->next == block) {
        lane->next = NULL;
    }
}

static void doom(Lane *lane, Block *block)
{
    if (block != NULL) {
        stop_filling(lane, block);
        block->doomed = true;
    }
}

static void requeue(Piece *piece)
{
    detach(piece);
    enqueue(piece, 0);
}

void lane_close_block(Lane *lane, Block *block)
{
    while (block->unsynced.tail != NULL) {
        requeue(block->unsynced.tail->data);
    }
    stop_filling(lane, block);
    g_ptr_array_remove(lane->blocks, block);
    g_clear_pointer(&block->sink, sink_free);
    block_collect(lane->writer, block);
}

void lane_rewrite(Piece *piece)
{
    if (piece->block == NULL) {
        return;
    }
    /* Whatever sealed one block has probably sealed the one opened after it. */
    if (piece->block == piece->lane->current) {
        doom(piece->lane, piece->lane->next);
    }
    doom(piece->lane, piece->block);
    requeue(piece);
}

void lane_back_off(Lane *lane)
{
    lane->retry_ms = clock_deadline(health_backoff_ms(++lane->failures));
    lane->refused = false;
}

void lane_refuse(Lane *lane)
{
    lane->refusal = ++lane->writer->refusals;
    lane->owed_refusal = lane->owing ? lane->refusal : lane->owed_refusal;
    lane->crowded = 0;
    lane->demand_bytes = 0;
    lane_back_off(lane);
    lane->refused = true;

    /* What the other lanes know of their room is older than this. */
    for (GList *item = lane->writer->lanes; item != NULL; item = item->next) {
        Lane *other = item->data;

        if (other->current != NULL) {
            other->current->view.doubted = true;
        }
    }
}

static void note_crowding(Lane *lane)
{
    if (++lane->crowded >= CROWDED_MAX) {
        lane_refuse(lane);
    }
}

void lane_fault(Lane *lane, const Fault *fault, bool chain)
{
    /* After a hang-up the node gets a second chance, which costs nothing if it is really gone. */
    if (fault->node != 0 && (!fault->hung_up || lane->failures > 0)) {
        pool_blame(lane->writer->pool, fault->node, fault->text);
    }
    if (fault->code == ETIMEDOUT && fault->node != 0) {
        lane->timeouts++;
        lane->timeout_ms = clock_now_ms();
    }
    /* A chain's verdict may be missing, or come from a node that is itself cut off from its peers.
     * Writing to each replica directly shows which is at fault. */
    lane->fan_out |= chain;
    doom(lane, lane->next);
    if (fault->code == ENOSPC) {
        note_crowding(lane);
    } else {
        lane_back_off(lane);
    }
}

static bool lacks_room(const Lane *lane, const Block *block)
{
    return plan_room(block_view(block)) < lane->demand_bytes ||
           !plan_head_fits(&lane->view, block_view(block));
}

/* A block that is too small for a waiting write may still be all that accepted pieces have. */
static bool next_is_useless(const Lane *lane)
{
    bool needed = !plan_head_fits(&lane->view, block_view(lane->current)) &&
                  plan_head_fits(&lane->view, block_view(lane->next));

    return !needed && lacks_room(lane, lane->current) && lacks_room(lane, lane->next);
}

bool lane_arrange(Lane *lane, uint64_t now_ms)
{
    if (lane->current != NULL && plan_finishes(&lane->view, &lane->current->view, now_ms)) {
        stop_filling(lane, lane->current);
    }
    if (lane->next != NULL && plan_rests(&lane->view, now_ms)) {
        stop_filling(lane, lane->next);
    }
    if (lane->next != NULL && next_is_useless(lane)) {
        stop_filling(lane, lane->next);
        note_crowding(lane);
    }
    if (lane->current == NULL) {
        lane->current = g_steal_pointer(&lane->next);
    }
    if (lane->next != NULL || lane->opening || now_ms < lane->retry_ms ||
        lane->blocks->len >= LANE_MAX_BLOCKS) {
        return false;
    }
    return lacks_room(lane, lane->current) ||
           (lane->failures == 0 && plan_opens_ahead(&lane->view, block_view(lane->current),
                                                    lane->writer->settings->block_size_bytes));
}
