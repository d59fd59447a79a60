/* inlet.h - reads from one replica: through its descriptor if it is on this host and this client is
 * trusted with it, otherwise over a connection. Nothing here checks the chunks.
 *
 * A descriptor is read with pread() rather than mapped, so that a failing disk or a truncated file
 * is an error and not a SIGBUS.
 *
 * Errors: what the replica answered (datanode.proto), what wait_check() gave, or -ENOTCONN if the
 * node is out of reach and -ETIME if it is slow; for those two the node has been shunned.
 * Threading: an Inlet belongs to one thread. */
#pragma once

#include "client/io/handles.h"
#include "client/io/source.h"

typedef struct {
    Pool *pool;
    Handles *handles;
    const Source *source;
    uint32_t node;
    uint64_t patience_ms;
    const Wait *wait;

    /* Start as zero. After inlet_open(), one of the first two is set. */
    Handle *handle;
    Conn *conn;
    unsigned owed; /* answers not yet wholly received */
} Inlet;

int inlet_open(Inlet *inlet);
void inlet_close(Inlet *inlet);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Inlet, inlet_close)

/* Announce a read of whole chunks, under any token for the block. Several may be outstanding. For a
 * descriptor this starts the kernel's read-ahead, and nothing need follow. */
int inlet_ask(Inlet *inlet, const Source *source, uint64_t offset, size_t length);

/* Receive the oldest read that was asked for over the connection. */
int inlet_receive(Inlet *inlet, size_t length, uint8_t *data, uint8_t *crcs);

/* One whole read, by either way. */
int inlet_read(Inlet *inlet, uint64_t offset, size_t length, uint8_t *data, uint8_t *crcs);
