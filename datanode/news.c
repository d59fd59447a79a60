#include "datanode/news.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    uint64_t block_id;
    bool written;
    bool verified;
    bool copy_ended;
    bool lost;
    bool suspect;
    int copy_status;
    uint64_t length_bytes;
    uint64_t good_bytes;
} Item;

struct News {
    GMutex lock;
    GHashTable *items;
    int event_fd;
};

News *news_new(void)
{
    News *news = g_new0(News, 1);

    g_mutex_init(&news->lock);
    news->items = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    news->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    g_assert(news->event_fd >= 0);
    return news;
}

void news_free(News *news)
{
    close(news->event_fd);
    g_hash_table_unref(news->items);
    g_mutex_clear(&news->lock);
    g_free(news);
}

int news_fd(const News *news)
{
    return news->event_fd;
}

void news_wake(News *news)
{
    eventfd_write(news->event_fd, 1);
}

static Item *item_for(News *news, uint64_t block_id)
{
    Item *item = g_hash_table_lookup(news->items, &block_id);

    if (!item) {
        item = g_new0(Item, 1);
        item->block_id = block_id;
        g_hash_table_insert(news->items, &item->block_id, item);
    }
    news_wake(news);
    return item;
}

void news_written(News *news, uint64_t block_id, uint64_t length_bytes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    Item *item = item_for(news, block_id);

    item->written = true;
    item->lost = false;
    item->length_bytes = length_bytes;
}

void news_verified(News *news, uint64_t block_id, uint64_t good_bytes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    Item *item = item_for(news, block_id);

    item->verified = true;
    item->good_bytes = good_bytes;
}

void news_copied(News *news, uint64_t block_id, uint64_t length_bytes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    Item *item = item_for(news, block_id);

    *item = (Item){.block_id = block_id,
                   .copy_ended = true,
                   .suspect = item->suspect,
                   .length_bytes = length_bytes};
}

void news_copy_failed(News *news, uint64_t block_id, int code)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    Item *item = item_for(news, block_id);

    if (!item->copy_ended) {
        item->copy_ended = true;
        item->copy_status = code;
    }
}

void news_lost(News *news, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    Item *item = item_for(news, block_id);

    item->lost = true;
    item->written = false;
    item->good_bytes = 0;
    item->copy_status = EIO;
}

void news_suspect(News *news, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);

    item_for(news, block_id)->suspect = true;
}

void news_withdraw(News *news, uint64_t block_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);

    g_hash_table_remove(news->items, &block_id);
}

static void item_tell(const Item *item, Arena *arena, Ash__Heartbeat *heartbeat)
{
    if (item->written) {
        Ash__Replica *replica = arena_message(arena, &ash__replica__descriptor);

        replica->block = item->block_id;
        replica->length = item->length_bytes;
        arena_append(arena, heartbeat, written, replica);
    }
    if (item->verified) {
        Ash__Verdict *verdict = arena_message(arena, &ash__verdict__descriptor);

        verdict->block = item->block_id;
        verdict->good_bytes = item->good_bytes;
        arena_append(arena, heartbeat, verified, verdict);
    }
    if (item->copy_ended) {
        Ash__CopyResult *result = arena_message(arena, &ash__copy_result__descriptor);

        result->block = item->block_id;
        result->status = item->copy_status;
        result->length = item->length_bytes;
        arena_append(arena, heartbeat, copied, result);
    }
    if (item->lost) {
        arena_append(arena, heartbeat, lost, item->block_id);
    }
    if (item->suspect) {
        arena_append(arena, heartbeat, suspect, item->block_id);
    }
}

void news_take(News *news, Arena *arena, Ash__Heartbeat *heartbeat)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&news->lock);
    GHashTableIter iter;
    eventfd_t wakes;
    void *item;

    g_hash_table_iter_init(&iter, news->items);
    for (size_t n = 0; n < NEWS_MAX_BLOCKS && g_hash_table_iter_next(&iter, NULL, &item); n++) {
        item_tell(item, arena, heartbeat);
        g_hash_table_iter_remove(&iter);
    }
    if (g_hash_table_size(news->items) == 0) {
        eventfd_read(news->event_fd, &wakes);
    }
}
