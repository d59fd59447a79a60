/* seeds.h - which seeds a simulator runs. ASHLAR_SEEDS=N runs that many, from a random one or from
 * ASHLAR_SEED. ASHLAR_SEED alone replays one. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <stdlib.h>

static uint32_t current_seed;

/* Returns how many it ran. */
static inline unsigned long seeds_run(unsigned long default_count, void (*run)(uint32_t seed))
{
    const char *seed_text = getenv("ASHLAR_SEED"), *count_text = getenv("ASHLAR_SEEDS");
    uint32_t first = seed_text    ? (uint32_t)strtoul(seed_text, NULL, 10)
                     : count_text ? g_random_int()
                                  : 0;
    unsigned long count = count_text  ? strtoul(count_text, NULL, 10)
                          : seed_text ? 1
                                      : default_count;

    g_printerr("ASHLAR_SEED=%u ASHLAR_SEEDS=%lu\n", first, count);
    for (uint32_t i = 0; i < count; i++) {
        current_seed = first + i;
        run(current_seed);
    }
    return count;
}

/* For a test's teardown, which cmocka runs after a fatal signal too. */
static inline int seeds_print_last(void **state G_GNUC_UNUSED)
{
    g_printerr("The last seed was %u\n", current_seed);
    return 0;
}
