/* dispatch.h - from a frame to its handler: who may call what, and when it may start. */
#pragma once

#include "namenode/call.h"

/* The leader takes over a link, starting with this frame. */
void dispatch_adopt(Leader *leader, Link *link, const Frame *frame);

/* Starts the calls that arrived before they could be served, as far as they now can be. */
void dispatch_backlogs(Leader *leader);
