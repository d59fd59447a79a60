/* GETFILESTATUS, LISTSTATUS and LISTSTATUS_BATCH. A listing is made a page at a time, so a folder
 * of any size takes the same memory. */
#include "gateway/accounts.h"
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/reply.h"

#define PAGE_ENTRIES 1000
#define MS_PER_SECOND 1000
#define NS_PER_MS 1000000

typedef struct {
    Request *request;
    AshlarAttr subject;
    char after[ASHLAR_NAME_MAX + 1];
    uint64_t total; /* Entries written so far. */
    GString *page;
    unsigned room;
    bool more;
} Listing;

static json_int_t to_ms(struct timespec time)
{
    const time_t most = INT64_MAX / MS_PER_SECOND - 1;

    return CLAMP(time.tv_sec, -most, most) * MS_PER_SECOND + time.tv_nsec / NS_PER_MS;
}

static void add_name(const Request *request, json_t *status, const char *name)
{
    /* Hadoop takes what precedes a colon for a URL's scheme, and fails the whole listing. */
    bool disguise = strchr(name, ':') != NULL && request_is_from_hadoop(request);
    g_autofree char *suffix = g_strconcat(disguise ? "./" : "", name, NULL);

    json_object_set_new(status, "pathSuffix", reply_text(suffix));
    if (!g_utf8_validate(name, -1, NULL)) {
        g_autofree char *exact = g_base64_encode((const guchar *)name, strlen(name));
        json_object_set_new(status, "pathSuffixBase64", json_string(exact));
    }
}

static json_t *describe(Request *request, const char *name, const AshlarAttr *attr)
{
    const struct stat *stat = &attr->stat;
    bool is_file = !S_ISDIR(stat->st_mode);
    json_t *status = json_pack(
        "{sI sI sI so sI sI so so si si ss}", "accessTime", to_ms(stat->st_atim), "blockSize",
        (json_int_t)(is_file ? ashlar_block_size(request->fs) : 0), "fileId",
        (json_int_t)stat->st_ino, "group",
        reply_text(accounts_name(request, ACCOUNT_GROUP, stat->st_gid)), "length",
        (json_int_t)(is_file ? stat->st_size : 0), "modificationTime", to_ms(stat->st_mtim),
        "owner", reply_text(accounts_name(request, ACCOUNT_USER, stat->st_uid)), "permission",
        json_sprintf("%o", stat->st_mode & (ACCESSPERMS | S_ISVTX)), "replication",
        is_file ? (int)attr->replication : 0, "storagePolicy", 0, "type",
        is_file ? "FILE" : "DIRECTORY");

    add_name(request, status, name);
    return status;
}

int listing_status(Request *request)
{
    AshlarAttr attr;

    return paths_find(request, request->target.path, &attr)
               ?: reply_json(request,
                             json_pack("{so}", "FileStatus", describe(request, "", &attr)));
}

/* Leaves out a link that leads nowhere for this caller. */
static int follow(const Listing *listing, const char *name, AshlarAttr *attr)
{
    Request *request = listing->request;

    int result = ashlar_resolve(request->fs, &request->caller, listing->subject.stat.st_ino, name,
                                true, attr);
    return result == -ENOTDIR || result == -ELOOP || result == -EACCES || result == -ESTALE ||
                   result == -ENAMETOOLONG
               ? -ENOENT
               : result;
}

typedef struct {
    Listing *listing;
    int result;
} Visit;

static bool add_entry(void *data, const char *name, const AshlarAttr *found)
{
    Visit *visit = data;
    Listing *listing = visit->listing;
    AshlarAttr attr = *found;

    int result = S_ISLNK(attr.stat.st_mode) ? follow(listing, name, &attr) : 0;
    if (result < 0) {
        visit->result = result == -ENOENT ? 0 : result;
        return visit->result == 0;
    }
    if (listing->room == 0) {
        listing->more = true;
        return false;
    }
    listing->room--;
    g_strlcpy(listing->after, name, sizeof listing->after);
    g_string_append(listing->page, listing->total++ > 0 ? "," : "");
    reply_append_json(listing->page, describe(listing->request, name, &attr));
    return true;
}

/* Appends the next page of a FileStatuses object. Returns whether more follow, or -errno. */
static int write_page(Request *request, GString *page)
{
    Listing *listing = request->state;
    g_autofree char *after = g_strdup(listing->after);
    Visit visit = {listing, 0};

    if (listing->total == 0) {
        g_string_append(page, "{\"FileStatuses\":{\"FileStatus\":[");
    }
    listing->page = page;
    listing->room = PAGE_ENTRIES;
    listing->more = false;
    if (!S_ISDIR(listing->subject.stat.st_mode)) {
        add_entry(&visit, "", &listing->subject);
        return 0;
    }
    int result = ashlar_list(request->fs, &request->caller, listing->subject.stat.st_ino, after,
                             add_entry, &visit);
    return result ?: visit.result ?: listing->more;
}

static int begin(Request *request, const char *after)
{
    Listing *listing = request_new_state(request, sizeof *listing, NULL);

    listing->request = request;
    g_strlcpy(listing->after, after, sizeof listing->after);
    return paths_find(request, request->target.path, &listing->subject);
}

static int write_whole(Request *request, GString *piece)
{
    int more = write_page(request, piece);

    if (more == 0) {
        g_string_append(piece, "]}}");
    }
    return more;
}

int listing_whole(Request *request)
{
    return begin(request, "") ?: reply_in_pieces(request, write_whole);
}

static int write_batch(Request *request, GString *piece)
{
    g_string_append(piece, "{\"DirectoryListing\":{\"partialListing\":");
    int more = write_page(request, piece);

    g_string_append_printf(piece, "]}},\"remainingEntries\":%d}}", more);
    return MIN(more, 0);
}

int listing_batch(Request *request)
{
    const char *after = request_text(request, "startafter") ?: "";

    /* Hadoop sends back the last pathSuffix, as add_name() disguised it. */
    return begin(request, g_str_has_prefix(after, "./") ? after + 2 : after)
               ?: reply_in_pieces(request, write_batch);
}
