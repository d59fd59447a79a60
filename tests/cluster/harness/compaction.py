"""Making a cluster compact at once, and measuring what its DataNodes hold."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from harness import wire

PAUSE_SECONDS = 0.2


def compact(cluster):
    """Start a pass, and wait for its end or for a moment."""
    with wire.secure(wire.connect(cluster.address("nn1")), cluster.conf) as connection:
        assert wire.exchange(connection, wire.frame(wire.OPS["COMPACT"])) == 0


@contextmanager
def compacting(cluster):
    """Run one pass after another."""
    finished = threading.Event()

    def repeat():
        while not finished.wait(PAUSE_SECONDS):
            compact(cluster)

    with ThreadPoolExecutor(1) as pool:
        passes = pool.submit(repeat)
        try:
            yield
        finally:
            finished.set()
        passes.result()


def disk_bytes(cluster):
    """What the files in the DataNodes' folders take on their disk."""
    total = 0
    for path in cluster.path.glob("dn*/**/*"):
        with suppress(FileNotFoundError):
            total += 512 * path.stat().st_blocks if path.is_file() else 0
    return total
