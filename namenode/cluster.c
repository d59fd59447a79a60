#include "namenode/cluster.h"

#include "common/clock.h"
#include "common/log.h"
#include "namenode/gateways.h"
#include "namenode/membership.h"

static void finish_allocating(void *data, const Ash__Outcome *outcome)
{
    Call *call = data;
    const Caller *caller = caller_find(call->leader, call->caller);

    if (caller && outcome->status == 0) {
        call->reply.allocation = outcome->allocation;
        block_manager_locate(call->leader->blocks, &caller->block_caller, call->arena, &call->reply,
                             clock_now_ms());
    }
    call_finish(call, outcome->status);
}

void cluster_allocate(Call *call, Caller *caller)
{
    Leader *leader = call->leader;
    Ash__Allocation *placement = NULL;
    int status = 0;

    if (!state_was_applied(leader->state, call->client, call->id)) {
        status = block_manager_place(leader->blocks, &caller->block_caller, call->request->allocate,
                                     call->arena, &placement, clock_now_ms());
    }
    if (status < 0) {
        call_finish(call, status);
    } else {
        call_log(call, caller, placement, finish_allocating);
    }
}

static void finish_sealing(void *data, const Ash__Outcome *outcome)
{
    call_finish(data, outcome->status);
}

void cluster_seal(Call *call, Caller *caller)
{
    call_log(call, caller, NULL, finish_sealing);
}

void cluster_bad_replica(Call *call, Caller *caller G_GNUC_UNUSED)
{
    block_manager_suspect(call->leader->blocks, call->request->bad_replica, clock_now_ms());
    call_finish(call, 0);
}

void cluster_statfs(Call *call, Caller *caller G_GNUC_UNUSED)
{
    Ash__Space space = ASH__SPACE__INIT;

    block_manager_space(call->leader->blocks, &space, clock_now_ms());
    space.inodes = state_inode_count(call->leader->state);
    call->reply.space = &space;
    call_finish(call, 0);
}

/* The manager answers these itself, through its reply hook. */
static BlockRequest handed_over(const Call *call)
{
    return (BlockRequest){.link = call->caller, .id = call->id, .op = call->op};
}

void cluster_register(Call *call, Caller *caller)
{
    BlockRequest request = handed_over(call);

    block_manager_register(call->leader->blocks, &request, &caller->block_caller, call->message,
                           clock_now_ms());
    call_free(call);
}

void cluster_heartbeat(Call *call, Caller *caller G_GNUC_UNUSED)
{
    BlockRequest request = handed_over(call);

    block_manager_heartbeat(call->leader->blocks, &request, call->message, clock_now_ms());
    call_free(call);
}

void cluster_block_report(Call *call, Caller *caller G_GNUC_UNUSED)
{
    BlockRequest request = handed_over(call);

    block_manager_report(call->leader->blocks, &request, call->message, clock_now_ms());
    call_free(call);
}

void cluster_block_health(Call *call, Caller *caller G_GNUC_UNUSED)
{
    BlockRequest request = handed_over(call);

    block_manager_block_health(call->leader->blocks, &request, call->message, clock_now_ms());
    call_free(call);
}

void cluster_compact(Call *call, Caller *caller G_GNUC_UNUSED)
{
    BlockRequest request = handed_over(call);

    block_manager_compact(call->leader->blocks, &request, clock_now_ms());
    call_free(call);
}

static void finish_recovering(void *data, const Ash__Outcome *outcome G_GNUC_UNUSED)
{
    Call *call = data;

    /* The next leader also has every node report again, and so finds the garbage. */
    consensus_pass_term(call->leader->consensus, call->term_to_pass, clock_now_ms());
    call_progress(call, "the NameNodes have not elected a new leader");
}

void cluster_recover(Call *call, Caller *caller)
{
    Ash__Operation operation = ASH__OPERATION__INIT;
    Ash__BlockOperation block = ASH__BLOCK_OPERATION__INIT;
    int status =
        block_manager_plan_recovery(call->leader->blocks, call->arena, &block, &call->term_to_pass);

    if (status < 0) {
        call_progress(call, status == -EAGAIN ? "some DataNodes have not reported" : NULL);
        return;
    }
    log_warning("%s accepts this metadata; blocks that it does not know will be deleted",
                caller->block_caller.name);
    operation.kind_case = ASH__OPERATION__KIND_BLOCK;
    operation.block = &block;
    batcher_insist(call->leader->batcher, &operation, finish_recovering, call);
}

void cluster_status(Call *call, Caller *caller G_GNUC_UNUSED)
{
    Leader *leader = call->leader;
    Ash__ClusterStatus status = ASH__CLUSTER_STATUS__INIT;

    status.leader = (char *)leader->config->identity.name;
    status.n_gateways = gateways_list(leader, call->arena, &status.gateways);
    status.short_of_space = leader->storage->room != ROOM_AMPLE;
    membership_describe(leader, call->arena, &status);
    status.inodes = state_inode_count(leader->state);
    status.clients = g_hash_table_size(leader->sessions);
    block_manager_status(leader->blocks, call->arena, &status, clock_now_ms());
    call_answer(call, &status.base);
}
