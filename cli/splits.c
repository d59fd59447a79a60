/* ashlar splits: how files divide into tasks, and where each had best run. */
#include "cli/command.h"
#include "cli/place.h"
#include "cli/table.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static bool add_row(void *table, const AshlarSplit *split)
{
    g_autoptr(GString) hosts = g_string_new(NULL);

    for (size_t i = 0; i < split->host_count; i++) {
        g_string_append_printf(hosts, "%s%s", i > 0 ? "," : "", split->hosts[i]);
    }
    table_add(table, "%" PRIu64, split->offset);
    table_add(table, "%" PRIu64, split->length);
    table_add_texts(table, hosts->len > 0 ? hosts->str : "-", split->path, NULL);
    return true;
}

static bool add_object(void *array, const AshlarSplit *split)
{
    g_autofree char *text = g_utf8_make_valid(split->path, -1);
    json_t *hosts = json_array();
    json_t *object = json_pack("{ss sI sI so}", "path", text, "offset", (json_int_t)split->offset,
                               "length", (json_int_t)split->length, "hosts", hosts);

    for (size_t i = 0; i < split->host_count; i++) {
        json_array_append_new(hosts, json_string(split->hosts[i]));
    }
    if (!g_str_equal(text, split->path)) {
        g_autofree char *exact = g_base64_encode((const guchar *)split->path, strlen(split->path));

        json_object_set_new(object, "path_base64", json_string(exact));
    }
    json_array_append_new(array, object);
    return true;
}

int command_splits(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    gboolean as_json = FALSE;
    gboolean whole_files = FALSE;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        COMMAND_JSON_OPTION(&as_json),
        {"whole-files", 0, 0, G_OPTION_ARG_NONE, &whole_files, "Make each file one split", NULL},
        G_OPTION_ENTRY_NULL,
    };

    command_parse(call, options);
    g_autoptr(Place) place = place_open(call->argv[1], call->config, &error);
    g_autoptr(Table) table = table_new("rrll");
    json_auto_t *array = json_array();

    table_add_texts(table, "OFFSET", "LENGTH", "HOSTS", "PATH", NULL);
    for (char **operand = call->argv + 1; *operand != NULL && error == NULL; operand++) {
        place_splits(place, *operand, whole_files, as_json ? add_object : add_row,
                     as_json ? (void *)array : table, &error);
    }
    if (error != NULL) {
        return program_fail("%s", error->message);
    }
    if (as_json) {
        json_dumpf(array, stdout, 0);
        putchar('\n');
    } else {
        table_print(table);
    }
    return EXIT_SUCCESS;
}
