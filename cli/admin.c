#include "cli/admin.h"

#include "common/error.h"
#include "common/units.h"

#include <stdlib.h>

#define GOAL_TIMEOUT_MS 60000
#define GOAL_POLL_MS 100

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

    if (status != NULL) {
        leader_finder_learn(finder, status->members, NULL);
    }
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

uint64_t admin_parse_goal(Invocation *call)
{
    g_autofree char *timeout = NULL;
    uint64_t timeout_ms = GOAL_TIMEOUT_MS;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout, "How long to try (default: 1m)", "TIME"},
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    if (timeout != NULL && !units_parse_duration(timeout, &timeout_ms)) {
        program_usage_error("--timeout takes a time such as 30s or 10m, not \"%s\"", timeout);
    }
    return timeout_ms;
}

int admin_pursue(LeaderFinder *finder, Ash__Op op, const ProtobufCMessage *request,
                 uint64_t timeout_ms, GError **error)
{
    for (uint64_t deadline_ms = clock_deadline(timeout_ms);; g_usleep(GOAL_POLL_MS * 1000)) {
        g_autoptr(Arena) arena = arena_new();
        const Ash__Progress *progress =
            admin_call(finder, op, request, &ash__progress__descriptor, 0,
                       MAX(clock_remaining_ms(deadline_ms), ADMIN_TIMEOUT_MS), arena, error);

        if (progress == NULL) {
            return -EIO;
        }
        if (progress->lacking[0] == '\0') {
            return 0;
        }
        if (clock_now_ms() >= deadline_ms) {
            return error_set(error, ETIMEDOUT, "%s", progress->lacking);
        }
    }
}
