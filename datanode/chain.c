#include "datanode/chain.h"

#include "common/error.h"
#include "common/log.h"
#include "common/units.h"
#include "datanode/draft.h"
#include "proto/datanode.pb-c.h"

/* An answer waits for at most so many others, and for so much further data. */
#define HELD_MAX_ANSWERS 64
#define HELD_MAX_BYTES (512 * KIB)

/* Closing a socket with unread input resets it, which could destroy the Failure on its way. */
#define LINGER_MS 1000

struct Chain {
    Caller *caller;
    uint64_t request_id; /* The latest. */
    uint64_t block_id;
    Draft *draft;

    Conn *next; /* NULL at the end of the chain. */
    uint32_t next_id;
    uint64_t patience_ms;
    uint32_t culprit; /* 0: this node. */

    uint64_t held_ids[HELD_MAX_ANSWERS];
    size_t held_count;
    uint64_t held_bytes;
    bool sync_due;
};

Chain *chain_new(Caller *caller)
{
    Chain *chain = g_new0(Chain, 1);

    chain->caller = caller;
    return chain;
}

static void abandon(Chain *chain)
{
    g_clear_pointer(&chain->next, conn_free);
    g_clear_pointer(&chain->draft, draft_free);
}

void chain_free(Chain *chain)
{
    abandon(chain);
    g_free(chain);
}

bool chain_is_open(const Chain *chain)
{
    return chain->draft != NULL;
}

uint64_t chain_patience_ms(uint64_t patience_ms, size_t later_nodes)
{
    return MAX(patience_ms * later_nodes / (later_nodes + 1), 1);
}

static int give_up(Chain *chain, const GError *error)
{
    Caller *caller = chain->caller;
    Frame frame = {.op = ASH__OP__OP_WRITE, .id = chain->request_id};

    abandon(chain);
    if (conn_failure(caller->conn)) {
        return -ECONNRESET;
    }
    log_warning("the write of block " BLOCK_ID_FORMAT " for %s ends: %s", chain->block_id,
                conn_peer(caller->conn)->name, error->message);
    caller_refuse(caller, &frame, error, chain->culprit ? chain->culprit : caller->terms.node_id,
                  chain->block_id);
    shutdown(conn_fd(caller->conn), SHUT_WR);

    uint64_t deadline_ms = clock_deadline(LINGER_MS);
    while (clock_now_ms() < deadline_ms && caller_receive(caller, &frame, deadline_ms) == 0) {
    }
    return -ECONNRESET;
}

static int blame_next(Chain *chain, int status, GError **error)
{
    chain->culprit = chain->next_id;
    return error_set_errno(error, -status, "cannot forward to %s", conn_peer(chain->next)->name);
}

static int blame_disk(const Chain *chain, int status, GError **error)
{
    if (status == 0) {
        return 0;
    }
    return error_set_errno(error, -status, "%s cannot store the block",
                           chain->caller->parts->config->identity.name);
}

static int pass_on_failure(Chain *chain, const Frame *reply, GError **error)
{
    const Ash__Failure *failure =
        frame_unpack(reply, &ash__failure__descriptor, arena_allocator(chain->caller->arena));

    if (!failure || reply->status < 0) {
        return blame_next(chain, -EPROTO, error);
    }
    chain->culprit = failure->failed_node ? failure->failed_node : chain->next_id;
    return error_set(error, reply->status, "%s", failure->text);
}

/* Lowers *answer to what the rest of the chain says. */
static int hear_next(Chain *chain, uint64_t request_id, Ash__WriteReply *answer, GError **error)
{
    Frame reply;
    int status = conn_receive(chain->next, &reply, clock_deadline(chain->patience_ms));

    if (status < 0) {
        return blame_next(chain, status, error);
    }
    if (reply.status != 0) {
        return pass_on_failure(chain, &reply, error);
    }
    const Ash__WriteReply *theirs =
        frame_unpack(&reply, &ash__write_reply__descriptor, arena_allocator(chain->caller->arena));
    if (!theirs || reply.id != request_id) {
        return blame_next(chain, -EPROTO, error);
    }
    answer->synced_bytes = MIN(answer->synced_bytes, theirs->synced_bytes);
    answer->room_bytes = MIN(answer->room_bytes, theirs->room_bytes);
    return 0;
}

/* While no answer is owed, anything from the next node is a failure. */
static int watch_next(Chain *chain, GError **error)
{
    Ash__WriteReply unasked = ASH__WRITE_REPLY__INIT;

    if (!chain->next || chain->held_count > 0 || !conn_has_input(chain->next)) {
        return 0;
    }
    int status = hear_next(chain, 0, &unasked, error);
    return status < 0 ? status : blame_next(chain, -EPROTO, error);
}

static void finish(Chain *chain)
{
    if (chain->next) {
        dialer_release(chain->caller->parts->dialer, g_steal_pointer(&chain->next));
    }
    g_clear_pointer(&chain->draft, draft_free);
}

static int answer_held(Chain *chain, bool finishing, GError **error)
{
    int status = chain->sync_due ? blame_disk(chain, draft_sync(chain->draft), error) : 0;

    for (size_t i = 0; status == 0 && i < chain->held_count; i++) {
        Frame reply = {.op = ASH__OP__OP_WRITE, .flags = FRAME_REPLY, .id = chain->held_ids[i]};
        Ash__WriteReply answer = ASH__WRITE_REPLY__INIT;

        answer.synced_bytes = draft_synced_bytes(chain->draft);
        answer.room_bytes = draft_room(chain->draft);
        if (chain->next && (status = hear_next(chain, reply.id, &answer, error)) < 0) {
            break;
        }
        if (finishing && i + 1 == chain->held_count) {
            finish(chain);
        }
        status = conn_send(chain->caller->conn, &reply, &answer.base, NULL, 0,
                           caller_deadline(chain->caller));
        if (status < 0) {
            error_set_errno(error, -status, "cannot answer");
        }
    }
    chain->held_count = 0;
    chain->held_bytes = 0;
    chain->sync_due = false;
    return status;
}

int chain_receive(Chain *chain, Frame *request, uint64_t deadline_ms)
{
    g_autoptr(GError) error = NULL;

    for (;;) {
        if (watch_next(chain, &error) < 0) {
            return give_up(chain, error);
        }
        if (!chain->next && chain->held_count == 0) {
            return caller_receive(chain->caller, request, deadline_ms);
        }
        int status = caller_receive(chain->caller, request, 0);
        bool another_write = status == 0 && request->op == ASH__OP__OP_WRITE;

        /* Not by the status: a peer that fails its keepalive is -ETIMEDOUT too. */
        if (another_write || conn_failure(chain->caller->conn)) {
            return status;
        }
        bool answered = chain->held_count > 0;
        if (answered && answer_held(chain, false, &error) < 0) {
            return give_up(chain, error);
        }
        if (status == 0 || clock_now_ms() >= deadline_ms) {
            return status;
        }
        if (!answered) {
            parts_await_input(chain->caller->conn, conn_fd(chain->next), deadline_ms);
        }
    }
}

/* Connects to the next node, and turns `start` into the one to send there. */
static int dial_next(Chain *chain, Ash__WriteStart *start, GError **error)
{
    const Ash__Node *node = start->forward[0];
    uint64_t patience_ms = chain->caller->terms.io_timeout_ms;

    if (start->patience_ms > 0) {
        patience_ms = MIN(patience_ms, start->patience_ms);
    }
    chain->patience_ms = chain_patience_ms(patience_ms, start->n_forward);
    chain->next_id = node->id;
    start->patience_ms = MIN(chain->patience_ms, UINT32_MAX);
    start->forward++;
    start->n_forward--;

    chain->next = dialer_connect(chain->caller->parts->dialer, node,
                                 clock_deadline(chain->patience_ms), error);
    if (!chain->next) {
        chain->culprit = node->id;
        return -(*error)->code;
    }
    return 0;
}

static int admit_start(Chain *chain, Ash__Write *write, uint64_t *limit_bytes, GError **error)
{
    TokenGrant grant;

    if (chain->draft) {
        return error_set(error, EPROTO, "another block was started before this one was finished");
    }
    if (write->offset != 0 || write->start->n_forward >= SETTINGS_MAX_REPLICATION) {
        return error_set(error, EPROTO, "a block starts at offset 0, on at most %d nodes",
                         SETTINGS_MAX_REPLICATION);
    }
    int status = caller_check_claim(chain->caller, write->start->token, TOKEN_WRITE, write->block,
                                    &grant, error);
    if (status < 0) {
        return status;
    }
    if (grant.offset != 0 || grant.length > SETTINGS_MAX_BLOCK_BYTES) {
        return error_set(error, EACCES, "the token's range is not a block's");
    }
    *limit_bytes = chunk_ceil(grant.length);
    return write->start->n_forward > 0 ? dial_next(chain, write->start, error) : 0;
}

static int admit_append(const Chain *chain, const Ash__Write *write, GError **error)
{
    if (!chain->draft || write->block != chain->block_id) {
        return error_set(error, EPROTO, "this connection did not start block " BLOCK_ID_FORMAT,
                         write->block);
    }
    if (write->offset != draft_length(chain->draft)) {
        return error_set(error, EPROTO, "offset %" PRIu64 " is not the replica's end, %" PRIu64,
                         write->offset, draft_length(chain->draft));
    }
    return 0;
}

static int forward(Chain *chain, const Ash__Write *write, const struct iovec *payload,
                   GError **error)
{
    Frame frame = {.op = ASH__OP__OP_WRITE, .id = chain->request_id};

    if (payload->iov_len > 0) {
        frame.flags = dialer_data_flags(chain->caller->parts->dialer, chain->next);
    }
    int status = conn_send(chain->next, &frame, &write->base, payload, payload->iov_len > 0,
                           clock_deadline(chain->patience_ms));
    return status < 0 ? blame_next(chain, status, error) : 0;
}

static int take_packet(Chain *chain, const Ash__Write *write, size_t data_bytes,
                       uint64_t limit_bytes, GError **error)
{
    Caller *caller = chain->caller;
    size_t size = payload_bytes(data_bytes);
    uint8_t *data = caller_buffer(caller, MAX(size, 1));
    int status = size ? conn_receive_data(caller->conn, data, size, caller_deadline(caller)) : 0;

    if (status < 0) {
        return error_set_errno(error, -status, "cannot receive");
    }
    if (chain->next) {
        status = forward(chain, write, &(struct iovec){data, size}, error);
    } else if (chunk_good_bytes(data, data_bytes, data + data_bytes) < data_bytes) {
        status = error_set(error, EBADMSG, "a packet reached %s with a wrong checksum",
                           caller->parts->config->identity.name);
    }
    if (status < 0) {
        return status;
    }
    if (write->start) {
        SpaceWish wish = {limit_bytes, write->start->least_bytes, write->start->pack,
                          write->start->owed_bytes};

        status = draft_begin_write(caller->parts->store, write->block, &wish, &chain->draft);
    }
    if (status == 0 && data_bytes > 0) {
        status = draft_append(chain->draft, data, data_bytes, data + data_bytes);
    }
    return blame_disk(chain, status, error);
}

static int serve_write(Chain *chain, const Frame *request, GError **error)
{
    Ash__Write *write = caller_unpack(chain->caller, request, &ash__write__descriptor, error);
    uint64_t limit_bytes = 0;
    size_t data_bytes;

    if (!write) {
        return -EPROTO;
    }
    if (!chain->draft) {
        chain->block_id = write->block;
    }
    if (!payload_data_bytes(request->data_bytes, &data_bytes)) {
        return error_set(error, EPROTO, "the packet is not whole chunks with their checksums");
    }
    int status = write->start ? admit_start(chain, write, &limit_bytes, error)
                              : admit_append(chain, write, error);
    if (status < 0 || (status = take_packet(chain, write, data_bytes, limit_bytes, error)) < 0) {
        return status;
    }
    chain->held_bytes += chain->held_count > 0 ? data_bytes : 0;
    chain->sync_due |= write->sync;
    if (write->start || write->sync || write->finish) {
        chain->held_ids[chain->held_count++] = request->id;
    }
    bool due = write->finish || chain->held_count == HELD_MAX_ANSWERS ||
               chain->held_bytes >= HELD_MAX_BYTES;
    return due ? answer_held(chain, write->finish, error) : 0;
}

int chain_write(Chain *chain, const Frame *request)
{
    g_autoptr(GError) error = NULL;

    chain->request_id = request->id;
    return serve_write(chain, request, &error) < 0 ? give_up(chain, error) : 0;
}
