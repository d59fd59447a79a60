/* Requests on an open directory. Offsets 0 and 1 are "." and "..", and the rest are a Cursor's. */
#include "fuse-client/cursor.h"
#include "fuse-client/operations.h"
#include "fuse-client/request.h"

#include <errno.h>

#define DOT_ENTRIES 2

/* The kernel may resume from any entry of a reply, so the cursor must remember them all. */
#define SMALLEST_ENTRY_BYTES 160
#define MAX_REPLY_BYTES ((size_t)CURSOR_EXACT / 2 * SMALLEST_ENTRY_BYTES)

typedef struct {
    Request request;
    Cursor *cursor;
    uint64_t offset; /* Of the next entry. */
    uint64_t skip;
    char *buffer;
    size_t room;
    size_t used;
} Listing;

static Cursor *cursor_of(const struct fuse_file_info *info)
{
    return (Cursor *)(uintptr_t)info->fh;
}

static void on_opendir(fuse_req_t fuse, fuse_ino_t node, struct fuse_file_info *info)
{
    Request request;

    request_begin(&request, fuse, node);
    int result = request_check_open(&request);
    if (result < 0) {
        reply_status(&request, result);
        return;
    }
    info->fh = (uintptr_t)cursor_new();
    if (fuse_reply_open(request_end(&request), info) < 0) {
        cursor_free(cursor_of(info));
    }
}

static void on_releasedir(fuse_req_t fuse, fuse_ino_t node G_GNUC_UNUSED,
                          struct fuse_file_info *info)
{
    cursor_free(cursor_of(info));
    fuse_reply_err(fuse, 0);
}

/* Returns false if there is no room. */
static bool add_entry(Listing *listing, const char *name, const struct fuse_entry_param *entry)
{
    size_t room = listing->room - listing->used;
    size_t size = fuse_add_direntry_plus(listing->request.fuse, listing->buffer + listing->used,
                                         room, name, entry, (off_t)listing->offset + 1);

    if (size > room) {
        return false;
    }
    listing->used += size;
    listing->offset++;
    return true;
}

static int add_dots(Listing *listing)
{
    Request *request = &listing->request;
    AshlarAttr attr;

    int result = ashlar_stat(request->fs, &request->caller, request->ino, &attr);
    if (result < 0) {
        return result;
    }
    /* With no node id, the kernel takes only the number and the type. */
    struct fuse_entry_param entry = {.attr = {.st_ino = request->ino, .st_mode = S_IFDIR}};
    if (listing->offset == 0) {
        add_entry(listing, ".", &entry);
    }
    if (request->ino != request->mount->root && attr.parent != 0) {
        entry.attr.st_ino = attr.parent;
    }
    add_entry(listing, "..", &entry);
    return 0;
}

static bool visit(void *data, const char *name, const AshlarAttr *attr)
{
    Listing *listing = data;

    if (listing->skip > 0) {
        listing->skip--;
        return true;
    }
    struct fuse_entry_param entry = request_entry(&listing->request, name, attr);
    if (!add_entry(listing, name, &entry)) {
        return false;
    }
    cursor_note(listing->cursor, listing->offset - DOT_ENTRIES, name);
    return true;
}

static int add_names(Listing *listing)
{
    Request *request = &listing->request;
    g_autofree char *after =
        g_strdup(cursor_seek(listing->cursor, listing->offset - DOT_ENTRIES, &listing->skip));

    return ashlar_list(request->fs, &request->caller, request->ino, after, visit, listing);
}

static void on_readdirplus(fuse_req_t fuse, fuse_ino_t node, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    size_t room = MIN(size, MAX_REPLY_BYTES);
    g_autofree char *buffer = g_malloc(room);
    Listing listing = {
        .cursor = cursor_of(info), .offset = (uint64_t)offset, .buffer = buffer, .room = room};

    request_begin(&listing.request, fuse, node);
    int result = offset < DOT_ENTRIES ? add_dots(&listing) : 0;
    if (result == 0 && listing.offset >= DOT_ENTRIES) {
        result = add_names(&listing);
    }
    /* A directory that another mount has removed is empty, as a local one would be. */
    if (result < 0 && result != -ESTALE) {
        reply_status(&listing.request, result);
        return;
    }
    fuse_reply_buf(request_end(&listing.request), buffer, listing.used);
}

static void on_fsyncdir(fuse_req_t fuse, fuse_ino_t node, int data_only G_GNUC_UNUSED,
                        struct fuse_file_info *info G_GNUC_UNUSED)
{
    Request request;

    request_begin(&request, fuse, node);
    reply_status(&request, ashlar_sync_dir(request.fs, &request.caller, request.ino));
}

void listing_add_operations(struct fuse_lowlevel_ops *table)
{
    table->opendir = on_opendir;
    table->readdirplus = on_readdirplus;
    table->fsyncdir = on_fsyncdir;
    table->releasedir = on_releasedir;
}
