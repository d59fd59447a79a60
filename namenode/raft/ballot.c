#include "namenode/raft/ballot.h"

#include <errno.h>

#include "common/bytes.h"

#define BALLOT_NAME "ballot"
#define BALLOT_MAGIC "ASHLVOTE"

enum {
    COPIES = 2,
    COPY_SPACING_BYTES = 4096,
};

bool ballot_save(Disk *disk, const DiskFile *file, const struct ballot *ballot)
{
    uint8_t label[LABEL_BYTES] = {0};
    bytes_put_u64(label + LABEL_BODY, ballot->id);
    bytes_put_u64(label + LABEL_BODY + 8, ballot->group);
    bytes_put_u64(label + LABEL_BODY + 16, ballot->term);
    bytes_put_u64(label + LABEL_BODY + 24, ballot->voted_for);
    disk_label_seal(label, BALLOT_MAGIC);

    for (size_t copy = 0; copy < COPIES; copy++) {
        disk_write(disk, file, label, sizeof label, copy * COPY_SPACING_BYTES);
        disk_sync(disk, file);
    }
    return !disk->failure;
}

bool ballot_create(Disk *disk, uint64_t id)
{
    DiskFile file = {.name = BALLOT_NAME ".new"};
    file.handle = disk->ops->create(disk, file.name, COPIES * COPY_SPACING_BYTES);
    bool created = disk_check(disk, file.handle, "create", file.name) &&
                   ballot_save(disk, &file, &(struct ballot){.id = id}) &&
                   disk_rename(disk, &file, BALLOT_NAME);
    disk_close(disk, &file);
    return created;
}

bool ballot_open(Disk *disk, DiskFile *file, struct ballot *ballot)
{
    uint8_t labels[COPIES][LABEL_BYTES];
    if (!disk_open(disk, file, BALLOT_NAME) || !disk_read(disk, file, labels[0], LABEL_BYTES, 0) ||
        !disk_read(disk, file, labels[1], LABEL_BYTES, COPY_SPACING_BYTES)) {
        return false;
    }
    size_t good = disk_label_check(disk, file, labels[0], BALLOT_MAGIC) ? 0 : 1;
    if (!disk_label_check(disk, file, labels[good], BALLOT_MAGIC)) {
        return disk_fail(disk, EBADMSG, "both copies in %s are damaged", file->name);
    }
    const uint8_t *body = labels[good] + LABEL_BODY;
    *ballot = (struct ballot){bytes_get_u64(body), bytes_get_u64(body + 8),
                              bytes_get_u64(body + 16), bytes_get_u64(body + 24)};

    /* What was read may be only in the page cache. Make both copies durable, beginning with the one
     * that was not relied on, so that another crash still finds one whole. */
    for (size_t step = 1; step <= COPIES; step++) {
        size_t copy = (good + step) % COPIES;
        disk_write(disk, file, labels[good], LABEL_BYTES, copy * COPY_SPACING_BYTES);
        disk_sync(disk, file);
    }
    return !disk->failure;
}
