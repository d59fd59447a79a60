/* CREATE, APPEND and CONCAT.
 *
 * The bytes go to a draft, a file with no name. Only when all have arrived and are durable does one
 * change give the draft its name, or share its extents with the end of the file. So an upload that
 * is cut short changes nothing, and leaves nothing behind even if the gateway is killed. */
#include "gateway/checksum.h"
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/redirect.h"
#include "gateway/reply.h"

#include <fcntl.h>
#include <unistd.h>

#define PARENT_MODE 0755
#define LEAST_BLOCK_BYTES (1 << 20)

typedef struct {
    const AshlarCaller *caller;
    AshlarFile *draft;
    uint64_t draft_ino;
    uint64_t size;
    AshlarFile *target; /* For an append. */

    /* For a CREATE. */
    Place place;
    mode_t mode;
    bool overwrite;
    bool make_parents;
    int64_t block_bytes;
} Upload;

static void upload_clear(void *data)
{
    Upload *upload = data;

    if (upload->draft != NULL) {
        ashlar_close(upload->draft, upload->caller);
    }
    if (upload->target != NULL) {
        ashlar_close(upload->target, upload->caller);
    }
}

static Upload *upload_new(Request *request)
{
    Upload *upload = request_new_state(request, sizeof *upload, upload_clear);

    upload->caller = &request->caller;
    return upload;
}

static int receive(Request *request, const char *bytes, size_t size)
{
    Upload *upload = request->state;
    ssize_t written = ashlar_write(upload->draft, upload->caller, bytes, size, upload->size);

    upload->size += size;
    return written < 0 ? (int)written : 0;
}

static int await_body(Request *request, Handler finish)
{
    request->receive = receive;
    request->finish = finish;
    request_be_patient(request, true);
    return 0;
}

/* The replication parameter is not read: Hadoop sends its own default with every file, which would
 * override the folder's. */
static int parse_create(Request *request, Upload *upload)
{
    upload->mode = 0644;
    upload->make_parents = true;
    upload->block_bytes = (int64_t)ashlar_block_size(request->fs);

    int result = request_flag(request, "overwrite", &upload->overwrite);
    upload->overwrite |= request_lists(request, "createflag", "overwrite");
    result = result ?: request_flag(request, "createparent", &upload->make_parents);
    result = result ?: request_permission(request, &upload->mode);
    return result
               ?: request_number(request, "blocksize", LEAST_BLOCK_BYTES, INT64_MAX,
                                 &upload->block_bytes);
}

/* Both requests check, since a client that has been redirected takes the file as its own. */
static int check_create(Request *request, Upload *upload)
{
    const char *path = request->target.path;
    AshlarAttr old;

    int result = paths_find_place(request, path, &upload->place);
    if (result == -ENOENT && !upload->make_parents) {
        return request_fail(request, ENOENT, "The parent of %s does not exist", path);
    }
    result = result ?: paths_look(request, &upload->place, &old);
    if (result != 0) {
        return result == -ENOENT ? paths_check_making(request, path) : result;
    }
    if (S_ISDIR(old.stat.st_mode) || !upload->overwrite) {
        return S_ISDIR(old.stat.st_mode) ? -EISDIR : -EEXIST;
    }
    return paths_check_removal(request, &upload->place.dir, &old)
               ?: ashlar_access(request->fs, upload->caller, old.stat.st_ino, W_OK);
}

static int finish_create(Request *request)
{
    const Upload *upload = request->state;

    int result =
        checksum_keep_block_size(request, upload->draft_ino, upload->size, upload->block_bytes);
    result = result
                 ?: ashlar_publish(upload->draft, upload->caller, upload->place.dir.stat.st_ino,
                                   upload->place.name, upload->overwrite);
    return result ?: reply_empty(request, MHD_HTTP_CREATED);
}

int upload_create(Request *request)
{
    Upload *upload = upload_new(request);
    AshlarAttr draft;

    int result = parse_create(request, upload) ?: check_create(request, upload);
    if (result != 0 || !redirect_was_followed(request)) {
        return result ?: redirect_reply(request);
    }
    result = paths_make_place(request, request->target.path, PARENT_MODE, &upload->place);
    result =
        result
            ?: ashlar_create_unnamed(request->fs, upload->caller, upload->place.dir.stat.st_ino,
                                     upload->mode, &upload->draft, &draft);
    if (result != 0) {
        return result;
    }
    upload->draft_ino = draft.stat.st_ino;
    return await_body(request, finish_create);
}

/* Appending needs no right to the directory, so the gateway makes this draft on its own authority.
 */
static int begin_append(Request *request, Upload *upload)
{
    AshlarCaller gateway = request->caller;
    AshlarAttr target;
    AshlarAttr draft;

    gateway.checked = true;
    int result = paths_open(request, request->target.path, O_WRONLY, &upload->target, &target);
    result = result
                 ?: ashlar_create_unnamed(request->fs, &gateway, target.parent ?: ASHLAR_ROOT, 0600,
                                          &upload->draft, &draft);
    if (result == 0 && draft.replication != target.replication) {
        result =
            ashlar_set_replication(request->fs, &gateway, draft.stat.st_ino, target.replication);
    }
    return result;
}

static int append_whole(AshlarFile *from, AshlarFile *to, const AshlarCaller *caller)
{
    int64_t count;

    for (uint64_t done = 0;
         (count = ashlar_clone(from, done, to, ASHLAR_APPEND, ASHLAR_FILE_MAX, caller)) > 0;) {
        done += count;
    }
    return (int)count;
}

static int commit_append(const Upload *upload)
{
    return ashlar_sync(upload->draft, upload->caller)
               ?: append_whole(upload->draft, upload->target, upload->caller);
}

static int finish_append(Request *request)
{
    return commit_append(request->state) ?: reply_empty(request, MHD_HTTP_OK);
}

int upload_append(Request *request)
{
    AshlarAttr attr;

    if (!redirect_was_followed(request)) {
        return paths_find_file(request, request->target.path, W_OK, &attr)
                   ?: redirect_reply(request);
    }
    return begin_append(request, upload_new(request)) ?: await_body(request, finish_append);
}

/* `seen` holds the inodes of the target and of the sources so far. */
static int gather_source(Request *request, const char *path, GHashTable *seen)
{
    const Upload *upload = request->state;
    AshlarFile *source;
    AshlarAttr attr;
    Place place;

    int result = paths_open(request, path, O_RDONLY, &source, &attr);
    if (result < 0) {
        return result;
    }
    if (!g_hash_table_add(seen, g_memdup2(&attr.stat.st_ino, sizeof attr.stat.st_ino))) {
        result = request_fail(request, EINVAL, "%s is the target, or a source twice", path);
    }
    result = result ?: paths_find_place(request, path, &place);
    result = result ?: paths_check_removal(request, &place.dir, &attr);
    result = result ?: append_whole(source, upload->draft, upload->caller);
    ashlar_close(source, upload->caller);
    return result;
}

static int remove_source(Request *request, const char *path)
{
    Place place;

    return paths_find_place(request, path, &place)
               ?: ashlar_unlink(request->fs, &request->caller, place.dir.stat.st_ino, place.name);
}

static int clean_sources(Request *request, char **sources)
{
    for (char **source = sources; *source != NULL; source++) {
        char *clean = target_clean_path(*source, &request->error);

        if (clean == NULL) {
            return -EINVAL;
        }
        g_free(*source);
        *source = clean;
    }
    return 0;
}

/* The sources go last, so a failure half way loses nothing. */
int upload_concat(Request *request)
{
    g_auto(GStrv) sources = g_strsplit(request_text(request, "sources") ?: "", ",", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    Upload *upload = upload_new(request);
    AshlarAttr target;

    int result = request_require(request, "sources") ?: clean_sources(request, sources);
    result = result ?: paths_find_file(request, request->target.path, W_OK, &target);
    if (result < 0) {
        return result;
    }
    g_hash_table_add(seen, g_memdup2(&target.stat.st_ino, sizeof target.stat.st_ino));
    result = begin_append(request, upload);
    for (char **source = sources; result == 0 && *source != NULL; source++) {
        result = gather_source(request, *source, seen);
    }
    result = result ?: commit_append(upload);
    for (char **source = sources; result == 0 && *source != NULL; source++) {
        result = remove_source(request, *source);
    }
    return result ?: reply_empty(request, MHD_HTTP_OK);
}
