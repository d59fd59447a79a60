/* fuzz_formats.c - the small formats. The input's first byte chooses one. */
#include "common/bytes.h"
#include "common/crc.h"
#include "common/datadir.h"
#include "common/files.h"
#include "common/log.h"
#include "common/units.h"
#include "datanode/record.h"
#include "fuse-client/options.h"
#include "proto/frame.h"
#include "proto/permission.h"
#include "proto/replica.h"
#include "proto/token.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#define BLOCK_ID 42
#define RECORD_NAME "record"

enum format {
    FRAME_HEADER,
    REPLICA,
    RECORD,
    TOKEN,
    SETTINGS,
    MARKER,
    ACL,
    MOUNT_OPTIONS,
    CERTIFICATE,
    LOG_TEXT,
    FORMAT_COUNT,
};

static const DataDirOwner owner = {DATADIR_DATANODE, "cluster", "dn1"};
static const TokenGrant grant = {TOKEN_READ, BLOCK_ID, 0, CHUNK_BYTES};
static DataDir *folder;
static char *marked_path;
static TokenKey *token_key;
static uint8_t signed_token[TOKEN_BYTES];

/* Returns the file, open. */
static int put_file(const char *path, const char *name, const void *data, size_t size)
{
    g_autofree char *whole = g_build_filename(path, name, NULL);
    int fd = open(whole, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    assert_int_equal(files_write(fd, data, size), 0);
    return fd;
}

static void parse_frame_header(uint8_t *data, size_t size)
{
    uint8_t again[FRAME_HEADER_BYTES];
    Frame frame;

    if (size >= sizeof again && frame_decode_header(data, &frame, NULL) == 0) {
        frame_encode_header(&frame, again);
        assert_memory_equal(again, data, sizeof again);
    }
}

/* Both binary headers end in a checksum, which no mutation would get right by itself. Zero asks
 * for the right one. */
static void fill_in_crc(uint8_t *data, size_t size)
{
    const size_t at = REPLICA_HEADER_BYTES - sizeof(uint32_t);

    if (size >= REPLICA_HEADER_BYTES && bytes_get_u32(data + at) == 0) {
        bytes_put_u32(data + at, crc32c(data, at));
    }
}

static void parse_replica(uint8_t *data, size_t size)
{
    ReplicaHeader header;
    uint8_t chunk[CHUNK_BYTES];
    uint8_t crc[CHUNK_CRC_BYTES];

    fill_in_crc(data, size);
    g_auto(Fd) fd = put_file(folder->path, "replica", data, size);
    if (replica_read_header(fd, BLOCK_ID, &header) < 0) {
        return;
    }
    uint64_t length = replica_length(&header, size);
    for (uint64_t offset = 0; offset < length; offset += CHUNK_BYTES) {
        assert_int_equal(replica_read(fd, &header, offset, CHUNK_BYTES, chunk, crc), 0);
        g_assert(chunk_good_bytes(chunk, CHUNK_BYTES, crc) % CHUNK_BYTES == 0);
    }
    assert_int_equal(replica_read(fd, &header, length, CHUNK_BYTES, chunk, crc), -ERANGE);
}

static void parse_record(uint8_t *data, size_t size)
{
    uint64_t values[RECORD_VALUES];

    fill_in_crc(data, size);
    close(put_file(folder->path, RECORD_NAME, data, size));
    int status = record_load(folder->fd, RECORD_NAME, values);
    g_assert(status == 0 || status == -EPROTONOSUPPORT);
}

static void parse_token(uint8_t *data, size_t size)
{
    TokenGrant claimed = grant;
    uint64_t expiry_ms;

    token_peek(data, size, &claimed, &expiry_ms);
    bool genuine = size == TOKEN_BYTES && memcmp(data, signed_token, size) == 0;
    g_assert((token_verify(token_key, data, size, &claimed, 0) == 0) == genuine);
}

static void parse_settings(uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    Settings settings;
    Settings again;

    if (settings_parse(&settings, (char *)data, size, "input", &error) < 0) {
        assert_non_null(error);
        return;
    }
    g_autofree char *text = settings_to_text(&settings);
    assert_int_equal(settings_parse(&again, text, strlen(text), "output", NULL), 0);
    g_assert(settings_equal(&settings, &again));
}

static void parse_marker(uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;

    close(put_file(marked_path, DATADIR_MARKER, data, size));
    g_autoptr(DataDir) dir = datadir_open(marked_path, &owner, &error);
    g_assert(dir ? !error && g_uuid_string_is_valid(dir->id) : error != NULL);
}

static void parse_acl(uint8_t *data, size_t size)
{
    const Credentials caller = {1000, (uint32_t[]){100}, 1};
    uint32_t mode = S_IFREG | 0666;

    if (acl_validate(data, size) < 0) {
        return;
    }
    acl_inherit(data, size, 022, &mode);
    permission_allows(&caller, &(Protection){mode, 1, 1, data, size}, R_OK | W_OK);
    acl_apply_mode(data, size, 0700);
    assert_int_equal(acl_validate(data, size), 0);
    g_assert(!permission_allows(&caller, &(Protection){S_IFREG | 0700, 1, 1, data, size}, R_OK));
    acl_to_mode(data, size, &mode);
    assert_int_equal(mode, S_IFREG | 0700);
}

/* The source, a NUL, and the list. */
static void parse_mount_options(uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *source = g_strndup((char *)data, size);
    size_t skipped = MIN(strlen(source) + 1, size);
    g_autofree char *list = g_strndup((char *)data + skipped, size - skipped);
    g_auto(Options) options;
    Address addresses[SETTINGS_MAX_NAMENODES];

    int status = options_parse(&options, source, list, size % 2, &error);
    g_assert(status == 0 ? options.path[0] == '/' : error != NULL);
    if (options.namenodes) {
        address_parse_list(options.namenodes, NAMENODE_PORT, addresses, G_N_ELEMENTS(addresses),
                           NULL);
    }
}

static void parse_certificate(uint8_t *data, size_t size)
{
    X509 *certificate = d2i_X509(NULL, &(const uint8_t *){data}, (long)size);
    Identity identity;

    if (certificate && identity_from_certificate(certificate, &identity, NULL) == 0) {
        g_assert(identity_name_is_valid(identity.name));
        g_assert(identity.role != ROLE_USER || identity.gid_count > 0);
    }
    X509_free(certificate);
}

static void parse_log_text(uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((char *)data, size);
    g_autofree char *escaped = log_escape(text);

    g_assert(g_utf8_validate(escaped, -1, NULL) && !strpbrk(escaped, "\n\r\033"));
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static void (*const parsers[FORMAT_COUNT])(uint8_t *, size_t) = {
        [FRAME_HEADER] = parse_frame_header,
        [REPLICA] = parse_replica,
        [RECORD] = parse_record,
        [TOKEN] = parse_token,
        [SETTINGS] = parse_settings,
        [MARKER] = parse_marker,
        [ACL] = parse_acl,
        [MOUNT_OPTIONS] = parse_mount_options,
        [CERTIFICATE] = parse_certificate,
        [LOG_TEXT] = parse_log_text,
    };

    if (size > 1) {
        g_autofree uint8_t *copy = g_memdup2(data + 1, size - 1);
        parsers[data[0] % FORMAT_COUNT](copy, size - 1);
    }
}

/* ---- Seeds. */

static void seed(uint8_t format, const void *data, size_t size)
{
    g_autoptr(GByteArray) input = g_byte_array_append(g_byte_array_new(), &format, 1);

    g_byte_array_append(input, data, size);
    fuzz_seed(input->data, input->len);
}

static void seed_file(enum format format, const char *path, const char *name)
{
    g_autofree char *whole = g_build_filename(path, name, NULL);
    g_autofree char *contents = NULL;
    size_t size;

    assert_int_equal(files_load(whole, MIB, &contents, &size, NULL), 0);
    seed(format, contents, size);
}

static void seed_replica(void)
{
    ReplicaHeader header = {BLOCK_ID, 4 * CHUNK_BYTES};
    size_t start = replica_data_position(&header, 0);
    g_autofree uint8_t *file = g_malloc0(start + CHUNK_BYTES);

    replica_encode_header(&header, file);
    chunk_checksum(file + start, CHUNK_BYTES, file + replica_crc_position(0));
    seed(REPLICA, file, start + CHUNK_BYTES);
    bytes_put_u32(file + REPLICA_HEADER_BYTES - sizeof(uint32_t), 0);
    seed(REPLICA, file, REPLICA_HEADER_BYTES);
}

/* Each default, no longer a comment. */
static void seed_settings(const Settings *settings)
{
    g_autofree char *text = settings_to_text(settings);
    g_autoptr(GString) given = g_string_new(text);
    static const char addresses[] = "[cluster]\nnamenodes = a, 10.0.0.1:5 [::1]:7\n";

    seed(SETTINGS, text, strlen(text));
    g_string_replace(given, "\n#", "\n", 0);
    seed(SETTINGS, given->str, given->len);
    seed(SETTINGS, addresses, strlen(addresses));
}

static void seed_acl(void)
{
    static const uint16_t tags[] = {ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ,
                                    ACL_GROUP,    ACL_MASK, ACL_OTHER};
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[G_N_ELEMENTS(tags)];
    } acl = {.header.a_version = GUINT32_TO_LE(POSIX_ACL_XATTR_VERSION)};

    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
        acl.entries[i] = (struct posix_acl_xattr_entry){
            GUINT16_TO_LE(tags[i]), GUINT16_TO_LE(ACL_READ), GUINT32_TO_LE(1000)};
    }
    seed(ACL, &acl, sizeof acl);
}

static void seed_identity(const Identity *identity)
{
    g_autoptr(Config) config = fixture_enroll(fuzz_scratch(), "a", identity);
    uint8_t *encoded = NULL;
    int size = i2d_X509(SSL_CTX_get0_certificate(config->tls), &encoded);

    seed(CERTIFICATE, encoded, size);
    OPENSSL_free(encoded);
    seed_settings(&config->settings);
}

void fuzz_set_up(void)
{
    static const char mount[] = "a,b:7:/x/../y\0ro,config=/etc,mount_timeout=1.5m,context=\"a,b\"";
    static const char text[] = "caf\xc3\xa9\\\n\xe2\x80\xae";
    g_autofree char *path = g_build_filename(fuzz_scratch(), "data", NULL);
    uint8_t header[FRAME_HEADER_BYTES];

    marked_path = g_build_filename(fuzz_scratch(), "marked", NULL);
    assert_int_equal(datadir_format(marked_path, &owner, NULL), 0);
    seed_file(MARKER, marked_path, DATADIR_MARKER);

    assert_int_equal(datadir_format(path, &owner, NULL), 0);
    folder = datadir_open(path, &owner, NULL);
    assert_int_equal(record_save(folder->fd, RECORD_NAME, (uint64_t[RECORD_VALUES]){1}), 0);
    seed_file(RECORD, path, RECORD_NAME);

    token_key = token_key_new((uint8_t[TOKEN_SECRET_BYTES]){1});
    token_sign(token_key, &grant, 0, 1000, signed_token);
    seed(TOKEN, signed_token, sizeof signed_token);

    frame_encode_header(&(Frame){.op = 1, .id = 2, .message_bytes = 3}, header);
    seed(FRAME_HEADER, header, sizeof header);
    seed(MOUNT_OPTIONS, mount, sizeof mount - 1);
    seed(LOG_TEXT, text, strlen(text));
    seed_replica();
    seed_acl();
    seed_identity(&(Identity){.name = "ann", .role = ROLE_USER, .uid = 1000, .gid_count = 2});
    seed_identity(&(Identity){.name = "n1", .addresses = {"n1", "::1"}, .address_count = 2});
}
