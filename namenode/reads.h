/* reads.h - requests that the store answers, and the watches that let a client cache the answers.
 */
#pragma once

#include "namenode/call.h"

void reads_stat(Call *call, Caller *caller);
void reads_xattrs(Call *call, Caller *caller);
void reads_map(Call *call, Caller *caller);
void reads_lookup(Call *call, Caller *caller);
void reads_list(Call *call, Caller *caller);
