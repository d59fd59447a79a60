#include "common/crc.h"

#include <glib.h>
#include <isa-l/crc.h>
#include <limits.h>

uint32_t crc32c(const void *bytes, size_t size)
{
    return crc32c_extend(0, bytes, size);
}

uint32_t crc32c_extend(uint32_t crc, const void *bytes, size_t size)
{
    g_assert(size <= INT_MAX);
    /* ISA-L leaves the inversions before and after to its caller. */
    return ~crc32_iscsi((unsigned char *)bytes, (int)size, ~crc);
}
