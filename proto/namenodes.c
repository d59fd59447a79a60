#include "proto/namenodes.h"

#include "common/error.h"
#include "common/files.h"

#define HEADING "namenodes 1\n"
#define MAX_FILE_BYTES 4096

static bool parse_line(NameNodes *list, const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 2);

    if (list->count == SETTINGS_MAX_NAMENODES ||
        address_parse(words[0], NAMENODE_PORT, &list->addresses[list->count], NULL) < 0 ||
        (words[1] && !identity_name_is_valid(words[1]))) {
        return false;
    }
    g_strlcpy(list->names[list->count++], words[1] ?: "", IDENTITY_NAME_BYTES);
    return true;
}

NameNodes namenodes_parse(const char *text)
{
    NameNodes list = {0};

    if (!g_str_has_prefix(text, HEADING)) {
        return list;
    }
    g_auto(GStrv) lines = g_strsplit(text + strlen(HEADING), "\n", SETTINGS_MAX_NAMENODES + 1);
    for (char **line = lines; *line; line++) {
        if (**line && !parse_line(&list, *line)) {
            return (NameNodes){0};
        }
    }
    return list;
}

char *namenodes_to_text(const NameNodes *list)
{
    GString *text = g_string_new(HEADING);

    for (size_t i = 0; i < list->count; i++) {
        g_autofree char *address = address_to_text(&list->addresses[i]);

        g_string_append_printf(text, "%s%s%s\n", address, *list->names[i] ? " " : "",
                               list->names[i]);
    }
    return g_string_free(text, FALSE);
}

bool namenodes_equal(const NameNodes *a, const NameNodes *b)
{
    bool equal = a->count == b->count;

    for (size_t i = 0; equal && i < a->count; i++) {
        equal = address_equal(&a->addresses[i], &b->addresses[i]) &&
                g_str_equal(a->names[i], b->names[i]);
    }
    return equal;
}

int namenodes_find(const Address *addresses, size_t count, const Address *wanted)
{
    for (size_t i = 0; i < count; i++) {
        if (address_equal(&addresses[i], wanted)) {
            return (int)i;
        }
    }
    return -1;
}

const char *namenodes_name(const NameNodes *list, const Address *address)
{
    int place = namenodes_find(list->addresses, list->count, address);

    return place < 0 ? "" : list->names[place];
}

size_t namenodes_merge(const NameNodes *list, Address *addresses, size_t count, size_t capacity)
{
    for (size_t i = 0; i < list->count && count < capacity; i++) {
        if (namenodes_find(addresses, count, &list->addresses[i]) < 0) {
            addresses[count++] = list->addresses[i];
        }
    }
    return count;
}

NameNodes namenodes_load(const char *config_dir)
{
    g_autofree char *path = g_build_filename(config_dir, NAMENODES_FILE, NULL);
    g_autofree char *text = NULL;

    return namenodes_parse(files_load(path, MAX_FILE_BYTES, &text, NULL, NULL) < 0 ? "" : text);
}

bool namenodes_save(const NameNodes *list, const char *config_dir, GError **error)
{
    g_autofree char *path = g_build_filename(config_dir, NAMENODES_FILE, NULL);
    g_autofree char *text = namenodes_to_text(list);

    return g_file_set_contents_full(
        path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0644, error);
}

bool namenodes_keep(const NameNodes *list, NameNodes *saved, const Config *config, GError **error)
{
    const Settings *settings = &config->settings;
    g_autoptr(GError) failure = NULL;

    if (namenodes_equal(list, saved)) {
        return true;
    }
    *saved = *list;
    if (namenodes_save(list, config->dir, &failure)) {
        return true;
    }
    for (size_t i = 0; i < list->count; i++) {
        if (namenodes_find(settings->namenodes, settings->namenode_count, &list->addresses[i]) <
            0) {
            error_set(error, EIO,
                      "the NameNodes have changed, and a restart would forget it (%s); put them in "
                      "%s/" SETTINGS_FILE,
                      failure->message, config->dir);
            return false;
        }
    }
    return true;
}
