/* lock.h - flock and fcntl locks, which the NameNode keeps. */
#pragma once

#include "client/client.h"

/* The session has expired and taken its locks with it. Programs that think they hold one must not
 * go on writing, so their handles get an error. The client's lock is held. */
void lock_lose_all(Ashlar *fs);
