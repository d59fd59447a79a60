#include "namenode/loop.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "proto/conn.h"

#include <signal.h>

#define KEEP_NAMENODES_MS 200

static const int stop_signals[] = {SIGTERM, SIGINT};

typedef struct {
    Server *server;
    const Config *config;
    NameNodes saved;
    uint64_t next_keep_ms;
    uv_loop_t uv;
    uv_prepare_t before_sleep;
    uv_timer_t alarm;
    uv_signal_t signals[G_N_ELEMENTS(stop_signals)];
} Loop;

static void on_signal(uv_signal_t *handle, int number)
{
    server_wind_down(handle->data, g_strsignal(number));
}

/* Only wakes the loop, which then passes through on_before_sleep(). */
static void on_alarm(uv_timer_t *alarm G_GNUC_UNUSED)
{
}

/* A founder that loses its data folder must know to ask the later members before it founds. */
static void keep_namenodes(Loop *loop)
{
    g_autoptr(GError) error = NULL;
    NameNodes list = server_namenodes(loop->server);

    loop->next_keep_ms = clock_deadline(KEEP_NAMENODES_MS);
    if (list.count > 0 && !namenodes_keep(&list, &loop->saved, loop->config, &error)) {
        log_warning("%s", error->message);
    }
}

static void on_before_sleep(uv_prepare_t *handle)
{
    Loop *loop = handle->data;
    uint64_t wake_ms;

    if (server_turn(loop->server, &wake_ms)) {
        if (clock_now_ms() >= loop->next_keep_ms) {
            keep_namenodes(loop);
        }
        uv_update_time(&loop->uv);
        uv_timer_start(&loop->alarm, on_alarm, clock_remaining_ms(wake_ms), 0);
        return;
    }
    uv_close((uv_handle_t *)&loop->before_sleep, NULL);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(loop->signals); i++) {
        uv_close((uv_handle_t *)&loop->signals[i], NULL);
    }
}

static void start_handles(Loop *loop)
{
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    loop->before_sleep.data = loop;
    uv_prepare_start(&loop->before_sleep, on_before_sleep);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop->server;
        uv_signal_start(&loop->signals[i], on_signal, stop_signals[i]);
    }
}

static int listen_and_serve(Server *server, const ServerOptions *options, GError **error)
{
    g_autofree char *text = address_to_text(&options->listen);
    g_auto(Fd) listen_fd = conn_listen(&options->listen, error);
    Loop loop = {
        .server = server, .config = options->config, .saved = namenodes_load(options->config->dir)};

    if (listen_fd < 0) {
        return listen_fd;
    }
    int status = uv_loop_init(&loop.uv);
    if (status < 0) {
        return error_set_errno(error, -status, "cannot start the event loop");
    }
    log_info("NameNode %s is listening on %s", options->config->identity.name, text);
    server_listen(server, &loop.uv, g_steal_fd(&listen_fd));
    start_handles(&loop);
    uv_run(&loop.uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop.uv);
    return 0;
}

int loop_run(const ServerOptions *options, GError **error)
{
    Server *server = server_open(options, error);

    if (!server) {
        return -EIO;
    }
    int status = listen_and_serve(server, options, error);
    int failure = server_close(server, error);
    return status < 0 ? status : failure;
}
