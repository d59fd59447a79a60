#include "client/lookup.h"

#include "client/wire.h"

#define PAGE_ENTRIES 1024
/* As many as the kernel takes at a time, so that few are gathered for nothing. */
#define VISIT_ENTRIES 32

/* A program that keeps asking for single names in one directory (make, git status, cp into it) is
 * served better by a listing, which also answers for the names that do not exist. */
#define MISSES_PER_PAGE 4
#define MOST_NAMES_UNASKED 16384

typedef struct {
    Ashlar *fs;
    uint64_t dir;
    char after[ASHLAR_NAME_MAX + 1];
} PageRequest;

typedef struct {
    char name[ASHLAR_NAME_MAX + 1];
    AshlarAttr attr;
} Listed;

static void on_page(void *data, int status, const Ash__Reply *reply)
{
    g_autofree PageRequest *page = data;

    if (status == 0) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->fs->lock);
        cache_begin_page(page->fs->cache, page->dir, page->after, reply, clock_now_ms());
        client_apply(page->fs, reply);
    }
}

static int fetch_page(Op *op, const Inode *dir, const char *after, Call **call)
{
    Ash__List list = ASH__LIST__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    PageRequest *page = g_new(PageRequest, 1);

    page->fs = op->fs;
    page->dir = dir->ino;
    g_strlcpy(page->after, after, sizeof page->after);
    list.dir = dir->ino;
    list.after = wire_name(page->after);
    list.limit = PAGE_ENTRIES;
    request.body_case = ASH__REQUEST__BODY_LIST;
    request.list = &list;
    return op_ask(op, ASH__OP__OP_LIST, &request, on_page, page, call);
}

/* ---- One name */

int lookup_directory(Op *op, uint64_t ino, const char *name, Inode **dir)
{
    int result = op_inode(op, ino, dir);

    if (result < 0) {
        return result;
    }
    if (!S_ISDIR((*dir)->meta.mode)) {
        return -ENOTDIR;
    }
    if (strlen(name) > ASHLAR_NAME_MAX) {
        return -ENAMETOOLONG;
    }
    if (name[0] == '\0' || strchr(name, '/') != NULL || g_str_equal(name, ".") ||
        g_str_equal(name, "..")) {
        return -EINVAL;
    }
    return op_access(op, *dir, X_OK);
}

static bool find_cached(Op *op, Inode *dir, const char *name, Inode **child)
{
    Cache *cache = op->fs->cache;
    uint64_t ino = 0;

    *child = NULL;
    if (!directory_find(cache_names(cache, dir), name, &ino)) {
        return false;
    }
    if (ino == 0) {
        cache_vouch_names(cache, dir, clock_now_ms());
        return true;
    }
    const Inode *inode = cache_peek(cache, ino);
    if (inode == NULL || !cache_is_fresh(cache, inode)) {
        return false;
    }
    *child = op_pin(op, ino);
    return true;
}

/* Where to list from in place of this lookup, or NULL. */
static const char *page_worth_fetching(Op *op, Inode *dir)
{
    const Directory *names = cache_names(op->fs->cache, dir);

    if (++dir->misses % MISSES_PER_PAGE != 0 || directory_count(names) >= MOST_NAMES_UNASKED ||
        op_access(op, dir, R_OK) < 0) {
        return NULL;
    }
    return directory_known_up_to(names);
}

int lookup_child(Op *op, Inode *dir, const char *name, Inode **child)
{
    if (find_cached(op, dir, name, child)) {
        return 0;
    }
    const char *after = page_worth_fetching(op, dir);
    if (after != NULL) {
        int result = fetch_page(op, dir, after, NULL);
        if (result < 0 || find_cached(op, dir, name, child)) {
            return result;
        }
    }

    Ash__Lookup lookup = ASH__LOOKUP__INIT;
    Ash__Request request = ASH__REQUEST__INIT;
    g_autoptr(Call) call = NULL;
    lookup.dir = dir->ino;
    lookup.name = wire_name(name);
    request.body_case = ASH__REQUEST__BODY_LOOKUP;
    request.lookup = &lookup;
    int result = op_ask(op, ASH__OP__OP_LOOKUP, &request, NULL, NULL, &call);
    if (result < 0 || find_cached(op, dir, name, child)) {
        return result;
    }

    const Ash__Reply *reply = call_reply(call);
    if (reply->n_names != 1) {
        return -EIO;
    }
    if (reply->names[0]->ino == 0) {
        return 0;
    }
    *child = op_pin(op, reply->names[0]->ino);
    return (*child)->meta.mode != 0 ? 0 : op_refresh(op, *child);
}

int ashlar_lookup(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino, const char *name,
                  AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *dir = NULL;
    Inode *child = NULL;

    int result = lookup_directory(&op, dir_ino, name, &dir) ?: lookup_child(&op, dir, name, &child);
    if (result < 0 || child == NULL) {
        return result ?: -ENOENT;
    }
    op_describe_entry(&op, dir, name, child, attr);
    return 0;
}

/* ---- Listings */

static void add_listed(Op *op, Inode *dir, const char *name, const Inode *inode, GArray *listed)
{
    g_array_set_size(listed, listed->len + 1);
    Listed *entry = &g_array_index(listed, Listed, listed->len - 1);

    g_strlcpy(entry->name, name, sizeof entry->name);
    op_describe_entry(op, dir, entry->name, inode, &entry->attr);
}

/* Returns whether it reached the end. */
static bool gather_cached(Op *op, Inode *dir, const char *after, GArray *listed)
{
    Cache *cache = op->fs->cache;
    const Directory *names = cache_names(cache, dir);

    while (listed->len < VISIT_ENTRIES) {
        uint64_t ino = 0;
        enum directory_step step = directory_next(names, after, &after, &ino);
        if (step != DIRECTORY_ENTRY) {
            return step == DIRECTORY_END;
        }
        const Inode *inode = cache_peek(cache, ino);
        if (inode == NULL || !cache_is_fresh(cache, inode)) {
            break;
        }
        add_listed(op, dir, after, inode, listed);
    }
    return false;
}

/* For a page that could not be cached, or that has been recalled already. */
static void gather_reply(Op *op, Inode *dir, const Ash__Reply *reply, GArray *listed)
{
    for (size_t i = 0; i < MIN(reply->n_names, reply->n_attrs); i++) {
        char name[ASHLAR_NAME_MAX + 1];
        Inode *inode = cache_pin(op->fs->cache, reply->attrs[i]->ino);

        if (inode->meta.mode == 0) {
            meta_from_wire(&inode->meta, reply->attrs[i]);
        }
        add_listed(op, dir, cache_name_text(reply->names[i]->name, name), inode, listed);
        cache_unpin(op->fs->cache, inode);
    }
}

static int gather(Ashlar *fs, const AshlarCaller *caller, uint64_t dir_ino, const char *after,
                  GArray *listed, bool *end)
{
    g_auto(Op) op = op_begin(fs, caller);
    g_autoptr(Call) call = NULL;
    Inode *dir = NULL;

    int result = op_inode(&op, dir_ino, &dir);
    result = result ?: S_ISDIR(dir->meta.mode) ? op_access(&op, dir, R_OK) : -ENOTDIR;
    if (result < 0) {
        return result;
    }
    *end = gather_cached(&op, dir, after, listed);
    if (*end || listed->len > 0) {
        return 0;
    }

    /* With nothing local left, the NameNode's page is the whole truth. */
    result = op_settle(&op, dir) ?: fetch_page(&op, dir, after, &call);
    if (result < 0) {
        return result;
    }
    *end = gather_cached(&op, dir, after, listed);
    if (!*end && listed->len == 0) {
        gather_reply(&op, dir, call_reply(call), listed);
        *end = call_reply(call)->end || listed->len == 0;
    }
    return 0;
}

int ashlar_list(Ashlar *fs, const AshlarCaller *caller, uint64_t dir, const char *after,
                AshlarEntryFunc visit, void *data)
{
    g_autoptr(GArray) listed = g_array_sized_new(false, false, sizeof(Listed), VISIT_ENTRIES);
    char position[ASHLAR_NAME_MAX + 1];

    if (g_strlcpy(position, after, sizeof position) >= sizeof position) {
        return -ENAMETOOLONG;
    }
    for (bool end = false; !end; g_array_set_size(listed, 0)) {
        int result = gather(fs, caller, dir, position, listed, &end);
        if (result < 0) {
            return result;
        }
        uint64_t gathered_ms = clock_now_ms();
        for (unsigned i = 0; i < listed->len; i++) {
            Listed *entry = &g_array_index(listed, Listed, i);

            entry->attr.valid_ms -= MIN(entry->attr.valid_ms, clock_now_ms() - gathered_ms);
            if (!visit(data, entry->name, &entry->attr)) {
                return 0;
            }
            g_strlcpy(position, entry->name, sizeof position);
        }
    }
    return 0;
}
