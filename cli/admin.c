#include "cli/admin.h"

#include "common/error.h"

#include <stdlib.h>

void *admin_call(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request,
                 const ProtobufCMessageDescriptor *reply_type, uint64_t patience_ms,
                 uint64_t timeout_ms, Arena *arena, GError **error)
{
    Frame frame;
    g_autoptr(Conn) conn =
        leader_call(finder, op, request, &frame, patience_ms, clock_deadline(timeout_ms), error);
    if (conn == NULL) {
        return NULL;
    }
    void *reply = frame_unpack(&frame, reply_type, arena_allocator(arena));
    if (reply == NULL) {
        error_set(error, EPROTO, "the NameNode %s sent a malformed reply", conn_peer(conn)->name);
    }
    return reply;
}

/* dn2 comes before dn10. */
static int compare_datanodes(const void *a, const void *b)
{
    const Ash__DataNodeStatus *const *first = a;
    const Ash__DataNodeStatus *const *second = b;

    return strverscmp((*first)->node->name, (*second)->node->name);
}

Ash__ClusterStatus *admin_status(LeaderFinder *finder, uint64_t timeout_ms, Arena *arena,
                                 GError **error)
{
    Ash__ClusterStatus *status =
        admin_call(finder, ASH__OP__OP_STATUS, NULL, &ash__cluster_status__descriptor, 0,
                   timeout_ms, arena, error);

    /* An empty part may be left out on the wire. */
    for (size_t i = 0; status != NULL && i < status->n_datanodes; i++) {
        Ash__DataNodeStatus *datanode = status->datanodes[i];

        datanode->node = datanode->node ?: arena_message(arena, &ash__node__descriptor);
        datanode->usage = datanode->usage ?: arena_message(arena, &ash__usage__descriptor);
    }
    if (status != NULL && status->n_datanodes > 1) {
        qsort(status->datanodes, status->n_datanodes, sizeof(void *), compare_datanodes);
    }
    return status;
}
