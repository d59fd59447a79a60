/* ashlar locate: which nodes hold each part of a file. */
#include "cli/command.h"
#include "cli/place.h"
#include "cli/table.h"
#include "common/error.h"

#include <jansson.h>
#include <stdlib.h>

#define LOCATIONS_ATTRIBUTE "user.ashlar.locations"

static char *ask_cluster(const char *operand, const char *config_option, GError **error)
{
    g_autoptr(Place) place = place_open(operand, config_option, error);
    char *json = NULL;

    if (place == NULL) {
        return NULL;
    }
    if (!S_ISREG(place->attr.stat.st_mode)) {
        error_set(error, EINVAL, "%s is not a regular file, so it has no blocks", operand);
        return NULL;
    }
    int result = ashlar_locate_json(place->fs, &place_caller, place->attr.stat.st_ino, &json);
    if (result < 0) {
        error_set_errno(error, -result, "%s", operand);
        return NULL;
    }
    return json;
}

/* The mount's answer needs no key, so it serves every user of a shared mount. But an attribute
 * holds only 64 KiB, and a longer answer has to come from the cluster. */
static char *fetch(const char *operand, const char *config_option, GError **error)
{
    char *json = NULL;

    if (!place_is_cluster_path(operand) && g_file_test(operand, G_FILE_TEST_IS_REGULAR)) {
        json = place_read_attribute(operand, LOCATIONS_ATTRIBUTE);
    }
    return json != NULL ? json : ask_cluster(operand, config_option, error);
}

static void add_row(Table *table, const json_t *span)
{
    const json_t *nodes = json_object_get(span, "nodes");
    const json_t *hosts = json_object_get(span, "hosts");
    g_autoptr(GString) holders = g_string_new(NULL);

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        g_string_append_printf(holders, "%s%s (%s)", i > 0 ? ", " : "",
                               json_string_value(json_array_get(nodes, i)),
                               json_string_value(json_array_get(hosts, i)));
    }
    table_add(table, "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(span, "offset")));
    table_add(table, "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(span, "length")));
    table_add(table, "%s", json_string_value(json_object_get(span, "block")));
    table_add(table, "%s", holders->len > 0 ? holders->str : "none");
}

static void print_text(const json_t *spans)
{
    g_autoptr(Table) table = table_new("rrll");

    table_add_texts(table, "OFFSET", "LENGTH", "BLOCK", "LIVE REPLICAS", NULL);
    for (size_t i = 0; i < json_array_size(spans); i++) {
        add_row(table, json_array_get(spans, i));
    }
    table_print(table);
}

int command_locate(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        COMMAND_JSON_OPTION(&as_json),
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    g_autofree char *text = fetch(call->argv[1], call->config, &error);
    if (text == NULL) {
        return program_fail("%s", error->message);
    }
    json_auto_t *spans = json_loads(text, 0, NULL);
    if (!json_is_array(spans)) {
        return program_fail("%s: its " LOCATIONS_ATTRIBUTE " is not Ashlar's", call->argv[1]);
    }
    if (as_json) {
        puts(text);
    } else {
        print_text(spans);
    }
    return EXIT_SUCCESS;
}
