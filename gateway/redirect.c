#include "gateway/redirect.h"

#include "gateway/reply.h"

/* As in Hadoop's HttpFS. */
#define FOLLOWED_PARAM "data"
#define HTTPS_PORT 443

bool redirect_was_followed(const Request *request)
{
    return request_lists(request, FOLLOWED_PARAM, "true");
}

/* When it retries, Hadoop names the gateways that have failed it. */
static bool is_excluded(const Request *request, const Address *address)
{
    g_autofree char *text = address_to_text(address);

    return request_lists(request, "excludedatanodes", text);
}

/* The address by which the client reached this gateway is one that works for it. */
static Address own_address(const Request *request)
{
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    Address address;

    if (host == NULL || address_parse(host, HTTPS_PORT, &address, NULL) < 0) {
        return request->gateway->address;
    }
    return address;
}

static Address choose_gateway(const Request *request)
{
    g_autoptr(GArray) entries = roster_entries(request->gateway->roster);
    Address peer = request_peer(request);
    Address chosen = own_address(request);
    bool usable = !is_excluded(request, &chosen);

    for (guint i = 0; i < entries->len; i++) {
        const RosterEntry *entry = &g_array_index(entries, RosterEntry, i);
        bool beside_client = g_str_equal(entry->numeric.host, peer.host);

        if ((beside_client || !usable) && !is_excluded(request, &entry->address)) {
            chosen = entry->address;
            usable = true;
        }
    }
    return chosen;
}

int redirect_reply(Request *request)
{
    Address gateway = choose_gateway(request);
    GHashTable *params = request->target.params;
    bool as_json = false;

    int result = request_flag(request, "noredirect", &as_json);
    if (result < 0) {
        return result;
    }
    g_hash_table_remove(params, "noredirect");
    g_hash_table_remove(params, "excludedatanodes");
    g_hash_table_insert(params, g_strdup(FOLLOWED_PARAM), g_strdup("true"));
    g_autofree char *url = target_to_url(&request->target, &gateway);
    if (as_json) {
        return reply_json(request, json_pack("{so}", "Location", reply_text(url)));
    }
    reply_empty(request, MHD_HTTP_TEMPORARY_REDIRECT);
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_LOCATION, url);
    return 0;
}
