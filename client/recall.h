/* recall.h - tells libashlar's caller to forget what it has cached.
 * Threading: the client's lock is held. Nothing here blocks. */
#pragma once

#include "client/client.h"

/* Another client's change. The NameNode is answered once the caller is done. */
void recall_forward(Ashlar *fs, const Ash__Recall *recall, RecallTicket ticket);

/* This client's own changes, which did not end as the caller was told that they had. The first two
 * also make the library's cache forget the inode or the directory. */
void recall_inode(Ashlar *fs, Inode *inode);
void recall_name(Ashlar *fs, Inode *dir, const char *name, uint64_t old_ino);
void recall_reply(Ashlar *fs, const Ash__Reply *reply);
