#include "datanode/verify.h"

#include "common/log.h"

#include <errno.h>
#include <fcntl.h>

/* A copy can replace the replica while it is being read; the verdict must be of the new one. */
#define MAX_TRIES 3

static uint64_t count_good_bytes(const ReplicaFile *file)
{
    g_autofree uint8_t *data = g_malloc(payload_bytes(PAYLOAD_BEST_DATA_BYTES));
    uint8_t *crcs = data + PAYLOAD_BEST_DATA_BYTES;
    size_t step = PAYLOAD_BEST_DATA_BYTES;
    uint64_t offset = 0;

    /* Cached pages would hide what has happened to the disk. */
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    while (offset < file->length_bytes) {
        size_t size = MIN(step, file->length_bytes - offset);

        if (replica_read(file->fd, &file->header, offset, size, data, crcs) < 0) {
            if (step == CHUNK_BYTES) {
                break;
            }
            step = CHUNK_BYTES; /* Find the very chunk: it may be only a torn tail. */
            continue;
        }
        size_t good = chunk_good_bytes(data, size, crcs);
        offset += good;
        if (good < size) {
            break;
        }
    }
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return offset;
}

/* Returns false if the replica changed meanwhile. */
static bool verify_once(Store *store, uint64_t block_id, bool asked, ReplicaFile *file)
{
    int status = store_open_replica(store, block_id, file);

    if (status == -ENOENT) {
        if (asked) {
            store_judge_absent(store, block_id);
        }
        return true;
    }
    if (status < 0 && status != -EBADMSG && status != -EIO) {
        log_warning("cannot verify block " BLOCK_ID_FORMAT ": %s", block_id, g_strerror(-status));
        return true;
    }
    uint64_t good_bytes = status == 0 ? count_good_bytes(file) : 0;
    if (good_bytes < file->length_bytes) {
        log_warning("block " BLOCK_ID_FORMAT " fails its checksum at byte %" PRIu64, block_id,
                    good_bytes);
        return store_judge(store, file, good_bytes);
    }
    /* More of a growing replica may be committed by the time the verdict arrives. */
    return !asked ||
           store_judge(store, file, file->writing ? file->header.limit_bytes : good_bytes);
}

uint64_t verify_replica(Store *store, uint64_t block_id, bool asked)
{
    g_auto(ReplicaFile) file = REPLICA_FILE_INIT;

    for (int try = 0; try < MAX_TRIES && !verify_once(store, block_id, asked, &file); try++) {
    }
    return file.length_bytes;
}
