#include "client/wait.h"

#include "common/clock.h"

#include <errno.h>

#define STALL_MS 2000

Wait wait_begin(uint64_t timeout_ms, const atomic_bool *interrupted)
{
    uint64_t now_ms = clock_now_ms();

    return (Wait){
        .deadline_ms = timeout_ms > DEADLINE_NEVER - now_ms ? DEADLINE_NEVER : now_ms + timeout_ms,
        .interruptible_ms = now_ms + STALL_MS,
        .interrupted = interrupted,
    };
}

int wait_check(const Wait *wait)
{
    uint64_t now_ms = clock_now_ms();

    if (now_ms >= wait->deadline_ms) {
        return -ETIMEDOUT;
    }
    if (wait->interrupted != NULL && now_ms >= wait->interruptible_ms && *wait->interrupted) {
        return -EINTR;
    }
    return 0;
}

int wait_on(const Wait *wait, GCond *cond, GMutex *mutex)
{
    int result = wait_check(wait);

    if (result == 0) {
        clock_cond_wait(cond, mutex, MIN(wait->deadline_ms, clock_deadline(WAIT_POLL_MS)));
    }
    return result;
}

int wait_sleep(const Wait *wait, uint64_t pause_ms)
{
    uint64_t until_ms = clock_deadline(pause_ms);
    int result = 0;

    while ((result = wait_check(wait)) == 0 && clock_remaining_ms(until_ms) > 0) {
        g_usleep(1000UL * (unsigned)MIN(clock_remaining_ms(until_ms), WAIT_POLL_MS));
    }
    return result;
}
