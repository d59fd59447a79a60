/* membership.c - a change is a goal, which the operator's command repeats until it is reached. So
 * nothing has to be remembered across the changes of leader that some of them cause. */
#include "namenode/membership.h"

#include "common/clock.h"

typedef struct {
    size_t count;
    struct consensus_member list[CONSENSUS_MEMBERS_MAX];
} Members;

G_STATIC_ASSERT(CONSENSUS_MEMBERS_MAX <= SETTINGS_MAX_NAMENODES);

static Members current_members(const Leader *leader)
{
    Members members;

    members.count = consensus_members(leader->consensus, clock_now_ms(), members.list);
    return members;
}

static NameNodes name_members(const Leader *leader, const NameNodes *known)
{
    Members members = current_members(leader);
    NameNodes named = {0};

    for (size_t i = 0; i < members.count; i++) {
        const struct consensus_member *member = &members.list[i];
        const char *name = member->leader ? leader->config->identity.name
                                          : peers_name(leader->peers, member->address);
        Address *address = &named.addresses[named.count];

        if (address_parse(member->address, NAMENODE_PORT, address, NULL) == 0) {
            g_strlcpy(named.names[named.count++], name ?: namenodes_name(known, address),
                      IDENTITY_NAME_BYTES);
        }
    }
    return named;
}

void membership_refresh(Leader *leader)
{
    NameNodes known = namenodes_parse(leader->namenodes);
    NameNodes named = name_members(leader, &known);
    Ash__Operation operation = ASH__OPERATION__INIT;

    if (namenodes_equal(&named, &known)) {
        return;
    }
    if (named.count > known.count) {
        leader->announced_ms = clock_now_ms();
    }
    g_free(leader->namenodes);
    leader->namenodes = namenodes_to_text(&named);
    operation.kind_case = ASH__OPERATION__KIND_NAMENODES;
    operation.namenodes = leader->namenodes;
    batcher_insist(leader->batcher, &operation, NULL, NULL);
}

void membership_describe(Leader *leader, Arena *arena, Ash__ClusterStatus *status)
{
    membership_refresh(leader);
    NameNodes named = namenodes_parse(leader->namenodes);
    Members members = current_members(leader);

    for (size_t i = 0; i < members.count; i++) {
        const struct consensus_member *member = &members.list[i];
        Ash__NameNodeStatus *row = arena_message(arena, &ash__name_node_status__descriptor);
        Address address = {0};

        address_parse(member->address, NAMENODE_PORT, &address, NULL);
        const char *name = namenodes_name(&named, &address);
        row->name = arena_string(arena, *name ? name : member->address);
        row->address = arena_string(arena, member->address);
        row->role = member->leader ? "leader" : member->reachable ? "follower" : "unreachable";
        row->joining = !member->voter;
        arena_append(arena, status, namenodes, row);
    }
    status->members = leader->namenodes;
}

/* ---- Changes. `member` is the one at the address, or NULL. */

static void add(Call *call, const char *address, const struct consensus_member *member)
{
    int status = member ? 0 : consensus_add(call->leader->consensus, address, clock_now_ms());

    if (status == -E2BIG) {
        call_fail(call, E2BIG, "the cluster has as many NameNodes as it can; remove one first");
    } else if (status == -EBUSY) {
        call_progress(call, "another change of NameNodes is under way");
    } else if (!member) {
        call_progress(call, "no NameNode that is free to join answers under that address; format "
                            "and start it, and give the address that its log names");
    } else {
        call_progress(call, member->voter ? NULL : "it has not caught up with the leader");
    }
}

/* Callers hear of new members with their heartbeats, and must have before an old one goes. */
static bool callers_know_members(const Leader *leader)
{
    return clock_now_ms() >= leader->announced_ms + leader->config->settings.heartbeat_ms;
}

static void drop(Call *call, const char *address, const struct consensus_member *member)
{
    Consensus *consensus = call->leader->consensus;
    int status = 0;

    if (!member) {
        call_progress(call, NULL);
        return;
    }
    if (member->leader) {
        status = consensus_transfer(consensus, NULL, clock_now_ms());
    } else if (callers_know_members(call->leader)) {
        status = consensus_remove(consensus, address, clock_now_ms());
    }
    if (status == -ENOENT) {
        call_fail(call, EINVAL, "it is the only NameNode that votes; add another first");
    } else if (status == -EHOSTUNREACH) {
        call_progress(call, "too few of the other NameNodes answer; start them, or remove the "
                            "unreachable ones first");
    } else {
        call_progress(call, "the other NameNodes have not yet agreed");
    }
}

static void transfer(Call *call, const char *address, const struct consensus_member *member)
{
    if (!member) {
        call_fail(call, ENOENT, "it is not one of the cluster's NameNodes");
    } else if (member->leader) {
        call_progress(call, NULL);
    } else if (consensus_transfer(call->leader->consensus, address, clock_now_ms()) == 0) {
        call_progress(call, "it has not taken over");
    } else {
        call_progress(call, "it is unreachable, or has not caught up with the leader");
    }
}

static void (*const steps[])(Call *, const char *, const struct consensus_member *) = {
    [ASH__MEMBERSHIP__KIND__ADD] = add,
    [ASH__MEMBERSHIP__KIND__REMOVE] = drop,
    [ASH__MEMBERSHIP__KIND__TRANSFER] = transfer,
};

void membership_change(Call *call, Caller *caller G_GNUC_UNUSED)
{
    const Ash__Membership *request = call->message;
    Members members = current_members(call->leader);
    const struct consensus_member *member = NULL;
    Address parsed;

    if ((size_t)request->kind >= G_N_ELEMENTS(steps) ||
        address_parse(request->address, NAMENODE_PORT, &parsed, NULL) < 0) {
        call_fail(call, EINVAL, "a change of NameNodes needs a known kind and an address");
        return;
    }
    g_autofree char *address = address_to_text(&parsed);
    for (size_t i = 0; i < members.count; i++) {
        if (g_str_equal(members.list[i].address, address)) {
            member = &members.list[i];
        }
    }
    membership_refresh(call->leader);
    steps[request->kind](call, address, member);
}
