/* recall.h - telling watchers of a change, and holding its reply until they have answered.
 * Part of the lease table (lease.h), under the same rules. */
#pragma once

#include "namenode/lease.h"

/* The recalls of one change. Make, fill and send it with no other call on the table between. */
typedef struct Notice Notice;

/* `changer` is told nothing; it is 0 for the NameNode's own changes. `repeated` says that the
 * change was applied earlier, so the inodes may have other parents by now. */
Notice *notice_new(LeaseTable *table, uint64_t changer, bool repeated, uint64_t now_ms);

/* A parent of 0 is none. */
void notice_add_inode(Notice *notice, uint64_t ino, uint64_t parent_before, uint64_t parent_after);
void notice_add_name(Notice *notice, uint64_t dir, ProtobufCBinaryData name, uint64_t old_ino);

/* Sends the recalls. Returns whether any client has yet to answer; if not, the notice is gone. */
bool notice_send(Notice *notice);

/* After notice_send() returned true: the `release` hook gets `request` once all have answered or
 * lapsed. Until then the leases in reply->exclusive are not recalled, and any that the client has
 * lost by then are taken out of it. */
void notice_hold(Notice *notice, void *request, Ash__Reply *reply);

/* Ignores an id that the client does not owe, since a RELEASE can cross a recall. */
void recall_answered(LeaseTable *table, uint64_t client, uint64_t id);
