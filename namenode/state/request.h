/* request.h - applies a client's logged request, once however often it is logged. */
#pragma once

#include "namenode/state/tables.h"

/* Fills in the outcome, or replaces it with the earlier one. Returns 0, or the negated status of a
 * request that is refused as a whole and has changed nothing. */
int request_apply(Apply *apply, const Ash__ClientRequest *request);
