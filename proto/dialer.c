#include "proto/dialer.h"

#include <stdatomic.h>

typedef struct {
    Conn *conn;
    uint64_t since_ms;
} Idle;

struct Dialer {
    const Config *config;
    char *local_host;
    atomic_bool plain;

    GMutex lock;
    GArray *idle; /* Of Idle, the oldest first. */
};

char *dialer_socket_name(const char *cluster_id, const char *node_name)
{
    /* With the longest node name this is 105 bytes, of the 107 that a socket's name may have. */
    return g_strdup_printf("ash/%s/%s", cluster_id, node_name);
}

static void idle_clear(void *item)
{
    Idle *idle = item;

    g_clear_pointer(&idle->conn, conn_free);
}

Dialer *dialer_new(const Config *config, enum wire wire, const char *local_host)
{
    Dialer *dialer = g_new0(Dialer, 1);

    dialer->config = config;
    dialer->local_host = g_strdup(local_host);
    dialer_set_wire(dialer, wire);
    g_mutex_init(&dialer->lock);
    dialer->idle = g_array_new(FALSE, FALSE, sizeof(Idle));
    g_array_set_clear_func(dialer->idle, idle_clear);
    return dialer;
}

void dialer_free(Dialer *dialer)
{
    g_array_unref(dialer->idle);
    g_mutex_clear(&dialer->lock);
    g_free(dialer->local_host);
    g_free(dialer);
}

void dialer_set_wire(Dialer *dialer, enum wire wire)
{
    dialer->plain = wire == WIRE_PLAIN;
}

uint8_t dialer_data_flags(const Dialer *dialer, const Conn *conn)
{
    return dialer->plain || conn_is_unix(conn) ? FRAME_RAW : 0;
}

static bool leads_to(const Idle *idle, const char *name)
{
    return g_str_equal(conn_peer(idle->conn)->name, name);
}

static Conn *take_idle(Dialer *dialer, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dialer->lock);
    uint64_t now_ms = clock_now_ms();

    for (guint i = dialer->idle->len; i-- > 0;) {
        Idle *idle = &g_array_index(dialer->idle, Idle, i);

        if (now_ms - idle->since_ms >= DIALER_IDLE_MS) {
            g_array_remove_index(dialer->idle, i);
        } else if (leads_to(idle, name)) {
            g_autoptr(Conn) conn = g_steal_pointer(&idle->conn);

            g_array_remove_index(dialer->idle, i);
            if (!conn_failure(conn) && !conn_has_input(conn)) {
                return g_steal_pointer(&conn);
            }
        }
    }
    return NULL;
}

static Conn *dial(Dialer *dialer, const Ash__Node *node, uint64_t deadline_ms, GError **error)
{
    g_autofree char *name = dialer_socket_name(dialer->config->identity.cluster_id, node->name);
    uint64_t halfway_ms = clock_deadline(clock_remaining_ms(deadline_ms) / 2);
    Address address;

    /* Any local process can hold the name and stay silent, so TCP keeps half of the time. */
    Conn *conn = conn_connect_unix(dialer->config, name, node->name, halfway_ms, NULL);
    if (conn || address_parse(node->address, DATANODE_PORT, &address, error) < 0) {
        return conn;
    }
    return conn_connect(dialer->config, &address, node->name, dialer->local_host, deadline_ms,
                        error);
}

Conn *dialer_connect(Dialer *dialer, const Ash__Node *node, uint64_t deadline_ms, GError **error)
{
    Conn *conn = take_idle(dialer, node->name);

    if (!conn) {
        conn = dial(dialer, node, deadline_ms, error);
    }
    if (conn) {
        conn_allow_raw(conn, dialer_data_flags(dialer, conn) != 0);
    }
    return conn;
}

void dialer_release(Dialer *dialer, Conn *conn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dialer->lock);
    Idle released = {conn, clock_now_ms()};
    guint same_node = 0;
    guint oldest = 0;

    for (guint i = dialer->idle->len; i-- > 0;) {
        if (leads_to(&g_array_index(dialer->idle, Idle, i), conn_peer(conn)->name)) {
            same_node++;
            oldest = i;
        }
    }
    if (same_node == DIALER_IDLE_PER_NODE) {
        g_array_remove_index(dialer->idle, oldest);
    } else if (dialer->idle->len == DIALER_IDLE_MAX) {
        g_array_remove_index(dialer->idle, 0);
    }
    g_array_append_val(dialer->idle, released);
}
