/* varint.h - numbers in rows: seven bits a byte, lowest first, the top bit set on all but the last.
 */
#pragma once

#include "namenode/state/store.h"

#define VARINT_MAX_BYTES 10

/* Returns the number of bytes written. */
static inline size_t varint_pack(const uint64_t *numbers, size_t count, uint8_t *out)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t rest = numbers[i];
        for (; rest >= 0x80; rest >>= 7) {
            out[size++] = (uint8_t)(rest | 0x80);
        }
        out[size++] = (uint8_t)rest;
    }
    return size;
}

/* Takes the numbers off the front of `bytes`. False if they are not all there. */
static inline bool varint_unpack(StoreBytes *bytes, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t byte = 0x80;
        numbers[i] = 0;
        for (unsigned shift = 0; byte & 0x80; shift += 7) {
            if (bytes->size == 0 || shift >= 64) {
                return false;
            }
            byte = *bytes->data++;
            bytes->size--;
            numbers[i] |= (uint64_t)(byte & 0x7f) << shift;
        }
    }
    return true;
}
