"""Bad bytes on a daemon's port: it says so once, refuses them, and goes on serving."""

import re
from contextlib import ExitStack

import pytest

from harness import wire
from harness.files import MIB, digest, write_random
from harness.programs import ASHLAR, run
from harness.waiting import wait_until

pytestmark = pytest.mark.parametrize("name", ["nn1", "dn1"])

STATUS = wire.OPS["STATUS"]
NOT_PROTOBUF = b"\xff" * 32
BAD_HEADERS = [
    (wire.frame(STATUS, magic=b"HTTP"), "malformed|magic"),
    (wire.frame(STATUS, flags=0x80), "malformed|flags"),
    (wire.frame(STATUS, version=200), "version"),
    (wire.frame(STATUS, message_bytes=0xFFFFFFFF), "oversized|too large|limit"),
    (wire.frame(STATUS, data_bytes=0xFFFFFFFF), "oversized|too large|limit"),
]


@pytest.fixture(autouse=True)
def nothing_is_lost(cluster, a):
    expected = digest(write_random(a / "before", 2 * MIB))
    yield
    write_random(a / "after", 2 * MIB)
    b = cluster.mount("B")
    assert digest(b) == {"before": expected, "after": expected}
    cluster.wait_until_healthy()


def complaint_about(cluster, name, request, handshake):
    """Send a request that must end its connection, and return the one line logged about it."""
    source = cluster.workspace.unused_address().split(":")[0]
    start = len(cluster.log(name))
    with handshake(wire.connect(cluster.address(name), source)) as connection:
        assert wire.exchange(connection, request) is None

    def lines():
        return [line for line in cluster.log(name)[start:].splitlines() if source in line]

    (line,) = wait_until(lines, f"{name} logs a line that names the caller")
    return line


def test_malformed_and_oversized_headers(cluster, name):
    for request, cause in BAD_HEADERS:
        line = complaint_about(cluster, name, request, lambda c: wire.secure(c, cluster.conf))
        assert re.search(cause, line)


def test_caller_that_does_not_speak_tls(cluster, name):
    assert "TLS" in complaint_about(cluster, name, wire.frame(STATUS), lambda plain: plain)


def test_caller_without_a_certificate(cluster, name):
    assert "certificate" in complaint_about(cluster, name, wire.frame(STATUS), wire.secure)


def test_caller_with_the_certificate_of_another_cluster(cluster, name, workspace):
    other = workspace.path / "other.conf"
    run(ASHLAR, "init", other, "--namenode", workspace.unused_address())
    line = complaint_about(cluster, name, wire.frame(STATUS), lambda c: wire.secure(c, other))
    assert "certificate" in line


def test_no_operation_accepts_a_malformed_message(cluster, name):
    node = cluster.enroll("spare", "node", "--address", "127.0.0.1")
    for conf in (cluster.conf, node):
        for op in [*wire.OPS.values(), 0xFFFF]:
            with wire.secure(wire.connect(cluster.address(name)), conf) as connection:
                assert wire.exchange(connection, wire.frame(op, NOT_PROTOBUF)) != 0, op


def test_callers_that_stop_halfway_hold_up_nobody(cluster, a, name):
    whole = wire.frame(STATUS, NOT_PROTOBUF)
    with ExitStack() as stalled:
        stalled.enter_context(wire.connect(cluster.address(name)))
        for size in (0, 5, wire.HEADER.size, len(whole) - 1):
            connection = wire.secure(wire.connect(cluster.address(name)), cluster.conf)
            stalled.enter_context(connection).sendall(whole[:size])
        extents = cluster.locate(write_random(a / "after", 2 * MIB))
        assert [len(extent["nodes"]) for extent in extents] == [3, 3]
