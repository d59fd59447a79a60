/* stop.h - one flag that tells every thread of a long command to give up and tidy.
 * Threading: any thread, after stop_catch_signals(). */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Set by SIGINT, SIGTERM, SIGHUP or stop_request(). It suits AshlarCaller.interrupted. */
extern atomic_bool stop_requested;

void stop_catch_signals(void);
void stop_request(void);

/* 0, or -ECANCELED once a stop is requested. */
int stop_check(GError **error);

/* If a signal was caught, dies of it, so that a shell's loop ends too. */
void stop_pass_signal_on(void);
