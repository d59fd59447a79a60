/* reads.c - answers to clients' questions. Nothing here writes, so inodes are only peeked at. */
#include "common/bytes.h"
#include "namenode/state/access.h"
#include "namenode/state/directory.h"
#include "namenode/state/extents.h"
#include "namenode/state/xattr.h"

#include <errno.h>

#define LIST_NAMES_MAX 1024
#define LIST_STRINGS_MAX_BYTES (1 << 20) /* Link targets and ACLs could outgrow a frame. */
#define MAP_EXTENTS_MAX 1024
#define SMALL_FILE_MAX_BYTES (1 << 20)
#define SMALL_FILE_EXTENTS_MAX 8
#define DIRECTORY_SIZE_BYTES 4096 /* Some programs take a size of 0 for an empty directory. */

static Ash__Time *wire_time(Arena *arena, Timestamp timestamp)
{
    Ash__Time *time = arena_message(arena, &ash__time__descriptor);

    time->seconds = timestamp.seconds;
    time->nanos = timestamp.nanos;
    return time;
}

static ProtobufCBinaryData wire_bytes(Arena *arena, StoreBytes bytes)
{
    return bytes.size > 0 ? arena_bytes(arena, bytes.data, bytes.size) : (ProtobufCBinaryData){0};
}

static void add_attr(Arena *arena, Ash__Reply *reply, const Inode *inode)
{
    Ash__Attr *attr = arena_message(arena, &ash__attr__descriptor);

    attr->ino = inode->ino;
    attr->mode = inode->mode;
    attr->uid = inode->uid;
    attr->gid = inode->gid;
    attr->nlink = inode->nlink;
    attr->size = S_ISDIR(inode->mode) ? DIRECTORY_SIZE_BYTES : inode->size;
    attr->stored_bytes = inode->stored_bytes;
    attr->atime = wire_time(arena, inode->atime);
    attr->mtime = wire_time(arena, inode->mtime);
    attr->ctime = wire_time(arena, inode->ctime);
    attr->rdev = inode->rdev;
    attr->version = inode->version;
    attr->replication = inode->replication;
    attr->target = wire_bytes(arena, inode->target);
    attr->acl = wire_bytes(arena, inode->acl);
    attr->default_acl = wire_bytes(arena, inode->default_acl);
    attr->has_xattrs = inode->xattr_name_bytes > 0;
    attr->parent = inode_parent(inode);
    arena_append(arena, reply, attrs, attr);
}

static void add_name(Arena *arena, Ash__Reply *reply, uint64_t dir, StoreBytes text, uint64_t ino)
{
    Ash__Name *name = arena_message(arena, &ash__name__descriptor);

    name->dir = dir;
    name->name = wire_bytes(arena, text);
    name->ino = ino;
    arena_append(arena, reply, names, name);
}

static void add_map(State *state, Arena *arena, Ash__Reply *reply, const Inode *inode,
                    uint64_t start, uint64_t end)
{
    StateExtent extents[MAP_EXTENTS_MAX + 1];
    size_t count = extents_read(state, inode->ino, start, MIN(end, inode->size), extents,
                                G_N_ELEMENTS(extents));
    Ash__Map *map = arena_message(arena, &ash__map__descriptor);

    if (count > MAP_EXTENTS_MAX) {
        end = extents[--count].offset;
    }
    map->ino = inode->ino;
    map->offset = start;
    map->length = end - start;
    for (size_t i = 0; i < count; i++) {
        Ash__Extent *extent = arena_message(arena, &ash__extent__descriptor);
        extent->offset = extents[i].offset;
        extent->length = extents[i].length;
        extent->block = extents[i].block;
        extent->block_offset = extents[i].block_offset;
        arena_append(arena, map, extents, extent);
    }
    arena_append(arena, reply, maps, map);
}

/* The attributes of an inode that was found by name, and its map if that is worth sending unasked.
 */
static void add_child(State *state, const Ash__Actor *actor, Arena *arena, Ash__Reply *reply,
                      const Inode *child)
{
    add_attr(arena, reply, child);
    if (child->size > 0 && child->size <= SMALL_FILE_MAX_BYTES &&
        child->extent_count <= SMALL_FILE_EXTENTS_MAX &&
        access_check_file(actor, child, R_OK) == 0) {
        add_map(state, arena, reply, child, 0, child->size);
    }
}

static int peek_directory(State *state, const Ash__Actor *actor, uint64_t ino, int wanted,
                          Inode *dir)
{
    int status = access_peek(state, actor, ino, dir);

    if (status < 0) {
        return status;
    }
    if (!S_ISDIR(dir->mode)) {
        return -ENOTDIR;
    }
    return access_allows(actor, dir, wanted) ? 0 : -EACCES;
}

static int peek_child(State *state, uint64_t ino, Inode *child)
{
    if (inode_peek(state, ino, child) < 0) {
        store_damaged(state->inodes);
        return -EIO;
    }
    return 0;
}

int state_stat(State *state, const Ash__Actor *actor, uint64_t ino, Arena *arena, Ash__Reply *reply)
{
    Inode inode;
    int status = access_peek(state, actor, ino, &inode);

    if (status == 0) {
        add_attr(arena, reply, &inode);
    }
    return status;
}

int state_lookup(State *state, const Ash__Actor *actor, const Ash__Lookup *lookup, Arena *arena,
                 Ash__Reply *reply)
{
    Inode dir;
    Inode child;
    int status = peek_directory(state, actor, lookup->dir, X_OK, &dir);

    if (status == 0) {
        status = directory_check_name(lookup->name);
    }
    if (status < 0) {
        return status;
    }
    uint64_t ino = state_resolve(state, dir.ino, lookup->name);
    add_name(arena, reply, dir.ino, (StoreBytes){lookup->name.data, lookup->name.len}, ino);
    if (ino == 0) {
        return 0;
    }
    status = peek_child(state, ino, &child);
    if (status == 0) {
        add_child(state, actor, arena, reply, &child);
    }
    return status;
}

static int add_page(State *state, const Ash__Actor *actor, const Inode *dir, const Ash__List *list,
                    Arena *arena, Ash__Reply *reply)
{
    bool searchable = access_allows(actor, dir, X_OK);
    size_t names_left = list->limit > 0 ? MIN(list->limit, LIST_NAMES_MAX) : LIST_NAMES_MAX;
    size_t string_bytes = 0;
    StoreKey key;
    /* Nothing sorts between a name and that name with a NUL added. */
    g_autoptr(StoreScan) scan = store_scan(
        state->names, store_key_append(directory_key(&key, dir->ino, list->after), "", 1), 1);

    for (StoreRow row; store_scan_next(scan, &row); names_left--) {
        StoreBytes name = {row.key.data + sizeof dir->ino, row.key.size - sizeof dir->ino};
        uint64_t ino = row.value.size == sizeof ino ? bytes_get_u64(row.value.data) : 0;
        Inode child;

        if (names_left == 0 || string_bytes > LIST_STRINGS_MAX_BYTES) {
            return 0;
        }
        if (peek_child(state, ino, &child) < 0) {
            return -EIO;
        }
        if (!searchable) {
            child = (Inode){.ino = ino, .mode = child.mode & S_IFMT};
        }
        add_name(arena, reply, dir->ino, name, ino);
        add_child(state, actor, arena, reply, &child);
        string_bytes += child.target.size + child.acl.size + child.default_acl.size;
    }
    reply->end = true;
    return 0;
}

int state_list(State *state, const Ash__Actor *actor, const Ash__List *list, Arena *arena,
               Ash__Reply *reply)
{
    Inode dir;
    int status = peek_directory(state, actor, list->dir, R_OK, &dir);

    if (status < 0) {
        return status;
    }
    if (list->after.len > STATE_NAME_MAX_BYTES) {
        return -ENAMETOOLONG;
    }
    return add_page(state, actor, &dir, list, arena, reply);
}

int state_map(State *state, const Ash__Actor *actor, const Ash__MapRange *range, Arena *arena,
              Ash__Reply *reply)
{
    Inode inode;
    int status = access_peek(state, actor, range->ino, &inode);

    if (status == 0) {
        status = access_check_file(actor, &inode, R_OK);
    }
    if (status == 0) {
        add_attr(arena, reply, &inode);
        add_map(state, arena, reply, &inode, range->offset,
                range->offset + MIN(range->length, UINT64_MAX - range->offset));
    }
    return status;
}

int state_xattrs(State *state, const Ash__Actor *actor, uint64_t ino, Arena *arena,
                 Ash__Reply *reply)
{
    Inode inode;
    int status = access_peek(state, actor, ino, &inode);

    if (status == 0) {
        add_attr(arena, reply, &inode);
        xattr_list(state, actor, &inode, arena, reply);
    }
    return status;
}

bool state_inode(State *state, uint64_t ino, StateInode *inode)
{
    Inode record;

    if (inode_peek(state, ino, &record) < 0) {
        return false;
    }
    *inode = (StateInode){.mode = record.mode,
                          .nlink = record.nlink,
                          .replication = record.replication,
                          .parent = inode_parent(&record),
                          .size = record.size};
    return true;
}

uint64_t state_inode_count(State *state)
{
    return store_count(state->inodes);
}
