/* block_rig_client.c - a client that writes files, and checks them. */
#include "tests/unit/block_rig.h"

#include <string.h>
#include <sys/stat.h>

const BlockCaller rig_stranger = {"stranger", "127.0.0.1", true};

static Ash__Outcome *submit(Rig *rig, Ash__Op op, Ash__Request *request, Ash__Allocation *placement)
{
    Ash__ClientRequest logged = ASH__CLIENT_REQUEST__INIT;
    logged.client = RIG_CLIENT;
    logged.id = request->answered_below = ++rig->serial;
    logged.op = op;
    logged.request = request;
    logged.actor = (Ash__Actor *)&state_trusted_actor;
    logged.placement = placement;

    Ash__Operation operation = ASH__OPERATION__INIT;
    operation.kind_case = ASH__OPERATION__KIND_REQUEST;
    operation.request = &logged;
    Ash__Outcome *outcome = rig_apply(rig, &operation);
    assert_int_equal(outcome->status, 0);
    return outcome;
}

static void submit_change(Rig *rig, Ash__Change *change)
{
    Ash__Changes changes = ASH__CHANGES__INIT;
    changes.n_changes = 1;
    changes.changes = &change;
    Ash__Request request = ASH__REQUEST__INIT;
    request.body_case = ASH__REQUEST__BODY_CHANGES;
    request.changes = &changes;
    assert_int_equal(submit(rig, ASH__OP__OP_CHANGE, &request, NULL)->results[0]->status, 0);
}

static void commit(Rig *rig, uint64_t ino, Ash__Create *create, Ash__DataChange *data,
                   Ash__AttrChange *attr)
{
    Ash__Commit message = ASH__COMMIT__INIT;
    message.ino = ino;
    message.create = create;
    message.data = data;
    message.attr = attr;
    Ash__Change change = ASH__CHANGE__INIT;
    change.kind_case = ASH__CHANGE__KIND_COMMIT;
    change.commit = &message;
    submit_change(rig, &change);
}

int rig_place(Rig *rig, const BlockCaller *caller, Ash__Allocate request,
              Ash__Allocation **placement)
{
    return block_manager_place(rig->manager, caller, &request, rig->arena, placement, rig->now_ms);
}

uint64_t rig_open_block(Rig *rig, uint32_t replication)
{
    Ash__Allocate allocate = ASH__ALLOCATE__INIT;
    Ash__Allocation *placement;
    allocate.replication = replication;
    assert_int_equal(rig_place(rig, &rig_stranger, allocate, &placement), 0);

    Ash__Request request = ASH__REQUEST__INIT;
    request.body_case = ASH__REQUEST__BODY_ALLOCATE;
    request.allocate = &allocate;
    return submit(rig, ASH__OP__OP_ALLOCATE, &request, placement)->allocation->block;
}

void rig_seal(Rig *rig, uint64_t block_id)
{
    Ash__Seal seal = ASH__SEAL__INIT;
    seal.n_blocks = 1;
    seal.blocks = &block_id;
    Ash__Request request = ASH__REQUEST__INIT;
    request.body_case = ASH__REQUEST__BODY_SEAL;
    request.seal = &seal;
    submit(rig, ASH__OP__OP_SEAL, &request, NULL);
}

static ProtobufCBinaryData name_of(Rig *rig, uint64_t ino)
{
    char *name = arena_printf(rig->arena, "%" G_GUINT64_FORMAT, ino);
    return (ProtobufCBinaryData){strlen(name), (uint8_t *)name};
}

uint64_t rig_create(Rig *rig, uint32_t replication)
{
    if (rig->next_ino == 0) {
        Ash__Request request = ASH__REQUEST__INIT;
        rig->next_ino = submit(rig, ASH__OP__OP_RESERVE_INODES, &request, NULL)->first_ino;
    }
    uint64_t ino = rig->next_ino++;
    Ash__Create create = ASH__CREATE__INIT;
    create.dir = STATE_ROOT_INO;
    create.name = name_of(rig, ino);
    create.type = S_IFREG;
    Ash__AttrChange attr = ASH__ATTR_CHANGE__INIT;
    attr.fields = ASH__FIELD__FIELD_MODE | ASH__FIELD__FIELD_REPLICATION;
    attr.mode = 0644;
    attr.replication = replication;
    commit(rig, ino, &create, NULL, &attr);
    return ino;
}

void rig_set_replication(Rig *rig, uint64_t ino, uint32_t replication)
{
    Ash__AttrChange attr = ASH__ATTR_CHANGE__INIT;
    attr.fields = ASH__FIELD__FIELD_REPLICATION;
    attr.replication = replication;
    commit(rig, ino, NULL, NULL, &attr);
}

static const Ash__Attr *attr_of(Rig *rig, uint64_t ino)
{
    Ash__Reply reply = ASH__REPLY__INIT;
    assert_int_equal(state_stat(rig->state, &state_trusted_actor, ino, rig->arena, &reply), 0);
    return reply.attrs[0];
}

/* Followed by zeros to the end of a chunk. The caller frees it. */
static uint8_t *content_of(uint64_t ino, uint64_t offset, uint64_t length)
{
    uint8_t *bytes = g_malloc0(chunk_ceil(length));
    for (uint64_t i = 0; i < length; i++) {
        bytes[i] = (uint8_t)((((ino << 32) + offset + i) * UINT64_C(0x9e3779b97f4a7c15)) >> 56);
    }
    return bytes;
}

void rig_write(Rig *rig, uint64_t block_id, uint64_t ino, uint64_t offset, uint64_t length)
{
    Block block = rig_block(rig, block_id);
    g_autofree uint8_t *bytes = content_of(ino, offset, length);

    for (size_t i = 0; i < block.replica_count; i++) {
        RigNode *node = &rig->nodes[block.replicas[i].node];
        RigReplica *replica =
            block.length > 0 ? rig_replica(node, block_id) : rig_make_replica(node, block_id);
        g_byte_array_append(replica->bytes, bytes, chunk_ceil(length));
    }
    Ash__Extent *extent = arena_message(rig->arena, &ash__extent__descriptor);
    extent->offset = offset;
    extent->length = length;
    extent->block = block_id;
    extent->block_offset = block.length;

    const Ash__Attr *attr = attr_of(rig, ino);
    Ash__DataChange data = ASH__DATA_CHANGE__INIT;
    data.base_version = attr->version;
    data.keep_bytes = attr->size;
    data.size = MAX(attr->size, offset + length);
    data.n_extents = 1;
    data.extents = &extent;
    commit(rig, ino, NULL, &data, NULL);
}

uint64_t rig_store(Rig *rig, uint32_t replication, uint64_t length, uint64_t *ino)
{
    uint64_t block_id = rig_open_block(rig, replication);
    uint64_t file = rig_create(rig, replication);

    rig_write(rig, block_id, file, 0, length);
    rig_seal(rig, block_id);
    if (ino) {
        *ino = file;
    }
    return block_id;
}

uint64_t rig_clone(Rig *rig, uint64_t ino)
{
    Ash__Clone clone = ASH__CLONE__INIT;
    clone.from_ino = ino;
    clone.to_ino = rig_create(rig, 0);
    clone.length = attr_of(rig, ino)->size;
    Ash__Change change = ASH__CHANGE__INIT;
    change.kind_case = ASH__CHANGE__KIND_CLONE;
    change.clone = &clone;
    submit_change(rig, &change);
    return clone.to_ino;
}

void rig_delete(Rig *rig, uint64_t ino)
{
    Ash__Unlink unlink = ASH__UNLINK__INIT;
    unlink.dir = STATE_ROOT_INO;
    unlink.name = name_of(rig, ino);
    Ash__Change change = ASH__CHANGE__INIT;
    change.kind_case = ASH__CHANGE__KIND_UNLINK;
    change.unlink = &unlink;
    submit_change(rig, &change);

    Ash__Purge purge = ASH__PURGE__INIT;
    purge.n_inodes = 1;
    purge.inodes = &ino;
    Ash__Operation operation = ASH__OPERATION__INIT;
    operation.kind_case = ASH__OPERATION__KIND_PURGE;
    operation.purge = &purge;
    rig_apply(rig, &operation);
}

Ash__Map *rig_map(Rig *rig, uint64_t ino, Ash__Reply *reply)
{
    Ash__Reply own = ASH__REPLY__INIT;
    Ash__MapRange range = ASH__MAP_RANGE__INIT;
    range.ino = ino;
    range.length = GIB;
    reply = reply ? reply : &own;
    assert_int_equal(state_map(rig->state, &state_trusted_actor, &range, rig->arena, reply), 0);
    return reply->maps[reply->n_maps - 1];
}

void rig_check_file(Rig *rig, uint64_t ino, uint64_t origin, uint64_t size)
{
    const Ash__Map *map = rig_map(rig, ino, NULL);
    uint64_t stored = 0;

    for (size_t e = 0; e < map->n_extents; e++) {
        const Ash__Extent *extent = map->extents[e];
        g_autofree uint8_t *expected = content_of(origin, extent->offset, extent->length);
        Block block = rig_block(rig, extent->block);
        unsigned good = 0;

        for (size_t i = 0; i < block.replica_count; i++) {
            const RigReplica *replica = rig_replica(&rig->nodes[block.replicas[i].node], block.id);
            if (!block.replicas[i].corrupt) {
                assert_non_null(replica);
                assert_true(replica->bytes->len >= extent->block_offset + extent->length);
                assert_memory_equal(replica->bytes->data + extent->block_offset, expected,
                                    extent->length);
                good++;
            }
        }
        assert_true(good > 0);
        stored += extent->length;
    }
    assert_int_equal(stored, size);
}
