/* settings.h - a cluster's settings, and their text form: ashlar.conf(5).
 * Settings is a plain value without pointers: copy it freely. */
#pragma once

#include "common/address.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SETTINGS_FILE "ashlar.conf"
#define SETTINGS_MAX_NAMENODES 9
#define SETTINGS_MAX_REPLICATION 16
#define SETTINGS_MAX_BLOCK_BYTES (UINT64_C(1) << 30)
#define CLUSTER_ID_BYTES 37 /* A UUID as text, and a NUL. */

enum wire {
    WIRE_TLS,
    WIRE_PLAIN,
};

typedef struct {
    char cluster_id[CLUSTER_ID_BYTES]; /* Empty if not set. */
    Address namenodes[SETTINGS_MAX_NAMENODES];
    size_t namenode_count;

    uint64_t block_size_bytes;
    uint64_t capacity_bytes; /* For each data folder. 0: its disk, less a reserve. */
    uint64_t write_buffer_bytes;
    uint32_t replication;
    uint32_t min_replication;
    enum wire wire;

    uint64_t heartbeat_ms;
    uint64_t stale_after_ms;
    uint64_t dead_after_ms;
    uint64_t lease_term_ms;
    uint64_t io_timeout_ms;
    uint64_t client_timeout_ms;
    uint64_t mount_timeout_ms;
    uint64_t trash_ms; /* 0: no trash. */

    uint32_t given; /* Private: a bit for each setting that was set rather than defaulted. */
} Settings;

/* Every default. */
void settings_init(Settings *settings);

/* Replace *settings with the defaults overlaid by a file or by text, and check the result.
 * `origin` names the text in messages. On failure (-errno) *settings is unchanged. */
int settings_load(Settings *settings, const char *path, GError **error);
int settings_parse(Settings *settings, const char *text, size_t size, const char *origin,
                   GError **error);

/* Change one setting. Call settings_finish() after the last change. Return 0 or -EINVAL. */
int settings_set(Settings *settings, const char *key, const char *value, GError **error);
int settings_assign(Settings *settings, const char *key_equals_value, GError **error);

/* Moves defaults that must follow a given setting, then checks the settings against each other. */
int settings_finish(Settings *settings, GError **error);

/* Text that settings_parse() turns back into the same settings. Defaults appear as comments.
 * The caller frees it. */
char *settings_to_text(const Settings *settings);

/* Whether every value is the same, be it given or a default. */
bool settings_equal(const Settings *a, const Settings *b);

/* One value as text, or NULL for an unknown key. The caller frees it. */
char *settings_get(const Settings *settings, const char *key);
