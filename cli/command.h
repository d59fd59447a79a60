/* command.h - what a command of `ashlar` is given, and the commands. Each returns the exit status,
 * or exits 2 itself on wrong usage. Main thread only. */
#pragma once

#include "common/program.h"
#include "common/settings.h"

typedef struct Invocation Invocation;

typedef struct {
    const char *name;     /* One word or two. */
    const char *operands; /* For the usage line; NULL if it takes none. */
    int least_operands;
    int most_operands;
    const char *summary;
    int (*run)(Invocation *call);
} Command;

struct Invocation {
    const Command *command;
    int argc;
    char **argv;  /* After command_parse(): the operands, from argv[1] to a NULL. */
    char *config; /* -c, or NULL. */
};

/* Parses the options, and checks the number of operands. */
void command_parse(Invocation *call, const GOptionEntry *options);

/* Rows for option tables. -c is also taken before the command's name. */
#define COMMAND_CONFIG_OPTION(call) PROGRAM_CONFIG_OPTION(&(call)->config)
#define COMMAND_JSON_OPTION(flag) {"json", 0, 0, G_OPTION_ARG_NONE, flag, "Print JSON", NULL}
#define COMMAND_SET_OPTION(list)                                                                   \
    {"set",      0, 0, G_OPTION_ARG_FILENAME_ARRAY, list, "Change a setting; see ashlar.conf(5)",  \
     "KEY=VALUE"}

/* Applies the --set options, which may be NULL. A wrong one is wrong usage. */
void command_apply_settings(Settings *settings, char **assignments);

/* The value of an option that takes a whole number. Anything else is wrong usage. */
uint32_t command_number(const char *option, const char *text, uint32_t least, uint32_t most);

/* printf() of one line that may hold names from the cluster: escapes it, and adds the newline. */
void command_print(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Text as one word of a shell command, quoted only if need be. The caller frees it. */
char *command_quote(const char *text);

/* "" for one, else "s". */
const char *command_plural(uint64_t count);

int command_cp(Invocation *call);
int command_enroll(Invocation *call);
int command_fsck(Invocation *call);
int command_hadoop_conf(Invocation *call);
int command_token(Invocation *call);
int command_init(Invocation *call);
int command_local_down(Invocation *call);
int command_local_up(Invocation *call);
int command_locate(Invocation *call);
int command_map(Invocation *call);
int command_splits(Invocation *call);
int command_namenode_add(Invocation *call);
int command_namenode_remove(Invocation *call);
int command_namenode_transfer(Invocation *call);
int command_recover(Invocation *call);
int command_status(Invocation *call);
int command_task(Invocation *call);
