/* routes.h - from a request's head to its handler. */
#pragma once

#include "gateway/request.h"

/* Parses, authenticates and calls the handler. Returns as a handler does. */
int routes_dispatch(Request *request, const char *method);
