/* namespace.h - the changes to names. Each returns 0, or the -errno that Linux would, having
 * changed nothing. */
#pragma once

#include "namenode/state/tables.h"

int namespace_link(Apply *apply, const Ash__Link *link);
int namespace_unlink(Apply *apply, const Ash__Unlink *removal);
int namespace_rename(Apply *apply, const Ash__Rename *request);
