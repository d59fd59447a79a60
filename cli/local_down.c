/* ashlar local down: stops the mount while the nodes can still take its last writes, then them. */
#include "cli/command.h"
#include "cli/local.h"
#include "cli/process.h"
#include "common/clock.h"
#include "common/error.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

#define STOP_MS 30000

static void signal_all(const GPtrArray *members, int number)
{
    for (guint i = 0; i < members->len; i++) {
        const LocalMember *member = members->pdata[i];

        if (member->pidfd >= 0) {
            pidfd_send_signal(member->pidfd, number, NULL, 0);
        }
    }
}

static int await_end(const LocalMember *member, uint64_t deadline_ms, GError **error)
{
    if (member->pidfd >= 0 && !process_ended(member->pidfd, deadline_ms)) {
        if (pidfd_send_signal(member->pidfd, SIGKILL, NULL, 0) < 0 && errno != ESRCH) {
            return error_set_errno(error, errno, "cannot stop %s", member->name);
        }
        command_print("Killed %s, which did not stop when asked; see %s.", member->name,
                      member->log_path);
        if (!process_ended(member->pidfd, clock_deadline(STOP_MS))) {
            return error_set(error, EBUSY, "%s is stuck in the kernel; check its disk",
                             member->name);
        }
    }
    unlink(member->pid_path);
    return member->kind == LOCAL_MOUNT ? local_detach(member, error) : 0;
}

static int stop_all(const GPtrArray *members, GError **error)
{
    uint64_t deadline_ms = clock_deadline(STOP_MS);
    int result = 0;

    signal_all(members, SIGTERM);
    for (guint i = 0; i < members->len && result == 0; i++) {
        result = await_end(members->pdata[i], deadline_ms, error);
    }
    return result;
}

int command_local_down(Invocation *call)
{
    g_autoptr(GError) error = NULL;

    command_parse(call, NULL);
    g_autoptr(LocalCluster) cluster = local_open(call->argv[1], &error);
    if (cluster == NULL) {
        return program_fail("%s", error->message);
    }
    for (int kind = 0; kind < LOCAL_KIND_COUNT; kind++) {
        signal_all(cluster->members[kind], SIGCONT);
    }
    for (int kind = LOCAL_KIND_COUNT - 1; kind >= 0; kind--) {
        if (stop_all(cluster->members[kind], &error) < 0) {
            return program_fail("%s", error->message);
        }
    }
    command_print("The cluster in %s is down. Its data is kept.", cluster->dir);
    return EXIT_SUCCESS;
}
