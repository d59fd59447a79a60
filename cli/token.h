/* token.h - the options that `ashlar token` and `ashlar hadoop-conf` share. */
#pragma once

#include "cli/command.h"
#include "proto/pki.h"

/* Parses the command line, and makes the token that it asks for. Returns NULL once it has said why
 * not. The caller frees the token and *config. */
char *token_from_command_line(Invocation *call, Config **config);
