/* machine.h - a host that runs a NameNode. */
#pragma once

#include "namenode/server.h"
#include "tests/sim/world.h"
#include "tests/unit/fake_disk.h"

typedef struct {
    Host *host;
    Config config;
    void *path; /* Of its data folder, which holds the store. */
    DataDir *dir;
    FakeDisk *disk; /* Holds the log. */
    Server *server; /* NULL while it is down. */
} Machine;

/* With a new folder, and not yet running. */
Machine *machine_new(Host *host);
void machine_free(Machine *machine);

/* Each does nothing if it is in that state already. */
void machine_start(Machine *machine);
void machine_crash(Machine *machine, bool cut_power);

/* As on SIGTERM. */
void machine_wind_down(Machine *machine);

extern unsigned stores_copied;
