/* wait.h - how long one call may block, and what may cut it short.
 * Threading: a Wait belongs to the calling thread; its flag may be set from any. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

/* An interrupt is noticed at least this often. */
#define WAIT_POLL_MS 50

typedef struct {
    uint64_t deadline_ms; /* on the clock of common/clock.h */
    /* Most signals are harmless and programs do not expect EINTR from a file, so an interrupt
     * counts only from this time on, when the call has plainly stalled. */
    uint64_t interruptible_ms;
    const atomic_bool *interrupted; /* may be NULL */
} Wait;

Wait wait_begin(uint64_t timeout_ms, const atomic_bool *interrupted);

/* 0 while the call may go on, otherwise -ETIMEDOUT or -EINTR. */
int wait_check(const Wait *wait);

/* Like g_cond_wait, for at most WAIT_POLL_MS. Returns wait_check() as it was before sleeping, and
 * does not sleep unless that is 0. Call it in a loop that tests the condition. */
int wait_on(const Wait *wait, GCond *cond, GMutex *mutex);

/* Pause between retries. Returns as wait_check() does. */
int wait_sleep(const Wait *wait, uint64_t pause_ms);
