#include "client/io/handles.h"

#include <unistd.h>

struct Handles {
    GMutex lock;
    GQueue open; /* the most recently used first */
};

static void handle_close(void *handle)
{
    close(((Handle *)handle)->fd);
}

void handle_unref(Handle *handle)
{
    g_atomic_rc_box_release_full(handle, handle_close);
}

Handles *handles_new(void)
{
    Handles *handles = g_new0(Handles, 1);

    g_mutex_init(&handles->lock);
    return handles;
}

void handles_free(Handles *handles)
{
    handles_expire(handles, UINT64_MAX);
    g_mutex_clear(&handles->lock);
    g_free(handles);
}

static GList *find(Handles *handles, uint64_t block, uint32_t node)
{
    for (GList *item = handles->open.head; item != NULL; item = item->next) {
        const Handle *handle = item->data;

        if (handle->header.block_id == block && handle->node == node) {
            return item;
        }
    }
    return NULL;
}

Handle *handles_find(Handles *handles, uint64_t block, uint32_t node, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    GList *item = find(handles, block, node);

    if (item == NULL) {
        return NULL;
    }
    g_queue_unlink(&handles->open, item);
    g_queue_push_head_link(&handles->open, item);
    ((Handle *)item->data)->used_ms = now_ms;
    return g_atomic_rc_box_acquire(item->data);
}

static void drop(Handles *handles, uint64_t block, uint32_t node)
{
    GList *item = find(handles, block, node);

    if (item != NULL) {
        handle_unref(item->data);
        g_queue_delete_link(&handles->open, item);
    }
}

Handle *handles_add(Handles *handles, int fd, const ReplicaHeader *header, uint32_t node,
                    uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    Handle *handle = g_atomic_rc_box_new(Handle);

    *handle = (Handle){.fd = fd, .header = *header, .node = node, .used_ms = now_ms};
    drop(handles, header->block_id, node);
    if (handles->open.length == HANDLES_MAX) {
        handle_unref(g_queue_pop_tail(&handles->open));
    }
    g_queue_push_head(&handles->open, handle);
    return g_atomic_rc_box_acquire(handle);
}

void handles_forget(Handles *handles, uint64_t block, uint32_t node)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);

    drop(handles, block, node);
}

void handles_expire(Handles *handles, uint64_t now_ms)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    Handle *oldest;

    while ((oldest = g_queue_peek_tail(&handles->open)) != NULL &&
           oldest->used_ms + HANDLE_IDLE_MS <= now_ms) {
        handle_unref(g_queue_pop_tail(&handles->open));
    }
}
