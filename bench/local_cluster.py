"""A cluster of `ashlar local` in a scratch folder, for benchmarks that break parts of it."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from machine import limited, output


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.05)


class LocalCluster:
    def __init__(self, prefix: Path, top: Path, cleanup: ExitStack) -> None:
        self.prefix, self.top, self.cleanup = prefix, top, cleanup
        self.ashlar = prefix / "bin/ashlar"
        self.path = top / "cluster"
        self.conf, self.mnt = self.path / "conf", self.path / "mnt"

    def up(self, *options: object) -> None:
        output(self.ashlar, "local", "up", self.path, *options)

    def status(self) -> Any:
        command = limited([self.ashlar, "-c", self.conf, "status", "--json"])
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    def pid(self, name: str) -> int:
        return int((self.path / "run" / f"{name}.pid").read_text())

    def kill(self, name: str) -> None:
        pidfd = os.pidfd_open(self.pid(name))
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        select.select([pidfd], [], [])
        os.close(pidfd)

    def mount(self, name: str) -> tuple[Path, int]:
        """A further mount, with empty caches, and its process."""
        point = self.top / name
        point.mkdir()
        program = self.prefix / "sbin/mount.ashlar"
        with (self.path / "log" / f"{name}.log").open("w") as log:
            server = subprocess.Popen(
                [program, ":/", point, "-f", "-o", f"config={self.conf}"], stderr=log
            )
        self.cleanup.callback(server.wait)
        self.cleanup.callback(server.terminate)
        wait_until(point.is_mount, f"{point} is mounted")
        return point, server.pid


@contextmanager
def local_cluster(prefix: Path, store: Path, *options: object) -> Iterator[LocalCluster]:
    with ExitStack() as cleanup:
        top = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ashlar-bench-", dir=store))
        cluster = LocalCluster(prefix, Path(top), cleanup)
        cleanup.callback(output, cluster.ashlar, "local", "down", cluster.path)
        cluster.up(*options)
        yield cluster


def peak_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
