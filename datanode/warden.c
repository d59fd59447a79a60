#include "datanode/warden.h"

#include "datanode/record.h"
#include "datanode/verify.h"

#define SCRUB_RECORD "scrub"
#define SCRUB_FIRST_MS (5 * 60 * 1000) /* A node that has just started has better things to do. */
#define TICK_MS 1000

struct Warden {
    const Parts *parts;
    size_t folder;
    GThread *thread;
};

uint64_t scrub_pause_ms(uint64_t length_bytes, uint64_t folder_used_bytes)
{
    uint64_t footprint = space_footprint(length_bytes);

    return SCRUB_ROUND_MS * footprint / MAX(folder_used_bytes, footprint);
}

uint64_t scrub_next(Store *store, size_t folder)
{
    const DataDir *dir = store_folder_dir(store, folder);
    uint64_t place[RECORD_VALUES];

    if (!dir || record_load(dir->fd, SCRUB_RECORD, place) < 0 ||
        !store_folder_next(store, folder, &place[0])) {
        return 0;
    }
    uint64_t length_bytes = verify_replica(store, place[0], false);
    store_folder_check(store, folder, record_save(dir->fd, SCRUB_RECORD, place));
    return length_bytes;
}

static void *run(void *data)
{
    const Warden *warden = data;
    const Parts *parts = warden->parts;
    uint64_t scrubbed_ms = clock_deadline(SCRUB_FIRST_MS);
    uint64_t scrubbed_bytes = 0;
    uint64_t tick_ms = 0;
    int wait_ms = TICK_MS;

    while (store_folder_dir(parts->store, warden->folder) && !parts_stopping(parts, wait_ms)) {
        if (clock_now_ms() >= tick_ms) {
            tick_ms = clock_deadline(TICK_MS);
            store_folder_probe(parts->store, warden->folder);
            history_save(parts->history, warden->folder);
        }
        /* The pause is worked out afresh each time, so that it shrinks as the folder fills. */
        uint64_t used_bytes = store_folder_used_bytes(parts->store, warden->folder);
        if (clock_now_ms() >= scrubbed_ms + scrub_pause_ms(scrubbed_bytes, used_bytes)) {
            scrubbed_ms = clock_now_ms();
            scrubbed_bytes = scrub_next(parts->store, warden->folder);
        }
        wait_ms = clock_remaining_ms(
            MIN(tick_ms, scrubbed_ms + MAX(scrub_pause_ms(scrubbed_bytes, used_bytes), 1)));
    }
    history_save(parts->history, warden->folder);
    return NULL;
}

Warden *warden_start(const Parts *parts, size_t folder)
{
    Warden *warden = g_new0(Warden, 1);

    warden->parts = parts;
    warden->folder = folder;
    warden->thread = g_thread_new("warden", run, warden);
    return warden;
}

void warden_free(Warden *warden)
{
    g_thread_join(warden->thread);
    g_free(warden);
}
