#include "datanode/server.h"

#include "common/log.h"
#include "datanode/serve.h"

#include <errno.h>
#include <unistd.h>

#define ACCEPT_RETRY_MS 100
#define COMPLAINT_EVERY_MS 10000

typedef struct {
    Server *server;
    int fd;
    GThread *thread;
} Listener;

struct Server {
    const Parts *parts;
    Tasks *tasks;
    Listener listeners[2];
    size_t listener_count;

    GMutex lock;
    GCond all_gone;
    GHashTable *conns;
    GThread *finished; /* Each thread joins the one that ended before it. */
};

typedef struct {
    Server *server;
    Conn *conn;
} Visit;

static void *run_visit(void *data)
{
    g_autofree Visit *visit = data;
    Server *server = visit->server;

    serve_connection(server->parts, server->tasks, visit->conn);

    g_mutex_lock(&server->lock);
    GThread *earlier = server->finished;
    server->finished = g_thread_self();
    g_hash_table_remove(server->conns, visit->conn);
    g_cond_signal(&server->all_gone);
    g_mutex_unlock(&server->lock);

    conn_free(visit->conn);
    g_clear_pointer(&earlier, g_thread_join);
    return NULL;
}

/* Returns NULL, or the reason for turning the caller away. */
static const char *admit(Server *server, Conn *conn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);

    if (g_hash_table_size(server->conns) >= SERVER_MAX_CONNECTIONS) {
        conn_free(conn);
        return "there are " G_STRINGIFY(SERVER_MAX_CONNECTIONS) " already";
    }
    Visit *visit = g_new(Visit, 1);
    *visit = (Visit){server, conn};
    if (!g_thread_try_new("connection", run_visit, visit, NULL)) {
        g_free(visit);
        conn_free(conn);
        return "the system allows no more threads";
    }
    g_hash_table_add(server->conns, conn);
    return NULL;
}

static void *run_listener(void *data)
{
    const Listener *listener = data;
    const Parts *parts = listener->server->parts;
    uint64_t quiet_until_ms = 0;
    Conn *conn;
    int status;

    while ((status = conn_accept(listener->fd, parts->config, &conn)) != -ESHUTDOWN) {
        const char *refusal = status < 0 ? g_strerror(-status) : admit(listener->server, conn);

        if (refusal && clock_now_ms() >= quiet_until_ms) {
            log_warning("cannot take more connections: %s", refusal);
            quiet_until_ms = clock_deadline(COMPLAINT_EVERY_MS);
        }
        if (status < 0 && parts_stopping(parts, ACCEPT_RETRY_MS)) {
            break;
        }
    }
    return NULL;
}

static void add_listener(Server *server, int fd)
{
    Listener *listener = &server->listeners[server->listener_count++];

    listener->server = server;
    listener->fd = fd;
    listener->thread = g_thread_new("listener", run_listener, listener);
}

Server *server_start(const Parts *parts, Tasks *tasks, Address *address, GError **error)
{
    const Identity *self = &parts->config->identity;
    g_autofree char *name = dialer_socket_name(self->cluster_id, self->name);
    g_autoptr(GError) taken = NULL;
    int fd = conn_listen(address, error);
    Address bound;

    if (fd < 0) {
        return NULL;
    }
    conn_listen_address(fd, &bound);
    address->port = bound.port;

    Server *server = g_new0(Server, 1);
    server->parts = parts;
    server->tasks = tasks;
    g_mutex_init(&server->lock);
    g_cond_init(&server->all_gone);
    server->conns = g_hash_table_new(NULL, NULL);
    add_listener(server, fd);

    /* Any local process can take the name, and that must not keep the node down. */
    fd = conn_listen_unix(name, &taken);
    if (fd < 0) {
        log_warning("clients on this host will use TCP: %s", taken->message);
    } else {
        add_listener(server, fd);
    }
    return server;
}

void server_stop(Server *server)
{
    GHashTableIter iter;
    void *conn;

    for (size_t i = 0; i < server->listener_count; i++) {
        shutdown(server->listeners[i].fd, SHUT_RDWR);
        g_thread_join(server->listeners[i].thread);
        close(server->listeners[i].fd);
    }
    g_mutex_lock(&server->lock);
    g_hash_table_iter_init(&iter, server->conns);
    while (g_hash_table_iter_next(&iter, &conn, NULL)) {
        conn_shutdown(conn);
    }
    while (g_hash_table_size(server->conns) > 0) {
        g_cond_wait(&server->all_gone, &server->lock);
    }
    g_mutex_unlock(&server->lock);

    g_clear_pointer(&server->finished, g_thread_join);
    g_hash_table_unref(server->conns);
    g_cond_clear(&server->all_gone);
    g_mutex_clear(&server->lock);
    g_free(server);
}
