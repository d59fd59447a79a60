/* skew.c - a library to preload, which lets a test move a running program's clocks.
 *
 * $SKEW_FILE holds two int64_t: the seconds to add to the wall clock, and to the time since boot.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const _Atomic int64_t *skew_seconds;

__attribute__((constructor)) static void map_skew(void)
{
    const char *path = getenv("SKEW_FILE");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, 2 * sizeof *skew_seconds, PROT_READ, MAP_SHARED, fd, 0);

    if (mapped == MAP_FAILED) {
        abort();
    }
    close(fd);
    skew_seconds = mapped;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc uses reserved names.
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = (int)syscall(SYS_clock_gettime, clock, now);
    bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;

    if (status == 0 && skew_seconds && (is_wall || clock == CLOCK_BOOTTIME)) {
        now->tv_sec += skew_seconds[is_wall ? 0 : 1];
    }
    return status;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone __attribute__((unused)))
{
    struct timespec exact;

    clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return 0;
}

time_t time(time_t *copy)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (copy) {
        *copy = now.tv_sec;
    }
    return now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
