#include "tests/sim/world.h"

#include "common/clock.h"
#include "common/log.h"
#include "tests/sim/network.h"

#include <inttypes.h>
#include <stdlib.h>

/* Clients allow for 2% between their clock and a NameNode's. */
#define DRIFT_PERMILLE 9
#define WALL_START_MS UINT64_C(1800000000000)

World world;
static bool tracing;

unsigned pick(uint64_t bound)
{
    return g_rand_int(world.random) * bound >> 32;
}

bool one_in(unsigned count)
{
    return pick(count) == 0;
}

uint64_t host_now_ms(const Host *host)
{
    return host->clock_offset_ms + world.now_ms * host->clock_permille / 1000;
}

void host_wake_at(Host *host, uint64_t deadline_ms)
{
    uint64_t wait_ms = deadline_ms - MIN(deadline_ms, host_now_ms(host));

    host->due_ms = MIN(host->due_ms, world.now_ms + CLAMP(wait_ms, 1, 1000));
}

/* The linker sends the project's calls of these two here. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_RAND_bytes(unsigned char *bytes, int size);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    uint64_t ms = host_now_ms(world.current);

    ms += clock == CLOCK_REALTIME ? WALL_START_MS + world.current->wall_offset_ms : 0;
    *time = (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    return 0;
}

int __wrap_RAND_bytes(unsigned char *bytes, int size)
{
    for (int i = 0; i < size; i++) {
        bytes[i] = pick(256);
    }
    return 1;
}

static void print_line(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);

    g_printerr("%6" PRIu64 " ms %s: %s\n", world.now_ms, world.current->identity.name, text);
}

void trace(const char *format, ...)
{
    va_list arguments;

    if (tracing) {
        va_start(arguments, format);
        print_line(format, arguments);
        va_end(arguments);
    }
}

void world_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    g_printerr("Replay with ASHLAR_SEED=%u ASHLAR_LOG=debug\n", world.seed);
    abort();
}

void world_begin(uint32_t seed)
{
    world = (World){.seed = seed, .random = g_rand_new_with_seed(seed), .current = world.hosts};
    g_random_set_seed(seed);
    tracing = g_strcmp0(g_getenv("ASHLAR_LOG"), "debug") == 0;
    for (unsigned i = 0; i < HOSTS; i++) {
        Host *host = &world.hosts[i];
        bool is_client = i >= NAMENODES_MAX;

        host->identity.role = is_client ? ROLE_HOST : ROLE_NODE;
        g_snprintf(host->identity.name, sizeof host->identity.name, is_client ? "c%u" : "nn%u", i);
        host->clock_offset_ms = 1 + pick(1000000);
        host->clock_permille = 1000 - DRIFT_PERMILLE + DRIFT_PERMILLE * pick(3);
    }
}

void world_end(void)
{
    network_clear();
    g_rand_free(world.random);
}

static uint64_t next_turn_ms(const Host *host)
{
    return host->links ? MAX(host->due_ms, host->paused_until_ms) : DEADLINE_NEVER;
}

void world_advance(uint64_t duration_ms)
{
    uint64_t end_ms = world.now_ms + duration_ms;

    for (;;) {
        Host *host = world.hosts;
        for (Host *other = host + 1; other < world.hosts + HOSTS; other++) {
            host = next_turn_ms(other) < next_turn_ms(host) ? other : host;
        }
        if (next_turn_ms(host) >= end_ms) {
            break;
        }
        world.now_ms = MAX(world.now_ms, next_turn_ms(host));
        world.current = host;
        host->due_ms = DEADLINE_NEVER;
        network_deliver(host);
        host->turn(host);
    }
    world.now_ms = end_ms;
}
