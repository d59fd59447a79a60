#include "cli/map/gunzip.h"

#include "common/error.h"

#include <isa-l/igzip_lib.h>

#define FIRST_MAGIC_BYTE 0x1f

struct Gunzip {
    const char *name;
    Sink output;
    enum {
        BETWEEN_MEMBERS,
        IN_HEADER,
        IN_DATA
    } phase;
    struct isal_gzip_header header;
    struct inflate_state state;
    uint8_t buffer[SPOOL_BYTES];
};

Gunzip *gunzip_new(const char *name, Sink output)
{
    Gunzip *gunzip = g_new0(Gunzip, 1);

    gunzip->name = name;
    gunzip->output = output;
    isal_inflate_init(&gunzip->state);
    return gunzip;
}

void gunzip_free(Gunzip *gunzip)
{
    g_free(gunzip);
}

static int damaged(const Gunzip *gunzip, GError **error)
{
    return error_set(error, EBADMSG, "%s is not gzip data, or is damaged", gunzip->name);
}

/* Zeros after a member are padding, as they are to gzip(1). */
static int find_member(Gunzip *gunzip, GError **error)
{
    struct inflate_state *state = &gunzip->state;

    for (; state->avail_in > 0 && *state->next_in == 0; state->avail_in--) {
        state->next_in++;
    }
    if (state->avail_in == 0) {
        return 0;
    }
    isal_inflate_reset(state);
    isal_gzip_header_init(&gunzip->header);
    gunzip->phase = IN_HEADER;
    return *state->next_in == FIRST_MAGIC_BYTE ? 0 : damaged(gunzip, error);
}

/* isal_inflate() can do this too, but forgets the header's flags when the input runs out. */
static int read_header(Gunzip *gunzip, GError **error)
{
    int code = isal_read_gzip_header(&gunzip->state, &gunzip->header);

    if (code == ISAL_DECOMP_OK) {
        gunzip->state.crc_flag = ISAL_GZIP_NO_HDR_VER;
        gunzip->phase = IN_DATA;
    }
    return code == ISAL_DECOMP_OK || code == ISAL_END_INPUT ? 0 : damaged(gunzip, error);
}

static int inflate_data(Gunzip *gunzip, GError **error)
{
    struct inflate_state *state = &gunzip->state;
    int result = 0;

    do {
        state->next_out = gunzip->buffer;
        state->avail_out = sizeof gunzip->buffer;
        if (isal_inflate(state) != ISAL_DECOMP_OK) {
            return damaged(gunzip, error);
        }
        result =
            sink_write(gunzip->output, gunzip->buffer, state->next_out - gunzip->buffer, error);
    } while (result == 0 && state->avail_out == 0 && state->block_state != ISAL_BLOCK_FINISH);
    if (state->block_state == ISAL_BLOCK_FINISH) {
        gunzip->phase = BETWEEN_MEMBERS;
    }
    return result;
}

static int take(void *data, const uint8_t *bytes, size_t size, GError **error)
{
    static int (*const steps[])(Gunzip *, GError **) = {
        [BETWEEN_MEMBERS] = find_member, [IN_HEADER] = read_header, [IN_DATA] = inflate_data};
    Gunzip *gunzip = data;
    int result = 0;

    gunzip->state.next_in = (uint8_t *)bytes;
    gunzip->state.avail_in = size;
    while (result == 0 && gunzip->state.avail_in > 0) {
        result = steps[gunzip->phase](gunzip, error);
    }
    return result;
}

Sink gunzip_input(Gunzip *gunzip)
{
    return (Sink){take, gunzip};
}

int gunzip_finish(const Gunzip *gunzip, GError **error)
{
    return gunzip->phase == BETWEEN_MEMBERS
               ? 0
               : error_set(error, EBADMSG, "%s is cut short: its gzip data has no end",
                           gunzip->name);
}
