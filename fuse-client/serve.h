/* serve.h - a mount's life, from connecting to saying goodbye. */
#pragma once

#include "fuse-client/background.h"
#include "fuse-client/options.h"

/* Mounts at `point` and serves until it is unmounted or a signal says to stop. Paths must be
 * absolute, and options->config set. Main thread only, before any other starts. */
int serve(const Options *options, const char *source, const char *point, Background *background,
          GError **error);
