/* work.c - what a client asks for, at random, in a namespace small enough that clients collide. */
#include "tests/sim/client.h"

#include "namenode/state/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define OUTSTANDING_MAX 4

/* A new message that lives as long as the request. */
#define BODY(request, type) arena_message((request)->arena, &ash__##type##__descriptor)

static uint64_t pick_recent(const Client *client, bool file)
{
    return client->recent[file][pick(RECENT)] ?: STATE_ROOT_INO;
}

static uint64_t pick_directory(const Client *client)
{
    return one_in(2) ? STATE_ROOT_INO : pick_recent(client, false);
}

static bool awaits(const Client *client, Ash__Op op, uint64_t subject, bool guarded)
{
    for (const GList *item = client->unanswered.head; item; item = item->next) {
        const Request *request = item->data;
        if ((!op || request->op == op) && (!subject || request->subject == subject) &&
            (!guarded || request->guarded)) {
            return true;
        }
    }
    return false;
}

bool work_relies_on(const Client *client, uint64_t ino)
{
    return awaits(client, 0, ino, true);
}

/* ---- Reads and leases. */

static void ask_about(Client *client, Ash__Op op, uint64_t ino)
{
    Request *request = request_new(op, ASH__REQUEST__BODY_INODE);

    request->message.inode = BODY(request, inode);
    request->message.inode->ino = ino;
    request->subject = op == ASH__OP__OP_ACQUIRE ? ino : 0;
    client_send(client, request);
}

static void stat_something(Client *client)
{
    ask_about(client, ASH__OP__OP_STAT, pick_recent(client, one_in(2)));
}

static void look_up(Client *client)
{
    Request *request = request_new(ASH__OP__OP_LOOKUP, ASH__REQUEST__BODY_LOOKUP);

    request->message.lookup = BODY(request, lookup);
    request->message.lookup->dir = pick_directory(client);
    request->message.lookup->name = oracle_name(pick(NAMES));
    client_send(client, request);
}

static void list(Client *client)
{
    Request *request = request_new(ASH__OP__OP_LIST, ASH__REQUEST__BODY_LIST);

    request->message.list = BODY(request, list);
    request->message.list->dir = pick_directory(client);
    request->message.list->limit = NAMES;
    client_send(client, request);
}

static void acquire(Client *client)
{
    uint64_t ino = pick_recent(client, !one_in(3));

    if (!beliefs_hold(client, ino) && !awaits(client, 0, ino, false)) {
        ask_about(client, ASH__OP__OP_ACQUIRE, ino);
    }
}

static Hold *pick_idle_hold(const Client *client)
{
    Hold *hold =
        client->holds->len ? &g_array_index(client->holds, Hold, pick(client->holds->len)) : NULL;

    return hold && !awaits(client, 0, hold->ino, false) ? hold : NULL;
}

static void release(Client *client)
{
    Request *request = request_new(ASH__OP__OP_RELEASE, ASH__REQUEST__BODY_RELEASE);
    const Hold *hold = pick_idle_hold(client);

    request->message.release = BODY(request, release);
    if (hold) {
        arena_append(request->arena, request->message.release, exclusive, hold->ino);
        beliefs_drop_hold(client, hold);
    }
    if (client->watches->len > 0) {
        Watch *watch = &g_array_index(client->watches, Watch, pick(client->watches->len));
        if (!watch->releasing) {
            arena_append(request->arena, request->message.release, watches, watch->ino);
            beliefs_release_watch(client, watch);
        }
    }
    client_send(client, request);
}

/* Closes its file, and opens another if the cache lets it. */
static void reopen(Client *client)
{
    const Cached *cached = beliefs_cached(client, oracle_fact(pick_directory(client), pick(NAMES)));
    bool usable = client_has_lease(client) && !awaits(client, ASH__OP__OP_CHANGE, 0, false);

    client->open_ino = cached && usable ? cached->value : 0;
}

static void lock_or_unlock(Client *client)
{
    if (awaits(client, ASH__OP__OP_LOCK, 0, false)) {
        return;
    }
    Request *request = request_new(ASH__OP__OP_LOCK, ASH__REQUEST__BODY_LOCK);
    Ash__LockRequest *body = request->message.lock = BODY(request, lock_request);

    body->ino = STATE_ROOT_INO;
    body->wait = one_in(4);
    body->lock = BODY(request, lock);
    body->lock->flock = pick(LOCKS);
    body->lock->last = INT64_MAX;
    body->lock->type = client->locks[body->lock->flock] ? ASH__LOCK__TYPE__UNLOCK : 1 + pick(2);
    client->locks[body->lock->flock] = ASH__LOCK__TYPE__UNLOCK;
    client_send(client, request);
}

/* ---- Changes. */

static Request *changes_new(void)
{
    Request *request = request_new(ASH__OP__OP_CHANGE, ASH__REQUEST__BODY_CHANGES);

    request->message.changes = BODY(request, changes);
    request->message.changes->keep_created = true;
    return request;
}

/* Its time tells one state of an inode from another. */
static Ash__Change *add_change(Request *request, Ash__Change__KindCase kind)
{
    Ash__Change *change = BODY(request, change);

    change->kind_case = kind;
    change->time = BODY(request, time);
    change->time->seconds = pick(UINT32_MAX);
    arena_append(request->arena, request->message.changes, changes, change);
    return change;
}

static Ash__Commit *add_commit(Request *request, uint64_t ino)
{
    Ash__Commit *commit = BODY(request, commit);

    commit->ino = ino;
    commit->attr = BODY(request, attr_change);
    commit->attr->fields = ASH__FIELD__FIELD_MODE;
    commit->attr->mode = pick(ACCESSPERMS);
    add_change(request, ASH__CHANGE__KIND_COMMIT)->commit = commit;
    return commit;
}

static void add_create(Client *client, Request *request, uint64_t dir, unsigned name)
{
    Ash__Create *create = BODY(request, create);

    create->dir = dir;
    create->name = oracle_name(name);
    create->type = dir == STATE_ROOT_INO && one_in(2) ? S_IFDIR : S_IFREG;
    add_commit(request, client->next_ino++)->create = create;
}

static void add_any_change(Client *client, Request *request)
{
    uint64_t dir = pick_directory(client);
    ProtobufCBinaryData name = oracle_name(pick(NAMES));
    unsigned choice = pick(10);

    if (choice < 3) {
        add_create(client, request, dir, pick(NAMES));
    } else if (choice < 6) {
        Ash__Unlink *unlink = BODY(request, unlink);
        *unlink = (Ash__Unlink){unlink->base, dir, name, .directory = one_in(3)};
        add_change(request, ASH__CHANGE__KIND_UNLINK)->unlink = unlink;
    } else if (choice < 8) {
        Ash__Rename *rename = BODY(request, rename);
        *rename = (Ash__Rename){rename->base, dir, name, .to_dir = pick_directory(client)};
        rename->to_name = oracle_name(pick(NAMES));
        rename->flags = one_in(4) ? RENAME_EXCHANGE : 0;
        add_change(request, ASH__CHANGE__KIND_RENAME)->rename = rename;
    } else if (choice < 9) {
        Ash__Link *link = BODY(request, link);
        *link = (Ash__Link){link->base, pick_recent(client, true), .dir = dir, .name = name};
        add_change(request, ASH__CHANGE__KIND_LINK)->link = link;
    } else {
        add_commit(request, pick_recent(client, one_in(2)));
    }
}

static void change_blindly(Client *client)
{
    uint64_t wanted = pick_directory(client);

    if (work_relies_on(client, 0)) {
        return;
    }
    Request *request = changes_new();
    do {
        add_any_change(client, request);
    } while (one_in(4));
    if (one_in(3) && !beliefs_hold(client, wanted) && !awaits(client, 0, wanted, false)) {
        request->subject = request->message.changes->want_directory = wanted;
    }
    client_send(client, request);
}

/* Appends a byte to a file that it holds, or creates under a name that it knows to be free in a
 * directory that it holds. The lease promises that neither meets a conflict. */
static void change_under_lease(Client *client)
{
    const Hold *hold = pick_idle_hold(client);
    unsigned name = pick(NAMES);

    if (!hold || !client_has_lease(client) || awaits(client, ASH__OP__OP_CHANGE, 0, false)) {
        return;
    }
    const Cached *cached = beliefs_cached(client, oracle_fact(hold->ino, name));
    if (!hold->is_file && (!cached || cached->value != 0)) {
        return;
    }
    Request *request = changes_new();
    if (hold->is_file) {
        Ash__DataChange *data = BODY(request, data_change);
        data->base_version = data->keep_bytes = hold->version;
        data->size = hold->version + 1;
        add_commit(request, hold->ino)->data = data;
    } else {
        add_create(client, request, hold->ino, name);
    }
    request->subject = hold->ino;
    request->guarded = true;
    client_send(client, request);
}

void work_start(Client *client)
{
    static void (*const kinds[])(Client *) = {
        stat_something,
        look_up,
        look_up,
        list,
        acquire,
        acquire,
        release,
        reopen,
        lock_or_unlock,
        change_blindly,
        change_blindly,
        change_blindly,
        change_blindly,
        change_under_lease,
        change_under_lease,
        change_under_lease,
    };

    if (client->unanswered.length >= OUTSTANDING_MAX) {
        return;
    }
    if (client->next_ino != 0) {
        kinds[pick(G_N_ELEMENTS(kinds))](client);
    } else if (!awaits(client, ASH__OP__OP_RESERVE_INODES, 0, false)) {
        client_send(client, request_new(ASH__OP__OP_RESERVE_INODES, ASH__REQUEST__BODY__NOT_SET));
    }
}

/* ---- Answers. */

static void finish_guarded(Client *client, const Request *request, int status)
{
    Hold *hold = beliefs_hold(client, request->subject);
    bool conflict = status == ASH__STATUS__STATUS_CONFLICT || status == EEXIST;

    if (!hold) {
        return;
    }
    check(!conflict || hold->doubtful, "meets a conflict on inode %" PRIu64 ", which it holds",
          hold->ino);
    hold->version += status == 0;
    if (hold->recall) {
        beliefs_drop_hold(client, hold);
    }
}

static void finish_logged(Client *client, const Request *request, const Ash__Reply *reply)
{
    oracle_acknowledge(client->session, request->id, reply && !reply->conflict ? reply : NULL);
    if (!reply || reply->conflict) {
        return;
    }
    if (request->op == ASH__OP__OP_LOCK) {
        client->locks[request->message.lock->lock->flock] = request->message.lock->lock->type;
        tally.locks++;
    } else if (request->op == ASH__OP__OP_RESERVE_INODES) {
        client->next_ino = reply->first_ino;
    } else {
        client->changed_ms = MAX(client->changed_ms, request->began_ms);
        tally.changes++;
        tally.replays += reply->replayed;
    }
}

void work_finish(Client *client, const Request *request, int status, const Ash__Reply *reply)
{
    bool logged = request->op == ASH__OP__OP_CHANGE || request->op == ASH__OP__OP_LOCK ||
                  request->op == ASH__OP__OP_RESERVE_INODES;

    check(status == 0 || (logged ? status == ENOSPC : status == ESTALE || status == ENOENT),
          "request %" PRIu64 " fails with status %d", request->id, status);
    if (logged) {
        finish_logged(client, request, reply);
    }
    if (request->op == ASH__OP__OP_STAT && status == ESTALE) {
        oracle_check_read(oracle_fact(request->message.inode->ino, ITS_ATTRIBUTES), 0,
                          request->moment, "a reply");
    }
    if (reply) {
        beliefs_learn(client, request, reply);
    }
    if (request->guarded) {
        finish_guarded(client, request, reply ? reply->results[0]->status : status);
    }
}
