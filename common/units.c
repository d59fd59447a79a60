#include "common/units.h"

#include <glib.h>
#include <inttypes.h>

/* Largest first. The first spelling is the one written; the last unit is 1. */
typedef struct {
    uint64_t factor;
    const char *spellings[6];
} Unit;

static const Unit size_units[] = {
    {GIB * MIB, {"P", "PiB", "PB"}}, {GIB * KIB, {"T", "TiB", "TB"}}, {GIB, {"G", "GiB", "GB"}},
    {MIB, {"M", "MiB", "MB"}},       {KIB, {"K", "KiB", "KB"}},       {1, {"", "B", "bytes"}},
};

static const Unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hour", "hours"}},
    {60000, {"m", "min", "minute", "minutes"}},
    {1000, {"s", "sec", "second", "seconds"}},
    {1, {"ms"}},
};

/* Returns 0 if there is no such unit. */
static uint64_t find_factor(const Unit *unit, const char *suffix)
{
    do {
        for (const char *const *spelling = unit->spellings; *spelling != NULL; spelling++) {
            if (g_ascii_strcasecmp(*spelling, suffix) == 0) {
                return unit->factor;
            }
        }
    } while (unit++->factor > 1);
    return 0;
}

static bool parse(const Unit *units, const char *text, uint64_t *result)
{
    g_autofree char *number = g_strstrip(g_strdup(text));
    char *suffix = number + strspn(number, G_CSET_DIGITS ".");
    uint64_t factor = find_factor(units, suffix + strspn(suffix, " \t"));
    char *end;

    *suffix = '\0';
    double value = g_ascii_strtod(number, &end);
    if (end == number || end != suffix || (factor == 0 && !g_str_equal(text, "0"))) {
        return false;
    }
    /* Up to here a double holds every whole number exactly. */
    value *= (double)factor;
    if (value > 0x1p53 || (value > 0 && value < 1)) {
        return false;
    }
    *result = (uint64_t)((long double)value + 0.5L);
    return true;
}

static char *to_text(const Unit *unit, uint64_t value)
{
    if (value == 0) {
        return g_strdup("0");
    }
    while (value % unit->factor != 0) {
        unit++;
    }
    return g_strdup_printf("%" PRIu64 "%s", value / unit->factor, unit->spellings[0]);
}

bool units_parse_size(const char *text, uint64_t *bytes)
{
    return parse(size_units, text, bytes);
}

bool units_parse_duration(const char *text, uint64_t *ms)
{
    return parse(duration_units, text, ms);
}

char *units_size_to_text(uint64_t bytes)
{
    return to_text(size_units, bytes);
}

char *units_duration_to_text(uint64_t ms)
{
    return to_text(duration_units, ms);
}
