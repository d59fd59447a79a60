/* auth.h - finds out who is calling: by token if there is one, else by certificate.
 * The user.name and doas parameters prove nothing, and are never read. */
#pragma once

#include "gateway/request.h"

/* Fills in the request's principal and caller. Returns 0 or -EACCES. */
int auth_identify(Request *request);
