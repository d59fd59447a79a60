/* Groups of one, three and five under random faults; fake_group.h says what is checked, and
 * seeds.h how to choose the seeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "tests/unit/fake_group.h"
#include "tests/unit/seeds.h"

enum {
    DEFAULT_SEEDS = 60,
    STEPS = 6000,
    STEP_MS = 5,
};

static unsigned long acknowledged, fetches, reads;

static void crash(Group *group, Node *node)
{
    node_stop(node, group_chance(group, 0.7));
    if (group_chance(group, 0.5)) {
        node_start(node);
    }
}

static void crash_all(Group *group, Node *node G_GNUC_UNUSED)
{
    for (int i = 0; i < GROUP_NODES; i++) {
        crash(group, &group->nodes[i]);
    }
}

static void pause_node(Group *group, Node *node)
{
    node->paused_until_ms = group->now_ms + group_pick(group, 2000);
}

static void isolate(Group *group, Node *node)
{
    group_isolate(group, node, true);
}

static void cut_some_links(Group *group, Node *node G_GNUC_UNUSED)
{
    for (int from = 0; from < GROUP_NODES; from++) {
        for (int to = 0; to < GROUP_NODES; to++) {
            group->cut[from][to] = group_chance(group, 0.25);
        }
    }
}

static void break_disk(Group *group, Node *node)
{
    node->disk->calls_until_fault = 1 + group_pick(group, 30);
}

static void fill_disk(Group *group G_GNUC_UNUSED, Node *node)
{
    node->disk->full = true;
}

static void heal(Group *group, Node *unused G_GNUC_UNUSED)
{
    memset(group->cut, 0, sizeof group->cut);
    for (int i = 0; i < GROUP_NODES; i++) {
        Node *node = &group->nodes[i];
        node->disk->full = false;
        node->disk->calls_until_fault = 0;
        if (!node->consensus) {
            node_start(node);
        }
    }
}

/* Like a careful operator, it destroys a folder only when the group can spare one. */
static void operate(Group *group, Node *unused G_GNUC_UNUSED)
{
    Node *leader = group_reader(group);
    size_t members = leader ? node_settled_members(leader) : 0;
    Node *node = &group->nodes[group_pick(group, GROUP_NODES)];
    unsigned choice = group_pick(group, 4);

    if (members == 0) {
        return;
    }
    if (choice == 0) {
        consensus_add(leader->consensus, node->address, node_now(leader));
    } else if (choice == 1) {
        consensus_remove(leader->consensus, node->address, node_now(leader));
    } else if (choice == 2) {
        consensus_transfer(leader->consensus, NULL, node_now(leader));
    } else if (members >= 3 && (node != &group->nodes[0] || group->founders[1])) {
        node_wipe(node); /* a wiped sole founder would start a group of its own */
    }
}

static void (*const events[])(Group *, Node *) = {
    crash, crash, crash_all, pause_node, isolate, cut_some_links, break_disk, break_disk, fill_disk,
    heal,  heal,  heal,      heal,       operate, operate,        operate,    operate,    operate,
};

static Node *pick_victim(Group *group)
{
    for (int i = 0; i < GROUP_NODES; i++) {
        if (group->nodes[i].leading && group_chance(group, 0.4)) {
            return &group->nodes[i];
        }
    }
    return &group->nodes[group_pick(group, GROUP_NODES)];
}

static void work(Group *group, double load)
{
    for (int i = 0; i < GROUP_NODES; i++) {
        Node *node = &group->nodes[i];
        if (!node->consensus || group->now_ms < node->paused_until_ms) {
            continue;
        }
        while (node->leading && group_chance(group, load)) {
            node_propose(node);
        }
        if (group_chance(group, 0.01)) {
            node_checkpoint(node);
        }
    }
}

static void run_seed(uint32_t seed)
{
    g_autoptr(Group) group = group_new(seed, 1 + 2 * (seed % 3));
    double load = 0.02 + 0.1 * group_pick(group, 4);
    double event_share = 0.005 * (1 + group_pick(group, 5));

    group->mishap_share = 0.03 * group_pick(group, 4);
    for (int step = 0; step < STEPS; step++) {
        work(group, load);
        group_reader(group);
        if (group_chance(group, event_share)) {
            Node *victim = pick_victim(group);
            events[group_pick(group, G_N_ELEMENTS(events))](group, victim);
        }
        group_advance(group, STEP_MS);
    }
    group->mishap_share = 0;
    heal(group, NULL);
    group_advance(group, 2000); /* a paused node finds its failed disk only now */
    heal(group, NULL);
    group_converge(group);
    acknowledged += group->acknowledged;
    fetches += group->fetches;
    reads += group->reads;
}

static void promises_hold_under_random_faults(void **state G_GNUC_UNUSED)
{
    unsigned long count = seeds_run(DEFAULT_SEEDS, run_seed);

    g_printerr("%lu entries acknowledged, %lu reads, %lu stores copied\n", acknowledged, reads,
               fetches);
    assert_true(count < DEFAULT_SEEDS || (fetches > 0 && acknowledged > 50 * count));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(promises_hold_under_random_faults)};
    g_setenv("ASHLAR_LOG", "error", false);
    return cmocka_run_group_tests(tests, NULL, seeds_print_last);
}
