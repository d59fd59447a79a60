/* fuzz_state.c - operations and reads against the state machine, by users and by trusted actors.
 *
 * Each part of the input is an Operation; a request in it that is not for the log is run as a
 * read. They start from a small tree with one private directory. Afterwards the tree must add up,
 * and unless a trusted actor took part, the private directory must be unread and unchanged. */
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/state_fixture.h"

#include <stdlib.h>

#define USER 1000
#define PRIVATE_USER 0x5ec2e7

static Fixture start;
static struct {
    uint64_t dir, file, other_file, private_dir, private_file, block;
} made;
static GBytes *private_before;

/* ---- Running the input. */

static void read_as(const Ash__ClientRequest *logged, Ash__Reply *reply)
{
    const Ash__Request *request = logged->request;
    const Ash__Actor *actor = logged->actor;
    State *state = fixture.state;

    switch (request->body_case) {
    case ASH__REQUEST__BODY_INODE:
        state_stat(state, actor, request->inode->ino, fixture.arena, reply);
        state_xattrs(state, actor, request->inode->ino, fixture.arena, reply);
        state_check_writer(state, actor, request->inode->ino);
        break;
    case ASH__REQUEST__BODY_LOOKUP:
        state_lookup(state, actor, request->lookup, fixture.arena, reply);
        break;
    case ASH__REQUEST__BODY_LIST:
        state_list(state, actor, request->list, fixture.arena, reply);
        break;
    case ASH__REQUEST__BODY_MAP:
        state_map(state, actor, request->map, fixture.arena, reply);
        break;
    case ASH__REQUEST__BODY_LOCK:
        state_test_lock(state, actor, logged->client, request->lock, fixture.arena, reply);
        break;
    default:
        break;
    }
}

static bool is_outsider(const Ash__Operation *operation)
{
    const Ash__Actor *actor =
        operation->kind_case == ASH__OPERATION__KIND_REQUEST ? operation->request->actor : NULL;

    return actor && !actor->trusted && actor->uid != 0 && actor->uid != PRIVATE_USER;
}

static void run(const Ash__Operation *operation, bool only_outsiders)
{
    Ash__Reply *reply = new_reply();

    if (operation->kind_case == ASH__OPERATION__KIND_REQUEST && operation->request->request &&
        operation->request->actor) {
        read_as(operation->request, reply);
    }
    g_bytes_unref(frame_pack(&reply->base));
    for (size_t i = 0; only_outsiders && i < reply->n_attrs; i++) {
        g_assert(reply->attrs[i]->ino != made.private_file);
    }
    for (size_t i = 0; only_outsiders && i < reply->n_names; i++) {
        g_assert(reply->names[i]->dir != made.private_dir);
    }
    state_apply(fixture.state, operation, ++fixture.index, fixture.arena);
    assert_int_equal(store_check(state_store(fixture.state), NULL), 0);
}

/* ---- What must hold afterwards. */

static void check_extents(const Ash__Attr *attr)
{
    StateExtent extent = {0};
    uint64_t end = 0;
    uint64_t stored_bytes = 0;
    Block block;

    while (state_file_extents(fixture.state, attr->ino, end ? &extent : NULL, &extent, 1) > 0) {
        g_assert(extent.offset >= end && extent.length > 0);
        assert_true(block_table_get(state_blocks(fixture.state), extent.block, &block));
        g_assert(extent.block_offset + extent.length <= block.length);
        end = extent.offset + extent.length;
        stored_bytes += extent.length;
    }
    g_assert(end <= attr->size && stored_bytes == attr->stored_bytes);
}

/* Counts each file's names in `links`, and returns the number of directories. */
static uint64_t check_directory(uint64_t dir, GHashTable *links)
{
    uint64_t directories = 1;
    unsigned nlink = 2;
    const char *after = "";

    for (bool end = false; !end;) {
        const Ash__Reply *page = list_dir(dir, after, 1024);
        for (size_t i = 0; i < page->n_names; i++) {
            Ash__Attr *attr = page->attrs[i];
            ProtobufCBinaryData name = page->names[i]->name;
            after = arena_printf(fixture.arena, "%.*s", (int)name.len, name.data);
            g_assert(strlen(after) == name.len && !strchr(after, '/'));
            g_assert(attr->parent == (S_ISDIR(attr->mode) || attr->nlink == 1 ? dir : 0));
            if (S_ISDIR(attr->mode)) {
                directories += check_directory(attr->ino, links);
                nlink++;
            } else {
                char *count = g_hash_table_lookup(links, &attr->ino);
                g_hash_table_insert(links, &attr->ino, GSIZE_TO_POINTER((size_t)count + 1));
            }
        }
        end = page->end;
    }
    assert_int_equal(attr_of(dir)->nlink, nlink);
    return directories;
}

static void check_tree(void)
{
    g_autoptr(GHashTable) links = g_hash_table_new(g_int64_hash, g_int64_equal);
    uint64_t inodes = check_directory(ROOT, links);
    GHashTableIter files;
    StateOrphan orphan;

    g_hash_table_iter_init(&files, links);
    for (void *ino, *count; g_hash_table_iter_next(&files, &ino, &count); inodes++) {
        const Ash__Attr *attr = attr_of(*(uint64_t *)ino);
        assert_int_equal(attr->nlink, GPOINTER_TO_SIZE(count));
        check_extents(attr);
    }
    for (bool first = true; state_orphans(fixture.state, first ? NULL : &orphan, &orphan, 1) > 0;) {
        first = false;
        inodes++;
    }
    assert_int_equal(state_inode_count(fixture.state), inodes);
}

static GBytes *describe_private(void)
{
    Ash__Reply *reply = list_dir(made.private_dir, "", 10);

    return frame_pack(&reply->base);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) parts = fuzz_split(data, size);
    bool only_outsiders = true;

    reopen();
    arena_reset(fixture.arena);
    fixture.index = start.index;
    for (unsigned i = 0; i < parts->len; i++) {
        const uint8_t *part = g_bytes_get_data(parts->pdata[i], &size);
        const Ash__Operation *operation =
            ash__operation__unpack(arena_allocator(fixture.arena), size, part);
        if (operation) {
            only_outsiders &= is_outsider(operation);
            run(operation, only_outsiders);
        }
    }
    fixture.actor = state_trusted_actor;
    check_tree();
    if (only_outsiders) {
        g_autoptr(GBytes) private_after = describe_private();
        g_assert(g_bytes_equal(private_before, private_after));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    return fuzz_mutate_messages(&ash__operation__descriptor, data, size, max_size, seed);
}

/* ---- Seeds. */

#define REQUEST(BODY, ...)                                                                         \
    MESSAGE(Request, request, .body_case = ASH__REQUEST__BODY_##BODY, __VA_ARGS__)

static void act_on_names(void)
{
    uint64_t inner = make(made.dir, "inner", S_IFDIR | 0755);

    make(inner, "link", S_IFLNK | 0777);
    link_name(made.file, inner, "f");
    rename_name(made.dir, "inner", ROOT, "moved", 0);
    rename_name(made.dir, "f", made.dir, "g", 0);
    unlink_name(inner, "f");
    remove_dir(ROOT, "moved");
}

static void act_on_attributes(void)
{
    set_attr(made.file, ATTR(.fields = FIELD(MODE) | FIELD(GID) | FIELD(MTIME) | FIELD(REPLICATION),
                             .mode = 0640, .gid = SHARED_GID, .replication = 2,
                             .mtime = MESSAGE(Time, time, .seconds = 5)));
    set_xattr(made.file, "user.a", text("value"), 0);
    set_xattr(made.file, "user.a", (ProtobufCBinaryData){0}, 0);
}

static void act_on_data(void)
{
    uint64_t block = allocate_block();

    write_extent(made.file, 100, 5000, block, 0);
    clone_range(made.file, 0, made.other_file, 10, 3000);
    write_extent(made.other_file, 50, 50, 0, 0);
    commit_data(made.file, MESSAGE(DataChange, data_change, .keep_bytes = 200, .size = 300));
    seal_block(block);
}

static void act_by_reading(void)
{
    Ash__Lock *lock = MESSAGE(Lock, lock, .type = ASH__LOCK__TYPE__EXCLUSIVE, .last = 99);

    send_request(ASH__OP__OP_STAT,
                 REQUEST(INODE, .inode = MESSAGE(Inode, inode, .ino = made.file)));
    send_request(
        ASH__OP__OP_LOOKUP,
        REQUEST(LOOKUP, .lookup = MESSAGE(Lookup, lookup, .dir = made.dir, .name = text("f"))));
    send_request(ASH__OP__OP_LIST,
                 REQUEST(LIST, .list = MESSAGE(List, list, .dir = made.dir, .limit = 5)));
    send_request(ASH__OP__OP_MAP, REQUEST(MAP, .map = MESSAGE(MapRange, map_range, .ino = made.file,
                                                              .length = 9000)));
    for (; lock->first < 2; lock->first++, lock->last--, lock->type--) {
        send_request(ASH__OP__OP_LOCK,
                     REQUEST(LOCK, .lock = MESSAGE(LockRequest, lock_request, .ino = made.file,
                                                   .lock = lock)));
    }
}

static void act_as_leader(void)
{
    Ash__Move *move =
        MESSAGE(Move, move, .ino = made.file, .length = 100, .from_block = made.block);
    Ash__ReplicaChange *replica =
        MESSAGE(ReplicaChange, replica_change, .block = made.block, .node = 1);

    apply(OPERATION(BLOCK,
                    .block = MESSAGE(BlockOperation, block_operation, .halt = "", .n_replicas = 1,
                                     .replicas = &replica,
                                     .build = MESSAGE(BuildBlock, build_block, .length = 4096))));
    apply(OPERATION(SWAP, .swap = MESSAGE(Swap, swap, .to_block = made.block + 1, .n_moves = 1,
                                          .moves = &move)));
    unlink_name(made.dir, "f");
    purge(made.file);
    apply(OPERATION(CLOSE_SESSION, .close_session = FIRST_CLIENT));
    open_session(FIRST_CLIENT, "another");
}

static void seed(void (*act)(void), bool trusted)
{
    g_autoptr(GPtrArray) parts = fuzz_split(NULL, 0);

    reopen();
    fixture.next_id = start.next_id;
    fixture.captured = parts;
    if (trusted) {
        become_trusted();
    } else {
        become_user(USER);
    }
    act();
    fixture.captured = NULL;
    fuzz_seed_parts(parts);
}

static void tear_down(void)
{
    fixture_teardown(NULL);
}

void fuzz_set_up(void)
{
    void (*const acts[])(void) = {act_on_names, act_on_attributes, act_on_data, act_by_reading,
                                  act_as_leader};

    assert_int_equal(fixture_setup(NULL), 0);
    atexit(tear_down);
    made.block = allocate_block();
    made.dir = make(ROOT, "d", S_IFDIR | 0777);
    made.file = make(made.dir, "f", S_IFREG | 0644);
    made.other_file = make(made.dir, "g", S_IFREG | 0666);
    made.private_dir = make(ROOT, "private", S_IFDIR | 0700);
    made.private_file = make(made.private_dir, "f", S_IFREG | 0666);
    set_attr(made.file, ATTR(.fields = FIELD(UID), .uid = USER));
    set_attr(made.private_dir, ATTR(.fields = FIELD(UID), .uid = PRIVATE_USER));
    write_extent(made.file, 0, 4000, made.block, 0);
    write_extent(made.private_file, 0, 50, made.block, 4096);
    checkpoint();
    start = fixture;
    private_before = describe_private();
    for (size_t i = 0; i < G_N_ELEMENTS(acts); i++) {
        seed(acts[i], false);
        seed(acts[i], true);
    }
}
