/* checksum.h - HDFS's file checksum depends on the block size that the file was created with.
 * distcp creates each copy with its source's and then compares the two, so that size is kept. */
#pragma once

#include "gateway/request.h"

/* Records the size in a new file's attributes, if it makes a difference. */
int checksum_keep_block_size(Request *request, uint64_t ino, uint64_t file_bytes,
                             uint64_t block_bytes);
