#include "tests/unit/state_fixture.h"

#include "proto/frame.h"

#include <glib/gstdio.h>

Fixture fixture;

ProtobufCBinaryData text(const char *string)
{
    return (ProtobufCBinaryData){strlen(string), (uint8_t *)string};
}

ProtobufCBinaryData repeated(char byte, size_t count)
{
    return (ProtobufCBinaryData){count, memset(arena_alloc(fixture.arena, count + 1), byte, count)};
}

Ash__Reply *new_reply(void)
{
    return arena_message(fixture.arena, &ash__reply__descriptor);
}

int apply(Ash__Operation *operation)
{
    operation->time_ms = NOW_SECONDS * UINT64_C(1000);
    if (fixture.captured) {
        g_ptr_array_add(fixture.captured, frame_pack(&operation->base));
    }
    fixture.outcome = state_apply(fixture.state, operation, ++fixture.index, fixture.arena);
    assert_int_equal(store_check(state_store(fixture.state), NULL), 0);
    return fixture.outcome->status;
}

int open_session(uint64_t client, const char *identity)
{
    return apply(
        OPERATION(OPEN_SESSION, .open_session = MESSAGE(OpenSession, open_session, .client = client,
                                                        .identity = (char *)identity)));
}

int send_request(Ash__Op op, Ash__Request *request)
{
    Ash__Allocation *placement = MESSAGE(Allocation, allocation, .limit_bytes = 1 << 30,
                                         .n_nodes = 1, .nodes = (uint32_t[]){1});
    Ash__ClientRequest *logged =
        MESSAGE(ClientRequest, client_request, .client = fixture.client, .id = fixture.next_id++,
                .op = op, .request = request, .actor = &fixture.actor, .placement = placement);

    request->answered_below = fixture.answered_below;
    return apply(OPERATION(REQUEST, .request = logged));
}

static void reserve_inodes(void)
{
    assert_int_equal(send_request(ASH__OP__OP_RESERVE_INODES, MESSAGE(Request, request)), 0);
    fixture.next_ino = fixture.outcome->first_ino;
}

void become_user(uint32_t uid)
{
    fixture.gids[0] = uid;
    fixture.gids[1] = SHARED_GID;
    fixture.actor = *MESSAGE(Actor, actor, .uid = uid, .n_gids = 2, .gids = fixture.gids);
    reserve_inodes();
}

void become_trusted(void)
{
    fixture.actor = state_trusted_actor;
    reserve_inodes();
}

void checkpoint(void)
{
    g_autoptr(GBytes) position = g_bytes_new(&fixture.index, sizeof fixture.index);

    assert_int_equal(store_checkpoint(state_store(fixture.state), position, NULL), 0);
}

void reopen(void)
{
    state_close(fixture.state);
    fixture.state = state_open(fixture.path, NULL);
    assert_non_null(fixture.state);
}

int fixture_setup(void **unused G_GNUC_UNUSED)
{
    Ash__EnrolNode *node = MESSAGE(EnrolNode, enrol_node, .name = "dn1", .address = "", .rack = "");

    fixture = (Fixture){.client = FIRST_CLIENT, .next_id = 1, .arena = arena_new()};
    fixture.folder = g_dir_make_tmp("ashlar-state-XXXXXX", NULL);
    fixture.path = g_build_filename(fixture.folder, "store", NULL);
    assert_int_equal(store_format(fixture.path, NULL), 0);
    reopen();
    apply(OPERATION(LEADERSHIP, .leadership = MESSAGE(Leadership, leadership, .epoch = 3,
                                                      .token_key = text("key"))));
    apply(OPERATION(BLOCK,
                    .block = MESSAGE(BlockOperation, block_operation, .halt = "", .enrol = node)));
    open_session(FIRST_CLIENT, "host");
    become_trusted();
    return set_mode(ROOT, 0777);
}

int fixture_teardown(void **unused G_GNUC_UNUSED)
{
    g_autofree char *lock = g_strconcat(fixture.path, "-lock", NULL);

    state_close(fixture.state);
    arena_free(fixture.arena);
    int status = g_unlink(fixture.path) | g_unlink(lock) | g_rmdir(fixture.folder);
    g_free(fixture.path);
    g_free(fixture.folder);
    return status;
}

int send_changes(Ash__Change **changes, size_t count)
{
    Ash__Changes *body = MESSAGE(Changes, changes, .n_changes = count, .changes = changes);

    return send_request(
        ASH__OP__OP_CHANGE,
        MESSAGE(Request, request, .body_case = ASH__REQUEST__BODY_CHANGES, .changes = body));
}

/* Every refusal in every test is also checked for having touched nothing. */
int change(Ash__Change *one)
{
    assert_int_equal(send_changes(&one, 1), 0);
    assert_int_equal(fixture.outcome->n_results, 1);
    int status = fixture.outcome->results[0]->status;
    if (status != 0) {
        assert_int_equal(fixture.outcome->n_inodes + fixture.outcome->n_names, 0);
    }
    return status;
}

int try_create(Ash__Create *create, Ash__AttrChange *attr)
{
    return change(CHANGE(COMMIT, .commit = MESSAGE(Commit, commit, .ino = fixture.next_ino++,
                                                   .create = create, .attr = attr)));
}

int try_make(uint64_t dir, const char *name, uint32_t mode)
{
    return try_create(MESSAGE(Create, create, .dir = dir, .name = text(name), .type = mode & S_IFMT,
                              .target = text("target")),
                      ATTR(.fields = FIELD(MODE), .mode = mode & ALLPERMS));
}

uint64_t make(uint64_t dir, const char *name, uint32_t mode)
{
    assert_int_equal(try_make(dir, name, mode), 0);
    return fixture.next_ino - 1;
}

int set_attr(uint64_t ino, Ash__AttrChange *attr)
{
    return change(CHANGE(COMMIT, .commit = MESSAGE(Commit, commit, .ino = ino, .attr = attr)));
}

int set_mode(uint64_t ino, uint32_t mode)
{
    return set_attr(ino, ATTR(.fields = FIELD(MODE), .mode = mode));
}

int link_name(uint64_t ino, uint64_t dir, const char *name)
{
    return change(
        CHANGE(LINK, .link = MESSAGE(Link, link, .ino = ino, .dir = dir, .name = text(name))));
}

static int remove_name(uint64_t dir, const char *name, bool directory)
{
    return change(CHANGE(UNLINK, .unlink = MESSAGE(Unlink, unlink, .dir = dir, .name = text(name),
                                                   .directory = directory)));
}

int unlink_name(uint64_t dir, const char *name)
{
    return remove_name(dir, name, false);
}

int remove_dir(uint64_t dir, const char *name)
{
    return remove_name(dir, name, true);
}

int rename_name(uint64_t from_dir, const char *from, uint64_t to_dir, const char *to,
                uint32_t flags)
{
    Ash__Rename *request = MESSAGE(Rename, rename, .from_dir = from_dir, .from_name = text(from),
                                   .to_dir = to_dir, .to_name = text(to), .flags = flags);

    return change(CHANGE(RENAME, .rename = request));
}

/* A value without data removes the attribute. */
int set_xattr(uint64_t ino, const char *name, ProtobufCBinaryData value, uint32_t flags)
{
    Ash__Xattr *xattr = MESSAGE(Xattr, xattr, .name = text(name), .value = value);
    Ash__SetXattr *request = MESSAGE(SetXattr, set_xattr, .ino = ino, .xattr = xattr,
                                     .flags = flags, .remove = !value.data);

    return change(CHANGE(SET_XATTR, .set_xattr = request));
}

void purge(uint64_t ino)
{
    assert_int_equal(
        apply(OPERATION(PURGE, .purge = MESSAGE(Purge, purge, .n_inodes = 1, .inodes = &ino))), 0);
}

uint64_t allocate_block(void)
{
    assert_int_equal(send_request(ASH__OP__OP_ALLOCATE, MESSAGE(Request, request)), 0);
    return fixture.outcome->allocation->block;
}

void seal_block(uint64_t block)
{
    Ash__Request *request = MESSAGE(Request, request, .body_case = ASH__REQUEST__BODY_SEAL,
                                    .seal = MESSAGE(Seal, seal, .n_blocks = 1, .blocks = &block));

    assert_int_equal(send_request(ASH__OP__OP_SEAL, request), 0);
}

int commit_data(uint64_t ino, Ash__DataChange *data)
{
    data->base_version = attr_of(ino)->version;
    return change(CHANGE(COMMIT, .commit = MESSAGE(Commit, commit, .ino = ino, .data = data)));
}

int write_extent(uint64_t ino, uint64_t offset, uint64_t length, uint64_t block,
                 uint64_t block_offset)
{
    Ash__Extent *extent = MESSAGE(Extent, extent, .offset = offset, .length = length,
                                  .block = block, .block_offset = block_offset);
    uint64_t size = attr_of(ino)->size;

    return commit_data(ino, MESSAGE(DataChange, data_change, .keep_bytes = size, .n_extents = 1,
                                    .extents = &extent, .size = MAX(size, offset + length)));
}

int clone_range(uint64_t from, uint64_t from_offset, uint64_t to, uint64_t to_offset,
                uint64_t length)
{
    Ash__Clone *clone = MESSAGE(Clone, clone, .from_ino = from, .from_offset = from_offset,
                                .to_ino = to, .to_offset = to_offset, .length = length);

    return change(CHANGE(CLONE, .clone = clone));
}

int try_stat(uint64_t ino)
{
    return -state_stat(fixture.state, &fixture.actor, ino, fixture.arena, new_reply());
}

int try_map(uint64_t ino)
{
    return -state_map(fixture.state, &fixture.actor, MESSAGE(MapRange, map_range, .ino = ino),
                      fixture.arena, new_reply());
}

Ash__Map *map_of(uint64_t ino, uint64_t offset, uint64_t length)
{
    Ash__MapRange *range =
        MESSAGE(MapRange, map_range, .ino = ino, .offset = offset, .length = length);
    Ash__Reply *reply = new_reply();

    assert_int_equal(state_map(fixture.state, &fixture.actor, range, fixture.arena, reply), 0);
    return reply->maps[0];
}

Ash__Reply *list_dir(uint64_t dir, const char *after, uint32_t limit)
{
    Ash__List *list = MESSAGE(List, list, .dir = dir, .after = text(after), .limit = limit);
    Ash__Reply *reply = new_reply();

    assert_int_equal(state_list(fixture.state, &fixture.actor, list, fixture.arena, reply), 0);
    return reply;
}

Ash__Attr *attr_of(uint64_t ino)
{
    Ash__Reply *reply = new_reply();

    assert_int_equal(state_stat(fixture.state, &state_trusted_actor, ino, fixture.arena, reply), 0);
    return reply->attrs[0];
}

uint64_t resolve(uint64_t dir, const char *name)
{
    return state_resolve(fixture.state, dir, text(name));
}
