/* units.h - sizes and durations as people write them. Sizes count in powers of 1024. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* "4096", "128M", "128 MiB", "1.5g". False if malformed or too large. */
bool units_parse_size(const char *text, uint64_t *bytes);

/* "500ms", "3s", "1.5 m", "24h", "7d". Only 0 may go without a unit. */
bool units_parse_duration(const char *text, uint64_t *ms);

/* The shortest exact text that the parsers accept. The caller frees it. */
char *units_size_to_text(uint64_t bytes);
char *units_duration_to_text(uint64_t ms);
