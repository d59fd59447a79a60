/* address.h - HOST[:PORT]. An IPv6 address goes in brackets when a port follows it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define NAMENODE_PORT 7820
#define DATANODE_PORT 7866
#define GATEWAY_PORT 7871

#define ADDRESS_HOST_BYTES 256

/* A plain value: copy it freely. */
typedef struct {
    char host[ADDRESS_HOST_BYTES]; /* A name or a numeric address, without brackets. */
    uint16_t port;
} Address;

/* Returns 0 or -EINVAL. */
int address_parse(const char *text, uint16_t default_port, Address *address, GError **error);

/* Parses a list separated by commas or spaces. Returns how many it holds, or -EINVAL, also for
 * an empty list, a repeated address, or more than `capacity`. */
int address_parse_list(const char *text, uint16_t default_port, Address *addresses, size_t capacity,
                       GError **error);

/* HOST:PORT as address_parse() reads it. The caller frees it. */
char *address_to_text(const Address *address);

bool address_equal(const Address *a, const Address *b);

/* The first socket address of the host, IPv4 for preference. Blocks unless the host is numeric.
 * Returns the length of the result, or -EHOSTUNREACH. */
int address_resolve(const Address *address, struct sockaddr_storage *result, GError **error);

/* The numeric form of an IPv4 or IPv6 socket address. */
void address_from_socket(const struct sockaddr_storage *socket_address, Address *address);
