#include "gateway/accounts.h"

#include <grp.h>
#include <pwd.h>

/* A group's record lists all its members. */
#define RECORD_BYTES (256 << 10)

/* Looks for the name or, if that is NULL, for *id. Returns the name, which the caller frees, and
 * sets *id; or returns NULL. */
static char *look_up(enum account_kind kind, const char *name, uint32_t *id)
{
    g_autofree char *buffer = g_malloc(RECORD_BYTES);
    struct passwd user;
    struct passwd *found_user = NULL;
    struct group group;
    struct group *found_group = NULL;

    if (kind == ACCOUNT_USER && name != NULL) {
        getpwnam_r(name, &user, buffer, RECORD_BYTES, &found_user);
    } else if (kind == ACCOUNT_USER) {
        getpwuid_r(*id, &user, buffer, RECORD_BYTES, &found_user);
    } else if (name != NULL) {
        getgrnam_r(name, &group, buffer, RECORD_BYTES, &found_group);
    } else {
        getgrgid_r(*id, &group, buffer, RECORD_BYTES, &found_group);
    }
    if (found_user == NULL && found_group == NULL) {
        return NULL;
    }
    *id = found_user != NULL ? user.pw_uid : group.gr_gid;
    return g_strdup(found_user != NULL ? user.pw_name : group.gr_name);
}

static const Identity *own_account(const Request *request, enum account_kind kind)
{
    const Identity *identity = &request->principal.identity;

    return kind == ACCOUNT_USER && identity->role == ROLE_USER ? identity : NULL;
}

const char *accounts_name(Request *request, enum account_kind kind, uint32_t id)
{
    const Identity *own = own_account(request, kind);
    uint64_t key = (uint64_t)kind << 32 | id;

    if (own != NULL && own->uid == id) {
        return own->name;
    }
    if (request->account_names == NULL) {
        request->account_names = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    }
    char *name = g_hash_table_lookup(request->account_names, &key);
    if (name == NULL) {
        name = look_up(kind, NULL, &id) ?: g_strdup_printf("%u", id);
        g_hash_table_insert(request->account_names, g_memdup2(&key, sizeof key), name);
    }
    return name;
}

int accounts_id(Request *request, enum account_kind kind, const char *name, uint32_t *id)
{
    const Identity *own = own_account(request, kind);
    guint64 number;

    if (own != NULL && g_str_equal(own->name, name)) {
        *id = own->uid;
        return 0;
    }
    if (g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX - 1, &number, NULL)) {
        *id = number;
        return 0;
    }
    g_autofree char *found = look_up(kind, name, id);
    if (found == NULL) {
        return request_fail(request, EINVAL,
                            "The gateway's host has no %s named %s; add it there, or give a number",
                            kind == ACCOUNT_USER ? "user" : "group", name);
    }
    return 0;
}
