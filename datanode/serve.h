/* serve.h - the life of one accepted connection: the handshake, then its requests in turn. */
#pragma once

#include "datanode/tasks.h"

/* Blocks until the connection ends. If the caller was at fault, logs one line about it. */
void serve_connection(const Parts *parts, Tasks *tasks, Conn *conn);
