/* history.h - the newest point in the NameNodes' history that this node has seen.
 * It is kept in every data folder, so that a restart forgets neither that a leader was deposed nor
 * that a NameNode's metadata is old. Threading: any thread. */
#pragma once

#include "datanode/store.h"

typedef struct History History;

/* Blocks. NULL if a folder's record is unreadable or has a newer format. */
History *history_load(Store *store, GError **error);
void history_free(History *history);

Ash__Position history_seen(History *history);

/* Moves on to `position` if that is newer. Returns false if it is of an older term. Blocks to save
 * a new term; a new index waits for history_save(). */
bool history_accept(History *history, const Ash__Position *position);

/* Blocks, unless that folder is up to date. */
void history_save(History *history, size_t folder);
