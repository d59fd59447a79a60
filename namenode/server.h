/* server.h - one NameNode, from its first connection to its last checkpoint. */
#pragma once

#include "common/datadir.h"
#include "proto/pki.h"

typedef struct {
    const Config *config;
    const DataDir *dir;
    size_t member; /* Which of the settings' namenodes this is. */
    Address listen;
} ServerOptions;

/* Serves until SIGTERM or SIGINT, and returns 0; or fails to start or to go on. */
int server_run(const ServerOptions *options, GError **error);
