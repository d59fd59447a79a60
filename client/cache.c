#include "client/cache.h"

#include "client/io/reader.h"

/* Measured costs with the allocator's overhead, for the memory bound. */
#define INODE_BYTES (sizeof(Inode) + 64)
#define EXTENT_BYTES 160
#define XATTRS_BYTES 4096
#define MAX_EXTENTS 32768

/* A watch makes other clients wait for this one, so an idle one goes as soon as it has done that.
 * Otherwise it costs only the NameNode's memory. */
#define WATCH_IDLE_MS (10 * 60 * 1000)
#define MANY_WATCHES 32768
#define MAX_RELEASED 16384

/* The names of a directory being created here, which the watch that comes with it will adopt. */
#define SERIAL_NEWBORN UINT64_MAX

typedef struct {
    uint64_t ino;
    uint64_t serial; /* 0 while it is being released. */
    uint64_t used_ms;
    bool recalled;
} Watch;

struct Cache {
    GHashTable *inodes;
    GHashTable *watches;
    GQueue idle;
    size_t weight;
    uint64_t last_serial;
    uint64_t connection;
};

static const RangeObjects sources = {(void *(*)(void *))source_ref, (void (*)(void *))source_unref};

static void inode_free(void *data)
{
    Inode *inode = data;

    meta_clear(&inode->meta);
    rangemap_clear(&inode->extents);
    g_clear_pointer(&inode->xattrs, g_hash_table_unref);
    g_clear_pointer(&inode->lock_owners, g_array_unref);
    g_clear_pointer(&inode->names, directory_free);
    g_free(inode->lane);
    g_free(inode);
}

Cache *cache_new(void)
{
    Cache *cache = g_new0(Cache, 1);

    cache->inodes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, inode_free);
    cache->watches = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return cache;
}

void cache_free(Cache *cache)
{
    g_hash_table_unref(cache->inodes);
    g_hash_table_unref(cache->watches);
    g_free(cache);
}

Inode *cache_peek(Cache *cache, uint64_t ino)
{
    return g_hash_table_lookup(cache->inodes, &ino);
}

Inode *cache_pin(Cache *cache, uint64_t ino)
{
    Inode *inode = cache_peek(cache, ino);

    if (inode == NULL) {
        inode = g_new0(Inode, 1);
        inode->ino = ino;
        inode->changed = true;
        inode->extents.objects = &sources;
        inode->idle_link.data = inode;
        inode->held_link.data = inode;
        g_hash_table_insert(cache->inodes, &inode->ino, inode);
    } else if (inode->pins == 0) {
        g_queue_unlink(&cache->idle, &inode->idle_link);
    }
    inode->pins++;
    return inode;
}

static size_t weigh(const Inode *inode)
{
    const Meta *meta = &inode->meta;
    size_t bytes = INODE_BYTES + EXTENT_BYTES * rangemap_count(&inode->extents);
    GBytes *const extras[] = {meta->target, meta->acl, meta->default_acl};

    for (size_t i = 0; i < G_N_ELEMENTS(extras); i++) {
        bytes += extras[i] != NULL ? g_bytes_get_size(extras[i]) : 0;
    }
    bytes += inode->xattrs != NULL ? XATTRS_BYTES : 0;
    return bytes + (inode->names != NULL ? directory_memory_bytes(inode->names) : 0);
}

void cache_unpin(Cache *cache, Inode *inode)
{
    g_assert(inode->pins > 0);
    cache->weight -= inode->weight;
    inode->weight = weigh(inode);
    cache->weight += inode->weight;
    if (--inode->pins == 0) {
        g_queue_push_tail_link(&cache->idle, &inode->idle_link);
    }
    while (cache->weight > CACHE_MAX_BYTES && cache->idle.length > 1) {
        Inode *oldest = g_queue_pop_head_link(&cache->idle)->data;

        cache->weight -= oldest->weight;
        g_hash_table_remove(cache->inodes, &oldest->ino);
    }
}

/* ---- Watches */

static Watch *find_watch(Cache *cache, uint64_t ino)
{
    Watch *watch = g_hash_table_lookup(cache->watches, &ino);

    return watch != NULL && watch->serial != 0 ? watch : NULL;
}

/* Returns the serial number of a watch that a reply has granted, or 0. */
static uint64_t grant_watch(Cache *cache, uint64_t ino, uint64_t now_ms)
{
    Watch *watch = g_hash_table_lookup(cache->watches, &ino);

    if (watch == NULL) {
        watch = g_new(Watch, 1);
        *watch = (Watch){.ino = ino, .serial = ++cache->last_serial, .used_ms = now_ms};
        g_hash_table_insert(cache->watches, &watch->ino, watch);
    }
    return watch->serial;
}

static Watch *find_cover(Cache *cache, const Inode *inode)
{
    Watch *watch = find_watch(cache, inode->cover);

    return watch != NULL && watch->serial == inode->cover_serial ? watch : NULL;
}

static bool use_watch(Watch *watch, uint64_t now_ms)
{
    if (watch != NULL) {
        watch->used_ms = now_ms;
        watch->recalled = false;
    }
    return watch != NULL;
}

/* Whether this client has changed the attributes in ways that the NameNode has not yet seen. */
static bool is_ahead(const Inode *inode)
{
    return inode->batches.length > 0 || (inode->names != NULL && directory_has_local(inode->names));
}

bool cache_is_fresh(Cache *cache, const Inode *inode)
{
    return inode->batches.length > 0 || find_cover(cache, inode) != NULL;
}

bool cache_vouch(Cache *cache, const Inode *inode, uint64_t now_ms)
{
    return inode->unborn || use_watch(find_cover(cache, inode), now_ms);
}

bool cache_vouch_names(Cache *cache, const Inode *dir, uint64_t now_ms)
{
    return dir->unborn || use_watch(find_watch(cache, dir->ino), now_ms);
}

uint64_t cache_connection(const Cache *cache)
{
    return cache->connection;
}

void cache_reconnect(Cache *cache, uint64_t used_ms, Arena *arena, Ash__Hello *hello)
{
    GHashTableIter iter;
    Watch *watch = NULL;

    cache->connection++;
    g_hash_table_iter_init(&iter, cache->watches);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&watch)) {
        if (watch->serial == 0) {
            continue; /* Its RELEASE will be sent again. */
        }
        if (watch->used_ms >= used_ms) {
            watch->serial = ++cache->last_serial;
            arena_append(arena, hello, watches, watch->ino);
        } else {
            g_hash_table_iter_remove(&iter);
        }
    }
}

void cache_release_idle(Cache *cache, uint64_t now_ms, uint64_t lease_term_ms, Arena *arena,
                        Ash__Release *release)
{
    size_t count = g_hash_table_size(cache->watches);
    GHashTableIter iter;
    Watch *watch = NULL;

    g_hash_table_iter_init(&iter, cache->watches);
    while (release->n_watches < MAX_RELEASED &&
           g_hash_table_iter_next(&iter, NULL, (void **)&watch)) {
        uint64_t idle_ms = now_ms - watch->used_ms;
        bool unwanted =
            watch->recalled || idle_ms > WATCH_IDLE_MS || count - release->n_watches > MANY_WATCHES;

        if (watch->serial != 0 && idle_ms > lease_term_ms && unwanted) {
            const Inode *inode = cache_peek(cache, watch->ino);
            if (inode == NULL || inode->pins == 0) {
                watch->serial = 0;
                arena_append(arena, release, watches, watch->ino);
            }
        }
    }
}

void cache_released(Cache *cache, const uint64_t *watches, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_hash_table_remove(cache->watches, &watches[i]);
    }
}

/* ---- Names */

const char *cache_name_text(ProtobufCBinaryData name, char text[ASHLAR_NAME_MAX + 1])
{
    size_t length = MIN(name.len, ASHLAR_NAME_MAX);

    if (length > 0) {
        memcpy(text, name.data, length);
    }
    text[length] = '\0';
    return text;
}

void cache_begin_new(Inode *inode)
{
    if (S_ISDIR(inode->meta.mode)) {
        inode->names = directory_new();
        inode->names_serial = SERIAL_NEWBORN;
        directory_begin_page(inode->names, "", NULL);
    } else if (S_ISREG(inode->meta.mode)) {
        rangemap_set(&inode->extents, (Range){.end = RANGE_END});
    }
}

Directory *cache_names(Cache *cache, Inode *dir)
{
    if (dir->names == NULL) {
        dir->names = directory_new();
    }
    if (!dir->unborn) {
        const Watch *watch = find_watch(cache, dir->ino);
        uint64_t serial = watch != NULL ? watch->serial : 0;

        if (dir->names_serial != serial) {
            directory_forget_all(dir->names);
            dir->names_serial = serial;
        }
    }
    return dir->names;
}

void cache_begin_page(Cache *cache, uint64_t dir, const char *after, const Ash__Reply *reply,
                      uint64_t now_ms)
{
    if (!reply->leased || grant_watch(cache, dir, now_ms) == 0 ||
        (reply->n_names == 0 && !reply->end)) {
        return;
    }
    char last[ASHLAR_NAME_MAX + 1];
    Inode *inode = cache_pin(cache, dir);

    directory_begin_page(
        cache_names(cache, inode), after,
        reply->end ? NULL : cache_name_text(reply->names[reply->n_names - 1]->name, last));
    cache_unpin(cache, inode);
}

static void apply_name(Cache *cache, const Ash__Name *name, uint64_t now_ms)
{
    char text[ASHLAR_NAME_MAX + 1];
    bool leased = name->leased && grant_watch(cache, name->dir, now_ms) != 0;
    Inode *dir = cache_pin(cache, name->dir);

    cache_name_text(name->name, text);
    if (leased) {
        directory_learn(cache_names(cache, dir), text, name->ino);
    } else {
        directory_forget(cache_names(cache, dir), text);
    }
    cache_unpin(cache, dir);
}

/* ---- Inodes */

void cache_forget(Inode *inode)
{
    inode->cover_serial = 0;
    g_clear_pointer(&inode->xattrs, g_hash_table_unref);
}

static void take_meta(Inode *inode, const Ash__Attr *attr)
{
    Meta *meta = &inode->meta;

    if (inode->batches.length > 0) {
        /* Only these can change while this client is the writer. */
        meta->nlink = S_ISDIR(meta->mode) ? meta->nlink : attr->nlink;
        meta->parent = attr->parent;
        meta->has_xattrs = attr->has_xattrs;
        return;
    }
    Meta before = *meta;
    meta_from_wire(meta, attr);
    inode->guessed = false;
    if (is_ahead(inode)) {
        meta->nlink = before.nlink;
        meta->mtime = before.mtime;
        meta->ctime = before.ctime;
    }
    if (inode->version != attr->version) {
        inode->version = attr->version;
        inode->changed = true;
        rangemap_clear(&inode->extents);
    }
}

static void apply_attr(Cache *cache, const Ash__Attr *attr, uint64_t index, uint64_t now_ms)
{
    Inode *inode = cache_pin(cache, attr->ino);
    uint64_t serial = attr->lease != 0 ? grant_watch(cache, attr->lease, now_ms) : 0;
    /* Only a reply that was held can be older than what is here. */
    bool overtaken = attr->lease == 0 && inode->read_connection == cache->connection &&
                     (index < inode->read_index || attr->version < inode->version);

    if (!overtaken) {
        if (find_cover(cache, inode) == NULL) {
            cache_forget(inode);
        }
        take_meta(inode, attr);
        inode->cover = attr->lease;
        inode->cover_serial = serial;
        inode->read_index = index;
        inode->read_connection = cache->connection;
    }
    cache_unpin(cache, inode);
}

/* The exclusive lease on a directory brings a watch, and shows that nobody else has been in it. */
static void apply_exclusive(Cache *cache, uint64_t ino, uint64_t now_ms)
{
    Inode *inode = cache_peek(cache, ino);

    if (inode != NULL && S_ISDIR(inode->meta.mode) && !inode->unborn) {
        uint64_t serial = grant_watch(cache, ino, now_ms);
        if (serial != 0 && inode->names_serial == SERIAL_NEWBORN) {
            inode->names_serial = serial;
        }
    }
}

static void apply_map(Inode *inode, const Ash__Map *map, const Ash__Reply *reply, Source **made)
{
    if (rangemap_count(&inode->extents) > MAX_EXTENTS) {
        rangemap_clear(&inode->extents);
    }
    uint64_t end = map->offset + map->length;
    if (end >= inode->meta.size && inode->batches.length == 0) {
        end = RANGE_END;
    }
    rangemap_set(&inode->extents, (Range){.start = map->offset, .end = end});

    for (size_t i = 0; i < map->n_extents; i++) {
        const Ash__Extent *extent = map->extents[i];
        Range range = {extent->offset, extent->offset + extent->length, NULL, extent->block_offset};

        if (extent->location >= reply->n_locations) {
            rangemap_remove(&inode->extents, range.start, range.end);
            continue;
        }
        if (made[extent->location] == NULL) {
            made[extent->location] = source_new(reply->locations[extent->location]);
        }
        range.object = made[extent->location];
        rangemap_set(&inode->extents, range);
    }
}

static void apply_maps(Cache *cache, const Ash__Reply *reply)
{
    g_autofree Source **made = g_new0(Source *, reply->n_locations);

    for (size_t i = 0; i < reply->n_maps; i++) {
        Inode *inode = cache_pin(cache, reply->maps[i]->ino);

        if (inode->meta.mode != 0) {
            apply_map(inode, reply->maps[i], reply, made);
        }
        cache_unpin(cache, inode);
    }
    for (size_t i = 0; i < reply->n_locations; i++) {
        g_clear_pointer(&made[i], source_unref);
    }
}

static void forget_everything(Cache *cache)
{
    GHashTableIter iter;
    Watch *watch = NULL;

    g_hash_table_iter_init(&iter, cache->watches);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&watch)) {
        watch->serial = watch->serial != 0 ? ++cache->last_serial : 0;
    }
}

void cache_apply(Cache *cache, const Ash__Reply *reply, uint64_t now_ms)
{
    /* A replay does not say what changed, and the change may have been applied only after this
     * connection's first reads. No recall comes for a client's own change. */
    if (reply->replayed) {
        forget_everything(cache);
    }
    for (size_t i = 0; i < reply->n_attrs; i++) {
        apply_attr(cache, reply->attrs[i], reply->index, now_ms);
    }
    for (size_t i = 0; i < reply->n_exclusive; i++) {
        apply_exclusive(cache, reply->exclusive[i], now_ms);
    }
    for (size_t i = 0; i < reply->n_names; i++) {
        apply_name(cache, reply->names[i], now_ms);
    }
    apply_maps(cache, reply);
}

static void note_recall(Watch *watch)
{
    if (watch != NULL) {
        watch->recalled = true;
    }
}

void cache_recall(Cache *cache, const Ash__Recall *recall)
{
    for (size_t i = 0; i < recall->n_inodes; i++) {
        Inode *inode = cache_peek(cache, recall->inodes[i]);

        note_recall(find_watch(cache, recall->inodes[i]));
        if (inode != NULL) {
            note_recall(find_cover(cache, inode));
            cache_forget(inode);
        }
    }
    for (size_t i = 0; i < recall->n_names; i++) {
        char text[ASHLAR_NAME_MAX + 1];
        Inode *dir = cache_peek(cache, recall->names[i]->dir);

        note_recall(find_watch(cache, recall->names[i]->dir));
        if (dir == NULL) {
            continue;
        }
        if (recall->names[i]->name.len == 0) {
            directory_forget_all(cache_names(cache, dir));
        } else {
            directory_forget(cache_names(cache, dir),
                             cache_name_text(recall->names[i]->name, text));
        }
    }
}
