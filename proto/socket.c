#include "proto/socket.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

/* An idle connection to a host that lost power ends after about a minute and a half. */
#define KEEPALIVE_IDLE_S 45
#define KEEPALIVE_INTERVAL_S 5
/* Unix sockets do not grow their buffer by themselves. The kernel caps this at wmem_max. */
#define UNIX_BUFFER_BYTES (1 << 20)

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void tune(int fd, sa_family_t family)
{
    if (family == AF_UNIX) {
        set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_BUFFER_BYTES);
        return;
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
}

/* Returns the length of the address, or -ENAMETOOLONG. */
static int unix_address(const char *name, struct sockaddr_storage *storage, GError **error)
{
    struct sockaddr_un *address = (struct sockaddr_un *)storage;
    size_t length = strlen(name);

    if (length >= sizeof address->sun_path) {
        return error_set(error, ENAMETOOLONG, "the socket name %s is too long", name);
    }
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (int)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static int listen_at(const struct sockaddr_storage *address, int length, const char *text,
                     GError **error)
{
    g_auto(Fd) fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (fd >= 0 && bind(fd, (const struct sockaddr *)address, length) == 0 &&
        listen(fd, SOMAXCONN) == 0) {
        return g_steal_fd(&fd);
    }
    switch (errno) {
    case EADDRINUSE:
        return error_set(error, EADDRINUSE,
                         "cannot listen on %s: the address is already in use; stop the program "
                         "that has it, or choose another with --listen",
                         text);
    case EADDRNOTAVAIL:
        return error_set(error, EADDRNOTAVAIL,
                         "cannot listen on %s: that is not an address of this machine; choose one "
                         "with --listen",
                         text);
    default:
        return error_set_errno(error, errno, "cannot listen on %s", text);
    }
}

int conn_listen(const Address *address, GError **error)
{
    g_autofree char *text = address_to_text(address);
    struct sockaddr_storage resolved;
    int length = address_resolve(address, &resolved, error);

    return length < 0 ? length : listen_at(&resolved, length, text, error);
}

int conn_listen_unix(const char *name, GError **error)
{
    g_autofree char *text = g_strconcat("@", name, NULL);
    struct sockaddr_storage address = {0};
    int length = unix_address(name, &address, error);

    return length < 0 ? length : listen_at(&address, length, text, error);
}

void conn_listen_address(int listen_fd, Address *address)
{
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof bound;

    getsockname(listen_fd, (struct sockaddr *)&bound, &length);
    address_from_socket(&bound, address);
}

int socket_accept(int listen_fd, struct sockaddr_storage *peer)
{
    int fd;

    do {
        socklen_t length = sizeof *peer;
        fd = accept4(listen_fd, (struct sockaddr *)peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    } while (fd < 0 && (errno == EINTR || errno == ECONNABORTED));
    if (fd < 0) {
        return errno == EINVAL ? -ESHUTDOWN : -errno;
    }
    tune(fd, peer->ss_family);
    return fd;
}

int socket_wait(int fd, short events, uint64_t deadline_ms)
{
    struct pollfd watched = {.fd = fd, .events = events};

    for (int timeout_ms; (timeout_ms = clock_remaining_ms(deadline_ms)) > 0;) {
        int ready = poll(&watched, 1, deadline_ms == DEADLINE_NEVER ? -1 : timeout_ms);

        if (ready > 0) {
            return 0;
        }
        if (ready < 0 && errno != EINTR) {
            return -errno;
        }
    }
    return -ETIMEDOUT;
}

static int bind_source(int fd, const char *host, GError **error)
{
    struct sockaddr_storage resolved;
    Address source = {0};

    g_strlcpy(source.host, host, sizeof source.host);
    int length = address_resolve(&source, &resolved, error);
    if (length < 0) {
        return length;
    }
    /* Leaving the port to connect() lets connections to different peers share one. */
    set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (bind(fd, (struct sockaddr *)&resolved, length) < 0) {
        return error_set_errno(error, errno, "cannot use the local address %s", host);
    }
    return 0;
}

static int await_connection(int fd, uint64_t deadline_ms)
{
    int failure = 0;
    socklen_t length = sizeof failure;

    int result = socket_wait(fd, POLLOUT, deadline_ms);
    if (result < 0) {
        return result;
    }
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &length) < 0 ? -errno : -failure;
}

static int connect_to(const struct sockaddr_storage *address, int length, const char *local_host,
                      uint64_t deadline_ms, GError **error)
{
    g_auto(Fd) fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return error_set_errno(error, errno, "cannot make a socket");
    }
    tune(fd, address->ss_family);
    int result = local_host != NULL ? bind_source(fd, local_host, error) : 0;
    if (result < 0) {
        return result;
    }
    if (connect(fd, (const struct sockaddr *)address, length) < 0) {
        result = errno == EINPROGRESS ? await_connection(fd, deadline_ms) : -errno;
    }
    return result < 0 ? error_set(error, -result, "%s", g_strerror(-result)) : g_steal_fd(&fd);
}

int socket_connect(const Address *address, const char *local_host, uint64_t deadline_ms,
                   GError **error)
{
    struct sockaddr_storage resolved;
    int length = address_resolve(address, &resolved, error);

    return length < 0 ? length : connect_to(&resolved, length, local_host, deadline_ms, error);
}

int socket_connect_unix(const char *name, GError **error)
{
    struct sockaddr_storage address = {0};
    int length = unix_address(name, &address, error);

    return length < 0 ? length : connect_to(&address, length, NULL, 0, error);
}
