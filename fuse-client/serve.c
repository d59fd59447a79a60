#include "fuse-client/serve.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/program.h"
#include "fuse-client/kernel.h"
#include "fuse-client/locks.h"
#include "fuse-client/operations.h"
#include "fuse-client/recalls.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Each thread has a buffer of MOUNT_IO_BYTES. When all are stalled, interrupts go unread, so there
 * may be many; those beyond MAX_IDLE_THREADS end with the rush. */
#define MAX_THREADS 256
#define MAX_IDLE_THREADS 32

/* Only a signal makes libfuse's loop look at its exit flag. */
#define WAKE_SIGNAL SIGUSR1
#define WAKE_EVERY_US 10000

typedef struct {
    Mount mount;
    const char *source;
    const char *point;
    pthread_t main_thread;
    sigset_t stop_signals;
    GMutex lock;                  /* Over what follows. */
    struct fuse_session *session; /* NULL unless requests are to be served. */
    bool connecting;
} Server;

/* ---- Stopping */

static void on_wake(int number G_GNUC_UNUSED)
{
}

static bool stop_loop(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);

    if (server->connecting) {
        program_fail("stopped before %s was mounted", server->point);
        _exit(EXIT_FAILURE);
    }
    if (server->session != NULL) {
        kernel_detach(server->mount.kernel);
        fuse_session_exit(server->session);
        pthread_kill(server->main_thread, WAKE_SIGNAL);
    }
    return server->session == NULL;
}

static void *await_signal(void *data)
{
    Server *server = data;
    int number = 0;

    sigwait(&server->stop_signals, &number);
    while (!stop_loop(server)) {
        g_usleep(WAKE_EVERY_US);
    }
    return NULL;
}

static GThread *watch_signals(Server *server)
{
    server->main_thread = pthread_self();
    sigemptyset(&server->stop_signals);
    sigaddset(&server->stop_signals, SIGTERM);
    sigaddset(&server->stop_signals, SIGINT);
    sigaddset(&server->stop_signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &server->stop_signals, NULL);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake}, NULL);
    return g_thread_new("ashlar-signals", await_signal, server);
}

static void set_session(Server *server, struct fuse_session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);

    server->session = session;
    server->connecting = false;
}

/* ---- The cluster */

static void on_notice(void *data G_GNUC_UNUSED, const char *text)
{
    log_warning("%s", text);
}

static int connect_cluster(Mount *mount, GError **error)
{
    const Options *options = mount->options;
    AshlarOptions how = {
        .config = options->config,
        .namenodes = options->namenodes,
        .timeout_ms = options->timeout_ms,
        .write_behind = options->write_behind,
        .recall = recalls_add,
        .notice = on_notice,
        .data = mount->recalls,
    };
    g_autofree char *message = NULL;
    AshlarAttr root;

    int result = ashlar_connect(&how, &mount->fs, &message);
    if (result < 0) {
        return error_set(error, -result, "%s", message);
    }
    result = ashlar_resolve(mount->fs, NULL, ASHLAR_ROOT, options->path, true, &root);
    result = result ?: S_ISDIR(root.stat.st_mode) ? 0 : -ENOTDIR;
    if (result < 0) {
        return error_set_errno(error, -result, "cannot mount the cluster's folder %s",
                               options->path);
    }
    mount->root = root.stat.st_ino;
    return 0;
}

/* ---- The kernel */

static struct fuse_session *session_new(Server *server)
{
    const GPtrArray *given = server->mount.options->for_kernel;
    struct fuse_lowlevel_ops table = operations_table();
    g_autofree char *name = g_strconcat("fsname=", server->source, NULL);
    g_autofree char *list = NULL;

    /* libfuse adds nosuid and nodev unless it is told otherwise. */
    fuse_opt_add_opt(&list, "subtype=ashlar,default_permissions");
    fuse_opt_add_opt_escaped(&list, name);
    if (geteuid() == 0) {
        fuse_opt_add_opt(&list, "allow_other");
    }
    for (unsigned i = 0; i < given->len; i++) {
        fuse_opt_add_opt_escaped(&list, given->pdata[i]);
    }
    char *words[] = {(char *)g_get_prgname(), "-o", list, NULL};
    struct fuse_args arguments = FUSE_ARGS_INIT(G_N_ELEMENTS(words) - 1, words);
    struct fuse_session *session =
        fuse_session_new(&arguments, &table, sizeof table, &server->mount);
    fuse_opt_free_args(&arguments);
    return session;
}

/* The kernel's 128 KiB make large reads slow, and only root can raise that. Nothing is being served
 * yet, so this must not cause a request. */
static void raise_read_ahead(const char *point)
{
    struct statx root;

    if (statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, 0, &root) < 0) {
        return;
    }
    g_autofree char *path = g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb",
                                            root.stx_dev_major, root.stx_dev_minor);
    g_autofree char *value = g_strdup_printf("%d", MOUNT_READ_AHEAD_BYTES / 1024);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        files_write(fd, value, strlen(value));
        close(fd);
    }
}

static int run_loop(Server *server, struct fuse_session *session)
{
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    Mount *mount = &server->mount;

    fuse_loop_cfg_set_max_threads(config, MAX_THREADS);
    fuse_loop_cfg_set_idle_threads(config, MAX_IDLE_THREADS);
    mount->lock_waits = lock_waits_new();
    int result = fuse_session_loop_mt(session, config);
    set_session(server, NULL);
    kernel_detach(mount->kernel);
    lock_waits_free(mount->lock_waits);
    fuse_loop_cfg_destroy(config);
    return result;
}

static int mount_and_serve(Server *server, Background *background, GError **error)
{
    struct fuse_session *session = session_new(server);

    /* From here on a signal must not end the process, or it would leave a dead mount point. */
    set_session(server, session);
    if (session == NULL || fuse_session_mount(session, server->point) < 0) {
        set_session(server, NULL);
        g_clear_pointer(&session, fuse_session_destroy);
        return error_set(error, EIO, "cannot mount at %s", server->point);
    }
    raise_read_ahead(server->point);
    background_ready(background);
    log_info("mounted %s at %s", server->source, server->point);

    kernel_attach(server->mount.kernel, session);
    int result = run_loop(server, session);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    if (result < 0) {
        return error_set_errno(error, -result, "lost the kernel's side of %s", server->point);
    }
    log_info("unmounted %s", server->point);
    return 0;
}

int serve(const Options *options, const char *source, const char *point, Background *background,
          GError **error)
{
    Server server = {
        .mount.options = options, .source = source, .point = point, .connecting = true};
    Mount *mount = &server.mount;

    g_mutex_init(&server.lock);
    GThread *watcher = watch_signals(&server);
    mount->window = window_new();
    mount->kernel = kernel_new(mount);
    mount->handles = handle_table_new();
    mount->recalls = recalls_new(mount);

    int result = connect_cluster(mount, error) ?: mount_and_serve(&server, background, error);
    set_session(&server, NULL);
    int stored = mount->fs != NULL ? ashlar_disconnect(mount->fs) : 0;
    if (result == 0 && stored < 0) {
        result = error_set_errno(error, -stored, "some changes under %s were not stored", point);
    }

    kill(getpid(), SIGTERM); /* For the watcher, which has nothing left to stop. */
    g_thread_join(watcher);
    recalls_free(mount->recalls);
    handle_table_free(mount->handles);
    kernel_free(mount->kernel);
    window_free(mount->window);
    g_mutex_clear(&server.lock);
    return result;
}
