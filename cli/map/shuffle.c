#include "cli/map/shuffle.h"

#include "cli/map/merger.h"
#include "cli/stop.h"
#include "common/bytes.h"
#include "common/error.h"

#include <fcntl.h>

#define INDEX_ENTRY_BYTES 20

typedef struct {
    Spool *spool;
    Run *runs;
} Outbox;

typedef struct {
    const Stage *stage;
    AshlarFile *file;
} MapFile;

static int put_in_partition(void *data, const Record *record, GError **error)
{
    Outbox *outbox = data;

    return run_append(&outbox->runs[record->partition], outbox->spool, record, error);
}

int shuffle_write(RecordSource source, void *data, uint32_t partitions, Sink file, GError **error)
{
    g_autofree Spool *spool = spool_new(file);
    g_autofree Run *runs = g_new0(Run, partitions);
    Outbox outbox = {spool, runs};
    int result = source(data, (RecordSink){put_in_partition, &outbox}, error);

    for (uint32_t i = 0; i < partitions && result == 0; i++) {
        uint8_t entry[INDEX_ENTRY_BYTES];

        bytes_put_u64(entry, runs[i].offset);
        bytes_put_u64(entry + 8, runs[i].length);
        bytes_put_u32(entry + 16, runs[i].longest_line);
        result = spool_put(spool, entry, sizeof entry, error);
    }
    return result ?: spool_flush(spool, error);
}

static int read_error(int code, GError **error)
{
    return error_set_errno(error, code, "cannot read a map task's output");
}

static int read_map_file(void *data, uint8_t *buffer, size_t size, uint64_t offset, GError **error)
{
    const MapFile *map = data;
    ssize_t got = ashlar_read(map->file, &map->stage->caller, buffer, size, offset);

    return got == (ssize_t)size ? 0 : read_error(got < 0 ? -got : EBADMSG, error);
}

static int add_run(Merger *merger, MapFile *map, uint32_t number, uint32_t partition,
                   GError **error)
{
    const Stage *stage = map->stage;
    g_autofree char *name = stage_task_file(stage->spec, false, number);
    uint8_t entry[INDEX_ENTRY_BYTES];
    AshlarAttr attr;

    int result =
        ashlar_lookup(stage->fs, &stage->caller, stage->spec->stage_dir, name, &attr)
            ?: ashlar_open(stage->fs, &stage->caller, attr.stat.st_ino, O_RDONLY, &map->file);
    if (result < 0) {
        return read_error(-result, error);
    }
    uint64_t place = attr.stat.st_size - (stage->spec->reducers - partition) * sizeof entry;
    result = read_map_file(map, entry, sizeof entry, place, error);
    if (result == 0) {
        const Run run = {read_map_file, map, bytes_get_u64(entry), bytes_get_u64(entry + 8),
                         bytes_get_u32(entry + 16)};

        ashlar_limit_readahead(map->file, run.offset + run.length);
        merger_add(merger, &run);
    }
    return result;
}

int shuffle_read(const Stage *stage, uint32_t partition, Sink sink, GError **error)
{
    g_autoptr(Merger) merger = merger_new(stage->spec->sort_memory_bytes);
    g_autofree MapFile *maps = g_new0(MapFile, stage->spec->maps);
    int result = 0;

    for (uint32_t i = 0; i < stage->spec->maps && result == 0; i++) {
        maps[i].stage = stage;
        result = stop_check(error) ?: add_run(merger, &maps[i], i, partition, error);
    }
    result = result ?: record_write_lines(merger_drain, merger, sink, error);
    for (uint32_t i = 0; i < stage->spec->maps && maps[i].file != NULL; i++) {
        ashlar_close(maps[i].file, &stage->caller);
    }
    return result;
}
