#include "cli/copy/item.h"

#include "cli/place.h"
#include "cli/stop.h"
#include "common/error.h"

#include <fcntl.h>

typedef struct {
    OpenNode from;
    OpenNode to;
    const char *name; /* Of the finished copy. */
    bool replaces;    /* An old file, which may go only once this one is durable. */
    uint8_t *buffer;
    Tally *tally;
    uint64_t at;
    uint64_t written_end;
} Transfer;

static int failure(int result, const char *verb, const char *path, GError **error)
{
    return result < 0 ? error_set_errno(error, -result, "cannot %s %s", verb, path) : 0;
}

int item_set_attributes(const Node *to, const struct stat *from)
{
    const AshlarCaller *user = place_user();
    struct stat values = *from;
    bool owned = from->st_uid == user->uid && from->st_gid == user->gid;
    unsigned fields = ASHLAR_SET_ATIME | ASHLAR_SET_MTIME;

    fields |= S_ISLNK(from->st_mode) ? 0 : ASHLAR_SET_MODE;
    int result = user->uid == 0
                     ? to->side->set(to, fields | ASHLAR_SET_UID | ASHLAR_SET_GID, &values)
                     : -EPERM;
    if (result != -EPERM) {
        return result;
    }
    /* A program must not come to run as whoever copied it. */
    values.st_mode &= owned && user->uid != 0 ? ~(mode_t)0 : ~(mode_t)(S_ISUID | S_ISGID);
    return to->side->set(to, fields, &values);
}

static int resize(const Node *node, uint64_t size)
{
    return node->side->set(node, ASHLAR_SET_SIZE, &(struct stat){.st_size = (off_t)size});
}

static ssize_t read_next(const Transfer *transfer, const OpenNode *file, uint8_t *buffer)
{
    return file->node->side->read(file, buffer, ITEM_BUFFER_BYTES, transfer->at);
}

/* Comparing costs less than writing replicas, and needs no trust in what an earlier run left. */
static int keep_what_matches(Transfer *transfer)
{
    uint8_t *ours = transfer->buffer;
    uint8_t *theirs = ours + ITEM_BUFFER_BYTES;

    while (!stop_requested && read_next(transfer, &transfer->to, theirs) == ITEM_BUFFER_BYTES &&
           read_next(transfer, &transfer->from, ours) == ITEM_BUFFER_BYTES &&
           memcmp(ours, theirs, ITEM_BUFFER_BYTES) == 0) {
        transfer->at += ITEM_BUFFER_BYTES;
        transfer->tally->kept_bytes += ITEM_BUFFER_BYTES;
    }
    transfer->written_end = transfer->at;
    return stop_requested ? -ECANCELED : resize(transfer->to.node, transfer->at);
}

static bool is_hole(const struct stat *file, const uint8_t *bytes, size_t size)
{
    return file->st_blocks * S_BLKSIZE < file->st_size && bytes[0] == 0 &&
           memcmp(bytes, bytes + 1, size - 1) == 0;
}

static int copy_rest(Transfer *transfer, GError **error)
{
    const Node *from = transfer->from.node;
    const Node *to = transfer->to.node;
    ssize_t got = ITEM_BUFFER_BYTES;
    int result = 0;

    while (result == 0 && got == ITEM_BUFFER_BYTES) {
        got = read_next(transfer, &transfer->from, transfer->buffer);
        if (got < 0) {
            return failure((int)got, "read", from->path, error);
        }
        if (got > 0 && !is_hole(&from->stat, transfer->buffer, got)) {
            result = to->side->write(&transfer->to, transfer->buffer, got, transfer->at);
            transfer->written_end = transfer->at + got;
        }
        transfer->at += got;
        transfer->tally->copied_bytes += got;
        result = result ?: got == ITEM_BUFFER_BYTES ? stop_check(NULL) : 0;
    }
    if (result == 0 && transfer->written_end < transfer->at) {
        result = resize(to, transfer->at);
    }
    result = result ?: item_set_attributes(to, &from->stat);
    if (result == 0 && transfer->replaces) {
        result = to->side->sync_file(&transfer->to);
    }
    return failure(result, "write", transfer->name, error);
}

static int copy_file(Transfer *transfer, Node *from, Node *to, bool resumes, GError **error)
{
    int result =
        failure(from->side->open(from, O_RDONLY, &transfer->from), "read", from->path, error);
    if (result < 0) {
        return result;
    }
    result = to->side->open(to, resumes ? O_RDWR : O_WRONLY | O_CREAT, &transfer->to);
    if (failure(result, "create", transfer->name, error) == 0) {
        result = failure(resumes ? keep_what_matches(transfer) : 0, "write", transfer->name, error)
                     ?: copy_rest(transfer, error);
        int closed = to->side->close(&transfer->to);
        result = result ?: failure(closed, "write", transfer->name, error);
    }
    from->side->close(&transfer->from);
    return result;
}

static int copy_special(const Node *from, Node *to, const char *name, GError **error)
{
    const struct stat *status = &from->stat;
    g_autofree char *target = NULL;
    int result = S_ISLNK(status->st_mode) ? from->side->read_link(from, &target) : 0;

    return failure(result, "read", from->path, error)
               ?: failure(to->side->make(to, status->st_mode, status->st_rdev, target)
                              ?: item_set_attributes(to, status),
                          "create", name, error);
}

/* Finds the draft of a name. Unless it can be resumed, what an earlier run left there goes. */
static Node *find_draft(const Node *to, bool *resumes)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, to->name, -1);
    g_autofree char *name = g_strdup_printf(".ashlar-cp-%.32s", digest);
    Node *draft = node_sibling(to, name);
    bool exists = draft->side->find(draft) == 0;

    /* Only our own file will do, or whoever can write in the folder could get at the data. */
    *resumes = *resumes && exists && draft->stat.st_mode == (S_IFREG | 0600) &&
               draft->stat.st_nlink == 1 && draft->stat.st_uid == place_user()->uid;
    if (exists && !*resumes) {
        draft->side->unlink(draft);
    }
    return draft;
}

static bool is_in_place(const struct stat *from, const struct stat *to)
{
    return (from->st_mode & S_IFMT) == (to->st_mode & S_IFMT) && from->st_size == to->st_size &&
           from->st_mtim.tv_sec == to->st_mtim.tv_sec &&
           from->st_mtim.tv_nsec == to->st_mtim.tv_nsec;
}

int item_copy(Node *from, Node *to, uint8_t *buffer, Tally *tally, GError **error)
{
    int found = to->side->find(to);
    bool is_file = S_ISREG(from->stat.st_mode);

    if (found != -ENOENT && (found < 0 || S_ISDIR(to->stat.st_mode))) {
        return failure(found ?: -EISDIR, "create", to->path, error);
    }
    if (found == 0 && is_in_place(&from->stat, &to->stat)) {
        tally->kept_bytes += is_file ? from->stat.st_size : 0;
        return from->stat.st_mode == to->stat.st_mode
                   ? 0
                   : failure(item_set_attributes(to, &from->stat), "change", to->path, error);
    }
    bool resumes = is_file && (found == 0 || from->stat.st_size >= ITEM_LARGE_BYTES);
    g_autoptr(Node) draft = resumes || found == 0 ? find_draft(to, &resumes) : NULL;
    Transfer transfer = {
        .name = to->path, .replaces = found == 0, .buffer = buffer, .tally = tally};

    int result = is_file ? copy_file(&transfer, from, draft ?: to, resumes, error)
                         : copy_special(from, draft ?: to, to->path, error);
    if (result < 0 || draft == NULL) {
        return result;
    }
    return failure(to->side->rename(draft, to), "create", to->path, error);
}

int item_link(Node *existing, Node *to, GError **error)
{
    int result = existing->side->find(existing);
    bool resumes = false;

    if (result == 0 && to->side->find(to) < 0) {
        result = to->side->link(existing, to);
    } else if (result == 0 && !node_is_same(existing, to)) {
        g_autoptr(Node) draft = find_draft(to, &resumes);

        result = to->side->link(existing, draft) ?: to->side->rename(draft, to);
    }
    return failure(result, "link", to->path, error);
}
