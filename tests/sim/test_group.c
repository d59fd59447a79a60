/* Groups of one, three and five NameNodes with three clients, under random faults. oracle.h and
 * beliefs.c say what is checked, and tests/unit/seeds.h how to choose the seeds. */
#include "tests/sim/client.h"
#include "tests/sim/machine.h"
#include "tests/sim/network.h"
#include "tests/unit/fixture.h"
#include "tests/unit/seeds.h"

enum {
    DEFAULT_SEEDS = 60,
    FAULTY_MS = 16000,
    PATIENCE_MS = 60000,
};

static Machine *machines[NAMENODES_MAX];
static bool wiped;

static Machine *pick_machine(void)
{
    const Link *link = clients[pick(CLIENTS)].link;
    const char *likely_leader = link && one_in(2) ? link_label(link) : NULL;

    for (size_t i = 0; i < world.settings.namenode_count; i++) {
        if (g_strcmp0(machines[i]->host->identity.name, likely_leader) == 0) {
            return machines[i];
        }
    }
    return machines[pick(world.settings.namenode_count)];
}

static Host *pick_host(void)
{
    return world.current = one_in(2) ? pick_machine()->host : clients[pick(CLIENTS)].host;
}

static void crash(Machine *machine)
{
    machine_crash(machine, !one_in(3));
    if (!one_in(3)) {
        machine_start(machine);
    }
}

static void crash_one(void)
{
    crash(pick_machine());
}

static void crash_all(void)
{
    for (size_t i = 0; i < world.settings.namenode_count; i++) {
        crash(machines[i]);
    }
}

static void stop_one(void)
{
    machine_wind_down(pick_machine());
}

/* One folder, once the group has been founded. */
static void wipe(void)
{
    if (!wiped && world.settings.namenode_count > 1 && oracle_moment() > 0) {
        size_t number = pick_machine()->host - world.hosts;
        machine_free(machines[number]);
        machines[number] = machine_new(&world.hosts[number]);
        trace("has lost its folder");
        wiped = true;
    }
}

static void restart_client(void)
{
    client_restart(&clients[pick(CLIENTS)], one_in(2));
}

static void pause_host(void)
{
    Host *host = pick_host();

    host->paused_until_ms = world.now_ms + pick(one_in(4) ? 6000 : 1500);
    trace("is paused until %u", (unsigned)host->paused_until_ms);
}

static void isolate(void)
{
    size_t host = pick_host() - world.hosts;
    size_t others = one_in(2) ? HOSTS : NAMENODES_MAX;

    trace("is cut off from %s", others == HOSTS ? "everyone" : "the NameNodes");
    for (size_t other = 0; other < others; other++) {
        world.cut[host][other] = world.cut[other][host] = true;
    }
}

static void cut_some(void)
{
    for (size_t from = 0; from < HOSTS; from++) {
        for (size_t to = 0; to < HOSTS; to++) {
            world.cut[from][to] = one_in(6);
        }
    }
}

static void break_connection(void)
{
    network_break_one(pick_host());
}

static void break_disk(void)
{
    pick_machine()->disk->calls_until_fault = 1 + pick(30);
}

static void fill_disk(void)
{
    pick_machine()->disk->full = true;
}

static void set_wall_clock(void)
{
    pick_machine()->host->wall_offset_ms = pick(UINT32_MAX);
}

static void heal(void)
{
    memset(world.cut, 0, sizeof world.cut);
    for (size_t i = 0; i < world.settings.namenode_count; i++) {
        machines[i]->disk->full = false;
        machines[i]->disk->calls_until_fault = 0;
        machine_start(machines[i]);
    }
}

static void (*const faults[])(void) = {
    crash_one,        crash_one,  crash_all,  stop_one,       wipe,
    restart_client,   pause_host, pause_host, isolate,        isolate,
    break_connection, break_disk, fill_disk,  set_wall_clock, cut_some,
};

/* Leaving out half the kinds of fault lets the rest meet more often. */
static void inflict_faults(void)
{
    uint32_t kinds = pick(UINT32_MAX);
    unsigned gap_ms = 200 << pick(3);

    world.late_permille = 5 * pick(4);
    while (world.now_ms < FAULTY_MS) {
        world_advance(pick(gap_ms));
        unsigned kind = pick(G_N_ELEMENTS(faults));
        if (one_in(4)) {
            heal();
        } else if (kinds & 1u << kind) {
            faults[kind]();
        } else if (one_in(2)) {
            break_connection();
        }
    }
    world.late_permille = 0;
}

static bool is_served_since(const Client *client, uint64_t since_ms)
{
    const Request *oldest = client->unanswered.head ? client->unanswered.head->data : NULL;

    return client->changed_ms >= since_ms && (!oldest || oldest->began_ms >= since_ms);
}

static void await_service(void)
{
    uint64_t since_ms = world.now_ms;

    for (const Client *client = clients; client < clients + CLIENTS; client++) {
        while (!is_served_since(client, since_ms)) {
            heal();
            world_advance(100);
            world.current = client->host;
            check(world.now_ms < since_ms + PATIENCE_MS,
                  "is not served though the faults are over");
        }
    }
}

static void choose_settings(void)
{
    static const char *const groups[] = {"nn0", "nn0 nn1 nn2", "nn0 nn1 nn2", "nn0 nn1 nn2",
                                         "nn0 nn1 nn2 nn3 nn4"};
    unsigned term_ms = 600 << pick(3);
    g_autofree char *text = g_strdup_printf(
        "namenodes = %s\nlease_term = %ums\nio_timeout = %ums\nclient_timeout = %ums\ntrash = 0\n",
        groups[pick(G_N_ELEMENTS(groups))], term_ms, term_ms, term_ms + 2000);

    trace("%s", text);
    assert_int_equal(settings_parse(&world.settings, text, strlen(text), "settings", NULL), 0);
}

static void run_seed(uint32_t seed)
{
    world_begin(seed);
    choose_settings();
    oracle_begin();
    clients_begin();
    wiped = false;
    for (size_t i = 0; i < world.settings.namenode_count; i++) {
        machines[i] = machine_new(&world.hosts[i]);
    }
    heal();

    inflict_faults();
    await_service();

    clients_end();
    for (size_t i = 0; i < world.settings.namenode_count; i++) {
        machine_free(machines[i]);
    }
    oracle_end();
    world_end();
}

static void promises_hold_under_random_faults(void **state G_GNUC_UNUSED)
{
    unsigned long count = seeds_run(DEFAULT_SEEDS, run_seed);

    g_printerr("%u changes (%u replayed), %lu cached facts checked, %u recalls, %u leases "
               "reclaimed, %u lock changes, %u sessions expired, %u stores copied\n",
               tally.changes, tally.replays, tally.cached_reads, tally.recalls, tally.reclaims,
               tally.locks, tally.expiries, stores_copied);
    assert_true(count < DEFAULT_SEEDS || (tally.replays && tally.cached_reads && tally.reclaims &&
                                          tally.locks && tally.expiries && stores_copied));
}

static void a_seed_replays(void **state G_GNUC_UNUSED)
{
    run_seed(current_seed);
    uint64_t digest = world.digest;
    run_seed(current_seed);
    assert_int_equal(world.digest, digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(promises_hold_under_random_faults),
        cmocka_unit_test(a_seed_replays),
    };

    g_setenv("ASHLAR_LOG", "error", false);
    g_setenv("TMPDIR", "/dev/shm", false); /* Syncs cost nothing there. */
    return cmocka_run_group_tests(tests, NULL, seeds_print_last);
}
