/* bytes.h - little-endian integers at any alignment, for wire and disk formats. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define BYTES_DEFINE_ACCESSORS(bits)                                                               \
    static inline uint##bits##_t bytes_get_u##bits(const uint8_t *at)                              \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        return le##bits##toh(value);                                                               \
    }                                                                                              \
    static inline void bytes_put_u##bits(uint8_t *at, uint##bits##_t value)                        \
    {                                                                                              \
        value = htole##bits(value);                                                                \
        memcpy(at, &value, sizeof value);                                                          \
    }

/* bytes_get_u16(at), bytes_put_u16(at, value), and the same for u32 and u64. */
BYTES_DEFINE_ACCESSORS(16)
BYTES_DEFINE_ACCESSORS(32)
BYTES_DEFINE_ACCESSORS(64)
