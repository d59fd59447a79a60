/* What a client asks about the cluster as a whole, and about its own place there. */
#include "gateway/accounts.h"
#include "gateway/handlers.h"
#include "gateway/reply.h"

/* Hadoop's shell uses its own trash folder only if trashInterval is above 0. Ashlar's trash catches
 * what is deleted, so it is 0. */
int defaults_server(Request *request)
{
    AshlarAttr root;

    return ashlar_stat(request->fs, &request->caller, ASHLAR_ROOT, &root)
               ?: reply_json(request,
                             json_pack("{s{sI si si}}", "FsServerDefaults", "blockSize",
                                       (json_int_t)ashlar_block_size(request->fs), "replication",
                                       (int)root.replication, "trashInterval", 0));
}

int defaults_space(Request *request)
{
    struct statvfs space;

    int result = ashlar_statfs(request->fs, &request->caller, &space);
    if (result < 0) {
        return result;
    }
    json_int_t capacity = (json_int_t)space.f_blocks * (json_int_t)space.f_frsize;
    json_int_t remaining = (json_int_t)space.f_bavail * (json_int_t)space.f_frsize;
    return reply_json(request, json_pack("{s{sI sI sI}}", "FsStatus", "capacity", capacity, "used",
                                         capacity - remaining, "remaining", remaining));
}

static int reply_in_home(Request *request, const char *suffix)
{
    const char *user = accounts_name(request, ACCOUNT_USER, request->caller.uid);
    g_autofree char *path = g_strconcat("/user/", user, suffix, NULL);

    return reply_json(request, json_pack("{so}", "Path", reply_text(path)));
}

int defaults_home(Request *request)
{
    return reply_in_home(request, "");
}

int defaults_trash(Request *request)
{
    return reply_in_home(request, "/.Trash");
}
