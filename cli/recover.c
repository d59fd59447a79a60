/* ashlar recover: accepts metadata that is older than the data, and so resumes deletion. */
#include "cli/admin.h"
#include "cli/command.h"

#include <stdlib.h>

int command_recover(Invocation *call)
{
    g_autoptr(GError) error = NULL;
    uint64_t timeout_ms = admin_parse_goal(call);
    LeaderFinder finder;

    g_autoptr(Config) config = config_load(program_config_dir(call->config), &error);
    if (config == NULL) {
        return program_fail("%s", error->message);
    }
    leader_finder_init(&finder, config);
    if (admin_pursue(&finder, ASH__OP__OP_RECOVER, NULL, timeout_ms, &error) < 0) {
        return program_fail("cannot recover: %s", error->message);
    }
    command_print(
        "The metadata is accepted as it is, and blocks that it does not know are deleted.");
    command_print("'ashlar fsck' names the files whose blocks are gone.");
    return EXIT_SUCCESS;
}
