/* record.h - a few numbers kept in a small file.
 *
 *     offset  0  u32  version     4  three u64     28  u32  CRC32C of the rest.  Little-endian.
 *
 * The file holds the record twice, a page apart, and is updated in place one copy at a time. So a
 * torn write leaves the old record or the new, and a full disk cannot prevent an update.
 * Everything here blocks. Two threads must not save one record at once. */
#pragma once

#include <stdint.h>

#define RECORD_VALUES 3

/* Gives zeros if there is no whole record. Returns 0, -EPROTONOSUPPORT if newer, or -errno. */
int record_load(int dir_fd, const char *name, uint64_t values[RECORD_VALUES]);

/* Durable on return. Returns 0 or -errno. */
int record_save(int dir_fd, const char *name, const uint64_t values[RECORD_VALUES]);
