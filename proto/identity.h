/* identity.h - who holds a certificate. Identity is a plain value: copy it freely. */
#pragma once

#include "common/settings.h"

#include <openssl/types.h>

#define IDENTITY_NAME_BYTES 65 /* X.509 allows a common name 64 bytes. */
#define IDENTITY_MAX_GIDS 64
#define IDENTITY_MAX_ADDRESSES 8

enum role {
    ROLE_NODE,  /* Runs daemons; trusted as a host is. */
    ROLE_HOST,  /* Trusted to say which user is calling. */
    ROLE_USER,  /* Always acts as its own uid and gids. */
    ROLE_ADMIN, /* Manages the cluster; trusted as a host is. */
};

typedef struct {
    char cluster_id[CLUSTER_ID_BYTES];
    char name[IDENTITY_NAME_BYTES];
    enum role role;
    uint32_t uid;                     /* 0 unless the role is user. */
    uint32_t gids[IDENTITY_MAX_GIDS]; /* A user has at least one; the first is primary. */
    size_t gid_count;
    char addresses[IDENTITY_MAX_ADDRESSES][ADDRESS_HOST_BYTES]; /* Hosts, without ports. */
    size_t address_count;
    int64_t expires_s; /* Since 1970. Ignored when a certificate is issued. */
} Identity;

const char *identity_role_name(enum role role);
bool identity_parse_role(const char *text, enum role *role);

/* 1 to 64 of A-Z a-z 0-9 . _ @ -, not starting with '.' or '-': safe in paths and logs. */
bool identity_name_is_valid(const char *name);

/* Whether it may name another caller, and be passed a replica's descriptor. */
bool identity_is_trusted(const Identity *identity);

/* Reads what a certificate claims, without verifying it. Returns 0 or -EBADMSG. */
int identity_from_certificate(X509 *certificate, Identity *identity, GError **error);

/* Writes the subject and the alternative names. False if OpenSSL refuses them. */
bool identity_to_certificate(const Identity *identity, X509 *certificate);
