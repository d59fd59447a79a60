#include "datanode/parts.h"

#include <poll.h>

bool parts_stopping(const Parts *parts, int timeout_ms)
{
    struct pollfd stop = {.fd = parts->stop_fd, .events = POLLIN};

    return poll(&stop, 1, timeout_ms) > 0;
}

SpacePolicy parts_space_policy(const Config *config, const Settings *cluster)
{
    uint64_t own_bytes = config->settings.capacity_bytes;

    return (SpacePolicy){own_bytes ? own_bytes : cluster->capacity_bytes,
                         cluster->block_size_bytes};
}

bool parts_await_input(Conn *conn, int other_fd, uint64_t deadline_ms)
{
    struct pollfd inputs[] = {{.fd = conn_fd(conn), .events = POLLIN},
                              {.fd = other_fd, .events = POLLIN}};

    poll(inputs, G_N_ELEMENTS(inputs), clock_remaining_ms(deadline_ms));
    return inputs[1].revents != 0;
}
