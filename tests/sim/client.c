/* client.c - finding the leader, renewing, and sending requests again under their ids. */
#include "tests/sim/client.h"

#include "tests/sim/network.h"

enum {
    TURN_MS = 700,
    PAUSE_MS = 150,
    SILENCE_MS = 1200,
    RENEWALS_PER_TERM = 5,
    DRIFT_DIVISOR = 50,
    WORK_MS = 120,
};

Client clients[CLIENTS];
Tally tally;
static uint64_t last_session;

static uint64_t now_ms(const Client *client)
{
    return host_now_ms(client->host);
}

bool client_has_lease(const Client *client)
{
    return now_ms(client) < client->lease_until_ms;
}

Request *request_new(Ash__Op op, Ash__Request__BodyCase body)
{
    Arena *arena = arena_new();
    Request *request = arena_array(arena, Request, 1);

    *request = (Request){.op = op, .arena = arena, .message = ASH__REQUEST__INIT};
    request->message.body_case = body;
    return request;
}

static void request_free(void *request)
{
    arena_free(((Request *)request)->arena);
}

static void transmit(void *data, void *client)
{
    const Request *request = data;

    link_send(((Client *)client)->link, &(Frame){.op = request->op, .id = request->id},
              &request->message.base, NULL, 0);
}

void client_send(Client *client, Request *request)
{
    request->id = ++client->next_id;
    request->moment = oracle_moment();
    request->began_ms = world.now_ms;
    g_queue_push_tail(&client->unanswered, request);
    request->message.answered_below = ((Request *)client->unanswered.head->data)->id;
    if (client->welcomed) {
        transmit(request, client);
    }
}

void client_answer(Client *client, uint64_t recall_id)
{
    Frame answer = {.op = ASH__OP__OP_RECALL, .flags = FRAME_REPLY, .id = recall_id};

    link_send(client->link, &answer, NULL, NULL, 0);
}

static void disconnect(Client *client)
{
    g_clear_pointer(&client->link, link_abandon);
    client->deadline_ms = now_ms(client) + pick(client->welcomed ? 2 : PAUSE_MS);
    client->welcomed = false;
}

static void forget_session(Client *client)
{
    disconnect(client);
    g_queue_clear_full(&client->unanswered, request_free);
    *client = (Client){
        .host = client->host,
        .session = ++last_session,
        .cache = g_array_set_size(client->cache, 0),
        .watches = g_array_set_size(client->watches, 0),
        .holds = g_array_set_size(client->holds, 0),
    };
    trace("takes session %u", (unsigned)client->session);
}

void client_restart(Client *client, bool says_goodbye)
{
    world.current = client->host;
    if (says_goodbye) {
        client_send(client, request_new(ASH__OP__OP_GOODBYE, ASH__REQUEST__BODY__NOT_SET));
    } else {
        network_unplug(client->host, true);
    }
    forget_session(client);
}

/* ---- Renewing. */

static void start_renewal(Client *client)
{
    client->renewal_sent_ms = now_ms(client);
    client->called_ms = world.now_ms;
}

static void extend_lease(Client *client)
{
    uint64_t term_ms = world.settings.lease_term_ms;

    client->lease_until_ms = client->renewal_sent_ms + term_ms - term_ms / DRIFT_DIVISOR;
    client->heard_ms = client->called_ms;
}

static void await_answer(Client *client)
{
    client->deadline_ms = now_ms(client) + MIN(SILENCE_MS, world.settings.lease_term_ms);
}

static void renew(Client *client)
{
    Request *request = request_new(ASH__OP__OP_RENEW, ASH__REQUEST__BODY_RENEW);
    Ash__Renew *body = arena_message(request->arena, &ash__renew__descriptor);

    body->seen_index = client->seen_index;
    arena_append(request->arena, body, open, client->open_ino);
    request->message.renew = body;
    client->renewing = true;
    start_renewal(client);
    await_answer(client);
    client_send(client, request);
}

/* ---- Frames. */

static void say_hello(void *owner, Link *link G_GNUC_UNUSED)
{
    Client *client = owner;
    Request *request = request_new(ASH__OP__OP_HELLO, ASH__REQUEST__BODY_HELLO);
    Ash__Hello *hello = arena_message(request->arena, &ash__hello__descriptor);

    hello->client = client->session;
    hello->resume = client->established;
    arena_append(request->arena, hello, open, client->open_ino);
    beliefs_reclaim(client, request->arena, hello);
    request->message.hello = hello;
    client->hello_unanswered = true;
    start_renewal(client);
    transmit(request, client);
    request_free(request);
}

static void hear_welcome(Client *client, const Frame *frame, const Ash__Reply *reply, Arena *arena)
{
    client->hello_unanswered = false;
    if (frame->status == ASH__STATUS__STATUS_EXPIRED) {
        tally.expiries++;
        forget_session(client);
    } else if (frame->status == ASH__STATUS__STATUS_NOT_LEADER) {
        const Ash__Failure *failure =
            frame_unpack(frame, &ash__failure__descriptor, arena_allocator(arena));
        address_parse(failure->leader, NAMENODE_PORT, &client->hint, NULL);
        disconnect(client);
    } else {
        check(reply, "its HELLO is refused with status %d", frame->status);
        client->established = client->welcomed = true;
        client->hint = *link_address(client->link);
        beliefs_welcome(client, reply);
        extend_lease(client);
        g_queue_foreach(&client->unanswered, transmit, client);
    }
}

static void hear_reply(Client *client, const Frame *frame, const Ash__Reply *reply)
{
    GList *item = client->unanswered.head;

    while (item && ((Request *)item->data)->id != frame->id) {
        item = item->next;
    }
    check(item, "has a reply to request %u, which is not outstanding", (unsigned)frame->id);
    Request *request = item->data;
    g_queue_delete_link(&client->unanswered, item);
    if (request->op == ASH__OP__OP_RENEW) {
        check(reply, "its RENEW is refused with status %d", frame->status);
        client->renewing = false;
        client->seen_index = reply->index;
        extend_lease(client);
    } else {
        work_finish(client, request, frame->status, reply);
    }
    request_free(request);
}

static void on_frame(void *owner, Link *link G_GNUC_UNUSED, const Frame *frame)
{
    Client *client = owner;
    g_autoptr(Arena) arena = arena_new();
    ProtobufCAllocator *allocator = arena_allocator(arena);

    await_answer(client);
    if (!(frame->flags & FRAME_REPLY)) {
        check(client->welcomed, "has a recall before its welcome");
        beliefs_recall(client, frame_unpack(frame, &ash__recall__descriptor, allocator), frame->id);
        return;
    }
    const Ash__Reply *reply =
        frame->status == 0 ? frame_unpack(frame, &ash__reply__descriptor, allocator) : NULL;
    if (!client->welcomed) {
        hear_welcome(client, frame, reply, arena);
    } else if (frame->status == ASH__STATUS__STATUS_NOT_LEADER ||
               frame->status == ASH__STATUS__STATUS_EXPIRED) {
        disconnect(client);
    } else {
        hear_reply(client, frame, reply);
    }
    beliefs_audit();
}

static void on_closed(void *client, Link *link G_GNUC_UNUSED, const char *reason G_GNUC_UNUSED)
{
    disconnect(client);
}

/* ---- Turns. */

static void connect_somewhere(Client *client)
{
    static const LinkHandlers handlers = {say_hello, on_frame, on_closed};
    const Address *address = client->hint.host[0] != '\0'
                                 ? &client->hint
                                 : &world.settings.namenodes[pick(world.settings.namenode_count)];

    client->link = link_connect(client->host->links, address, &handlers, client);
    client->hint.host[0] = '\0';
    client->deadline_ms = now_ms(client) + TURN_MS;
}

static uint64_t next_session_ms(const Client *client)
{
    return client->welcomed && !client->renewing
               ? client->renewal_sent_ms + world.settings.lease_term_ms / RENEWALS_PER_TERM
               : client->deadline_ms;
}

static void take_turn(Host *host)
{
    Client *client = host->program;

    if (now_ms(client) >= next_session_ms(client)) {
        if (!client->link) {
            connect_somewhere(client);
        } else if (client->welcomed && !client->renewing) {
            renew(client);
        } else {
            disconnect(client);
        }
    }
    if (now_ms(client) >= client->next_work_ms) {
        work_start(client);
        client->next_work_ms = now_ms(client) + pick(one_in(2) ? WORK_MS : 4);
    }
    links_flush(host->links);
    host_wake_at(host, MIN(next_session_ms(client), client->next_work_ms));
}

void clients_begin(void)
{
    last_session = 0;
    for (unsigned i = 0; i < CLIENTS; i++) {
        Client *client = &clients[i];
        *client = (Client){
            .host = &world.hosts[NAMENODES_MAX + i],
            .cache = g_array_new(false, false, sizeof(Cached)),
            .watches = g_array_new(false, false, sizeof(Watch)),
            .holds = g_array_new(false, false, sizeof(Hold)),
        };
        world.current = client->host;
        client->host->program = client;
        client->host->turn = take_turn;
        links_new(NULL, NULL, -1, NULL, NULL);
        forget_session(client);
    }
}

void clients_end(void)
{
    for (Client *client = clients; client < clients + CLIENTS; client++) {
        client_restart(client, false);
        links_free(client->host->links);
        g_array_unref(client->cache);
        g_array_unref(client->watches);
        g_array_unref(client->holds);
    }
}
