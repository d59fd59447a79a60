/* boot.h - consensus_format() and consensus_open() on any disk, with files of any size. */
#pragma once

#include "namenode/raft/consensus.h"
#include "namenode/raft/disk.h"

struct log_geometry {
    size_t segment_bytes;       /* an entry may take half of one */
    unsigned trailing_segments; /* kept past the checkpoint, for peers that fall behind */
};

bool boot_format(Disk *disk, uint64_t id, struct log_geometry geometry, GError **error);

/* Takes over the disk, whatever the result. */
Consensus *boot_open(Disk *disk, struct log_geometry geometry,
                     const struct consensus_options *options, uint64_t now_ms, GError **error);
