/* GETFILEBLOCKLOCATIONS, and its older form GET_BLOCK_LOCATIONS.
 *
 * Hadoop expects blocks that cover a file without a gap, and cuts its splits at multiples of the
 * block size. So each such stretch of the file is reported as one block, on the hosts of its
 * longest span, and a hole joins the block that follows it. */
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/reply.h"

#include <netdb.h>
#include <unistd.h>

typedef struct {
    uint64_t offset;
    uint64_t end;
    uint64_t id;
    uint64_t span_bytes;
    bool lost;    /* Some of its bytes have no live replica. */
    char **hosts; /* As the DataNodes advertise them. */
} Block;

typedef struct Survey Survey;
typedef json_t *(*Describer)(Survey *survey, const Block *block);

struct Survey {
    const Gateway *gateway;
    Describer describe;
    uint64_t block_bytes;
    uint64_t size;
    uint64_t first; /* The range that was asked for. */
    uint64_t end;
    Block block;         /* The one being gathered. */
    GHashTable *spelled; /* Host to host. */
    json_t *list;
};

/* Schedulers compare hosts as text: Spark's workers go by their numeric address, YARN's by name. */
static char *spell_anew(const char *host, bool as_name)
{
    struct sockaddr_storage resolved;
    Address address = {0};

    if (g_hostname_is_ip_address(host) != as_name) {
        return g_strdup(host);
    }
    g_strlcpy(address.host, host, sizeof address.host);
    int size = address_resolve(&address, &resolved, NULL);
    if (size < 0 || getnameinfo((struct sockaddr *)&resolved, size, address.host,
                                sizeof address.host, NULL, 0, as_name ? 0 : NI_NUMERICHOST) != 0) {
        return g_strdup(host);
    }
    return g_strdup(address.host);
}

static const char *spell(Survey *survey, const char *host)
{
    char *spelled = g_hash_table_lookup(survey->spelled, host);

    if (spelled == NULL) {
        spelled = spell_anew(host, survey->gateway->host_names);
        g_hash_table_insert(survey->spelled, g_strdup(host), spelled);
    }
    return spelled;
}

static json_t *describe_location(Survey *survey, const Block *block)
{
    json_t *hosts = json_array();
    json_t *names = json_array();
    json_t *paths = json_array();

    for (char **host = block->hosts; host != NULL && *host != NULL; host++) {
        const char *spelled = spell(survey, *host);

        json_array_append_new(hosts, reply_text(spelled));
        json_array_append_new(names, json_sprintf("%s:%u", spelled, survey->gateway->address.port));
        json_array_append_new(
            paths, json_sprintf("/default-rack/%s:%u", spelled, survey->gateway->address.port));
    }
    return json_pack("{s[] sb so sI so sI s[] so}", "cachedHosts", "corrupt", block->lost, "hosts",
                     hosts, "length", (json_int_t)(block->end - block->offset), "names", names,
                     "offset", (json_int_t)block->offset, "storageTypes", "topologyPaths", paths);
}

static json_t *describe_located_block(Survey *survey, const Block *block)
{
    int port = survey->gateway->address.port;
    json_t *locations = json_array();

    for (char **host = block->hosts; host != NULL && *host != NULL; host++) {
        const char *spelled = spell(survey, *host);

        json_array_append_new(locations,
                              json_pack("{ss ss si si si ss}", "hostName", spelled, "ipAddr",
                                        spelled, "infoPort", port, "ipcPort", port, "xferPort",
                                        port, "networkLocation", "/default-rack"));
    }
    return json_pack("{s{ss sI sI si} sb so sI}", "block", "blockPoolId",
                     survey->gateway->config->settings.cluster_id, "blockId", (json_int_t)block->id,
                     "numBytes", (json_int_t)(block->end - block->offset), "generationStamp", 1,
                     "isCorrupt", block->lost, "locations", locations, "startOffset",
                     (json_int_t)block->offset);
}

static void end_block(Survey *survey)
{
    Block *block = &survey->block;

    if (MAX(block->offset, survey->first) < MIN(block->end, survey->end)) {
        json_array_append_new(survey->list, survey->describe(survey, block));
    }
    g_strfreev(block->hosts);
    *block = (Block){.offset = block->end, .end = block->end};
}

static void take_hosts(Block *block, const AshlarSpan *span)
{
    g_strfreev(block->hosts);
    block->hosts = g_new0(char *, span->replica_count + 1);
    for (size_t i = 0; i < span->replica_count; i++) {
        block->hosts[i] = g_strdup(span->hosts[i]);
    }
    block->id = span->block;
}

static bool add_span(void *data, const AshlarSpan *span)
{
    Survey *survey = data;
    Block *block = &survey->block;
    uint64_t span_end = MIN(span->offset + span->length, survey->size);

    for (uint64_t at = span->offset; at < span_end; at = block->end) {
        if (at >= block->end) {
            end_block(survey);
            block->end = MIN((at / survey->block_bytes + 1) * survey->block_bytes, survey->size);
        }
        uint64_t bytes = MIN(span_end, block->end) - at;
        block->lost |= span->replica_count == 0;
        if (bytes > block->span_bytes) {
            block->span_bytes = bytes;
            take_hosts(block, span);
        }
    }
    return block->offset < survey->end;
}

/* *list is the caller's to release, also after a failure. */
static int survey_file(Request *request, Describer describe, json_t **list, AshlarAttr *attr)
{
    int64_t length = INT64_MAX;
    int64_t offset = 0;

    int result = request_number(request, "offset", 0, INT64_MAX, &offset);
    result = result ?: request_number(request, "length", 0, INT64_MAX, &length);
    result = result ?: paths_find_file(request, request->target.path, R_OK, attr);
    if (result != 0) {
        return result;
    }
    g_autoptr(GHashTable) spelled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Survey survey = {
        .gateway = request->gateway,
        .describe = describe,
        .block_bytes = ashlar_block_size(request->fs),
        .size = attr->stat.st_size,
        .first = offset,
        .end = (uint64_t)offset + MAX(length, 1),
        .spelled = spelled,
        .list = *list = json_array(),
    };
    result = ashlar_locate(request->fs, &request->caller, attr->stat.st_ino, add_span, &survey);
    survey.block.end = survey.size;
    end_block(&survey);
    return result;
}

int locations_get(Request *request)
{
    json_auto_t *list = NULL;
    AshlarAttr attr;

    return survey_file(request, describe_location, &list, &attr)
               ?: reply_json(request,
                             json_pack("{s{sO}}", "BlockLocations", "BlockLocation", list));
}

int locations_get_located_blocks(Request *request)
{
    json_auto_t *list = NULL;
    AshlarAttr attr;

    int result = survey_file(request, describe_located_block, &list, &attr);
    if (result != 0) {
        return result;
    }
    return reply_json(request, json_pack("{s{sI sb sb sO}}", "LocatedBlocks", "fileLength",
                                         (json_int_t)attr.stat.st_size, "isLastBlockComplete", true,
                                         "isUnderConstruction", false, "locatedBlocks", list));
}
