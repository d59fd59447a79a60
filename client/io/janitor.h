/* janitor.h - a thread that does one chore every second, and sooner when woken. */
#pragma once

typedef struct Janitor Janitor;

typedef void (*JanitorChore)(void *data);

Janitor *janitor_new(const char *name, JanitorChore chore, void *data);

/* Has the chore done a last time, and waits for that. */
void janitor_free(Janitor *janitor);

/* Any thread. Does not block. */
void janitor_wake(Janitor *janitor);
