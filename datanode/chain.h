/* chain.h - one connection's link in a write chain.
 *
 * Each packet is received, forwarded, then written, so the nodes write and sync side by side. Only
 * the last node checks the checksums: its answer, which every other waits for, vouches for the
 * bytes that passed through them all. Answers are held back while more requests are waiting, so
 * that their syncs become one.
 *
 * A call that fails has told the caller which node to blame, and the connection must then close.
 * Threading: the connection's thread only. */
#pragma once

#include "datanode/caller.h"

typedef struct Chain Chain;

Chain *chain_new(Caller *caller);
void chain_free(Chain *chain);

/* Whether a block is being written. */
bool chain_is_open(const Chain *chain);

/* conn_receive() for the caller's connection. Before it waits it sends the answers that are due,
 * and while it waits it watches the rest of the chain. */
int chain_receive(Chain *chain, Frame *request, uint64_t deadline_ms);

/* Serves a Write. */
int chain_write(Chain *chain, const Frame *request);

/* How long a node waits for the next, if its own sender waits patience_ms for it. */
uint64_t chain_patience_ms(uint64_t patience_ms, size_t later_nodes);
