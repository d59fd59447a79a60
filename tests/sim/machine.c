#include "tests/sim/machine.h"

#include "common/error.h"
#include "common/files.h"
#include "namenode/raft/boot.h"
#include "namenode/shipping.h"
#include "namenode/storage.h"
#include "proto/types.pb-c.h"
#include "tests/sim/network.h"
#include "tests/sim/oracle.h"
#include "tests/unit/fixture.h"

#include <sys/mman.h>

/* Small, so that a member that is away for a few seconds needs a copy of the store. */
static const struct log_geometry geometry = {8192, 1};

unsigned stores_copied;

/* The linker sends storage.c's calls here. */
bool __wrap_consensus_format(const char *path, GError **error);
Consensus *__wrap_consensus_open(const char *path, const struct consensus_options *options,
                                 uint64_t now_ms, GError **error);

static Disk *current_disk(void)
{
    return fake_disk_attach(((Machine *)world.current->program)->disk);
}

bool __wrap_consensus_format(const char *path G_GNUC_UNUSED, GError **error)
{
    g_autoptr(Disk) disk = current_disk();

    return boot_format(disk, 1 + (uint64_t)pick(UINT32_MAX), geometry, error);
}

Consensus *__wrap_consensus_open(const char *path G_GNUC_UNUSED,
                                 const struct consensus_options *options, uint64_t now_ms,
                                 GError **error)
{
    return boot_open(current_disk(), geometry, options, now_ms, error);
}

/* Only a fault that was injected may stop a NameNode. */
static void check_failure(const Machine *machine, const GError *error)
{
    check(!error || (g_str_has_prefix(error->message, "log in fake: cannot") &&
                     (error->code == EIO || (error->code == ENOSPC && machine->disk->full))),
          "stops: %s", error->message);
}

void machine_crash(Machine *machine, bool cut_power)
{
    g_autoptr(GError) error = NULL;

    world.current = machine->host;
    if (machine->server) {
        trace(cut_power ? "loses power" : "ends");
        network_unplug(machine->host, cut_power);
        server_close(g_steal_pointer(&machine->server), &error);
        check_failure(machine, error);
    }
    if (cut_power) {
        fake_disk_cut_power(machine->disk, world.random);
    }
}

static void take_turn(Host *host)
{
    Machine *machine = host->program;
    uint64_t wake_ms;

    if (server_turn(machine->server, &wake_ms)) {
        host_wake_at(host, wake_ms);
    } else {
        machine_crash(machine, one_in(2));
    }
}

void machine_start(Machine *machine)
{
    g_autoptr(GError) error = NULL;
    ServerOptions options = {
        .config = &machine->config,
        .dir = machine->dir,
        .address = world.settings.namenodes[machine->host - world.hosts],
    };

    if (machine->server) {
        return;
    }
    world.current = machine->host;
    trace("starts");
    machine->host->clock_offset_ms = 1 + pick(1000000);
    oracle_note_start(machine->host);
    machine->server = server_open(&options, &error);
    check_failure(machine, error);
    if (machine->server) {
        server_listen(machine->server, NULL, -1);
    }
}

void machine_wind_down(Machine *machine)
{
    if (machine->server) {
        world.current = machine->host;
        server_wind_down(machine->server, "the simulator says so");
        host_wake_at(machine->host, 0);
    }
}

Machine *machine_new(Host *host)
{
    Machine *machine = g_new0(Machine, 1);
    DataDirOwner owner = {DATADIR_NAMENODE, "cluster", host->identity.name};

    world.current = machine->host = host;
    host->program = machine;
    host->turn = take_turn;
    machine->config.settings = world.settings;
    machine->config.identity = host->identity;
    machine->disk = fake_disk_new();
    assert_int_equal(scratch_setup(&machine->path), 0);
    assert_int_equal(storage_format(machine->path, &owner, NULL), 0);
    machine->dir = datadir_open(machine->path, &owner, NULL);
    return machine;
}

void machine_free(Machine *machine)
{
    machine_crash(machine, false);
    datadir_close(machine->dir);
    fake_disk_free(machine->disk);
    assert_int_equal(scratch_teardown(&machine->path), 0);
    g_free(machine);
}

/* ---- shipping.h. A copy is one frame, so a shipment is over as soon as it starts. */

Shipment *shipment_start(uv_loop_t *loop G_GNUC_UNUSED, Link *link, Store *store,
                         uint64_t now_ms G_GNUC_UNUSED)
{
    g_auto(Fd) fd = memfd_create("store", MFD_CLOEXEC);

    assert_int_equal(store_copy(store, fd, NULL), 0);
    g_autoptr(GMappedFile) copy = g_mapped_file_new_from_fd(fd, false, NULL);
    link_send(link, &(Frame){.op = ASH__OP__OP_FETCH_STORE, .flags = FRAME_REPLY}, NULL,
              g_mapped_file_get_contents(copy), g_mapped_file_get_length(copy));
    link_close(link);
    return NULL;
}

bool shipment_continue(Shipment *shipment G_GNUC_UNUSED, uint64_t now_ms G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

void shipment_free(Shipment *shipment G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

struct Download {
    Link *link;
    const char *path;
    DownloadDone done;
    void *data;
    bool whole;
};

static void ask_for_store(void *owner G_GNUC_UNUSED, Link *link)
{
    link_send(link, &(Frame){.op = ASH__OP__OP_FETCH_STORE}, NULL, NULL, 0);
}

static void receive_store(void *owner, Link *link, const Frame *frame)
{
    Download *download = owner;

    download->whole =
        g_file_set_contents(download->path, (const char *)frame->data, frame->data_bytes, NULL);
    stores_copied++;
    link_close(link);
}

static void finish_download(void *owner, Link *link G_GNUC_UNUSED, const char *reason G_GNUC_UNUSED)
{
    g_autofree Download *download = owner;
    g_autoptr(GError) error = NULL;

    if (!download->whole) {
        error_set(&error, ECONNRESET, "the connection broke");
    }
    download->done(download->data, error);
}

Download *download_start(uv_loop_t *loop G_GNUC_UNUSED, const Config *config G_GNUC_UNUSED,
                         const char *address, const char *path, DownloadDone done, void *data)
{
    static const LinkHandlers handlers = {ask_for_store, receive_store, finish_download};
    Download *download = g_new(Download, 1);
    Address parsed;

    assert_int_equal(address_parse(address, NAMENODE_PORT, &parsed, NULL), 0);
    *download = (Download){.path = path, .done = done, .data = data};
    download->link = link_connect(world.current->links, &parsed, &handlers, download);
    return download;
}

void download_cancel(Download *download)
{
    link_close(download->link);
}
