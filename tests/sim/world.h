/* world.h - hosts that take turns on one thread, each with a clock of its own.
 *
 * The simulator links the NameNode's own code, and replaces only what lies around it:
 *
 *   world.c    the clocks and random numbers
 *   network.c  namenode/link.h
 *   machine.c  the event loop, namenode/shipping.h and the log's disk; the store is a real one
 *   client.c   the clients, as proto/namenode.proto describes them
 *   oracle.c   none of it: this watches what is applied, and judges what clients are told
 *
 * Everything follows from the seed. */
#pragma once

#include "namenode/link.h"

enum {
    NAMENODES_MAX = 5,
    CLIENTS = 3,
    HOSTS = NAMENODES_MAX + CLIENTS, /* The NameNodes come first. */
};

typedef struct Host Host;

struct Host {
    Identity identity; /* Its name is also its address. */
    Links *links;      /* NULL while it is down. */
    void (*turn)(Host *host);
    void *program;

    /* By the world's clock. */
    uint64_t due_ms;
    uint64_t paused_until_ms;

    uint64_t clock_offset_ms;
    uint64_t clock_permille;
    uint64_t wall_offset_ms;
};

typedef struct {
    uint32_t seed;
    GRand *random;
    uint64_t now_ms;
    Settings settings;
    Host hosts[HOSTS];
    Host *current;          /* Whose clock is read. */
    bool cut[HOSTS][HOSTS]; /* From, to. */
    unsigned late_permille; /* Of packets. */
    uint64_t digest;        /* Of all that has happened, to show that a seed replays. */
} World;

extern World world;

void world_begin(uint32_t seed);
void world_end(void);

/* Gives the hosts their turns as they come due. */
void world_advance(uint64_t duration_ms);

unsigned pick(uint64_t bound);
bool one_in(unsigned count);

uint64_t host_now_ms(const Host *host);

/* Asks for a turn by that time on the host's own clock. */
void host_wake_at(Host *host, uint64_t deadline_ms);

/* Tells the story of a seed, if ASHLAR_LOG is debug. */
void trace(const char *format, ...) G_GNUC_PRINTF(1, 2);

#define check(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))
G_NORETURN void world_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
