/* mutate.c - changes one field of a protobuf message. A change to its bytes mostly spoils the
 * lengths around it, and so tests only the protobuf library. */
#include "proto/arena.h"
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

#define TEXT_MAX_BYTES 300

typedef struct {
    GRand *random;
    Arena *arena;
} Mutation;

static unsigned pick(const Mutation *mutation, size_t bound)
{
    return g_rand_int_range(mutation->random, 0, (int)bound);
}

static size_t value_bytes(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        return sizeof(uint32_t);
    }
}

/* Neighbours name other inodes, blocks and entries; the edges of powers of two overflow. */
static void mutate_number(const Mutation *mutation, void *value, size_t size)
{
    uint64_t number = size == sizeof(uint64_t) ? *(uint64_t *)value : *(uint32_t *)value;

    switch (pick(mutation, 5)) {
    case 0:
        LLVMFuzzerMutate(value, size, size);
        return;
    case 1:
        number = pick(mutation, 16);
        break;
    case 2:
        number = (UINT64_C(2) << (size * 8 - 1 - pick(mutation, 1 + pick(mutation, size * 8)))) -
                 pick(mutation, 3);
        break;
    default:
        number = number + pick(mutation, 9) - 4;
    }
    if (size == sizeof(uint64_t)) {
        *(uint64_t *)value = number;
    } else {
        *(uint32_t *)value = number;
    }
}

/* The result is followed by a NUL. */
static ProtobufCBinaryData mutate_bytes(const Mutation *mutation, const void *data, size_t size)
{
    uint8_t *bytes = arena_alloc(mutation->arena, size + TEXT_MAX_BYTES + 1);

    if (size > 0) {
        memcpy(bytes, data, size);
    }
    size = pick(mutation, 16) == 0 ? 0 : LLVMFuzzerMutate(bytes, size, size + TEXT_MAX_BYTES);
    bytes[size] = '\0';
    return (ProtobufCBinaryData){size, bytes};
}

static void mutate_message(const Mutation *mutation, ProtobufCMessage *message);

static void mutate_value(const Mutation *mutation, const ProtobufCFieldDescriptor *field,
                         void *value)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage **inner = value;
        *inner = *inner ?: arena_message(mutation->arena, field->descriptor);
        mutate_message(mutation, *inner);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = value;
        *bytes = mutate_bytes(mutation, bytes->data, bytes->len);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        char **text = value;
        *text = (char *)mutate_bytes(mutation, *text, *text ? strlen(*text) : 0).data;
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(protobuf_c_boolean *)value ^= 1;
    } else {
        mutate_number(mutation, value, value_bytes(field));
    }
}

static void mutate_list(const Mutation *mutation, const ProtobufCFieldDescriptor *field,
                        uint8_t **items, size_t *count)
{
    size_t size = value_bytes(field);

    if (*count == 0 || pick(mutation, 6) == 0) {
        uint8_t *longer = arena_alloc(mutation->arena, (*count + 1) * size);
        if (*count > 0) {
            memcpy(longer, *items, *count * size);
            memcpy(longer + *count * size, *items + pick(mutation, *count) * size, size);
        }
        *items = longer;
        ++*count;
    } else if (pick(mutation, 8) == 0) {
        --*count;
        return;
    }
    mutate_value(mutation, field, *items + pick(mutation, *count) * size);
}

static bool is_other_choice(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    return (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
           G_STRUCT_MEMBER(uint32_t, message, field->quantifier_offset) != field->id;
}

/* Mostly goes down into what the message holds already, since the details are there. */
static const ProtobufCFieldDescriptor *pick_field(const Mutation *mutation,
                                                  const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;

    for (;;) {
        const ProtobufCFieldDescriptor *field = &type->fields[pick(mutation, type->n_fields)];
        bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
        bool absent = is_other_choice(message, field) ||
                      (is_message && !G_STRUCT_MEMBER(void *, message, field->offset));
        if (pick(mutation, absent ? 64 : is_message ? 1 : 16) == 0) {
            return field;
        }
    }
}

static void mutate_message(const Mutation *mutation, ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *field = pick_field(mutation, message);
    void *value = G_STRUCT_MEMBER_P(message, field->offset);
    void *quantifier = G_STRUCT_MEMBER_P(message, field->quantifier_offset);

    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(mutation, field, value, quantifier);
        return;
    }
    if (is_other_choice(message, field)) {
        *(uint32_t *)quantifier = field->id;
        memset(value, 0, value_bytes(field));
    }
    if (pick(mutation, 32) == 0) {
        memset(value, 0, value_bytes(field));
    } else {
        mutate_value(mutation, field, value);
    }
}

static GBytes *mutate_packed(const Mutation *mutation, const ProtobufCMessageDescriptor *type,
                             GBytes *packed)
{
    size_t size;
    const uint8_t *data = g_bytes_get_data(packed, &size);
    ProtobufCMessage *message =
        protobuf_c_message_unpack(type, arena_allocator(mutation->arena), size, data)
            ?: arena_message(mutation->arena, type);

    mutate_message(mutation, message);
    return frame_pack(message);
}

size_t fuzz_mutate_messages(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size,
                            size_t max_size, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) parts = fuzz_split(data, size);
    Mutation mutation = {random, arena};
    unsigned choice = pick(&mutation, 16);

    if (choice == 0 || parts->len == 0) {
        return LLVMFuzzerMutate(data, size, max_size);
    }
    unsigned chosen = pick(&mutation, parts->len);
    GBytes *part = parts->pdata[chosen];
    if (choice == 1) {
        g_ptr_array_remove_index(parts, chosen);
    } else if (choice <= 3) {
        g_ptr_array_insert(parts, pick(&mutation, parts->len + 1), g_bytes_ref(part));
    } else {
        parts->pdata[chosen] = mutate_packed(&mutation, type, part);
        g_bytes_unref(part);
    }
    return fuzz_join(parts, data, max_size);
}
