#include "client/io/lane.h"

#include <errno.h>

#define AVOID_MAX 16
#define TIMEOUT_MEMORY_MS 60000 /* so that a slow disk is not found out anew for each block */

static Order order_for(Lane *lane)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lane->writer->lock);

    if (clock_now_ms() >= lane->timeout_ms + TIMEOUT_MEMORY_MS) {
        lane->timeouts = 0;
    }
    lane->owing = !plan_head_fits(&lane->view, block_view(lane->current));
    return (Order){
        .replication = lane->replication,
        .chain = !lane->view.is_pack && !lane->fan_out && lane->timeouts == 0,
        .pack = lane->view.is_pack,
        .least_bytes = MAX(lane->demand_bytes, lane->view.head_bytes),
        .owed_bytes = lane->owing ? MIN(lane->view.queued_bytes, BUFFER_BYTES) : 0,
        .patience_ms =
            health_write_patience_ms(lane->timeouts, lane->writer->settings->io_timeout_ms),
    };
}

/* Waits however long it takes, since a block that nobody heard of would never be sealed. */
static int allocate(Writer *writer, const Order *order, Call **call)
{
    const Wait wait = {.deadline_ms = DEADLINE_NEVER, .interrupted = &writer->stopping};
    uint32_t avoid[AVOID_MAX];
    Ash__Allocate body = ASH__ALLOCATE__INIT;
    Ash__Request request = ASH__REQUEST__INIT;

    body.replication = order->replication;
    body.owed_bytes = order->owed_bytes;
    body.least_bytes = order->least_bytes;
    body.avoid = avoid;
    body.n_avoid = pool_suspects(writer->pool, avoid, AVOID_MAX);
    request.body_case = ASH__REQUEST__BODY_ALLOCATE;
    request.allocate = &body;
    *call = session_start(writer->session, ASH__OP__OP_ALLOCATE, &request, NULL, NULL);

    int status = call_wait(*call, &wait);

    return status == 0 && call_reply(*call)->allocation == NULL ? -EPROTO : status;
}

static void adopt(Lane *lane, const Ash__Allocation *allocation, Sink *sink, bool chain)
{
    Block *block = g_new(Block, 1);
    uint64_t now_ms = clock_now_ms();

    *block = (Block){
        .id = allocation->block,
        .sink = sink,
        .chain = chain,
        .view = {.opened_ms = now_ms, .traffic_ms = now_ms, .degraded = allocation->degraded},
    };
    lane_confirm(lane, block, sink_progress(sink));
    g_ptr_array_add(lane->blocks, block);
    lane->next = block;
    lane->fan_out = false;
}

void opener_run(void *data, void *user_data)
{
    Lane *lane = data;
    Writer *writer = user_data;
    Order order = order_for(lane);
    g_autoptr(Call) call = NULL;
    int status = allocate(writer, &order, &call);
    const Ash__Reply *reply = status == 0 ? call_reply(call) : NULL;
    Fault fault = {0};
    Sink *sink = NULL;

    if (reply != NULL) {
        pool_learn(writer->pool, reply->nodes, reply->n_nodes);
        sink = sink_open(writer->pool, reply->allocation, &order, &fault);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    if (sink != NULL) {
        adopt(lane, reply->allocation, sink, order.chain);
    } else if (reply != NULL) {
        writer_seal(writer, reply->allocation->block);
        lane_fault(lane, &fault, order.chain);
    } else if (status == -ENOSPC) {
        lane_refuse(lane);
    } else {
        lane_back_off(lane);
    }
    lane->opening = false;
    g_cond_broadcast(&lane->changed);
    driver_wake(lane);
}
