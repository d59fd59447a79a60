/* ashlar: finds the command that the first words name. A new command is one row and one file. */
#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static const Command commands[] = {
    {"local up", "DIR", 1, 1, "Start a whole cluster on this machine, and mount it",
     command_local_up},
    {"local down", "DIR", 1, 1, "Stop a local cluster, keeping its data", command_local_down},
    {"init", "CONF", 1, 1, "Make a new cluster's authority, settings and admin identity",
     command_init},
    {"enroll", "OUT", 1, 1, "Make the configuration folder of a node, host or person",
     command_enroll},
    {"token", NULL, 0, 0, "Print a token for the gateways", command_token},
    {"hadoop-conf", "OUT", 1, 1,
     "Write the settings with which Spark and Hadoop reach the gateways", command_hadoop_conf},
    {"status", NULL, 0, 0, "Show the cluster's nodes and health", command_status},
    {"locate", "PATH", 1, 1, "Show which nodes hold each part of a file", command_locate},
    {"fsck", "[PATH]", 0, 1, "Check that every block has all its replicas", command_fsck},
    {"cp", "SRC... DEST", 2, G_MAXINT, "Copy files and trees in or out, in parallel", command_cp},
    {"splits", "PATH...", 1, G_MAXINT, "Show how files divide into tasks, and where those lie",
     command_splits},
    {"map", NULL, 0, 0, "Run a map and reduce job of shell commands", command_map},
    {"task", NULL, 0, 0, "Run one task of a map job, for an engine", command_task},
    {"namenode add", "HOST[:PORT]", 1, 1, "Make a running NameNode a member", command_namenode_add},
    {"namenode remove", "NAME", 1, 1, "Take a NameNode out of the cluster",
     command_namenode_remove},
    {"namenode transfer", "NAME", 1, 1, "Make that NameNode the leader", command_namenode_transfer},
    {"recover", NULL, 0, 0, "Accept old metadata, and resume deletion", command_recover},
};

static char *describe_commands(void)
{
    GString *text = g_string_new("Sets up and inspects an Ashlar cluster.\n\nCommands:\n");

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_string_append_printf(text, "  %-19s%s\n", commands[i].name, commands[i].summary);
    }
    g_string_append(text, "\nTry 'ashlar COMMAND --help', or see ashlar(1).");
    return g_string_free(text, FALSE);
}

/* The index of the first word that is neither an option nor the value of -c. */
static int find_first_word(int argc, char **argv)
{
    int index = 1;

    while (index < argc && argv[index][0] == '-') {
        index += g_str_equal(argv[index], "-c") || g_str_equal(argv[index], "--config") ? 2 : 1;
    }
    return MIN(index, argc);
}

/* Sets *word_count to the number of words in the command's name. */
static const Command *find_command(char **words, int *word_count)
{
    g_autoptr(GString) similar = g_string_new(NULL);

    if (words[0] == NULL) {
        program_usage_error("a command is missing");
    }
    for (const Command *command = commands; command < commands + G_N_ELEMENTS(commands);
         command++) {
        g_auto(GStrv) name = g_strsplit(command->name, " ", 2);

        if (!g_str_equal(name[0], words[0])) {
            continue;
        }
        if (name[1] == NULL || g_strcmp0(name[1], words[1]) == 0) {
            *word_count = (int)g_strv_length(name);
            return command;
        }
        g_string_append_printf(similar, "%s'%s'", similar->len > 0 ? " or " : "", command->name);
    }
    if (similar->len > 0) {
        program_usage_error("expected %s", similar->str);
    }
    program_usage_error("unknown command \"%s\"", words[0]);
}

int main(int argc, char **argv)
{
    g_autofree char *summary = describe_commands();
    Invocation call = {0};
    const GOptionEntry options[] = {COMMAND_CONFIG_OPTION(&call), G_OPTION_ENTRY_NULL};
    int first = find_first_word(argc, argv);
    int own_argc = first;
    int word_count;

    program_init("ashlar");
    program_parse(&own_argc, &argv, "COMMAND [ARGUMENT...]", summary, options);
    g_autofree char *early_config = call.config;

    call.command = find_command(argv + first, &word_count);
    call.argv = argv + first + word_count - 1;
    call.argc = argc - first - word_count + 1;
    g_autofree char *name = g_strconcat("ashlar ", call.command->name, NULL);
    g_set_prgname(name);

    int status = call.command->run(&call);
    if (call.config != early_config) {
        g_free(call.config);
    }
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
        return program_fail("cannot write the output: %s", g_strerror(errno));
    }
    return status;
}
