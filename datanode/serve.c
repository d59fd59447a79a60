#include "datanode/serve.h"

#include "common/error.h"
#include "common/log.h"
#include "datanode/chain.h"
#include "datanode/reads.h"

#define HANDSHAKE_MS 10000

/* A node that has just started is usually welcomed within milliseconds. */
#define WELCOME_WAIT_MS 1000

/* After this a connection gives up its buffer, and its open file, which may have been deleted. */
#define REST_MS 2000
#define IDLE_MS (5 * DIALER_IDLE_MS)

static int await_request(Caller *caller, Chain *chain, ReplicaFile *file, Frame *request)
{
    int status = chain_receive(chain, request, clock_deadline(REST_MS));

    if (status != -ETIMEDOUT) {
        return status;
    }
    caller_drop_buffer(caller);
    replica_file_close(file);
    return chain_receive(chain, request,
                         chain_is_open(chain) ? DEADLINE_NEVER : clock_deadline(IDLE_MS));
}

static int dispatch(Caller *caller, Tasks *tasks, Chain *chain, ReplicaFile *file,
                    const Frame *request)
{
    g_autoptr(GError) error = NULL;

    switch (request->op) {
    case ASH__OP__OP_WRITE:
        return chain_write(chain, request);
    case ASH__OP__OP_READ:
        return reads_serve_read(caller, tasks, file, request);
    case ASH__OP__OP_OPEN_REPLICA:
        return reads_serve_open(caller, tasks, file, request);
    case ASH__OP__OP_REPORT_READS:
        return reads_take_report(caller, request);
    default:
        error_set(&error, EOPNOTSUPP, "this is a DataNode, which has no operation %u", request->op);
        return caller_refuse(caller, request, error, 0, 0);
    }
}

static int serve_requests(const Parts *parts, Tasks *tasks, Conn *conn)
{
    g_autoptr(Arena) arena = arena_new();
    g_auto(ReplicaFile) file = REPLICA_FILE_INIT;
    Caller caller = {.parts = parts, .conn = conn, .arena = arena};
    Chain *chain = chain_new(&caller);
    Frame request;
    int status = 0;

    gate_wait(parts->gate, clock_deadline(WELCOME_WAIT_MS));
    while (status == 0) {
        conn_allow_raw(conn, caller_is_raw(&caller));
        status = await_request(&caller, chain, &file, &request);
        if (status == 0) {
            caller.terms = gate_terms(parts->gate);
            status = dispatch(&caller, tasks, chain, &file, &request);
        }
        arena_reset(arena);
    }
    chain_free(chain);
    caller_drop_buffer(&caller);
    return status;
}

void serve_connection(const Parts *parts, Tasks *tasks, Conn *conn)
{
    int status = conn_handshake(conn, clock_deadline(HANDSHAKE_MS), NULL);

    if (status == 0) {
        status = serve_requests(parts, tasks, conn);
    }
    if (conn_failure(conn) && status != -ECONNRESET && status != -ESHUTDOWN) {
        g_autofree char *address = address_to_text(conn_peer_address(conn));

        log_warning("closed the connection from %s: %s", address, conn_failure(conn));
    }
}
