#include "client/attr.h"

#include "client/commit.h"
#include "client/lease.h"
#include "client/wire.h"
#include "client/write.h"

int ashlar_stat(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode);
    if (result == 0) {
        op_describe(&op, inode, attr);
    }
    return result;
}

int ashlar_access(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, int mask)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = NULL;

    return op_inode(&op, ino, &inode) ?: op_access(&op, inode, mask);
}

int ashlar_read_link(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char **target)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode);
    if (result < 0 || inode->meta.target == NULL) {
        return result ?: -EINVAL;
    }
    *target =
        strndup(g_bytes_get_data(inode->meta.target, NULL), g_bytes_get_size(inode->meta.target));
    return *target != NULL ? 0 : -ENOMEM;
}

/* Without write_behind, only a file that is still to be closed: that commit is then waited for. */
static bool can_wait(Ashlar *fs, Inode *inode)
{
    bool commit_follows = inode->batches.length > 0 && inode->handles > 0;

    return (commit_follows || fs->options.write_behind) && lease_is_held(fs, inode);
}

int attr_store(Op *op, Inode *inode, const Meta *changed, uint32_t fields)
{
    Ashlar *fs = op->fs;

    if (!can_wait(fs, inode)) {
        g_autoptr(Arena) arena = arena_new();
        Remote remote = {.subjects = {inode},
                         .settle = {inode},
                         .change = wire_commit(arena, inode->ino, changed, fields)};
        return op_change(op, &remote) ?: op_refresh(op, inode);
    }
    /* A create that was committed later would undo a directory's new time. */
    commit_freeze_entries(fs, inode);
    batch_note_fields(commit_batch(fs, inode), fields);
    meta_copy(&inode->meta, changed);
    if (inode->handles == 0) {
        commit_freeze(fs, inode);
    }
    return 0;
}

static int set_size(Op *op, Inode *inode, AshlarFile *file, off_t size)
{
    if (size < 0 || (file != NULL && !file->writable)) {
        return -EINVAL;
    }
    int result = file != NULL ? file_error(file) : op_access(op, inode, W_OK);
    return result ?: write_resize(op, inode, (uint64_t)size);
}

static int set_others(Op *op, Inode *inode, unsigned fields, const struct stat *values)
{
    g_auto(Meta) changed = {0};
    Credentials caller = op_credentials(op);

    meta_copy(&changed, &inode->meta);
    uint32_t wire_fields =
        meta_set(&changed, op->checked ? NULL : &caller, fields, values, client_now());
    return attr_store(op, inode, &changed, wire_fields);
}

int ashlar_set_attr(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarFile *file,
                    unsigned fields, const struct stat *values, AshlarAttr *attr)
{
    g_auto(Op) op = op_begin(fs, caller);
    Credentials credentials = op_credentials(&op);
    Inode *inode = NULL;
    bool resizes = fields & ASHLAR_SET_SIZE;

    int result = op_inode(&op, ino, &inode);
    if (result == 0 && !op.checked) {
        result = meta_check_set(&inode->meta, &credentials, fields, values);
    }
    unsigned failures = inode->failures;
    if (result == 0 && resizes) {
        result = set_size(&op, inode, file, values->st_size);
        /* Resizing has stamped the time. */
        if ((fields & ASHLAR_SET_MTIME) && values->st_mtim.tv_nsec == UTIME_NOW) {
            fields &= ~(unsigned)ASHLAR_SET_MTIME;
        }
    }
    if (result == 0 && fields != ASHLAR_SET_SIZE) {
        result = set_others(&op, inode, fields, values);
    }
    if (result == 0 && resizes && file == NULL) {
        result = op_settle(&op, inode) ?: inode->failures != failures ? inode->error : 0;
    }
    if (result == 0) {
        op_describe(&op, inode, attr);
    }
    return result;
}

int ashlar_set_replication(Ashlar *fs, const AshlarCaller *caller, uint64_t ino,
                           uint32_t replication)
{
    g_auto(Op) op = op_begin(fs, caller);
    g_auto(Meta) changed = {0};
    Inode *inode = NULL;

    int result = replication <= SETTINGS_MAX_REPLICATION ? op_inode(&op, ino, &inode) : -EINVAL;
    if (result < 0 || !(op.checked || op.uid == 0 || op.uid == inode->meta.uid)) {
        return result ?: -EPERM;
    }
    meta_copy(&changed, &inode->meta);
    changed.replication = replication;
    changed.ctime = client_now();
    return attr_store(&op, inode, &changed, ASH__FIELD__FIELD_REPLICATION);
}
