/* clock.h - the two clocks.
 * Leases and deadlines use CLOCK_BOOTTIME, which never jumps and keeps counting while the machine
 * is suspended. A "deadline_ms" anywhere in this project is an absolute reading of that clock.
 * Threading: any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DEADLINE_NEVER UINT64_MAX

uint64_t clock_now_ms(void);

/* Time since 1970, for file times and token expiry. It can jump either way. */
int64_t clock_wall_ns(void);
uint64_t clock_wall_ms(void);

/* The deadline that lies timeout_ms from now. */
uint64_t clock_deadline(uint64_t timeout_ms);

/* Milliseconds until the deadline as poll() takes them: 0 once it has passed, at most INT_MAX. */
int clock_remaining_ms(uint64_t deadline_ms);

/* g_cond_wait() with a deadline. Returns false once that has passed; may wake spuriously. */
bool clock_cond_wait(GCond *cond, GMutex *mutex, uint64_t deadline_ms);
