#include "client/io/health.h"

#include "common/settings.h"

#include <glib.h>

#define READ_PATIENCE_MS 500
#define WRITE_PATIENCE_MS 4000
#define BACKOFF_FIRST_MS 10
#define BACKOFF_MAX_MS 500
#define MAX_DOUBLINGS 16u /* reaches any cap here, and cannot overflow */

enum tier {
    TIER_SAME_HOST,
    TIER_LIVE,
    TIER_PENALISED,
    TIER_NOT_LIVE,
    TIER_COUNT,
};

static uint64_t doubled(uint64_t first_ms, unsigned times, uint64_t cap_ms)
{
    return MIN(first_ms << MIN(times, MAX_DOUBLINGS), cap_ms);
}

bool penalty_runs(const Penalty *penalty, uint64_t now_ms)
{
    return now_ms < penalty->until_ms;
}

bool penalty_impose(Penalty *penalty, uint64_t now_ms)
{
    if (penalty_runs(penalty, now_ms)) {
        return false;
    }
    bool recent = now_ms - penalty->until_ms < PENALTY_MAX_MS;

    penalty->length_ms =
        CLAMP(recent ? 2 * penalty->length_ms : 0, PENALTY_FIRST_MS, PENALTY_MAX_MS);
    penalty->until_ms = now_ms + penalty->length_ms;
    return true;
}

void health_answered(NodeHealth *health, uint64_t elapsed_ms)
{
    health->usual_ms = (3 * health->usual_ms + elapsed_ms) / 4;
}

static enum tier tier_of(const NodeHealth *health, bool live, uint64_t now_ms)
{
    if (!live) {
        return TIER_NOT_LIVE;
    }
    if (penalty_runs(&health->suspect, now_ms) || penalty_runs(&health->shunned, now_ms)) {
        return TIER_PENALISED;
    }
    return health->same_host ? TIER_SAME_HOST : TIER_LIVE;
}

void health_rank(NodeHealth *replicas, size_t count, size_t live, uint64_t now_ms)
{
    NodeHealth given[SETTINGS_MAX_REPLICATION];
    size_t ranked = 0;

    g_assert(count <= G_N_ELEMENTS(given));
    memcpy(given, replicas, count * sizeof *given);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        for (size_t i = 0; i < count; i++) {
            if (tier_of(&given[i], i < live, now_ms) == tier) {
                replicas[ranked++] = given[i];
            }
        }
    }
}

uint64_t health_read_patience_ms(const NodeHealth *health, unsigned pass, uint64_t io_timeout_ms)
{
    uint64_t first_ms = MIN(READ_PATIENCE_MS + 8 * health->usual_ms, io_timeout_ms / 4);

    return doubled(first_ms, 2 * pass, io_timeout_ms / 2);
}

uint64_t health_write_patience_ms(unsigned timeouts, uint64_t io_timeout_ms)
{
    return doubled(MIN(WRITE_PATIENCE_MS, io_timeout_ms / 6), timeouts, io_timeout_ms / 2);
}

uint64_t health_backoff_ms(unsigned failures)
{
    /* The first failure finds a dead connection and the second the dead node: neither repeats. */
    return failures <= 2 ? 0 : doubled(BACKOFF_FIRST_MS, failures - 3, BACKOFF_MAX_MS);
}
