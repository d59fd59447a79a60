/* Where a file's bytes lie. This always asks the NameNode, since replicas move without a recall. */
#include "client/read.h"

#include <inttypes.h>
#include <jansson.h>

typedef struct {
    AshlarSpan public;
    const char *nodes[2 * SETTINGS_MAX_REPLICATION];
    const char *hosts[2 * SETTINGS_MAX_REPLICATION];
} Span;

static int fetch(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, uint64_t offset, Call **call)
{
    g_auto(Op) op = op_begin(fs, caller);
    Inode *inode = NULL;

    int result = op_inode(&op, ino, &inode);
    if (result == 0 && !S_ISREG(inode->meta.mode)) {
        return S_ISDIR(inode->meta.mode) ? -EISDIR : -EINVAL;
    }
    result = result ?: op_access(&op, inode, R_OK) ?: op_settle(&op, inode);
    result = result ?: read_map(&op, inode, offset, ASHLAR_FILE_MAX - offset, call);
    return result ?: call_reply(*call)->n_maps == 1 && call_reply(*call)->n_attrs == 1 ? 0 : -EIO;
}

static void begin_span(Ashlar *fs, const Ash__Extent *extent, const Ash__Reply *reply, Span *span)
{
    span->public = (AshlarSpan){extent->offset, 0, extent->block, 0, span->nodes, span->hosts};
    if (extent->location >= reply->n_locations) {
        return;
    }
    const Ash__Location *location = reply->locations[extent->location];
    size_t count = MIN(MIN(location->live, location->n_nodes), G_N_ELEMENTS(span->nodes));

    for (size_t i = 0; i < count; i++) {
        span->nodes[i] = pool_node_name(fs->pool, location->nodes[i]);
        span->hosts[i] = pool_node_host(fs->pool, location->nodes[i]);
    }
    span->public.replica_count = count;
}

int ashlar_locate(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, AshlarSpanFunc visit,
                  void *data)
{
    Span span = {0};

    for (uint64_t offset = 0, size = 1; offset < size;) {
        g_autoptr(Call) call = NULL;
        int result = fetch(fs, caller, ino, offset, &call);
        if (result < 0) {
            return result;
        }
        const Ash__Reply *reply = call_reply(call);
        const Ash__Map *map = reply->maps[0];

        for (size_t i = 0; i < map->n_extents; i++) {
            const Ash__Extent *extent = map->extents[i];

            if (extent->block != span.public.block ||
                extent->offset != span.public.offset + span.public.length) {
                if (span.public.length > 0 && !visit(data, &span.public)) {
                    return 0;
                }
                begin_span(fs, extent, reply, &span);
            }
            span.public.length += extent->length;
        }
        offset = map->offset + map->length;
        size = map->length > 0 ? reply->attrs[0]->size : 0;
    }
    if (span.public.length > 0) {
        visit(data, &span.public);
    }
    return 0;
}

static json_t *strings_to_json(const char *const *strings, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++) {
        json_array_append_new(array, json_string(strings[i]));
    }
    return array;
}

static bool append_span(void *data, const AshlarSpan *span)
{
    json_array_append_new(
        data, json_pack("{sI sI so so so}", "offset", (json_int_t)span->offset, "length",
                        (json_int_t)span->length, "block", json_sprintf("%016" PRIx64, span->block),
                        "nodes", strings_to_json(span->nodes, span->replica_count), "hosts",
                        strings_to_json(span->hosts, span->replica_count)));
    return true;
}

int ashlar_locate_json(Ashlar *fs, const AshlarCaller *caller, uint64_t ino, char **json)
{
    json_auto_t *spans = json_array();

    int result = ashlar_locate(fs, caller, ino, append_span, spans);
    if (result == 0) {
        *json = json_dumps(spans, 0);
        result = *json != NULL ? 0 : -ENOMEM;
    }
    return result;
}
