/* news.h - what the NameNode has yet to be told about replicas.
 * Invariant: what waits for a block is true of it now. The fields of a heartbeat have no order
 * among themselves, so a change to a replica withdraws whatever it makes false. That also bounds
 * the news to one item for each block. Threading: any thread. Nothing here blocks. */
#pragma once

#include "proto/arena.h"
#include "proto/cluster.pb-c.h"

#define NEWS_MAX_BLOCKS 1024 /* In one heartbeat. */

typedef struct News News;

News *news_new(void);
void news_free(News *news);

/* Readable from when there is something to say until all has been taken. */
int news_fd(const News *news);

/* Asks for a heartbeat with nothing about any block, because the usage has changed. */
void news_wake(News *news);

void news_written(News *news, uint64_t block_id, uint64_t length_bytes);
void news_verified(News *news, uint64_t block_id, uint64_t good_bytes);
void news_copied(News *news, uint64_t block_id, uint64_t length_bytes);
void news_copy_failed(News *news, uint64_t block_id, int code);
void news_lost(News *news, uint64_t block_id);

/* Another node sent a chunk of this block that fails its check. */
void news_suspect(News *news, uint64_t block_id);

/* The NameNode had the replica removed, and wants to hear no more of it. */
void news_withdraw(News *news, uint64_t block_id);

void news_take(News *news, Arena *arena, Ash__Heartbeat *heartbeat);
