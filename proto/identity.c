/* In a certificate, the subject is O = cluster id, OU = role, CN = name. The alternative names
 * are the addresses (DNS or IP), then for a user the URIs ashlar:uid:N and ashlar:gid:N. */
#include "proto/identity.h"

#include "common/error.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>

#define UID_PREFIX "ashlar:uid:"
#define GID_PREFIX "ashlar:gid:"
#define NO_ID UINT32_MAX

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GENERAL_NAMES, GENERAL_NAMES_free)

static const char *const role_names[] = {
    [ROLE_NODE] = "node",
    [ROLE_HOST] = "host",
    [ROLE_USER] = "user",
    [ROLE_ADMIN] = "admin",
};

const char *identity_role_name(enum role role)
{
    return role_names[role];
}

bool identity_parse_role(const char *text, enum role *role)
{
    for (size_t i = 0; i < G_N_ELEMENTS(role_names); i++) {
        if (g_ascii_strcasecmp(text, role_names[i]) == 0) {
            *role = i;
            return true;
        }
    }
    return false;
}

bool identity_name_is_valid(const char *name)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._@-");

    return length > 0 && length < IDENTITY_NAME_BYTES && name[length] == '\0' && name[0] != '.' &&
           name[0] != '-';
}

bool identity_is_trusted(const Identity *identity)
{
    return identity->role != ROLE_USER;
}

/* False if the string does not fit or holds a NUL. */
static bool copy_string(const ASN1_STRING *string, char *buffer, size_t capacity)
{
    size_t length = ASN1_STRING_length(string);

    if (length == 0 || length >= capacity) {
        return false;
    }
    memcpy(buffer, ASN1_STRING_get0_data(string), length);
    buffer[length] = '\0';
    return strlen(buffer) == length;
}

static bool read_subject(X509 *certificate, int nid, char *buffer, size_t capacity)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, nid, -1);

    return index >= 0 && copy_string(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)),
                                     buffer, capacity);
}

static bool read_id(const char *uri, const char *prefix, uint32_t *id)
{
    guint64 number;

    if (!g_str_has_prefix(uri, prefix) ||
        !g_ascii_string_to_unsigned(uri + strlen(prefix), 10, 0, NO_ID - 1, &number, NULL)) {
        return false;
    }
    *id = number;
    return true;
}

static bool read_uid_or_gid(const ASN1_STRING *string, Identity *identity)
{
    char uri[32];

    if (!copy_string(string, uri, sizeof uri)) {
        return false;
    }
    if (read_id(uri, UID_PREFIX, &identity->uid)) {
        return true;
    }
    if (identity->gid_count == IDENTITY_MAX_GIDS) {
        return false;
    }
    return read_id(uri, GID_PREFIX, &identity->gids[identity->gid_count++]);
}

static bool read_alternative_name(const GENERAL_NAME *name, Identity *identity)
{
    if (name->type == GEN_URI) {
        return read_uid_or_gid(name->d.uniformResourceIdentifier, identity);
    }
    if (identity->address_count == IDENTITY_MAX_ADDRESSES) {
        return false;
    }
    char *host = identity->addresses[identity->address_count++];
    if (name->type == GEN_IPADD) {
        int length = ASN1_STRING_length(name->d.iPAddress);

        return (length == sizeof(struct in_addr) || length == sizeof(struct in6_addr)) &&
               inet_ntop(length == sizeof(struct in_addr) ? AF_INET : AF_INET6,
                         ASN1_STRING_get0_data(name->d.iPAddress), host, ADDRESS_HOST_BYTES);
    }
    return name->type == GEN_DNS && copy_string(name->d.dNSName, host, ADDRESS_HOST_BYTES);
}

static bool read_identity(X509 *certificate, Identity *identity)
{
    g_autoptr(GENERAL_NAMES) names =
        X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    struct tm expiry;
    char role[16];

    if (!read_subject(certificate, NID_organizationName, identity->cluster_id, CLUSTER_ID_BYTES) ||
        !read_subject(certificate, NID_organizationalUnitName, role, sizeof role) ||
        !read_subject(certificate, NID_commonName, identity->name, IDENTITY_NAME_BYTES) ||
        !g_uuid_string_is_valid(identity->cluster_id) ||
        !identity_parse_role(role, &identity->role) || !identity_name_is_valid(identity->name) ||
        !ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry)) {
        return false;
    }
    identity->expires_s = timegm(&expiry);
    /* A user whose certificate names no uid must not become root. */
    identity->uid = identity->role == ROLE_USER ? NO_ID : 0;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        if (!read_alternative_name(sk_GENERAL_NAME_value(names, i), identity)) {
            return false;
        }
    }
    return identity->role != ROLE_USER || (identity->uid != NO_ID && identity->gid_count > 0);
}

int identity_from_certificate(X509 *certificate, Identity *identity, GError **error)
{
    *identity = (Identity){0};
    if (certificate == NULL || !read_identity(certificate, identity)) {
        return error_set(error, EBADMSG, "the certificate holds no Ashlar identity");
    }
    return 0;
}

static bool add_subject(X509 *certificate, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_UTF8,
                                      (const unsigned char *)text, -1, -1, 0);
}

static bool add_name(GENERAL_NAMES *names, int type, const char *text)
{
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);

    return name != NULL && sk_GENERAL_NAME_push(names, name) > 0;
}

static bool add_id(GENERAL_NAMES *names, const char *prefix, uint32_t id)
{
    g_autofree char *uri = g_strdup_printf("%s%u", prefix, id);

    return add_name(names, GEN_URI, uri);
}

bool identity_to_certificate(const Identity *identity, X509 *certificate)
{
    g_autoptr(GENERAL_NAMES) names = GENERAL_NAMES_new();
    bool good = add_subject(certificate, NID_organizationName, identity->cluster_id) &&
                add_subject(certificate, NID_organizationalUnitName, role_names[identity->role]) &&
                add_subject(certificate, NID_commonName, identity->name);

    for (size_t i = 0; good && i < identity->address_count; i++) {
        const char *host = identity->addresses[i];
        good = add_name(names, g_hostname_is_ip_address(host) ? GEN_IPADD : GEN_DNS, host);
    }
    if (identity->role == ROLE_USER) {
        good = good && add_id(names, UID_PREFIX, identity->uid);
        for (size_t i = 0; good && i < identity->gid_count; i++) {
            good = add_id(names, GID_PREFIX, identity->gids[i]);
        }
    }
    return good && (sk_GENERAL_NAME_num(names) == 0 ||
                    X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1);
}
