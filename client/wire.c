#include "client/wire.h"

ProtobufCBinaryData wire_name(const char *name)
{
    return (ProtobufCBinaryData){strlen(name), (uint8_t *)name};
}

Ash__Change *wire_change(Arena *arena, Ash__Change__KindCase kind, struct timespec time)
{
    Ash__Change *change = arena_message(arena, &ash__change__descriptor);

    change->kind_case = kind;
    change->time = meta_time_to_wire(arena, time);
    return change;
}

Ash__Change *wire_commit(Arena *arena, uint64_t ino, const Meta *meta, uint32_t fields)
{
    Ash__Change *change = wire_change(arena, ASH__CHANGE__KIND_COMMIT, meta->ctime);

    change->commit = arena_message(arena, &ash__commit__descriptor);
    change->commit->ino = ino;
    change->commit->attr = meta_to_wire(arena, meta, fields);
    return change;
}

Ash__Change *wire_create(Arena *arena, uint64_t ino, const Meta *meta, uint64_t dir,
                         const char *name)
{
    Ash__Change *change = wire_commit(arena, ino, meta, META_ALL_FIELDS);
    Ash__Create *create = arena_message(arena, &ash__create__descriptor);

    create->dir = dir;
    create->name = wire_name(name ?: "");
    create->unnamed = name == NULL;
    create->type = meta->mode & S_IFMT;
    create->rdev = meta->rdev;
    if (meta->target != NULL) {
        create->target.data = (uint8_t *)g_bytes_get_data(meta->target, &create->target.len);
    }
    change->commit->create = create;
    return change;
}

Ash__Change *wire_unlink(Arena *arena, uint64_t dir, const char *name, bool directory,
                         struct timespec time)
{
    Ash__Change *change = wire_change(arena, ASH__CHANGE__KIND_UNLINK, time);

    change->unlink = arena_message(arena, &ash__unlink__descriptor);
    change->unlink->dir = dir;
    change->unlink->name = wire_name(name);
    change->unlink->directory = directory;
    return change;
}
