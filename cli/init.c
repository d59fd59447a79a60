/* ashlar init: makes a cluster's first configuration folder. */
#include "cli/command.h"

#include "proto/pki.h"

#include <stdlib.h>

static void set_namenodes(Settings *settings, char **addresses)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *list = g_strjoinv(",", addresses);

    if (settings_set(settings, "namenodes", list, &error) < 0) {
        program_usage_error("%s", error->message);
    }
}

static void print_next_steps(const char *dir, const Settings *settings)
{
    g_autofree char *word = command_quote(dir);

    command_print("Made a new cluster in %s. Keep that folder safe: it can enroll anyone.", dir);
    if (settings->namenode_count % 2 == 0) {
        command_print("Note: %zu NameNodes survive no more failures than %zu do.",
                      settings->namenode_count, settings->namenode_count - 1);
    }
    command_print("Next, make a folder for each machine, and copy it there as /etc/ashlar:");
    command_print("    ashlar -c %s enroll OUT --role node --name NAME --address %s", word,
                  settings->namenodes[0].host);
}

int command_init(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) namenodes = NULL;
    g_auto(GStrv) assignments = NULL;
    const GOptionEntry options[] = {
        {"namenode", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &namenodes,
         "Where a NameNode will listen; give one, three or five", "HOST[:PORT]"},
        COMMAND_SET_OPTION(&assignments),
        G_OPTION_ENTRY_NULL,
    };
    Settings settings;

    command_parse(call, options);
    settings_init(&settings);
    if (namenodes != NULL) {
        set_namenodes(&settings, namenodes);
    }
    command_apply_settings(&settings, assignments);
    if (settings.namenode_count == 0) {
        program_usage_error("say where the NameNode will listen, with --namenode HOST[:PORT]");
    }
    if (pki_init(call->argv[1], &settings, &error) < 0) {
        return program_fail("%s", error->message);
    }
    print_next_steps(call->argv[1], &settings);
    return EXIT_SUCCESS;
}
