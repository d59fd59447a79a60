/* A setting is one row of `rows` and one field of Settings. A rule between two settings is one
 * row of `orders`. */
#include "common/settings.h"

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

#include <inttypes.h>

#define MAX_FILE_BYTES (64 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DAY_MS UINT64_C(86400000)

enum kind {
    KIND_UUID,
    KIND_ADDRESSES,
    KIND_WIRE,
    KIND_COUNT,    /* uint32_t */
    KIND_SIZE,     /* uint64_t, whole MiB */
    KIND_DURATION, /* uint64_t */
};

enum key {
    CLUSTER_ID,
    NAMENODES,
    BLOCK_SIZE_KEY,
    REPLICATION,
    MIN_REPLICATION,
    WIRE,
    CAPACITY,
    TRASH,
    HEARTBEAT,
    STALE_AFTER,
    DEAD_AFTER,
    LEASE_TERM,
    IO_TIMEOUT,
    CLIENT_TIMEOUT,
    MOUNT_TIMEOUT,
    WRITE_BUFFER,
    KEY_COUNT,
};

typedef struct {
    const char *name;
    enum kind kind;
    size_t offset;
    uint64_t initial;
    uint64_t least;
    uint64_t most;
} Row;

#define AT(field) offsetof(Settings, field)

static const Row rows[KEY_COUNT] = {
    [CLUSTER_ID] = {.name = "cluster_id", .kind = KIND_UUID},
    [NAMENODES] = {.name = "namenodes", .kind = KIND_ADDRESSES},
    [BLOCK_SIZE_KEY] = {"block_size", KIND_SIZE, AT(block_size_bytes), 128 * MIB, MIB,
                        SETTINGS_MAX_BLOCK_BYTES},
    [REPLICATION] = {"replication", KIND_COUNT, AT(replication), 3, 1, SETTINGS_MAX_REPLICATION},
    [MIN_REPLICATION] = {"min_replication", KIND_COUNT, AT(min_replication), 2, 1,
                         SETTINGS_MAX_REPLICATION},
    [WIRE] = {.name = "wire", .kind = KIND_WIRE},
    [CAPACITY] = {"capacity", KIND_SIZE, AT(capacity_bytes), 0, 0, (8 * MIB) * GIB},
    [TRASH] = {"trash", KIND_DURATION, AT(trash_ms), DAY_MS, 0, 3650 * DAY_MS},
    [HEARTBEAT] = {"heartbeat", KIND_DURATION, AT(heartbeat_ms), 3000, 10, DAY_MS},
    [STALE_AFTER] = {"stale_after", KIND_DURATION, AT(stale_after_ms), 10000, 100, 7 * DAY_MS},
    [DEAD_AFTER] = {"dead_after", KIND_DURATION, AT(dead_after_ms), 600000, 100, 365 * DAY_MS},
    [LEASE_TERM] = {"lease_term", KIND_DURATION, AT(lease_term_ms), 5000, 100, DAY_MS},
    [IO_TIMEOUT] = {"io_timeout", KIND_DURATION, AT(io_timeout_ms), 60000, 100, 7 * DAY_MS},
    [CLIENT_TIMEOUT] = {"client_timeout", KIND_DURATION, AT(client_timeout_ms), 60000, 100,
                        7 * DAY_MS},
    [MOUNT_TIMEOUT] = {"mount_timeout", KIND_DURATION, AT(mount_timeout_ms), 30000, 100,
                       7 * DAY_MS},
    [WRITE_BUFFER] = {"write_buffer", KIND_SIZE, AT(write_buffer_bytes), 256 * MIB, 4 * MIB,
                      1024 * GIB},
};

/* `low` may not exceed `high`. A default that follows the other setting keeps `ratio` between
 * them; above 1, that also means they may not be equal. A chain is listed from its low end. */
typedef struct {
    enum key low;
    enum key high;
    uint64_t ratio;
} Order;

static const Order orders[] = {
    {MIN_REPLICATION, REPLICATION, 1}, {HEARTBEAT, STALE_AFTER, 3},
    {STALE_AFTER, DEAD_AFTER, 1},      {IO_TIMEOUT, CLIENT_TIMEOUT, 1},
    {LEASE_TERM, CLIENT_TIMEOUT, 1},
};

static const char *const wire_names[] = {[WIRE_TLS] = "tls", [WIRE_PLAIN] = "plain"};

static bool is_given(const Settings *settings, enum key key)
{
    return (settings->given & (1u << key)) != 0;
}

static uint64_t get_number(const Settings *settings, enum key key)
{
    if (rows[key].kind == KIND_COUNT) {
        return G_STRUCT_MEMBER(uint32_t, settings, rows[key].offset);
    }
    return G_STRUCT_MEMBER(uint64_t, settings, rows[key].offset);
}

static void put_number(Settings *settings, enum key key, uint64_t number)
{
    if (rows[key].kind == KIND_COUNT) {
        G_STRUCT_MEMBER(uint32_t, settings, rows[key].offset) = number;
    } else {
        G_STRUCT_MEMBER(uint64_t, settings, rows[key].offset) = number;
    }
}

static char *number_to_text(enum kind kind, uint64_t number)
{
    if (kind == KIND_COUNT) {
        return g_strdup_printf("%" PRIu64, number);
    }
    return kind == KIND_SIZE ? units_size_to_text(number) : units_duration_to_text(number);
}

static char *namenodes_to_text(const Settings *settings)
{
    char *texts[SETTINGS_MAX_NAMENODES + 1] = {NULL};

    for (size_t i = 0; i < settings->namenode_count; i++) {
        texts[i] = address_to_text(&settings->namenodes[i]);
    }
    char *joined = g_strjoinv(", ", texts);
    for (size_t i = 0; i < settings->namenode_count; i++) {
        g_free(texts[i]);
    }
    return joined;
}

static char *value_to_text(const Settings *settings, enum key key)
{
    switch (rows[key].kind) {
    case KIND_UUID:
        return g_strdup(settings->cluster_id);
    case KIND_ADDRESSES:
        return namenodes_to_text(settings);
    case KIND_WIRE:
        return g_strdup(wire_names[settings->wire]);
    default:
        return number_to_text(rows[key].kind, get_number(settings, key));
    }
}

static bool parse_number(enum kind kind, const char *text, uint64_t *number)
{
    if (kind == KIND_COUNT) {
        return g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, number, NULL);
    }
    if (kind == KIND_SIZE) {
        return units_parse_size(text, number) && *number % MIB == 0;
    }
    return units_parse_duration(text, number);
}

static int set_number(Settings *settings, enum key key, const char *value, GError **error)
{
    static const char *const forms[] = {
        [KIND_COUNT] = "a whole number",
        [KIND_SIZE] = "a multiple of 1M, such as 64M or 2G,",
        [KIND_DURATION] = "a time with its unit (ms, s, m, h or d)",
    };
    const Row *row = &rows[key];
    uint64_t number;

    if (!parse_number(row->kind, value, &number) || number < row->least || number > row->most) {
        g_autofree char *least = number_to_text(row->kind, row->least);
        g_autofree char *most = number_to_text(row->kind, row->most);
        return error_set(error, EINVAL, "%s cannot be \"%s\"; it takes %s from %s to %s", row->name,
                         value, forms[row->kind], least, most);
    }
    put_number(settings, key, number);
    return 0;
}

static int set_cluster_id(Settings *settings, const char *value, GError **error)
{
    if (!g_uuid_string_is_valid(value)) {
        return error_set(error, EINVAL,
                         "cluster_id cannot be \"%s\"; it takes the UUID that 'ashlar init' wrote",
                         value);
    }
    g_autofree char *lower = g_ascii_strdown(value, -1);
    g_strlcpy(settings->cluster_id, lower, sizeof settings->cluster_id);
    return 0;
}

static int set_namenodes(Settings *settings, const char *value, GError **error)
{
    Address parsed[SETTINGS_MAX_NAMENODES] = {0};
    int count = address_parse_list(value, NAMENODE_PORT, parsed, G_N_ELEMENTS(parsed), error);

    if (count < 0) {
        g_prefix_error(error, "namenodes: ");
        return count;
    }
    memcpy(settings->namenodes, parsed, sizeof parsed);
    settings->namenode_count = count;
    return 0;
}

static int set_wire(Settings *settings, const char *value, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(wire_names); i++) {
        if (g_ascii_strcasecmp(value, wire_names[i]) == 0) {
            settings->wire = i;
            return 0;
        }
    }
    return error_set(error, EINVAL, "wire cannot be \"%s\"; it takes tls or plain", value);
}

static int set_value(Settings *settings, enum key key, const char *value, GError **error)
{
    switch (rows[key].kind) {
    case KIND_UUID:
        return set_cluster_id(settings, value, error);
    case KIND_ADDRESSES:
        return set_namenodes(settings, value, error);
    case KIND_WIRE:
        return set_wire(settings, value, error);
    default:
        return set_number(settings, key, value, error);
    }
}

/* Returns the key or -EINVAL. */
static int find_key(const char *name, GError **error)
{
    const char *names[KEY_COUNT + 1] = {NULL};

    for (int key = 0; key < KEY_COUNT; key++) {
        if (g_ascii_strcasecmp(name, rows[key].name) == 0) {
            return key;
        }
        names[key] = rows[key].name;
    }
    g_autofree char *known = g_strjoinv(", ", (char **)names);
    return error_set(error, EINVAL, "unknown setting \"%s\"; the settings are %s", name, known);
}

/* Returns the key that it set, or -EINVAL. */
static int set_named(Settings *settings, const char *name, const char *value, GError **error)
{
    int key = find_key(name, error);

    if (key < 0 || set_value(settings, key, value, error) < 0) {
        return -EINVAL;
    }
    settings->given |= 1u << key;
    return key;
}

static int assign(Settings *settings, const char *text, GError **error)
{
    g_auto(GStrv) sides = g_strsplit(text, "=", 2);

    if (g_strv_length(sides) != 2) {
        return error_set(error, EINVAL, "expected KEY=VALUE, not \"%s\"", text);
    }
    return set_named(settings, g_strstrip(sides[0]), g_strstrip(sides[1]), error);
}

int settings_set(Settings *settings, const char *key, const char *value, GError **error)
{
    return set_named(settings, key, value, error) < 0 ? -EINVAL : 0;
}

int settings_assign(Settings *settings, const char *key_equals_value, GError **error)
{
    return assign(settings, key_equals_value, error) < 0 ? -EINVAL : 0;
}

/* Raises defaults to clear what lies below them, then lowers them to fit what lies above. */
static void settle_defaults(Settings *settings)
{
    for (int key = 0; key < KEY_COUNT; key++) {
        if (rows[key].most > 0 && !is_given(settings, key)) {
            put_number(settings, key, rows[key].initial);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        const Order *order = &orders[i];
        uint64_t least = get_number(settings, order->low) * order->ratio;

        if (!is_given(settings, order->high) && get_number(settings, order->high) < least) {
            put_number(settings, order->high, least);
        }
    }
    for (size_t i = G_N_ELEMENTS(orders); i-- > 0;) {
        const Order *order = &orders[i];
        uint64_t most = get_number(settings, order->high) / order->ratio;

        if (!is_given(settings, order->low) && get_number(settings, order->low) > most) {
            put_number(settings, order->low, most);
        }
    }
}

/* Returns the first rule that the settings break, or NULL. */
static const Order *find_broken_order(const Settings *settings, GError **error)
{
    for (const Order *order = orders; order < orders + G_N_ELEMENTS(orders); order++) {
        bool strict = order->ratio > 1;

        if (get_number(settings, order->low) + strict > get_number(settings, order->high)) {
            g_autofree char *low = value_to_text(settings, order->low);
            g_autofree char *high = value_to_text(settings, order->high);
            error_set(error, EINVAL, "%s (%s) must be %s %s (%s)%s", rows[order->high].name, high,
                      strict ? "more than" : "at least", rows[order->low].name, low,
                      is_given(settings, order->high) ? "" : ", and cannot pass dead_after");
            return order;
        }
    }
    return NULL;
}

int settings_finish(Settings *settings, GError **error)
{
    settle_defaults(settings);
    return find_broken_order(settings, error) == NULL ? 0 : -EINVAL;
}

void settings_init(Settings *settings)
{
    memset(settings, 0, sizeof *settings);
    settle_defaults(settings);
}

/* line_of[] holds the line that set each key, or 0. */
static int parse_line(Settings *settings, char *line, unsigned number, unsigned *line_of,
                      GError **error)
{
    line[strcspn(line, "#")] = '\0';
    if (*g_strstrip(line) == '\0') {
        return 0;
    }
    int key = assign(settings, line, error);
    if (key < 0) {
        return key;
    }
    if (line_of[key] != 0) {
        return error_set(error, EINVAL, "%s is already set on line %u; keep one of the two",
                         rows[key].name, line_of[key]);
    }
    line_of[key] = number;
    return 0;
}

int settings_parse(Settings *settings, const char *text, size_t size, const char *origin,
                   GError **error)
{
    unsigned line_of[KEY_COUNT] = {0};
    Settings parsed;

    if (size > 0 && memchr(text, '\0', size) != NULL) {
        return error_set(error, EINVAL, "%s is not plain text; save it as UTF-8", origin);
    }
    g_autofree char *copy = g_strndup(size > 0 ? text : "", size);
    size_t start = g_str_has_prefix(copy, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    g_auto(GStrv) lines = g_regex_split_simple("\r\n?|\n", copy + start, G_REGEX_RAW, 0);

    settings_init(&parsed);
    for (unsigned i = 0; lines[i] != NULL; i++) {
        if (parse_line(&parsed, lines[i], i + 1, line_of, error) < 0) {
            g_prefix_error(error, "%s:%u: ", origin, i + 1);
            return -EINVAL;
        }
    }
    settle_defaults(&parsed);
    const Order *broken = find_broken_order(&parsed, error);
    if (broken != NULL) {
        g_prefix_error(error, "%s:%u: ", origin, MAX(line_of[broken->low], line_of[broken->high]));
        return -EINVAL;
    }
    *settings = parsed;
    return 0;
}

int settings_load(Settings *settings, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    size_t size;

    int result = files_load(path, MAX_FILE_BYTES, &text, &size, error);
    return result < 0 ? result : settings_parse(settings, text, size, path, error);
}

char *settings_to_text(const Settings *settings)
{
    GString *text = g_string_new("# See ashlar.conf(5). A line with # shows a default.\n");

    for (int key = 0; key < KEY_COUNT; key++) {
        g_autofree char *value = value_to_text(settings, key);

        g_string_append_printf(text, "%s%s = %s\n", is_given(settings, key) ? "" : "# ",
                               rows[key].name, value);
    }
    return g_string_free(text, FALSE);
}

bool settings_equal(const Settings *a, const Settings *b)
{
    for (int key = 0; key < KEY_COUNT; key++) {
        g_autofree char *in_a = value_to_text(a, key);
        g_autofree char *in_b = value_to_text(b, key);

        if (!g_str_equal(in_a, in_b)) {
            return false;
        }
    }
    return true;
}

char *settings_get(const Settings *settings, const char *key)
{
    int found = find_key(key, NULL);

    return found < 0 ? NULL : value_to_text(settings, found);
}
