#include "common/address.h"

#include "common/error.h"

#include <arpa/inet.h>
#include <netdb.h>

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_"

static bool is_ipv6(const char *host)
{
    struct in6_addr ignored;

    return inet_pton(AF_INET6, host, &ignored) == 1;
}

static bool is_name_or_ipv4(const char *host)
{
    if (host[strspn(host, G_CSET_DIGITS ".")] == '\0') {
        struct in_addr ignored;
        return inet_pton(AF_INET, host, &ignored) == 1;
    }
    return g_ascii_isalnum(host[0]) && host[strspn(host, NAME_CHARACTERS)] == '\0';
}

/* Cuts `text` in place. Returns the host, or NULL if that is malformed. */
static char *split_host(char *text, char **port)
{
    *port = NULL;
    if (is_ipv6(text)) {
        return text;
    }
    if (text[0] == '[') {
        char *end = strchr(text, ']');
        if (end == NULL || (end[1] != '\0' && end[1] != ':')) {
            return NULL;
        }
        *port = end[1] == ':' ? end + 2 : NULL;
        *end = '\0';
        return is_ipv6(text + 1) ? text + 1 : NULL;
    }
    *port = text;
    char *host = strsep(port, ":");
    return is_name_or_ipv4(host) ? host : NULL;
}

int address_parse(const char *text, uint16_t default_port, Address *address, GError **error)
{
    g_autofree char *copy = g_strstrip(g_strdup(text));
    guint64 port = default_port;
    char *port_text;
    const char *host = split_host(copy, &port_text);

    if (host == NULL || strlen(host) >= ADDRESS_HOST_BYTES ||
        (port_text && !g_ascii_string_to_unsigned(port_text, 10, 1, UINT16_MAX, &port, NULL))) {
        return error_set(error, EINVAL,
                         "\"%s\" is not an address; write HOST, HOST:PORT or [IPV6]:PORT, with a "
                         "port from 1 to 65535",
                         text);
    }
    *address = (Address){.port = port};
    g_strlcpy(address->host, host, sizeof address->host);
    return 0;
}

int address_parse_list(const char *text, uint16_t default_port, Address *addresses, size_t capacity,
                       GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t", -1);
    size_t count = 0;

    for (char **word = words; *word != NULL; word++) {
        if (**word == '\0') {
            continue;
        }
        if (count == capacity) {
            return error_set(error, EINVAL, "at most %zu addresses are allowed", capacity);
        }
        if (address_parse(*word, default_port, &addresses[count], error) < 0) {
            return -EINVAL;
        }
        for (size_t i = 0; i < count; i++) {
            if (address_equal(&addresses[i], &addresses[count])) {
                return error_set(error, EINVAL, "the address %s is listed twice", *word);
            }
        }
        count++;
    }
    return count > 0 ? (int)count : error_set(error, EINVAL, "expected at least one HOST[:PORT]");
}

char *address_to_text(const Address *address)
{
    bool brackets = strchr(address->host, ':') != NULL;

    return g_strdup_printf(brackets ? "[%s]:%u" : "%s:%u", address->host, address->port);
}

bool address_equal(const Address *a, const Address *b)
{
    return a->port == b->port && g_ascii_strcasecmp(a->host, b->host) == 0;
}

int address_resolve(const Address *address, struct sockaddr_storage *result, GError **error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    g_autofree char *port = g_strdup_printf("%u", address->port);
    struct addrinfo *found;

    int status = getaddrinfo(address->host, port, &hints, &found);
    if (status != 0 || found == NULL) {
        return error_set(error, EHOSTUNREACH, "cannot resolve the host name %s: %s", address->host,
                         gai_strerror(status));
    }
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        if (each->ai_family == AF_INET) {
            chosen = each;
            break;
        }
    }
    int length = (int)chosen->ai_addrlen;
    memset(result, 0, sizeof *result);
    memcpy(result, chosen->ai_addr, length);
    freeaddrinfo(found);
    return length;
}

void address_from_socket(const struct sockaddr_storage *socket_address, Address *address)
{
    char port[NI_MAXSERV] = "0";

    *address = (Address){0};
    getnameinfo((const struct sockaddr *)socket_address, sizeof *socket_address, address->host,
                sizeof address->host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    address->port = atoi(port);
}
