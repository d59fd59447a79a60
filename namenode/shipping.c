/* shipping.c - both ends of a store's copy.
 * The sender's thread writes the copy into a pipe, which the loop drains only as fast as the link
 * takes it. The receiver is one blocking connection on a worker thread. */
#include "namenode/shipping.h"

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/units.h"
#include "proto/conn.h"
#include "proto/types.pb-c.h"

#include <fcntl.h>
#include <unistd.h>

#define PIECE_BYTES (64 * KIB) /* What a pipe holds. */

/* A copy in progress keeps the store from reusing pages, so one that has stalled is given up. */
#define STALL_MS 10000

struct Shipment {
    Link *link; /* NULL once it is handed back. */
    Store *store;
    uv_pipe_t pipe;
    int write_fd;
    GThread *thread;
    GError *error;
    uint64_t moved_ms;
    bool over;
    char piece[PIECE_BYTES];
};

struct Download {
    uv_work_t work;
    const Config *config;
    char *address;
    char *path;
    DownloadDone done;
    void *data;
    GError *error;
    int cancelled; /* Atomic. */
};

static void *copy_store(void *data)
{
    Shipment *shipment = data;

    store_copy(shipment->store, shipment->write_fd, &shipment->error);
    close(shipment->write_fd);
    return NULL;
}

static void refuse_frame(void *owner G_GNUC_UNUSED, Link *link, const Frame *frame)
{
    link_fail(link, "it sent operation %u while fetching the store", frame->op);
}

static void on_link_closed(void *owner, Link *link G_GNUC_UNUSED, const char *reason G_GNUC_UNUSED)
{
    Shipment *shipment = owner;

    shipment->link = NULL;
    shipment->over = true;
}

static const LinkHandlers handlers = {.frame = refuse_frame, .closed = on_link_closed};
static const LinkHandlers finished_handlers = {.frame = refuse_frame};

/* Leaves the link open for what is still queued on it. The peer closes it. */
static void shipment_finish(Shipment *shipment)
{
    Frame end = {.op = ASH__OP__OP_FETCH_STORE, .flags = FRAME_REPLY};
    Link *link = g_steal_pointer(&shipment->link);

    g_thread_join(g_steal_pointer(&shipment->thread));
    if (shipment->error) {
        log_warning("cannot copy the store for %s: %s", link_label(link), shipment->error->message);
        end.status = EIO;
    }
    link_send(link, &end, NULL, NULL, 0);
    link_set_handlers(link, &finished_handlers, NULL);
    shipment->over = true;
}

static void on_allocate(uv_handle_t *handle, size_t suggested G_GNUC_UNUSED, uv_buf_t *buffer)
{
    Shipment *shipment = handle->data;

    *buffer = uv_buf_init(shipment->piece, sizeof shipment->piece);
}

static void on_piece(uv_stream_t *pipe, ssize_t size, const uv_buf_t *buffer)
{
    Shipment *shipment = pipe->data;
    Frame frame = {.op = ASH__OP__OP_FETCH_STORE, .flags = FRAME_REPLY};

    if (shipment->over || size == 0) {
        return;
    }
    if (size == UV_EOF) {
        shipment_finish(shipment);
    } else if (size < 0) {
        link_fail(shipment->link, "cannot read the store's copy: %s", uv_strerror((int)size));
    } else {
        shipment->moved_ms = clock_now_ms();
        link_send(shipment->link, &frame, NULL, buffer->base, size);
        if (link_is_congested(shipment->link)) {
            uv_read_stop(pipe);
        }
    }
}

Shipment *shipment_start(uv_loop_t *loop, Link *link, Store *store, uint64_t now_ms)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) < 0) {
        link_fail(link, "cannot copy the store: %s", g_strerror(errno));
        return NULL;
    }
    Shipment *shipment = g_new0(Shipment, 1);
    shipment->link = link;
    shipment->store = store;
    shipment->write_fd = fds[1];
    shipment->moved_ms = now_ms;
    uv_pipe_init(loop, &shipment->pipe, false);
    uv_pipe_open(&shipment->pipe, fds[0]);
    shipment->pipe.data = shipment;
    shipment->thread = g_thread_new("store-copy", copy_store, shipment);
    link_set_handlers(link, &handlers, shipment);
    log_info("sending a copy of the store to %s", link_label(link));
    return shipment;
}

bool shipment_continue(Shipment *shipment, uint64_t now_ms)
{
    if (shipment->over) {
        return false;
    }
    if (now_ms >= shipment->moved_ms + STALL_MS) {
        link_fail(shipment->link, "the store's copy has not moved for %d s", STALL_MS / 1000);
        return false;
    }
    if (!link_is_congested(shipment->link) && !uv_is_active((uv_handle_t *)&shipment->pipe)) {
        uv_read_start((uv_stream_t *)&shipment->pipe, on_allocate, on_piece);
    }
    return true;
}

static void on_pipe_closed(uv_handle_t *handle)
{
    g_free(handle->data);
}

void shipment_free(Shipment *shipment)
{
    if (shipment->link) {
        link_abandon(shipment->link);
    }
    /* This closes the descriptor at once, so a thread that is still writing fails with EPIPE. */
    uv_close((uv_handle_t *)&shipment->pipe, on_pipe_closed);
    if (shipment->thread) {
        g_thread_join(shipment->thread);
    }
    g_clear_error(&shipment->error);
}

/* Returns 1 after a piece, 0 at the end, or -errno. */
static int receive_piece(Conn *conn, int fd, GError **error)
{
    uint8_t piece[PIECE_BYTES];
    Frame frame;
    int status = conn_receive(conn, &frame, clock_deadline(STALL_MS));

    if (status == 0 && frame.status != 0) {
        return error_set(error, EIO, "it cannot send one now; see its log");
    }
    if (status == 0 && (frame.op != ASH__OP__OP_FETCH_STORE || frame.data_bytes > sizeof piece)) {
        return error_set(error, EPROTO, "it sent a frame that is no part of a store");
    }
    if (status == 0 && frame.data_bytes > 0) {
        status = conn_receive_data(conn, piece, frame.data_bytes, clock_deadline(STALL_MS));
    }
    if (status < 0) {
        return error_set_errno(error, -status, "the connection broke");
    }
    status = files_write(fd, piece, frame.data_bytes);
    if (status < 0) {
        return error_set_errno(error, -status, "cannot write the copy");
    }
    return frame.data_bytes > 0;
}

static int download_into(Download *download, int fd, GError **error)
{
    Address address;
    int status = address_parse(download->address, NAMENODE_PORT, &address, error);

    if (status < 0) {
        return status;
    }
    uint64_t deadline_ms = clock_deadline(STALL_MS);
    g_autoptr(Conn) conn = conn_connect(download->config, &address, NULL, NULL, deadline_ms, error);
    if (!conn) {
        return -EHOSTUNREACH;
    }
    status = conn_send(conn, &(Frame){.op = ASH__OP__OP_FETCH_STORE}, NULL, NULL, 0, deadline_ms);
    if (status < 0) {
        return error_set_errno(error, -status, "cannot ask for it");
    }
    do {
        status = g_atomic_int_get(&download->cancelled)
                     ? error_set(error, ECANCELED, "this NameNode is stopping")
                     : receive_piece(conn, fd, error);
    } while (status > 0);
    return status;
}

static void run_download(uv_work_t *work)
{
    Download *download = work->data;
    g_auto(Fd) fd = open(download->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || (download_into(download, fd, &download->error) == 0 && fsync(fd) < 0)) {
        error_set_errno(&download->error, errno, "cannot write %s", download->path);
    }
}

static void finish_download(uv_work_t *work, int status G_GNUC_UNUSED)
{
    Download *download = work->data;

    download->done(download->data, download->error);
    g_clear_error(&download->error);
    g_free(download->address);
    g_free(download->path);
    g_free(download);
}

Download *download_start(uv_loop_t *loop, const Config *config, const char *address,
                         const char *path, DownloadDone done, void *data)
{
    Download *download = g_new(Download, 1);

    *download = (Download){
        .work.data = download,
        .config = config,
        .address = g_strdup(address),
        .path = g_strdup(path),
        .done = done,
        .data = data,
    };
    uv_queue_work(loop, &download->work, run_download, finish_download);
    return download;
}

void download_cancel(Download *download)
{
    g_atomic_int_set(&download->cancelled, true);
}
