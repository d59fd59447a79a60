/* GETFILECHECKSUM, as HDFS computes it: the MD5 of each block's MD5 of the CRC32C of every 512
 * bytes. Ashlar's own checksums cover other chunks, so the file is read. */
#include "gateway/checksum.h"

#include "common/crc.h"
#include "common/units.h"
#include "gateway/handlers.h"
#include "gateway/paths.h"
#include "gateway/redirect.h"
#include "gateway/reply.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define BLOCK_SIZE_XATTR "user.webhdfs.blocksize"
#define CHUNK_BYTES 512
#define MD5_BYTES 16
#define CHECKSUM_BYTES 28
#define BUFFER_BYTES (256 * KIB)

/* A space is sent after each, so that a client does not give up on a large file. */
#define PIECE_BYTES (64 * MIB)

typedef struct {
    AshlarFile *file;
    const AshlarCaller *caller;
    uint64_t size;
    uint64_t block_bytes;
    uint64_t done;
    uint64_t blocks;
    GChecksum *of_block;
    GChecksum *of_file;
    uint8_t buffer[BUFFER_BYTES];
} Digest;

int checksum_keep_block_size(Request *request, uint64_t ino, uint64_t file_bytes,
                             uint64_t block_bytes)
{
    uint64_t own_bytes = ashlar_block_size(request->fs);
    g_autofree char *text = g_strdup_printf("%" PRIu64, block_bytes);
    AshlarCaller creator = request->caller;

    if (block_bytes == own_bytes || file_bytes <= MIN(block_bytes, own_bytes)) {
        return 0;
    }
    creator.checked = true; /* The file's mode may forbid writing. */
    return ashlar_set_xattr(request->fs, &creator, ino, BLOCK_SIZE_XATTR, text, strlen(text), 0);
}

static int find_block_size(Request *request, uint64_t ino, uint64_t *block_bytes)
{
    char text[sizeof "18446744073709551615"] = "";

    ssize_t size = ashlar_get_xattr(request->fs, &request->caller, ino, BLOCK_SIZE_XATTR, text,
                                    sizeof text - 1);
    if (!g_ascii_string_to_unsigned(text, 10, CHUNK_BYTES, INT64_MAX, block_bytes, NULL)) {
        *block_bytes = ashlar_block_size(request->fs);
    }
    return size >= 0 || size == -ENODATA || size == -ERANGE ? 0 : (int)size;
}

static void digest_clear(void *data)
{
    Digest *digest = data;

    if (digest->file != NULL) {
        ashlar_close(digest->file, digest->caller);
    }
    g_checksum_free(digest->of_block);
    g_checksum_free(digest->of_file);
}

static void end_block(Digest *digest)
{
    uint8_t md5[MD5_BYTES];

    g_checksum_get_digest(digest->of_block, md5, &(gsize){sizeof md5});
    g_checksum_update(digest->of_file, md5, sizeof md5);
    g_checksum_reset(digest->of_block);
    digest->blocks++;
}

static int read_more(Digest *digest)
{
    uint64_t block_left = digest->block_bytes - digest->done % digest->block_bytes;
    size_t size = MIN(MIN(block_left, digest->size - digest->done), BUFFER_BYTES);

    ssize_t got = ashlar_read(digest->file, digest->caller, digest->buffer, size, digest->done);
    if (got != (ssize_t)size) {
        return got < 0 ? (int)got : -ENODATA;
    }
    for (size_t at = 0; at < size; at += CHUNK_BYTES) {
        uint32_t crc = GUINT32_TO_BE(crc32c(digest->buffer + at, MIN(CHUNK_BYTES, size - at)));
        g_checksum_update(digest->of_block, (const uint8_t *)&crc, sizeof crc);
    }
    digest->done += size;
    if (size == block_left || digest->done == digest->size) {
        end_block(digest);
    }
    return 0;
}

static json_t *conclude(Digest *digest)
{
    static const uint8_t nothing[MD5_BYTES];
    unsigned chunk_bytes = digest->size > 0 ? CHUNK_BYTES : 0;
    uint64_t crcs_per_block = digest->blocks > 1 ? digest->block_bytes / CHUNK_BYTES : 0;

    /* HDFS hashes the whole of the buffer that holds the blocks' MD5s. That has room for two at
     * first, and doubles. */
    for (uint64_t count = digest->blocks; count < 2 || (count & (count - 1)) != 0; count++) {
        g_checksum_update(digest->of_file, nothing, sizeof nothing);
    }
    return json_pack("{s{so so si}}", "FileChecksum", "algorithm",
                     json_sprintf("MD5-of-%" PRIu64 "MD5-of-%uCRC32%s", crcs_per_block, chunk_bytes,
                                  digest->size > 0 ? "C" : ""),
                     "bytes",
                     json_sprintf("%08x%016" PRIx64 "%s", chunk_bytes, crcs_per_block,
                                  g_checksum_get_string(digest->of_file)),
                     "length", CHECKSUM_BYTES);
}

static int write_piece(Request *request, GString *piece)
{
    Digest *digest = request->state;

    for (uint64_t pause = digest->done + PIECE_BYTES; digest->done < digest->size;) {
        if (digest->done >= pause) {
            g_string_append_c(piece, ' ');
            return 1;
        }
        int result = read_more(digest);
        if (result < 0) {
            return result;
        }
    }
    reply_append_json(piece, conclude(digest));
    return 0;
}

int checksum_get(Request *request)
{
    const char *path = request->target.path;
    AshlarAttr attr;

    if (!redirect_was_followed(request)) {
        return paths_find_file(request, path, R_OK, &attr) ?: redirect_reply(request);
    }
    Digest *digest = request_new_state(request, sizeof *digest, digest_clear);
    digest->caller = &request->caller;
    digest->of_block = g_checksum_new(G_CHECKSUM_MD5);
    digest->of_file = g_checksum_new(G_CHECKSUM_MD5);

    int result = paths_open(request, path, O_RDONLY, &digest->file, &attr);
    if (result < 0) {
        return result;
    }
    digest->size = attr.stat.st_size;
    return find_block_size(request, attr.stat.st_ino, &digest->block_bytes)
               ?: reply_in_pieces(request, write_piece);
}
