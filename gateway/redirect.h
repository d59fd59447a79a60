/* redirect.h - the first of the two requests that WebHDFS makes to move data.
 *
 * Clients all start at one gateway. Sending each on to the gateway on its own host is what keeps a
 * task's reads off the network, and any gateway can serve any block. */
#pragma once

#include "gateway/request.h"

/* Whether this is the second request. */
bool redirect_was_followed(const Request *request);

/* Replies with a 307, or with the URL as JSON if the request says noredirect. */
int redirect_reply(Request *request);
