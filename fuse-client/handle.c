#include "fuse-client/handle.h"

struct HandleTable {
    GMutex lock;
    GHashTable *inodes;
    GHashTable *all; /* The kernel releases nothing when a busy mount is stopped. */
};

static void open_inode_free(void *data)
{
    OpenInode *inode = data;

    g_mutex_clear(&inode->releasing);
    g_free(inode);
}

static void handle_destroy(void *data)
{
    Handle *handle = data;

    g_clear_pointer(&handle->lock_owners, g_array_unref);
    g_mutex_clear(&handle->lock);
    g_free(handle);
}

HandleTable *handle_table_new(void)
{
    HandleTable *handles = g_new0(HandleTable, 1);

    g_mutex_init(&handles->lock);
    handles->inodes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, open_inode_free);
    handles->all = g_hash_table_new_full(NULL, NULL, handle_destroy, NULL);
    return handles;
}

void handle_table_free(HandleTable *handles)
{
    g_hash_table_unref(handles->all);
    g_hash_table_unref(handles->inodes);
    g_mutex_clear(&handles->lock);
    g_free(handles);
}

static void add_handle(HandleTable *handles, uint64_t ino, Handle *handle)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    OpenInode *inode = g_hash_table_lookup(handles->inodes, &ino);

    if (inode == NULL) {
        inode = g_new0(OpenInode, 1);
        inode->ino = ino;
        g_mutex_init(&inode->releasing);
        g_hash_table_insert(handles->inodes, &inode->ino, inode);
    }
    inode->handles++;
    handle->inode = inode;
    g_hash_table_add(handles->all, handle);
}

Handle *handle_new(HandleTable *handles, uint64_t ino, AshlarFile *file,
                   struct fuse_file_info *info)
{
    Handle *handle = g_new0(Handle, 1);
    bool write_only = (info->flags & O_ACCMODE) == O_WRONLY;
    bool appends = (info->flags & O_ACCMODE) != O_RDONLY && (info->flags & O_APPEND);
    bool first = false;

    handle->file = file;
    /* The kernel does not know where an append lands, and a write-only handle is twice as fast
     * without the cache. Others need it for shared mappings. */
    handle->direct = write_only || appends;
    g_mutex_init(&handle->lock);
    add_handle(handles, ino, handle);
    if (!write_only) {
        handle->inode->has_pages = true;
    }
    bool stale = handle_begin_drop(handles, handle, &first);
    handle->dropping = first;

    info->fh = (uintptr_t)handle;
    info->direct_io = handle->direct;
    /* Direct writes look after the pages of open handles only, so older ones must go. */
    info->keep_cache = !stale && !handle->direct;
    return handle;
}

void handle_free(HandleTable *handles, Handle *handle)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    OpenInode *inode = handle->inode;

    inode->droppers -= handle->dropping;
    if (--inode->handles == 0) {
        g_hash_table_remove(handles->inodes, &inode->ino);
    }
    g_hash_table_remove(handles->all, handle);
}

Handle *handle_of(HandleTable *handles, const struct fuse_file_info *info)
{
    Handle *handle = (Handle *)(uintptr_t)info->fh;

    if (atomic_exchange(&handle->dropping, false)) {
        handle_end_drop(handles, handle);
    }
    return handle;
}

bool handle_begin_drop(HandleTable *handles, Handle *handle, bool *first)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);

    *first = ashlar_take_changed(handle->file);
    handle->inode->droppers += *first;
    return handle->inode->droppers > 0;
}

void handle_end_drop(HandleTable *handles, Handle *handle)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);

    handle->inode->droppers--;
}

bool handle_table_queue_drop(HandleTable *handles, uint64_t ino)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    OpenInode *inode = g_hash_table_lookup(handles->inodes, &ino);

    if (inode == NULL || !inode->has_pages || inode->drop_queued) {
        return false;
    }
    inode->drop_queued = true;
    return true;
}

void handle_table_unqueue_drop(HandleTable *handles, uint64_t ino)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handles->lock);
    OpenInode *inode = g_hash_table_lookup(handles->inodes, &ino);

    if (inode != NULL) {
        inode->drop_queued = false;
    }
}
