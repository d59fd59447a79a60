/* namenodes.h - who the NameNodes are at present. The leader tells every caller, and each keeps the
 * list in its configuration folder, so that it finds the cluster again after a restart even if all
 * the NameNodes in ashlar.conf have been removed. The text is the same on the wire and in the file:
 *
 *     namenodes 1
 *     HOST:PORT NAME        a line for each; the name is absent while it is unknown
 */
#pragma once

#include "proto/pki.h"

#define NAMENODES_FILE "namenodes"

/* A plain value. */
typedef struct {
    size_t count;
    Address addresses[SETTINGS_MAX_NAMENODES];
    char names[SETTINGS_MAX_NAMENODES][IDENTITY_NAME_BYTES];
} NameNodes;

/* Empty if the text is malformed or of a newer format: the list is only ever a hint. */
NameNodes namenodes_parse(const char *text);

/* The caller frees it. */
char *namenodes_to_text(const NameNodes *list);

bool namenodes_equal(const NameNodes *a, const NameNodes *b);

/* The place of an address among others, or -1. */
int namenodes_find(const Address *addresses, size_t count, const Address *wanted);

/* "" if the address is not listed or its name is unknown. */
const char *namenodes_name(const NameNodes *list, const Address *address);

/* Appends the listed addresses that `addresses` lacks, while there is room. Returns its new count.
 */
size_t namenodes_merge(const NameNodes *list, Address *addresses, size_t count, size_t capacity);

/* Empty if the folder has none. Blocks. */
NameNodes namenodes_load(const char *config_dir);

/* Blocks. Several programs may save to one folder at once. */
bool namenodes_save(const NameNodes *list, const char *config_dir, GError **error);

/* Saves the list in the config's folder unless it equals *saved, which it then replaces. A folder
 * that cannot be written is a failure only if the `namenodes` setting lacks one of the addresses.
 */
bool namenodes_keep(const NameNodes *list, NameNodes *saved, const Config *config, GError **error);
