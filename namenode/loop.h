/* loop.h - runs a server on libuv's loop, with a real socket, timer and signals. */
#pragma once

#include "namenode/server.h"

/* Serves until SIGTERM or SIGINT, and returns 0; or fails to start or to go on. */
int loop_run(const ServerOptions *options, GError **error);
