#include "cli/stop.h"

#include "common/error.h"

#include <signal.h>

atomic_bool stop_requested;
static atomic_int caught;

static void note_signal(int number)
{
    caught = number;
    stop_requested = true;
}

void stop_catch_signals(void)
{
    signal(SIGINT, note_signal);
    signal(SIGTERM, note_signal);
    if (signal(SIGHUP, note_signal) == SIG_IGN) {
        signal(SIGHUP, SIG_IGN); /* Under nohup. */
    }
}

void stop_request(void)
{
    stop_requested = true;
}

int stop_check(GError **error)
{
    return stop_requested ? error_set(error, ECANCELED, "interrupted") : 0;
}

void stop_pass_signal_on(void)
{
    if (caught != 0) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}
