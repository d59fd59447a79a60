/* batcher.c - batches of operations.
 * Each operation is packed as an Entry of its own. Protobuf reads such messages laid end to end as
 * one, so a batch is their concatenation and its size is always known. */
#include "namenode/batcher.h"

#include "common/clock.h"
#include "namenode/state/state.h"

/* An entry is applied in one go, and nothing else is served meanwhile. */
#define MAX_OPERATIONS_PER_ENTRY 1024

typedef struct {
    BatcherDone done;
    void *data;
    bool insistent;
    size_t size;
} Waiter;

typedef struct {
    GByteArray *entry;
    GArray *waiters;
} Batch;

struct Batcher {
    Consensus *consensus;
    GQueue unproposed;
    GQueue proposed;
    bool put_off;
};

static void batch_free(void *data)
{
    Batch *batch = data;

    g_byte_array_unref(batch->entry);
    g_array_unref(batch->waiters);
    g_free(batch);
}

Batcher *batcher_new(Consensus *consensus)
{
    Batcher *batcher = g_new0(Batcher, 1);

    batcher->consensus = consensus;
    return batcher;
}

void batcher_free(Batcher *batcher)
{
    g_queue_clear_full(&batcher->unproposed, batch_free);
    g_queue_clear_full(&batcher->proposed, batch_free);
    g_free(batcher);
}

static Batch *batch_with_room(Batcher *batcher, size_t size)
{
    Batch *batch = g_queue_peek_tail(&batcher->unproposed);

    if (!batch || batch->waiters->len == MAX_OPERATIONS_PER_ENTRY ||
        batch->entry->len + size > CONSENSUS_ENTRY_MAX_BYTES) {
        batch = g_new(Batch, 1);
        batch->entry = g_byte_array_new();
        batch->waiters = g_array_new(false, false, sizeof(Waiter));
        g_queue_push_tail(&batcher->unproposed, batch);
    }
    return batch;
}

/* Returns where the waiter's operation goes. */
static uint8_t *enqueue(Batcher *batcher, const Waiter *waiter)
{
    Batch *batch = batch_with_room(batcher, waiter->size);
    size_t start = batch->entry->len;

    g_array_append_val(batch->waiters, *waiter);
    g_byte_array_set_size(batch->entry, start + waiter->size);
    return batch->entry->data + start;
}

static bool add_operation(Batcher *batcher, Ash__Operation *operation, Waiter waiter)
{
    Ash__Entry entry = ASH__ENTRY__INIT;

    operation->time_ms = clock_wall_ms();
    entry.version = STATE_ENTRY_VERSION;
    entry.n_operations = 1;
    entry.operations = &operation;
    waiter.size = ash__entry__get_packed_size(&entry);
    if (waiter.size > CONSENSUS_ENTRY_MAX_BYTES) {
        return false;
    }
    ash__entry__pack(&entry, enqueue(batcher, &waiter));
    return true;
}

bool batcher_add(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data)
{
    return add_operation(batcher, operation, (Waiter){.done = done, .data = data});
}

bool batcher_add_replay(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data)
{
    return add_operation(batcher, operation,
                         (Waiter){.done = done, .data = data, .insistent = true});
}

void batcher_insist(Batcher *batcher, Ash__Operation *operation, BatcherDone done, void *data)
{
    bool fits = batcher_add_replay(batcher, operation, done, data);

    g_assert(fits);
}

bool batcher_has_news(const Batcher *batcher)
{
    return batcher->unproposed.length > 0 && !batcher->put_off;
}

void batcher_refuse(Batcher *batcher)
{
    GQueue batches = batcher->unproposed;
    Ash__Outcome refusal = ASH__OUTCOME__INIT;

    refusal.status = ENOSPC;
    g_queue_init(&batcher->unproposed);
    for (Batch *batch; (batch = g_queue_pop_head(&batches)); batch_free(batch)) {
        const uint8_t *operation = batch->entry->data;
        for (size_t i = 0; i < batch->waiters->len; i++) {
            const Waiter *waiter = &g_array_index(batch->waiters, Waiter, i);
            if (waiter->insistent) {
                memcpy(enqueue(batcher, waiter), operation, waiter->size);
            } else {
                waiter->done(waiter->data, &refusal);
            }
            operation += waiter->size;
        }
    }
}

bool batcher_propose(Batcher *batcher, uint64_t now_ms)
{
    int status = 0;

    for (Batch *batch; status == 0 && (batch = g_queue_peek_head(&batcher->unproposed));) {
        status = consensus_propose(batcher->consensus, batch->entry->data, batch->entry->len, batch,
                                   now_ms);
        if (status == 0) {
            g_queue_push_tail(&batcher->proposed, g_queue_pop_head(&batcher->unproposed));
        }
    }
    /* Any other failure passes soon, or ends this leadership and the batcher with it. */
    batcher->put_off = status < 0;
    return status == -ENOSPC;
}

void batcher_operation_applied(void *cookie, size_t position, const Ash__Outcome *outcome)
{
    const Batch *batch = cookie;

    g_assert(position < batch->waiters->len);
    const Waiter *waiter = &g_array_index(batch->waiters, Waiter, position);
    if (waiter->done) {
        waiter->done(waiter->data, outcome);
    }
}

void batcher_entry_applied(Batcher *batcher, void *cookie)
{
    g_queue_remove(&batcher->proposed, cookie);
    batch_free(cookie);
    batcher->put_off = false;
}
