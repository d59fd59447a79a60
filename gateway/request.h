/* request.h - one HTTP request, from its first line until its answer has been sent or cut short.
 *
 * A handler either calls one of reply.h's functions, or sets `receive` and `finish` to take a body.
 * It returns 0 or -errno, which becomes a RemoteException. To explain a failure in its own words it
 * returns request_fail().
 * Threading: its connection's thread only. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/target.h"
#include "proto/delegation.h"

#include <errno.h>
#include <microhttpd.h>

typedef struct Request Request;
typedef int (*Handler)(Request *request);

struct Request {
    Gateway *gateway;
    Ashlar *fs;
    struct MHD_Connection *connection;
    char *raw_target;
    Target target;
    const char *op; /* NULL until it has been routed. */

    bool authenticated;
    Principal principal;
    AshlarCaller caller;
    GHashTable *account_names; /* accounts.c's. */

    /* What the handler needs later. It is freed with the request, however that ends. */
    void *state;
    GDestroyNotify free_state;

    int (*receive)(Request *request, const char *bytes, size_t size);
    Handler finish; /* Called once the whole body has been received. */

    bool started;
    uint64_t discarded_bytes;
    GError *error;
    unsigned status;
    struct MHD_Response *response;
};

Request *request_new(Gateway *gateway, struct MHD_Connection *connection, const char *raw_target);
void request_free(Request *request);

/* Zeroed memory as the request's state. `clear` may be NULL, and does not free the memory. */
void *request_new_state(Request *request, size_t size, GDestroyNotify clear);

/* Returns -code. */
int request_fail(Request *request, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* NULL if it is absent. */
const char *request_header(const Request *request, const char *name);

/* Whether the client is Hadoop's own. */
bool request_is_from_hadoop(const Request *request);

/* The client's numeric address. */
Address request_peer(const Request *request);

/* A parameter, or NULL if it is absent or empty. */
const char *request_text(const Request *request, const char *name);

/* -EINVAL if that is NULL. */
int request_require(Request *request, const char *name);

/* These leave *value alone if the parameter is absent, and give -EINVAL if it is malformed. */
int request_flag(Request *request, const char *name, bool *value);
int request_number(Request *request, const char *name, int64_t least, int64_t most, int64_t *value);
int request_permission(Request *request, mode_t *value);

/* Whether a parameter that lists words between commas has this one, in any case. */
bool request_lists(const Request *request, const char *name, const char *word);

/* Lets a transfer stand still for much longer than an idle connection may. */
void request_be_patient(const Request *request, bool patient);
#define REQUEST_IDLE_S 60
