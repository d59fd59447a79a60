#include "namenode/gateways.h"

#include "common/clock.h"

#include <stdlib.h>

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

size_t gateways_list(const Leader *leader, Arena *arena, char ***addresses)
{
    char **list = arena_array(arena, char *, g_hash_table_size(leader->callers) + 1);
    uint64_t now_ms = clock_now_ms();
    GHashTableIter iter;
    const Caller *caller;
    size_t found = 0;
    size_t count = 0;

    g_hash_table_iter_init(&iter, leader->callers);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&caller)) {
        if (now_ms < caller->gateway_until_ms) {
            list[found++] = arena_string(arena, caller->gateway);
        }
    }
    qsort(list, found, sizeof *list, compare_texts);
    /* A gateway that has reconnected may still have its old connection. */
    for (size_t i = 0; i < found; i++) {
        if (count == 0 || !g_str_equal(list[count - 1], list[i])) {
            list[count++] = list[i];
        }
    }
    *addresses = list;
    return count;
}

void gateways_announce(Call *call, Caller *caller)
{
    const Ash__Gateway *gateway = call->message;
    Ash__Gateways reply = ASH__GATEWAYS__INIT;
    Address address;

    if (address_parse(gateway->address, GATEWAY_PORT, &address, NULL) < 0) {
        call_fail(call, EINVAL, "a gateway's address is HOST:PORT");
        return;
    }
    g_free(caller->gateway);
    caller->gateway = address_to_text(&address);
    caller->gateway_until_ms = clock_deadline(call->leader->config->settings.stale_after_ms);
    reply.n_addresses = gateways_list(call->leader, call->arena, &reply.addresses);
    call_answer(call, &reply.base);
}
