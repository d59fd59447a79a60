#include "common/clock.h"

#include <limits.h>
#include <time.h>

#define NS_PER_MS 1000000
#define NS_PER_SECOND INT64_C(1000000000)

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t clock_now_ms(void)
{
    return read_ns(CLOCK_BOOTTIME) / NS_PER_MS;
}

int64_t clock_wall_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

uint64_t clock_wall_ms(void)
{
    return clock_wall_ns() / NS_PER_MS;
}

uint64_t clock_deadline(uint64_t timeout_ms)
{
    uint64_t deadline_ms;

    return g_uint64_checked_add(&deadline_ms, clock_now_ms(), timeout_ms) ? deadline_ms
                                                                          : DEADLINE_NEVER;
}

int clock_remaining_ms(uint64_t deadline_ms)
{
    uint64_t now_ms = clock_now_ms();

    return deadline_ms <= now_ms ? 0 : (int)MIN(deadline_ms - now_ms, INT_MAX);
}

bool clock_cond_wait(GCond *cond, GMutex *mutex, uint64_t deadline_ms)
{
    int remaining_ms = clock_remaining_ms(deadline_ms);

    if (remaining_ms == 0) {
        return false;
    }
    gint64 until_us = g_get_monotonic_time() + remaining_ms * G_TIME_SPAN_MILLISECOND;
    return g_cond_wait_until(cond, mutex, until_us) || clock_now_ms() < deadline_ms;
}
