#include "cli/command.h"

#include "common/log.h"

#include <stdio.h>

void command_parse(Invocation *call, const GOptionEntry *options)
{
    const Command *command = call->command;
    g_autofree char *summary = g_strconcat(command->summary, ". See ashlar(1).", NULL);

    program_parse(&call->argc, &call->argv, command->operands, summary, options);
    if (call->argc - 1 < command->least_operands) {
        program_usage_error("%s is missing", command->operands);
    }
    if (call->argc - 1 > command->most_operands) {
        program_usage_error("unexpected argument \"%s\"", call->argv[command->most_operands + 1]);
    }
    call->argv[call->argc] = NULL;
    for (int i = 1; i < call->argc; i++) {
        if (call->argv[i][0] == '\0') {
            program_usage_error("%s is empty", command->operands);
        }
    }
}

void command_apply_settings(Settings *settings, char **assignments)
{
    g_autoptr(GError) error = NULL;

    for (; assignments != NULL && *assignments != NULL; assignments++) {
        if (settings_assign(settings, *assignments, &error) < 0) {
            program_usage_error("--set: %s", error->message);
        }
    }
    if (settings_finish(settings, &error) < 0) {
        program_usage_error("--set: %s", error->message);
    }
}

uint32_t command_number(const char *option, const char *text, uint32_t least, uint32_t most)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(text, 10, least, most, &number, NULL)) {
        program_usage_error("%s takes a whole number from %u to %u, not \"%s\"", option, least,
                            most, text);
    }
    return number;
}

void command_print(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *escaped = log_escape(line);
    puts(escaped);
}

char *command_quote(const char *text)
{
    bool plain = text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./:,@")] == '\0';

    return plain ? g_strdup(text) : g_shell_quote(text);
}

const char *command_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
