/* content.c - Commit, Clone and Swap.
 *
 * Each first works out the new inode in memory, where a refusal costs nothing, and writes only once
 * every check has passed. */
#include "namenode/state/content.h"

#include "namenode/state/access.h"
#include "namenode/state/attributes.h"
#include "namenode/state/directory.h"
#include "namenode/state/extents.h"
#include "namenode/state/orphan.h"
#include "namenode/state/xattr.h"

#include <errno.h>

#define SWAP_PAGE_EXTENTS 64

static const Ash__AttrChange no_attributes = ASH__ATTR_CHANGE__INIT;

static bool fits_in_file(uint64_t offset, uint64_t length)
{
    return offset <= INODE_SIZE_MAX_BYTES && length <= INODE_SIZE_MAX_BYTES - offset;
}

static int check_extent(const Apply *apply, const Ash__Extent *extent)
{
    if (extent->length == 0) {
        return -EINVAL;
    }
    if (!fits_in_file(extent->offset, extent->length)) {
        return -EFBIG;
    }
    if (extent->block == 0) {
        return 0;
    }
    return block_table_check_commit(apply->state->blocks, &apply->session, extent->block,
                                    extent->block_offset, extent->length);
}

static int check_data(const Apply *apply, const Inode *inode, const Ash__DataChange *data)
{
    int status = access_check_file(apply->actor, inode, W_OK);

    if (status < 0) {
        return status;
    }
    if (data->n_extents > STATE_EXTENTS_PER_CHANGE_MAX) {
        return -E2BIG;
    }
    if (data->size > INODE_SIZE_MAX_BYTES) {
        return -EFBIG;
    }
    if (data->base_version != inode->version) {
        return -ASH__STATUS__STATUS_CONFLICT;
    }
    for (size_t i = 0; i < data->n_extents && status == 0; i++) {
        status = check_extent(apply, data->extents[i]);
    }
    return status;
}

static void write_data(Apply *apply, Inode *inode, const Ash__DataChange *data)
{
    State *state = apply->state;

    extents_punch(state, inode, MIN(data->keep_bytes, inode->size), data->size);
    for (size_t i = 0; i < data->n_extents; i++) {
        const Ash__Extent *given = data->extents[i];
        if (given->offset >= data->size) {
            continue;
        }
        uint64_t length = MIN(given->length, data->size - given->offset);
        if (given->block == 0) {
            extents_punch(state, inode, given->offset, given->offset + length);
        } else {
            extents_lay(state, inode,
                        (StateExtent){inode->ino, given->offset, length, given->block,
                                      given->block_offset});
        }
    }
    bool shrinks = data->size < inode->size;
    inode->size = data->size;
    if (shrinks) {
        extents_drop_tail(apply, inode);
    }
    inode->version++;
    xattr_drop_capabilities(apply, inode);
}

/* All of a commit that has to go to the store, but for the inode's record and name. */
static void write_commit(Apply *apply, Inode *inode, const Ash__Commit *commit)
{
    if (commit->attr && (commit->attr->fields & ASH__FIELD__FIELD_REPLICATION)) {
        extents_set_replication(apply->state, inode, commit->attr->replication);
    }
    if (commit->data) {
        write_data(apply, inode, commit->data);
    }
}

static int take_target(Inode *inode, ProtobufCBinaryData target)
{
    if (target.len == 0) {
        return -ENOENT;
    }
    if (target.len > INODE_TARGET_MAX_BYTES) {
        return -ENAMETOOLONG;
    }
    inode->target = (StoreBytes){target.data, target.len};
    inode->size = target.len;
    return memchr(target.data, '\0', target.len) ? -EINVAL : 0;
}

static int take_type(const Ash__Actor *actor, Inode *inode, const Ash__Create *create)
{
    inode->mode = create->type;
    switch (create->type) {
    case S_IFLNK:
        return take_target(inode, create->target);
    case S_IFBLK:
    case S_IFCHR:
        inode->rdev = create->rdev;
        return actor->trusted ? 0 : -EPERM;
    case S_IFREG:
    case S_IFDIR:
    case S_IFIFO:
    case S_IFSOCK:
        return 0;
    default:
        return -EINVAL;
    }
}

static int find_place(const Apply *apply, const Ash__Create *create, Inode *dir, DirEntry *entry)
{
    if (!create->unnamed) {
        return directory_find_free(apply, create->dir, create->name, create->type, dir, entry);
    }
    int status = create->type == S_IFREG ? directory_load(apply, create->dir, dir) : -EINVAL;
    return status ?: access_allows(apply->actor, dir, W_OK | X_OK) ? 0 : -EACCES;
}

static int create_inode(Apply *apply, const Ash__Commit *commit)
{
    const Ash__Create *create = commit->create;
    Inode inode = {.ino = commit->ino};
    Inode dir;
    DirEntry entry;
    int status = find_place(apply, create, &dir, &entry);

    if (status == 0) {
        status = take_type(apply->actor, &inode, create);
    }
    if (status == 0) {
        status = inode_check_number(apply, inode.ino);
    }
    if (status == 0) {
        status =
            attributes_create(apply, &dir, &inode, commit->attr ? commit->attr : &no_attributes);
    }
    if (status == 0 && commit->data) {
        status = check_data(apply, &inode, commit->data);
    }
    if (status < 0) {
        return status;
    }
    write_commit(apply, &inode, commit);
    if (create->unnamed) {
        inode.parent = dir.ino;
        orphan_make(apply, &inode, (ProtobufCBinaryData){0, (uint8_t *)""});
        inode_save(apply, &inode)->created = true;
        return 0;
    }
    directory_set_name(apply, &entry, inode.ino);
    directory_add_link(apply->state, &dir, &inode);
    inode_save_changed(apply, &inode)->created = true;
    inode_save_changed(apply, &dir);
    return 0;
}

int content_commit(Apply *apply, const Ash__Commit *commit)
{
    if (commit->create) {
        return create_inode(apply, commit);
    }
    Inode inode;
    int status = access_load(apply, commit->ino, &inode);

    if (status == 0 && commit->data) {
        status = check_data(apply, &inode, commit->data);
    }
    if (status == 0) {
        status = attributes_change(apply, &inode, commit->attr ? commit->attr : &no_attributes,
                                   commit->data != NULL);
    }
    if (status == 0) {
        write_commit(apply, &inode, commit);
        inode_save_changed(apply, &inode);
    }
    return status;
}

static int load_file(const Apply *apply, uint64_t ino, int wanted, Inode *inode)
{
    int status = access_load(apply, ino, inode);

    return status < 0 ? status : access_check_file(apply->actor, inode, wanted);
}

/* Returns how much of `length` it did. However little work is left, that is not nothing. */
static uint64_t share_extents(Apply *apply, const Ash__Clone *clone, uint64_t length, Inode *to)
{
    State *state = apply->state;
    size_t limit = MAX(apply->work_left, 1);
    g_autofree StateExtent *extents = g_new(StateExtent, limit + 1);
    size_t count = extents_read(state, clone->from_ino, clone->from_offset,
                                clone->from_offset + length, extents, limit + 1);

    if (count > limit) {
        length = extents[--count].offset - clone->from_offset;
    }
    extents_punch(state, to, MIN(clone->to_offset, to->size), clone->to_offset + length);
    for (size_t i = 0; i < count; i++) {
        extents[i].offset = clone->to_offset + (extents[i].offset - clone->from_offset);
        extents_lay(state, to, extents[i]);
    }
    apply->work_left -= MIN(apply->work_left, count);
    return length;
}

int content_clone(Apply *apply, const Ash__Clone *request, uint64_t *done_bytes)
{
    Ash__Clone *clone = arena_message(apply->arena, &ash__clone__descriptor);
    Inode from;
    Inode to;
    int status = load_file(apply, request->from_ino, R_OK, &from);

    *clone = *request;
    if (status == 0) {
        status = load_file(apply, clone->to_ino, W_OK, &to);
    }
    if (status != 0 || clone->from_offset >= from.size || clone->length == 0) {
        return status;
    }
    if (clone->to_offset == UINT64_MAX) {
        clone->to_offset = to.size;
    }
    uint64_t length = MIN(clone->length, from.size - clone->from_offset);
    if (!fits_in_file(clone->to_offset, length)) {
        return -EFBIG;
    }
    if (from.ino == to.ino && clone->from_offset < clone->to_offset + length &&
        clone->to_offset < clone->from_offset + length) {
        return -EINVAL;
    }
    status = attributes_change(apply, &to, &no_attributes, true);
    if (status < 0) {
        return status;
    }
    *done_bytes = share_extents(apply, clone, length, &to);
    to.size = MAX(to.size, clone->to_offset + *done_bytes);
    to.version++;
    to.mtime = apply->change_time;
    xattr_drop_capabilities(apply, &to);
    inode_save_changed(apply, &to);
    return 0;
}

/* A block's bytes never change, so a piece that lies where it did still holds what was copied. */
static bool move_pieces(State *state, Inode *inode, const Ash__Move *move, uint64_t to_block)
{
    StateExtent pieces[SWAP_PAGE_EXTENTS];
    uint64_t next = move->offset;
    bool moved = false;
    size_t count;

    do {
        count = extents_read(state, inode->ino, next, move->offset + move->length, pieces,
                             G_N_ELEMENTS(pieces));
        for (size_t i = 0; i < count; i++) {
            StateExtent piece = pieces[i];
            uint64_t skipped = piece.offset - move->offset;

            next = piece.offset + piece.length;
            if (piece.block == move->from_block && piece.block_offset >= skipped &&
                piece.block_offset - skipped == move->from_offset) {
                piece.block = to_block;
                piece.block_offset = move->to_offset + skipped;
                extents_lay(state, inode, piece);
                moved = true;
            }
        }
    } while (count == G_N_ELEMENTS(pieces));
    return moved;
}

int content_swap(Apply *apply, const Ash__Swap *swap)
{
    State *state = apply->state;

    if (swap->n_moves > STATE_EXTENTS_PER_CHANGE_MAX) {
        return -E2BIG;
    }
    for (size_t i = 0; i < swap->n_moves; i++) {
        const Ash__Move *move = swap->moves[i];
        Inode inode;

        arena_reset(state->scratch);
        if (fits_in_file(move->offset, move->length) &&
            block_table_check_swap(state->blocks, swap->to_block, move->to_offset, move->length) &&
            inode_load(state, move->ino, &inode) == 0 &&
            move_pieces(state, &inode, move, swap->to_block)) {
            inode_save(apply, &inode);
        }
    }
    return 0;
}
