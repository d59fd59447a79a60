/* reader.h - gets checked bytes out of blocks, from the best replica that has them right.
 * Committed bytes never change, so the reader's bounded cache needs no invalidating.
 * Threading: any thread. Only reader_get() blocks; the others may be called under a lock. */
#pragma once

#include "client/io/pool.h"
#include "client/session.h"

typedef struct Reader Reader;

/* A counted, unchanging copy of an Ash__Location. It is small: a listing makes one for each file.
 */
typedef struct Source Source;

Reader *reader_new(Session *session, Pool *pool);
void reader_free(Reader *reader);

/* The location's nodes must have been given to pool_learn(). */
Source *source_new(const Ash__Location *location);
Source *source_ref(Source *source);
void source_unref(Source *source);

/* Append to `parts` (of GBytes) the bytes from `offset` in the source's block; the range is any
 * bytes within the source. With `neighbours`, a fetch over the network also brings the rest of the
 * source near it, for the small files that will be read next.
 * Tries each replica, moving on after an error or a slow answer, takes each chunk from whichever
 * has it right, and reports bad ones. Returns 0, what wait_check() gave, -EBADMSG if every replica
 * answered and some chunk is damaged on all, or -EAGAIN if a fresh location or a later try may do
 * better (an expired token, replicas gone or out of reach). */
int reader_get(Reader *reader, Source *source, uint64_t offset, size_t length, bool neighbours,
               GPtrArray *parts, const Wait *wait);

/* Start fetching a range within the source that reader_get() will soon want, once, in order.
 * May be ignored when the cache is busy. */
void reader_prefetch(Reader *reader, Source *source, uint64_t offset, size_t length);
