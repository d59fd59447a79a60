#include "cli/map/remarks.h"

#include <string.h>

#define KEPT_BYTES 2048
#define COUNTER_PREFIX "reporter:counter:"
#define STATUS_PREFIX "reporter:status:"

struct Remarks {
    GString *line;
    GString *kept;
    GPtrArray *counters;
};

static void counter_free(void *data)
{
    Job__Counter *counter = data;

    g_free(counter->name);
    g_free(counter);
}

Remarks *remarks_new(void)
{
    Remarks *remarks = g_new(Remarks, 1);

    *remarks = (Remarks){g_string_new(NULL), g_string_new(NULL),
                         g_ptr_array_new_with_free_func(counter_free)};
    return remarks;
}

void remarks_free(Remarks *remarks)
{
    g_string_free(remarks->line, TRUE);
    g_string_free(remarks->kept, TRUE);
    g_ptr_array_unref(remarks->counters);
    g_free(remarks);
}

gboolean remarks_count(Remarks *remarks, const char *name, int64_t amount)
{
    Job__Counter **counters = (Job__Counter **)remarks->counters->pdata;
    unsigned at = 0;

    while (at < remarks->counters->len && strcmp(counters[at]->name, name) < 0) {
        at++;
    }
    if (at < remarks->counters->len && g_str_equal(counters[at]->name, name)) {
        counters[at]->value = (int64_t)((uint64_t)counters[at]->value + (uint64_t)amount);
        return TRUE;
    }
    if (remarks->counters->len == REMARKS_MAX_COUNTERS) {
        return FALSE;
    }
    Job__Counter counter = JOB__COUNTER__INIT;
    counter.name = g_strdup(name);
    counter.value = amount;
    g_ptr_array_insert(remarks->counters, at, g_memdup2(&counter, sizeof counter));
    return TRUE;
}

static gboolean take_report(Remarks *remarks, const char *line)
{
    const char *comma = strrchr(line, ',');
    gint64 amount;

    if (!g_str_has_prefix(line, COUNTER_PREFIX) || comma == NULL ||
        !g_ascii_string_to_signed(comma + 1, 10, INT64_MIN, INT64_MAX, &amount, NULL)) {
        return g_str_has_prefix(line, STATUS_PREFIX);
    }
    line += strlen(COUNTER_PREFIX);
    g_autofree char *name = g_strndup(line, comma - line);
    return remarks_count(remarks, name, amount);
}

/* Cuts at the start of a line. The last line is always short enough to stay. */
static void trim(GString *kept)
{
    if (kept->len > KEPT_BYTES) {
        const char *cut = strchr(kept->str + kept->len - KEPT_BYTES - 1, '\n') + 1;

        g_string_erase(kept, 0, cut - kept->str);
    }
}

static void end_line(Remarks *remarks)
{
    if (!take_report(remarks, remarks->line->str)) {
        g_string_append_c(g_string_append(remarks->kept, remarks->line->str), '\n');
    }
    if (remarks->kept->len > 8 * KEPT_BYTES) {
        trim(remarks->kept);
    }
    g_string_truncate(remarks->line, 0);
}

void remarks_add(Remarks *remarks, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n') {
            end_line(remarks);
        } else if (bytes[i] != '\0' && remarks->line->len < KEPT_BYTES / 2) {
            g_string_append_c(remarks->line, bytes[i]);
        }
    }
}

void remarks_describe(Remarks *remarks, Job__Outcome *outcome)
{
    if (remarks->line->len > 0) {
        end_line(remarks);
    }
    trim(remarks->kept);
    outcome->said = remarks->kept->str;
    outcome->n_counters = remarks->counters->len;
    outcome->counters = (Job__Counter **)remarks->counters->pdata;
}
