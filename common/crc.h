/* crc.h - CRC32C (Castagnoli). Threading: any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t crc32c(const void *bytes, size_t size);

/* The CRC of the bytes that gave `crc`, followed by these. The CRC of nothing is 0. */
uint32_t crc32c_extend(uint32_t crc, const void *bytes, size_t size);
