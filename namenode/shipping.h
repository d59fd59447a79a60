/* shipping.h - a copy of the store, from one NameNode to a peer that is too far behind for the log.
 *
 * The peer opens a connection of its own and sends an empty OP_FETCH_STORE. The answer is a run of
 * replies whose data is the file, ended by one with no data, whose status says whether it is whole.
 * Threading: event-loop thread. The disk work is done on others. */
#pragma once

#include "namenode/link.h"
#include "namenode/state/store.h"

typedef struct Shipment Shipment;

/* Takes over the link and sends the store's last checkpoint. NULL if it cannot start, in which case
 * the link is closed. The store must stay open until shipment_free(). */
Shipment *shipment_start(uv_loop_t *loop, Link *link, Store *store, uint64_t now_ms);

/* Call in each iteration of the loop. False once the shipment is over, well or badly. */
bool shipment_continue(Shipment *shipment, uint64_t now_ms);

/* Stops it if need be. */
void shipment_free(Shipment *shipment);

typedef struct Download Download;

/* `error` is NULL if the file is whole and synced. The download is freed after this call. */
typedef void (*DownloadDone)(void *data, const GError *error);

/* Fetches the store of the NameNode at `address` into the file `path`. */
Download *download_start(uv_loop_t *loop, const Config *config, const char *address,
                         const char *path, DownloadDone done, void *data);

/* `done` is still called, soon. */
void download_cancel(Download *download);
