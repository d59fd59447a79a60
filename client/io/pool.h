/* pool.h - the DataNodes as this client knows them: names, health, and idle connections.
 * Threading: any thread. Only pool_connect() and pool_report_reads() block; the others may be
 * called under a lock. */
#pragma once

#include "client/io/health.h"
#include "proto/conn.h"
#include "proto/types.pb-c.h"

typedef struct Pool Pool;

/* Takes a line for a log. It must not block or call into the pool. */
typedef void (*PoolNotice)(void *data, const char *text);

/* `config` must outlive the pool. `notice` may be NULL. */
Pool *pool_new(const Config *config, const Settings *cluster_settings, PoolNotice notice,
               void *data);

/* Every writer and reader must be gone. */
void pool_free(Pool *pool);

/* Remember the nodes of a reply. Cheap when nothing is new. */
void pool_learn(Pool *pool, Ash__Node *const *nodes, size_t count);

/* NULL for a node that was never learnt. The results live as long as the pool. */
const Ash__Node *pool_node(Pool *pool, uint32_t id);
const char *pool_node_name(Pool *pool, uint32_t id);
const char *pool_node_host(Pool *pool, uint32_t id);

/* The block data received so far from this host, or from the others. */
uint64_t pool_read_bytes(const Pool *pool, bool local);

/* ---- For the writer and the reader */

/* Count block data that came over `conn`, or through a descriptor if that is NULL. */
void pool_count_read(Pool *pool, uint32_t id, const Conn *conn, size_t bytes);

/* Tell each node what was read through its descriptors since the last time. Blocks. */
void pool_report_reads(Pool *pool);

void pool_notice(Pool *pool, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* An idle connection to the node, or a new one. */
Conn *pool_connect(Pool *pool, uint32_t id, uint64_t deadline_ms, GError **error);

/* Keep a connection that has no request outstanding. Any other is for conn_free(). */
void pool_release(Pool *pool, Conn *conn);

/* The frame flags for block data on this connection. */
uint8_t pool_data_flags(const Pool *pool, const Conn *conn);

/* Whether this client's identity may be passed a replica's descriptor. */
bool pool_is_trusted(const Pool *pool);

NodeHealth pool_health(Pool *pool, uint32_t id);
void pool_answered(Pool *pool, uint32_t id, uint64_t elapsed_ms);

/* A write failed there: the node is a suspect for a while. Gives notice if it was not one. */
void pool_blame(Pool *pool, uint32_t id, const char *reason);

/* A read failed or was slow there: the node is read last for a while. Gives notice likewise. */
void pool_shun(Pool *pool, uint32_t id, const char *reason);

/* The present suspects. Returns how many. */
size_t pool_suspects(Pool *pool, uint32_t *ids, size_t capacity);
